"""The methods that search a fit's rows, and that change which rows those are."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, Self, get_args

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import sort_graph_by_row_values

from metricprop._engine import FitResult
from metricprop._estimator._base import Estimator, fitted
from metricprop._estimator._feedback import adjusted_distances, read_marks
from metricprop._methods.geometry.fields import DiagonalField, LowRankField, joined
from metricprop._runtime.checks import require_choice
from metricprop._runtime.errors import InputError
from metricprop._runtime.memo import remembered
from metricprop.interfaces import Backend, Direction, Floats, Ints, MetricField, Queries, Sparse

Measure = Literal["query", "reference", "symmetric", "metric"]
_LEAST = 1e-100  # for equal rows, since a sparse matrix reads 0 as no edge; its inverse is finite


class Neighbors(Estimator):
    """Searches the fitted rows and those that were added, but for those that were removed."""

    def kneighbors(
        self,
        X: Any = None,
        n_neighbors: int = 5,
        *,
        return_distance: bool = True,
        direction: Measure = "symmetric",
        affinity: Any = None,
        feedback: Mapping[int, bool] | None = None,
    ) -> tuple[Floats, Ints] | Ints:
        """Return the distances to, and positions of, each row's nearest fitted rows.

        Parameters:
            X: New rows; None asks about the fitted rows, which then skip themselves.
            n_neighbors: How many to find.
            return_distance: Whether to return the distances too.
            direction: Whose metric measures: the `"query"`'s, the fitted `"reference"` row's, or
                the `"symmetric"` mean of the two squared distances. `"metric"` is the distance
                between the rows' `embed`, which obeys the triangle inequality.
            affinity: As in `predict_proba`.
            feedback: For one new row, fitted rows that are like it (True) or unlike it (False), by
                position. They adjust that row's own metric, which then measures, and are left out.
        """
        with self._asking(X, affinity) as (result, queries):
            marked, liked = read_marks({} if feedback is None else feedback, len(result.y))
            skipped = np.union1d(marked, result.removed) if len(marked) else result.removed
            most = len(result.y) - (X is None) - len(skipped)
            if not isinstance(n_neighbors, int | np.integer) or not 1 <= n_neighbors <= most:
                raise InputError(f"n_neighbors must be from 1 to {most}, not {n_neighbors!r}.")
            if not len(marked):
                k = int(n_neighbors)
                found, distances = _nearest(result, queries, k, direction, skip_own=X is None)
            elif X is None or len(queries.points) != 1 or direction == "reference":
                raise InputError("feedback needs one row as X, and measures by that row's metric.")
            else:
                field, query, _ = _measured(result, queries, direction)
                squares = adjusted_distances(field, query, marked, liked)
                squares[skipped] = np.inf
                found = np.argsort(squares, kind="stable")[None, :n_neighbors]
                distances = squares[found]
        return (np.sqrt(distances), found) if return_distance else found

    def kneighbors_graph(
        self,
        X: Any = None,
        n_neighbors: int = 5,
        *,
        mode: str = "connectivity",
        undirected: bool = False,
        direction: Measure = "symmetric",
        affinity: Any = None,
    ) -> Sparse:
        """Return `kneighbors` as a sparse matrix of ones or, with `mode="distance"`, distances.

        `undirected=True` gives the fitted rows' graph as HDBSCAN and spectral methods need it:
        symmetric, and joined into one component by the shortest edges that do so.
        """
        require_choice("mode", mode, "connectivity", "distance")
        if undirected and (X is not None or direction not in ("symmetric", "metric")):
            raise InputError("undirected=True needs X=None and direction='symmetric' or 'metric'.")
        if undirected and len(fitted(self)[1].removed):
            raise InputError("undirected=True joins all rows, and some were removed. Fit again.")
        distances, found = self.kneighbors(X, n_neighbors, direction=direction, affinity=affinity)
        if undirected:
            with self._asking(None, None) as (result, queries):
                field = _measured(result, queries, direction)[0]
                graph = undirected_graph(field, result.backend, found, distances)
            return graph if mode == "distance" else graph.sign()
        entries = distances.ravel() if mode == "distance" else np.ones(found.size)
        starts = np.arange(0, found.size + 1, n_neighbors)
        shape = len(found), len(self.field_.points)
        return sparse.csr_matrix((entries, found.ravel(), starts), shape)

    def pairwise_distances(
        self, X: Any = None, *, direction: Measure = "symmetric", affinity: Any = None
    ) -> Floats:
        """Return the distances from the rows of X, or the fitted rows, to all fitted rows.

        A row that was removed is infinitely far.
        """
        with self._asking(X, affinity) as (result, queries):
            field, queries, side = _measured(result, queries, direction)
            distances = np.sqrt(field.pairwise(queries, side))
        distances[:, result.removed] = np.inf
        return distances

    def embed(self, X: Any = None, *, affinity: Any = None) -> Floats:
        """Return coordinates whose Euclidean distances are those of `direction="metric"`.

        They are a row's offset from the table's centre, times the root of its own metric. Any
        vector index can hold them, and adding or removing rows does not move the others.

        Examples:
            >>> model = mp.MetricPropagation().fit([[0], [1], [8], [9]], [0, 0, 1, 1])
            >>> first, *_, last = model.embed()
            >>> distances = model.pairwise_distances(direction="metric")
            >>> bool(np.isclose(np.linalg.norm(first - last), distances[0, 3]))
            True
        """
        with self._asking(X, affinity) as (result, queries):
            return queries.field().embed(_centre(result))

    def add(self, X: Any, *, affinity: Any = None) -> Ints:
        """Make new rows searchable without a fit, and return their positions.

        They get their metrics from the graph and their answers from the predictor, and then count
        as fitted rows without a label. Nothing changes for the other rows.

        Examples:
            >>> model = mp.MetricPropagation().fit([[0], [1], [8], [9]], [0, 0, 1, 1])
            >>> model.add([[5.0], [20.0]]), model.kneighbors([[19]], 1)[1]
            (array([4, 5]), array([[5]]))
        """
        with self._asking(X, affinity) as (result, queries):
            count, new = len(result.y), queries.field()
            scores = result.predict(queries) if result.y.max() >= 0 else None
        positions, seen = np.arange(count, count + len(new.points)), result.of_seen_rows().field
        result = replace(
            self._result, metrics=joined(result.field, new), sample=result.source,
            y=np.r_[result.y, np.full(len(positions), -1)], n_added=result.n_added + len(positions),
            seen=np.arange(count) if result.seen is None else result.seen,
        )  # fmt: skip
        remembered(result.field, "seen", lambda: seen)
        encoder, index = self._encoder.with_rows(X), self._index_of(X)
        if index is not None or self._index is not None:
            before = pd.RangeIndex(count) if self._index is None else self._index
            self._index = before.append(pd.Index(positions) if index is None else index)
        self._append_answers(scores, len(positions))
        self._encoder, self._result = encoder, result
        return positions

    def remove(self, rows: Any) -> Self:
        """Leave some rows, by position, out of all later searches. The others keep their positions.

        `save` leaves out a removed row that was added. It refuses a model whose fit has learned
        from a removed row, so fit again without that.

        Examples:
            >>> model = mp.MetricPropagation().fit([[0], [1], [8], [9]], [0, 0, 1, 1])
            >>> model.remove([3]).kneighbors([[9]], 1)[1]
            array([[2]])
        """
        result, given = fitted(self)[1], np.ravel(rows)
        count = len(result.y)
        whole = given.dtype.kind in "iu"
        if given.size and not (whole and 0 <= given.min() <= given.max() < count):
            raise InputError(
                f"rows must be positions from 0 to {count - 1}, not {given[:5].tolist()}."
            )
        removed = np.union1d(result.removed, given.astype(np.intp))
        self._result = replace(self._result, removed=removed)
        return self

    def _append_answers(self, scores: Floats | None, count: int) -> None:
        """Hold the predictor's scores for so many added rows, if there is a predictor."""
        raise NotImplementedError


def _centre(result: FitResult) -> Floats:
    points = result.source.points
    return remembered(result.source, "centre", lambda: np.asarray(points.mean(axis=0)))


def _measured(
    result: FitResult, queries: Queries, direction: Measure
) -> tuple[MetricField, Queries, Direction]:
    """Return a field, queries and a direction between which the distances are those asked for."""
    require_choice("direction", direction, *get_args(Measure))
    if direction != "metric":
        field = result.field
        if isinstance(whole := field, LowRankField):  # only its votes may go by candidates
            field = remembered(whole, "exact", lambda: replace(whole, n_candidates=None))
        return field, queries, direction

    def embedded(field: MetricField) -> DiagonalField:
        points = field.embed(_centre(result))
        return DiagonalField(points=points, weights=np.broadcast_to(1.0, points.shape))

    field = remembered(result.field, "embedded", lambda: embedded(result.field))
    return field, embedded(queries.field()).as_queries(queries.backend), "query"


def _nearest(
    result: FitResult, queries: Queries, k: int, direction: Measure, *, skip_own: bool
) -> tuple[Ints, Floats]:
    field, queries, side = _measured(result, queries, direction)
    own = np.arange(len(result.y)) if skip_own else None
    if not len(result.removed):
        return field.nearest(queries, k, side, exclude=own)

    def remaining() -> tuple[Ints, MetricField]:
        return (rows := np.delete(np.arange(len(result.y)), result.removed)), field.take(rows)

    rows, rest = remembered(field, "remaining", remaining, version=result.removed)
    if own is not None:
        own = np.where(np.isin(own, rows), np.searchsorted(rows, own), -1)
    found, squares = rest.nearest(queries, k, side, exclude=own)
    return rows[found], squares


def undirected_graph(field: MetricField, backend: Backend, found: Ints, lengths: Floats) -> Sparse:
    """Keep each edge that either end asks for, and join the components by Boruvka's method."""
    count = len(found)
    rows = np.repeat(np.arange(count), found.shape[1])
    graph = _edges(rows, found.ravel(), lengths.ravel(), count)
    while (component := connected_components(graph, directed=False)[1]).any():
        nearest, squares = _nearest_outside(field, backend, component)
        order = np.argsort(squares, kind="stable")
        rows = order[np.unique(component[order], return_index=True)[1]]
        graph = graph.maximum(_edges(rows, nearest[rows], np.sqrt(squares[rows]), count))
    return sort_graph_by_row_values(graph, warn_when_not_sorted=False)


def _edges(rows: Ints, others: Ints, lengths: Floats, count: int) -> Sparse:
    directed = sparse.csr_matrix((np.maximum(lengths, _LEAST), (rows, others)), (count, count))
    return directed.maximum(directed.T)


def _nearest_outside(field: MetricField, backend: Backend, component: Ints) -> tuple[Ints, Floats]:
    """Two components' numbers differ in some bit, so two searches for each bit miss nothing."""
    nearest, squares = np.zeros(len(component), np.intp), np.full(len(component), np.inf)
    for bit in range(int(component.max()).bit_length()):
        sides = [np.flatnonzero(component >> bit & 1 == value) for value in (0, 1)]
        for rows, others in (sides, sides[::-1]):
            queries = field.take(rows).as_queries(backend)
            found, new = field.take(others).nearest(queries, 1, "symmetric")
            nearest[rows] = np.where(new[:, 0] < squares[rows], others[found[:, 0]], nearest[rows])
            squares[rows] = np.minimum(new[:, 0], squares[rows])
    return nearest, squares

"""A weight for every coordinate of every point."""

from dataclasses import dataclass, replace
from typing import Self, final

import numpy as np
from scipy import sparse
from scipy.special import softmax

from metricprop._methods.geometry.ties import line_up
from metricprop._runtime.arrays import Floats, Ints, Sparse
from metricprop._runtime.blocks import batches
from metricprop._runtime.errors import InputError
from metricprop.interfaces import (
    Backend,
    Direction,
    Extension,
    MetricField,
    Projection,
    Queries,
    weighted_distances,
)

_ROUNDING = 1e-18  # of a squared distance: a projection's last digits vary with the processor


@final
@dataclass(frozen=True, kw_only=True, eq=False)
class DiagonalField(MetricField):
    """Point i is at squared distance `sum(weights[i] * (points[i] - x) ** 2)` from x.

    Attributes:
        weights: Points by coordinates, non-negative.
        extension: The rule for new points.

    Examples:
        >>> field = mp.fields.DiagonalField(points=np.zeros((1, 2)), weights=np.array([[1.0, 4.0]]))
        >>> field.distances(np.eye(2))
        array([[1., 4.]])
    """

    weights: Floats
    extension: Extension = Extension()  # noqa: RUF009 (it is frozen)

    def matrices(self) -> Floats:
        return self.weights[:, :, None] * np.eye(self.weights.shape[1])

    def diagonals(self, projection: Projection) -> Floats:
        return np.asarray(self.weights @ (projection.matrix**2).T)

    def mean_root(self) -> Sparse:
        return sparse.diags_array(np.sqrt(self.weights.mean(axis=0)))

    def distances(self, others: Floats) -> Floats:
        return weighted_distances(self.points, self.weights, others)

    def pairwise(self, queries: Queries, direction: Direction) -> Floats:
        if direction == "reference":
            return queries.backend.weighted_distances(self.points, self.weights, queries.points).T
        if direction == "query":
            return queries.field().pairwise(self.as_queries(queries.backend), "reference").T
        return super().pairwise(queries, direction)

    def take(self, rows: Ints) -> Self:
        scales = self.extension.scales
        extension = replace(self.extension, scales=None if scales is None else scales[rows])
        return replace(
            self, points=self.points[rows], weights=self.weights[rows], extension=extension
        )

    def nearest(
        self, queries: Queries, k: int, direction: Direction, *, exclude: Ints | None = None
    ) -> tuple[Ints, Floats]:
        theirs = None
        if direction != "reference":
            field = queries.field()
            if not isinstance(field, DiagonalField):
                return super().nearest(queries, k, direction, exclude=exclude)
            theirs = field.weights
        ours = None if direction == "query" else self.weights
        index = queries.backend.index(self.points, weights=ours)
        found, distances = index.nearest(queries.points, k, weights=theirs, exclude=exclude)
        return found, distances / 2 if direction == "symmetric" else distances

    def extend(self, points: Floats, backend: Backend, *, affinity: Sparse | None = None) -> Self:
        if self.extension.precomputed:
            weights = (shares := self._given_shares(affinity)) @ self.weights
            # A new point with no edges at all takes the mean.
            weights[np.diff(shares.indptr) == 0] = self.weights.mean(axis=0)
        else:
            weights, k = np.empty(points.shape), self.extension.n_neighbors
            for batch in batches(len(points), points.shape[1] + k):
                weights[batch] = self._gaussian_shares(points[batch], backend) @ self.weights
        return replace(self, points=points, weights=weights, extension=Extension())

    def _given_shares(self, affinity: Sparse | None) -> Sparse:
        if affinity is None:
            raise InputError(
                "With the graph 'precomputed', new rows get their metrics from their own edges. "
                "Pass affinity=, new rows by fitted rows."
            )
        shares = sparse.csr_array(affinity, copy=True)
        shares.eliminate_zeros()
        shares.data /= np.repeat(shares.sum(axis=1), np.diff(shares.indptr))
        return shares

    def _gaussian_shares(self, points: Floats, backend: Backend) -> Sparse:
        k, scales = min(self.extension.n_neighbors, len(self.points)), self.extension.scales
        rows = line_up(self.points, k) if self.extension.draws_ties else np.arange(len(self.points))
        found, distances = backend.index(self.points[rows]).nearest(points, k)
        found = rows[found]
        if scales is None:
            widths = np.maximum(distances.mean(axis=1, keepdims=True), np.finfo(float).tiny)
        else:
            widths = scales[found[:, :1]] * scales[found]
        logits = -distances / widths
        # A fitted point keeps its own metric when it is asked about again.
        same = distances <= _ROUNDING * distances[:, -1:]
        logits[same[:, :1] & ~same] = -np.inf
        return sparse.csr_array(
            (softmax(logits, axis=1).ravel(), found.ravel(), k * np.arange(len(points) + 1)),
            (len(points), len(self.points)),
        )

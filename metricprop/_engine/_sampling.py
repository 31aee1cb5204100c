"""Which rows of a large table the steps of a fit see. The others are answered as new rows are."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from metricprop._engine._records import Assembly, Deferred, FitResult
from metricprop._runtime.arrays import Ints, batches
from metricprop._runtime.errors import IncompatibleError
from metricprop._runtime.limits import IN_PARTS, check_memory
from metricprop._runtime.progress import counted, update
from metricprop.interfaces import Data, Projection, unit_length

# The solver's time grows with the square of its rows and with their width, and more rows than
# these make the metrics no better.
_SOLVED_NUMBERS, _SOLVED_ROWS = 750_000, (500, 10_000)
# Labels do gain from more rows to spread over, but only with the logarithm of their number.
_SEEN_NUMBERS, _SEEN_ROWS = 16_000_000, (10_000, 50_000)
_BY_POSITION = "affinity", "pairs", "triplets"
_WORTH_IT = 2  # a table must be so many times the sample, or it is solved whole
_SOLVER_ARRAYS, _SCORE_ARRAYS = 8, 10  # the fewest that a solver, and a guess, hold at once


class Sample(NamedTuple):
    """Positions in ascending order, each None if it would be all of them.

    Attributes:
        seen: The rows that the guess, the basis and the predictor learn from: every labelled
            row, and a draw from all.
        solved: Among those, the rows for which the problem is posed.
    """

    seen: Ints | None = None
    solved: Ints | None = None


def draw(data: Data, assembly: Assembly) -> Sample:
    """Draw the rows for a model's `subsample`, and refuse a fit that is too large even so."""
    _check_size(data, sample := _draw(data, assembly), guessing=assembly.guided)
    return sample


def for_sample(projection: Projection, data: Data, solved: Ints | None) -> Projection:
    """Shrink a basis until the sample's neighbours are as near as the table's."""
    if solved is None:
        return projection
    points = projection(data.X)
    factor = unit_length(points, data.backend) / unit_length(points[solved], data.backend)
    return Projection(matrix=projection.matrix * factor, offset=projection.offset * factor)


def _draw(data: Data, assembly: Assembly) -> Sample:
    (count, width), size = data.X.shape, assembly.subsample
    by_row = [name for name in _BY_POSITION if getattr(data, name) is not None]
    if size == "auto":
        # Only through a guess can a few rows stand for all the labels.
        graph, loss = assembly.graph.capabilities.uses, assembly.loss.capabilities.uses
        guided = "guess" in graph and ("guess" in loss or not loss & {"labels", "targets"})
        size = int(np.clip(_SOLVED_NUMBERS // width, *_SOLVED_ROWS))
        if by_row or not guided or count <= _WORTH_IT * size:
            return Sample()
    if size is None or size >= count:
        return Sample()
    if by_row:
        raise IncompatibleError(f"A sample cannot keep the {by_row[0]}. Use subsample=None.")
    # The draw ignores the labels, so that labelling a row that was seen allows a warm start.
    turns = np.random.default_rng(data.seed).permutation(count)
    seen = (turns < max(size, np.clip(_SEEN_NUMBERS // width, *_SEEN_ROWS))) | (data.y >= 0)
    solved = _half_labelled(data.y[seen], turns[seen], size)
    return Sample(None if seen.all() else np.flatnonzero(seen), solved)


def _check_size(data: Data, sample: Sample, *, guessing: bool) -> None:
    """Refuse a fit whose largest arrays alone exceed the machine's memory."""
    (count, width), n_classes = data.X.shape, int(data.y.max()) + 1
    n_seen, n_solved = (count if rows is None else len(rows) for rows in sample)
    what = f"A fit on {count:,} rows of {width:,} features, in {n_classes:,} classes,"
    scores = n_classes * max(2 * count, guessing * _SCORE_ARRAYS * n_seen)
    check_memory(what, 3 * count * width + scores, IN_PARTS)
    remedy = "Set subsample to a number of rows, such as 10,000."
    check_memory(f"Solving for {n_solved:,} rows", _SOLVER_ARRAYS * n_solved * width, remedy)


def take(data: Data, rows: Ints | None) -> Data:
    """Return some of the rows. A guess keeps its state, which only its predictor can read."""
    if rows is None:
        return data

    def cut(record: object, *names: str) -> dict[str, Any]:
        return {n: value[rows] for n in names if (value := getattr(record, n)) is not None}

    by_row = "probabilities", "sensitivities", "values", "neglect"
    guess = data.guess and replace(data.guess, **cut(data.guess, *by_row))
    own = cut(data, "X", "y", "targets", "sample_weight", "groups")
    features = own["X"] if data.features is data.X else data.features[rows]
    return replace(data, guess=guess, features=features, **own)


def with_other_rows(result: FitResult, table: Data, seen: Ints) -> FitResult:
    """Give the rest of a table its scores, and the means to its metrics."""
    assert result.sample is not None
    update("the rows outside the sample")
    scores = None
    if result.scores is not None:
        unlabeled = np.flatnonzero(table.y < 0)
        scores, known = np.empty((len(unlabeled), result.scores.shape[1])), np.isin(unlabeled, seen)
        scores[known], others = result.scores, np.flatnonzero(~known)
        parts = batches(len(others), result.field.points.shape[1] + scores.shape[1])
        for batch in counted(parts, "block"):
            queries = result.queries(table.X[unlabeled[others[batch]]], None)
            scores[others[batch]] = result.predict(queries)
    metrics = Deferred(
        seen=result.field, sample=result.sample, features=table.X, projection=result.projection,
        backend=table.backend,
    )  # fmt: skip
    return replace(result, y=table.y, metrics=metrics, scores=scores, seen=seen)


def _half_labelled(y: Ints, turns: Ints, size: int) -> Ints:
    """Fill up to half of the places with labelled rows, the classes in turn, and then with any."""
    order = np.lexsort((turns, y))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(y)) - np.searchsorted(y[order], y[order])
    labeled = np.flatnonzero(y >= 0)
    first = np.zeros(len(y), bool)
    first[labeled[np.lexsort((turns[labeled], ranks[labeled]))[: size // 2]]] = True
    return np.sort(np.lexsort((turns, ~first))[:size])

"""Equal rows, and an order for equal distances that does not depend on how a table is sorted.

A search settles ties by position. In a table that is sorted by class, all tied neighbours would
then be of the first class. So the built-in parts search the rows in the order of `line_up`.
"""

import numpy as np

from metricprop._runtime.arrays import by_spans
from metricprop._runtime.memo import remembered
from metricprop.interfaces import Backend, Direction, Floats, Index, Ints, MetricField, Queries

FEW_QUERIES = 16
"""Their search costs less than putting the points in order."""
_COSTLY_TO_COPY = 1 << 22  # so large a field is put in order only for the queries that meet a tie


def equal_rows(points: Floats, y: Ints | None = None) -> Ints:
    """Number the rows from 0, so that only equal ones, with equal labels, share a number."""
    # Rows that differ almost never agree along a random direction, so one sort finds the rest.
    along = np.einsum("if,f->i", points, np.random.default_rng(0).normal(size=points.shape[1]))
    order = np.argsort(along)
    new = np.diff(along[order], prepend=np.nan) != 0
    tied = np.flatnonzero(~new)
    new[tied] = (points[order[tied]] != points[order[tied - 1]]).any(axis=1)
    numbers = np.empty(len(points), np.intp)
    numbers[order] = np.cumsum(new) - 1
    return numbers if y is None else _by_label(numbers, y)


def line_up(points: Floats, k: int, y: Ints | None = None) -> Ints:
    """Return the rows in the order in which they win ties, but for copies that `k` others beat.

    Among equal rows the labels take turns in proportion, as seats do under Sainte-Laguë's rule.
    All else goes by a fixed draw.
    """
    return _line_up(equal_rows(points), k, y)


def neighbors(points: Floats, k: int, backend: Backend) -> tuple[Ints, Floats]:
    """Do as `Backend.neighbors` does, with ties settled by `line_up`."""
    numbers = equal_rows(points)
    rows = _line_up(numbers, k + 1, None)
    found, distances = backend.neighbors(points[rows], k)
    # A copy that was left out has the neighbours of one that was not.
    places = np.empty(len(points), np.intp)
    places[numbers[rows]] = np.arange(len(rows))
    places = places[numbers]
    places[rows] = np.arange(len(rows))
    return rows[found[places]], distances[places]


def kept_index(
    owner: object, points: Floats, backend: Backend, weights: Floats | None = None
) -> Index:
    """Return an index of a record's points, which is kept for as long as that record lives."""
    name = f"index, {weights is None}, {type(backend)}, {vars(backend)}"
    return remembered(owner, name, lambda: backend.index(points, weights=weights), points)


def nearest(
    field: MetricField, rows: Ints, queries: Queries, k: int, direction: Direction
) -> tuple[Ints, Floats]:
    """Do as `MetricField.nearest` does, among some rows and with ties in their order."""
    costly = field.points.size >= _COSTLY_TO_COPY or len(queries.points) <= FEW_QUERIES
    if len(rows) < len(field.points) or not costly or k >= len(rows):
        found, distances = field.take(rows).nearest(queries, k, direction)
        return rows[found], distances
    found, distances = field.nearest(queries, k + 1, direction)
    if len(tied := np.flatnonzero((np.diff(distances) == 0).any(axis=1))):
        found[tied, :k] = rows[field.take(rows).nearest(queries.take(tied), k, direction)[0]]
    return found[:, :k], distances[:, :k]


def _by_label(numbers: Ints, y: Ints) -> Ints:
    return np.unique(numbers * (y.max(initial=0) + 2) + y + 1, return_inverse=True)[1]


def _line_up(numbers: Ints, k: int, y: Ints | None) -> Ints:
    by_point, by_row = np.random.default_rng(0).random((2, len(numbers)))
    if numbers.max(initial=-1) == len(numbers) - 1:  # no row has a copy
        return np.argsort(by_point[numbers])
    groups = numbers if y is None else _by_label(numbers, y)
    order = np.lexsort((by_row, groups))
    copies = np.empty_like(order)
    copies[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    turns = (copies + 0.5) / np.bincount(groups)[groups]
    order = np.lexsort((by_row, by_point[numbers], turns))
    return order[copies[order] < k]


def even_sample(points: Floats, size: int) -> Ints:
    """Pick up to `size` points, evenly by distance from the centre, so that order is irrelevant."""
    centre = points.mean(axis=0)
    squares = by_spans(lambda rows: np.square(points[rows] - centre).sum(axis=1), *points.shape)
    ranked = np.argsort(squares, kind="stable")
    return ranked.take(np.linspace(0, len(points) - 1, min(size, len(points))).round().astype(int))

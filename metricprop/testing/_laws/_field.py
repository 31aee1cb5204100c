"""The laws of fields. Each holds a method against the field's own matrices."""

from typing import get_args

import numpy as np
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from metricprop._plugins.registry import create
from metricprop.interfaces import Direction, Floats, MetricField, Projection
from metricprop.testing import _strategies
from metricprop.testing._trial import Trial, require, require_close

_MOST_POINTS = 24


def semidefinite(field: MetricField, trial: Trial) -> None:
    """Every point has a finite, symmetric, positive semidefinite matrix."""
    some = _some(field, trial)
    matrices, (count, width) = some.matrices(), some.points.shape
    require(matrices.shape == (count, width, width), f"the matrices' shape is {matrices.shape}")
    require(np.isfinite(matrices), "an entry of a matrix is not finite")
    matrices = matrices / (np.abs(matrices).max() or 1.0)
    require_close(matrices, matrices.transpose(0, 2, 1), "an entry and its mirror image")
    least = np.linalg.eigvalsh(matrices).min()
    require(least >= -1e-9, f"a matrix, scaled to entries up to 1, has the eigenvalue {least:.3g}")


def taking(field: MetricField, trial: Trial) -> None:
    """`take` keeps each point with its matrix, in any order and with repeats."""
    some = _some(field, trial)
    places = st.lists(st.integers(0, len(some.points) - 1), min_size=1, max_size=4)
    rows = trial.draw("taken", places.map(np.array))
    require_close(some.take(rows).points, some.points[rows], "a point after and before")
    _require_same(some.take(rows).matrices(), some.matrices()[rows], "an entry after and before")


def distances(field: MetricField, trial: Trial) -> None:
    """In every direction, `distances`, `pairwise` and `nearest` follow from the matrices."""
    some, others = _some(field, trial), _some(field, trial, "queries")
    queries = others.as_queries(create("backend", "cpu"))
    theirs, ours = _forms(others, some.points), _forms(some, others.points).T
    _require_same(some.distances(others.points).T, ours, "`distances` and the quadratic form")
    direction: Direction = trial.draw("direction", st.sampled_from(get_args(Direction)))
    expected = {"query": theirs, "reference": ours, "symmetric": (theirs + ours) / 2}[direction]
    _require_same(some.pairwise(queries, direction), expected, "`pairwise` and the quadratic form")
    found, squares = some.nearest(queries, k := min(3, len(some.points)), direction)
    for these in (squares, np.take_along_axis(expected, found, axis=1)):
        _require_same(these, np.sort(expected)[:, :k], "`nearest` and the least", expected)


def summaries(field: MetricField, trial: Trial) -> None:
    """`diagonals` and `mean_root` follow from the matrices."""
    some = _some(field, trial)
    matrices, width = some.matrices(), some.points.shape[1]
    basis = trial.draw("basis", _strategies.weights((3, width)).map(lambda w: w - 1))
    found = some.diagonals(Projection(matrix=basis, offset=np.zeros(width)))
    _require_same(found, np.einsum("fa,nab,fb->nf", basis, matrices, basis), "a diagonal")
    root = some.mean_root() @ np.eye(width)
    _require_same(root @ root, matrices.mean(axis=0), "the root's square and the mean")


def triangle_inequality(field: MetricField, trial: Trial) -> None:
    """`embed` gives a true metric: each point has one place, as far out as its own matrix says."""
    some = _some(field, trial)
    centre, count = some.points.mean(axis=0), len(some.points)
    places = some.embed(centre)
    require(np.isfinite(places), "a coordinate is not finite")
    lengths = _forms(some, centre[None])[:, 0]
    _require_same(np.square(places).sum(axis=1), lengths, "a squared length and the quadratic form")
    # Each side is measured on its own, as a search of a few points would.
    sides = np.zeros((3, 3))
    rows = trial.draw("corners", _strategies.orders(count)).take(range(3), mode="wrap")
    for i, j in np.ndindex(sides.shape):
        sides[i, j] = np.linalg.norm(np.diff(some.take(rows[[i, j]]).embed(centre), axis=0))
    slack = 1e-6 * np.sqrt(lengths.max())
    require(sides[:, None] <= sides[:, :, None] + sides + slack, "a detour is shorter than the way")
    together = cdist(places[rows], places[rows])
    _require_same(sides, together, "a distance alone and among others", places)


def extension(field: MetricField, trial: Trial) -> None:
    """New points, near or far, get lawful metrics, each the same alone as among others."""
    rows = _some(field, trial).points
    points = np.vstack([rows, (rows[:-1] + rows[1:]) / 2, rows[:1] + 1000])
    edges = trial.draw("affinity", _strategies.weights((len(points), len(field.points))))
    new, alone = (
        field.extend(points[:count], create("backend", "cpu"), affinity=csr_array(edges[:count]))
        for count in (len(points), 1)
    )
    require_close(new.points, points, "a point of the new field, and the one given")
    _require_same(alone.matrices(), new.matrices()[:1], "an entry alone and among others")
    for law in (semidefinite, taking, distances):
        law(new, trial)


LAWS = semidefinite, taking, distances, summaries, triangle_inequality, extension


def _some(field: MetricField, trial: Trial, name: str = "rows") -> MetricField:
    """Draw a run of the points, so that a large field can be tried."""
    first = trial.source.draw(st.integers(0, max(0, len(field.points) - _MOST_POINTS // 2)))
    rows = trial.example[name] = np.arange(first, min(first + _MOST_POINTS, len(field.points)))
    return field.take(rows)


def _forms(field: MetricField, others: Floats) -> Floats:
    gaps = field.points[:, None] - others
    return np.asarray(np.einsum("ija,iab,ijb->ij", gaps, field.matrices(), gaps))


def _require_same(found: Floats, expected: Floats, what: str, among: Floats | None = None) -> None:
    """Compare to a millionth of the largest value, since a field may have any unit."""
    unit = np.abs(expected if among is None else among).max() or 1.0
    require_close(found / unit, expected / unit, f"{what}, over the largest", tol=1e-6)

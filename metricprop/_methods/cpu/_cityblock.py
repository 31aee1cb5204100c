"""City-block distances between two sets of points, several times faster than SciPy's."""

import numpy as np

from metricprop._runtime.arrays import Floats
from metricprop._runtime.jit import kernel
from metricprop._runtime.simd import DOUBLES, absolute, load, padded, store, total, zeros
from metricprop._runtime.threads import count_threads, thread_pool

_TERMS_WORTH_THREADS = 1 << 23  # a millisecond or two, against the tenth of one that a thread costs
_POINTS_AT_ONCE = 64  # they share each tile while it is in the cache


def cityblock(points: Floats, others: Floats, n_jobs: int | None) -> Floats:
    """Return the distances, points by others."""
    points, columns = np.array(points, np.float64, order="C"), padded(others.T, len(others))
    distances = np.empty((len(points), columns.shape[1]))
    tiles = (
        columns.reshape(len(columns), columns.shape[1] // DOUBLES, DOUBLES).swapaxes(0, 1).copy()
    )
    threaded = len(points) * columns.size > _TERMS_WORTH_THREADS
    with thread_pool(count_threads(n_jobs) if threaded else 1) as parallel_for:
        parallel_for(
            lambda start, stop: _fill(points[start:stop], tiles, distances[start:stop]),
            0, len(points), _POINTS_AT_ONCE,
        )  # fmt: skip
    return distances[:, : len(others)]


def weighted_gaps(points: Floats, weights: Floats) -> Floats:
    """Return each coordinate's weighted sum of the gaps between all pairs of points."""
    sums = np.zeros(points.shape[1])
    _add_gaps(padded(points.T, len(points)), padded(weights + weights.T, len(points)), sums)
    return sums


@kernel
def _add_gaps(columns: Floats, weights: Floats, sums: Floats) -> None:
    """Add `weights[i, j] * |columns[f, i] - columns[f, j]|` to `sums[f]`, over j < i."""
    for i in range(len(weights)):
        whole = i - i % DOUBLES
        for f in range(len(sums)):
            gaps = zeros(columns)
            for j in range(0, whole, DOUBLES):
                gaps += load(weights, (i, j)) * absolute(load(columns, (f, j)) - columns[f, i])
            # The pairs within the last vector are met from both sides.
            last = load(weights, (i, whole)) * absolute(load(columns, (f, whole)) - columns[f, i])
            sums[f] += total(gaps + 0.5 * last)


@kernel
def _fill(points: Floats, tiles: Floats, distances: Floats) -> None:
    """Set `distances[i, j] = sum_f |points[i, f] - others[j, f]|`.

    `tiles` holds the others by vector, coordinate and place.
    """
    for tile in range(len(tiles)):
        # Four points at once, so that no sum waits for its own last addition.
        for a in range(0, len(points), 4):
            b, c, d = (
                min(a + 1, len(points) - 1),
                min(a + 2, len(points) - 1),
                min(a + 3, len(points) - 1),
            )
            first, second, third, fourth = zeros(tiles), zeros(tiles), zeros(tiles), zeros(tiles)
            for f in range(points.shape[1]):
                others = load(tiles, (tile, f, 0))
                first += absolute(others - points[a, f])
                second += absolute(others - points[b, f])
                third += absolute(others - points[c, f])
                fourth += absolute(others - points[d, f])
            store(distances, (a, DOUBLES * tile), first)
            store(distances, (b, DOUBLES * tile), second)
            store(distances, (c, DOUBLES * tile), third)
            store(distances, (d, DOUBLES * tile), fourth)

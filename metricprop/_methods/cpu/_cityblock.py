"""City-block distances between two sets of points, several times faster than SciPy's."""

import numpy as np

from metricprop._runtime.arrays import Floats
from metricprop._runtime.jit import kernel
from metricprop._runtime.simd import DOUBLES, SINGLES, absolute, load, padded, store, total, zeros
from metricprop._runtime.threads import count_threads, thread_pool

_TERMS_WORTH_THREADS = 1 << 23  # a millisecond or two, against the tenth of one that a thread costs
_WORTH_MIRRORING = 24  # coordinates
_POINTS_AT_ONCE = 64  # they share each tile while it is in the cache


def cityblock(points: Floats, others: Floats, n_jobs: int | None) -> Floats:
    """Return the distances, points by others. They are float32 if both are."""
    single, same = points.dtype == others.dtype == np.float32, points is others
    kind, lanes, fill = (
        (np.float32, SINGLES, _fill_singles) if single else (np.float64, DOUBLES, _fill)
    )
    points, columns = np.array(points, kind, order="C"), padded(others.T, len(others), kind)
    distances: Floats = np.empty((len(points), columns.shape[1]), kind)
    tiles = columns.reshape(len(columns), columns.shape[1] // lanes, lanes).swapaxes(0, 1).copy()
    mirrored = same and points.shape[1] > _WORTH_MIRRORING

    def fill_rows(start: int, stop: int) -> None:
        needed = tiles[: -(-stop // lanes)] if mirrored else tiles
        fill(points[start:stop], needed, distances[start:stop])
        if mirrored:
            distances[:start, start:stop] = distances[start:stop, :start].T

    threaded = len(points) * columns.size > _TERMS_WORTH_THREADS
    with thread_pool(count_threads(n_jobs) if threaded else 1) as parallel_for:
        grain = _POINTS_AT_ONCE if threaded or mirrored else len(points) + 1
        parallel_for(fill_rows, 0, len(points), grain)
    return distances[:, : len(others)]


def weighted_gaps(points: Floats, weights: Floats) -> Floats:
    """Return each coordinate's weighted sum of the gaps between all pairs of points."""
    single = points.dtype == weights.dtype == np.float32
    kind, lanes = (np.float32, SINGLES) if single else (np.float64, DOUBLES)
    sums, both = np.zeros(points.shape[1]), padded(weights + weights.T, len(points), kind)
    _add_gaps(padded(points.T, len(points), kind), both, lanes, sums)
    return sums


@kernel
def _add_gaps(columns: Floats, weights: Floats, lanes: int, sums: Floats) -> None:
    """Add `weights[i, j] * |columns[f, i] - columns[f, j]|` to `sums[f]`, over j < i."""
    for f in range(len(sums)):
        gaps = zeros(columns)
        for i in range(len(weights)):
            whole = i - i % lanes
            for j in range(0, whole, lanes):
                gaps += load(weights, (i, j)) * absolute(load(columns, (f, j)) - columns[f, i])
            # The pairs within the last vector are met from both sides.
            last = load(weights, (i, whole)) * absolute(load(columns, (f, whole)) - columns[f, i])
            gaps += 0.5 * last
        sums[f] += total(gaps)


@kernel
def _fill_singles(points: Floats, tiles: Floats, distances: Floats) -> None:
    """Do as `_fill` does. One vector of float32 takes as many registers as all of its four."""
    for tile in range(len(tiles)):
        for i in range(len(points)):
            sums = zeros(tiles)
            for f in range(points.shape[1]):
                sums += absolute(load(tiles, (tile, f, 0)) - points[i, f])
            store(distances, (i, SINGLES * tile), sums)


@kernel
def _fill(points: Floats, tiles: Floats, distances: Floats) -> None:
    """Set `distances[i, j] = sum_f |points[i, f] - others[j, f]|`.

    `tiles` holds the others by vector, coordinate and place.
    """
    for tile in range(len(tiles)):
        # Four points at once, so that no sum waits for its own last addition.
        for a in range(0, len(points), 4):
            b = min(a + 1, len(points) - 1)
            c = min(a + 2, len(points) - 1)
            d = min(a + 3, len(points) - 1)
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

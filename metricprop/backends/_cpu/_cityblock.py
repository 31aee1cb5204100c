"""City-block distances between two sets of points, several times faster than SciPy's."""

import numpy as np

from metricprop._jit import kernel
from metricprop._simd import DOUBLES, absolute, load, padded, store, total, zeros
from metricprop._threads import count_threads, thread_pool
from metricprop._typing import Floats

_TERMS_PER_TASK = 1 << 22  # about a millisecond, against the tenth of one that a thread costs


def cityblock(points: Floats, others: Floats, n_jobs: int | None) -> Floats:
    """Return the distances, points by others."""
    points, columns = np.array(points, np.float64, order="C"), padded(others.T, len(others))
    distances = np.empty((len(points), columns.shape[1]))
    with thread_pool(count_threads(n_jobs)) as parallel_for:
        parallel_for(
            lambda start, stop: _fill(points[start:stop], columns, distances[start:stop]),
            0, len(points), 2 + _TERMS_PER_TASK // max(1, columns.size),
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
def _fill(points: Floats, columns: Floats, distances: Floats) -> None:
    """Set `distances[i, j] = sum_f |points[i, f] - columns[f, j]|`."""
    # Two points at once, so that neither sum waits for its own last addition.
    for i in range(0, len(points), 2):
        other = min(i + 1, len(points) - 1)
        for j in range(0, columns.shape[1], DOUBLES):
            first, second = zeros(columns), zeros(columns)
            for f in range(points.shape[1]):
                first += absolute(load(columns, (f, j)) - points[i, f])
                second += absolute(load(columns, (f, j)) - points[other, f])
            store(distances, (i, j), first)
            store(distances, (other, j), second)

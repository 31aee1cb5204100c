"""Compiled sums of truncated differences, `min(|x_f - z_f|, cap of x_f, cap of z_f)`."""

import numpy as np

from metricprop._runtime.arrays import Floats
from metricprop._runtime.jit import kernel


def distances(points: Floats, caps: Floats, others: Floats, other_caps: Floats) -> Floats:
    """Return their sum over the coordinates, points by others."""
    sums = np.zeros((len(points), len(others)), points.dtype)
    points, caps = np.ascontiguousarray(points), np.ascontiguousarray(caps)
    _by_pair(points, caps, others.T.copy(), other_caps.T.copy(), sums)
    return sums


def weighted_differences(points: Floats, caps: Floats, weights: Floats) -> Floats:
    """Return their weighted sum over all pairs of points, for each coordinate."""
    sums = np.zeros(points.shape[1])
    _by_coordinate(points.T.copy(), caps.T.copy(), weights + weights.T, sums)
    return sums


@kernel
def _by_pair(points: Floats, caps: Floats, others: Floats, theirs: Floats, sums: Floats) -> None:
    for i in range(len(points)):
        for f in range(len(others)):
            value, cap = points[i, f], caps[i, f]
            for j in range(others.shape[1]):
                difference = abs(others[f, j] - value)
                least = cap if cap < theirs[f, j] else theirs[f, j]
                sums[i, j] += difference if difference < least else least


@kernel
def _by_coordinate(columns: Floats, caps: Floats, weights: Floats, sums: Floats) -> None:
    for i in range(len(weights)):
        for f in range(len(sums)):
            value, cap, total = columns[f, i], caps[f, i], weights.dtype.type(0)
            for j in range(i):
                difference = abs(columns[f, j] - value)
                least = cap if cap < caps[f, j] else caps[f, j]
                total += weights[i, j] * (difference if difference < least else least)
            sums[f] += total

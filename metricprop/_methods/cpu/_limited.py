"""City-block distances in which each difference stops at the lower of its two points' limits."""

import numpy as np

from metricprop._runtime.arrays import Floats
from metricprop._runtime.jit import kernel
from metricprop.interfaces import Placed


def limited_cityblock(points: Placed, others: Placed) -> Floats:
    """Return the distances, points by others."""
    distances = np.zeros((len(points.codes), len(others.codes)), points.codes.dtype)
    codes, limits = np.ascontiguousarray(points.codes), np.ascontiguousarray(points.limits)
    _fill(codes, limits, others.codes.T.copy(), others.limits.T.copy(), distances)
    return distances


def limited_gaps(points: Placed, weights: Floats) -> Floats:
    """Return each code's weighted sum of the gaps between all pairs of points."""
    sums = np.zeros(points.codes.shape[1])
    _add(points.codes.T.copy(), points.limits.T.copy(), weights + weights.T, sums)
    return sums


@kernel
def _fill(points: Floats, limits: Floats, columns: Floats, theirs: Floats, found: Floats) -> None:
    for i in range(len(points)):
        for f in range(len(columns)):
            value, limit = points[i, f], limits[i, f]
            for j in range(columns.shape[1]):
                gap = abs(columns[f, j] - value)
                least = limit if limit < theirs[f, j] else theirs[f, j]
                found[i, j] += gap if gap < least else least


@kernel
def _add(columns: Floats, limits: Floats, weights: Floats, sums: Floats) -> None:
    for i in range(len(weights)):
        for f in range(len(sums)):
            value, limit, total = columns[f, i], limits[f, i], weights.dtype.type(0)
            for j in range(i):
                gap = abs(columns[f, j] - value)
                least = limit if limit < limits[f, j] else limits[f, j]
                total += weights[i, j] * (gap if gap < least else least)
            sums[f] += total

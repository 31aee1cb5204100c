"""City-block distances in which each difference stops at the lower of its two points' limits."""

import numpy as np

from metricprop._runtime.arrays import Floats
from metricprop._runtime.jit import kernel


def limited_cityblock(points: tuple[Floats, Floats], others: tuple[Floats, Floats]) -> Floats:
    """Return the distances, points by others."""
    distances = np.zeros((len(points[0]), len(others[0])))
    columns, theirs = (np.ascontiguousarray(own.T) for own in others)
    _fill(
        np.ascontiguousarray(points[0]), np.ascontiguousarray(points[1]), columns, theirs, distances
    )
    return distances


def limited_gaps(points: tuple[Floats, Floats], weights: Floats) -> Floats:
    """Return each coordinate's weighted sum of the gaps between all pairs of points."""
    sums = np.zeros(points[0].shape[1])
    columns, limits = (np.ascontiguousarray(own.T) for own in points)
    _add(columns, limits, weights + weights.T, sums)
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
            value, limit, total = columns[f, i], limits[f, i], 0.0
            for j in range(i):
                gap = abs(columns[f, j] - value)
                least = limit if limit < limits[f, j] else limits[f, j]
                total += weights[i, j] * (gap if gap < least else least)
            sums[f] += total

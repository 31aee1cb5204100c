"""Products with the matrix of constraints, which is never formed.

In all, `D(i, j) = sum_f weights[i, f] * (X[i, f] - X[j, f]) ** 2`.
"""

from metricprop._runtime.arrays import Floats, Ints
from metricprop._runtime.jit import kernel

_TILE = 512  # others: with all their coordinates, they stay in the cache


@kernel
def add_distances(X: Floats, weights: Floats, near: Ints, far: Ints, values: Floats) -> None:
    """Add `D(near) - D(far)` to each constraint's value."""
    for r in range(len(values)):
        total = 0.0
        for side in range(2):
            i, j = (far[r, 0], far[r, 1]) if side else (near[r, 0], near[r, 1])
            for f in range(X.shape[1] if i != j else 0):
                gap = X[i, f] - X[j, f]
                total += (1 - 2 * side) * weights[i, f] * gap * gap
        values[r] += total


@kernel
def add_gradient(X: Floats, near: Ints, far: Ints, duals: Floats, gradient: Floats) -> None:
    """Add the gradient of `sum(duals * z)` in the weights."""
    for r in range(len(duals)):
        for side in range(2):
            i, j = (far[r, 0], far[r, 1]) if side else (near[r, 0], near[r, 1])
            dual = -duals[r] if side else duals[r]
            if dual != 0 and i != j:
                for f in range(X.shape[1]):
                    gap = X[i, f] - X[j, f]
                    gradient[i, f] += dual * gap * gap


@kernel
def all_distances(points: Floats, weights: Floats, others: Floats, distances: Floats) -> None:
    """Add D(i, j) for all points i, and all `others` j, which come as coordinates by rows."""
    for start in range(0, others.shape[1], _TILE):
        for i in range(len(points)):
            sums = distances[i, start : start + _TILE]
            for f in range(len(others)):
                x, weight, theirs = points[i, f], weights[i, f], others[f, start : start + _TILE]
                for j in range(len(sums)):
                    sums[j] += weight * (x - theirs[j]) ** 2


@kernel
def add_all_gradients(points: Floats, others: Floats, factors: Floats, gradient: Floats) -> None:
    """Add the gradient of `sum(factors * D)` over those pairs."""
    for start in range(0, others.shape[1], _TILE):
        for i in range(len(points)):
            own = factors[i, start : start + _TILE]
            for f in range(len(others)):
                x, total, theirs = points[i, f], 0.0, others[f, start : start + _TILE]
                for j in range(len(own)):
                    total += own[j] * (x - theirs[j]) ** 2
                gradient[i, f] += total

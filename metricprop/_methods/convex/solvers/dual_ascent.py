"""Sweeps for a graph without edges: coordinate ascent on the dual (Hsieh et al., 2008).

There the weights are `W = max(0, U)` with `U = prior - t * sum_r dual_r grad z_r` and
`t = 1 / (2 ridge)`, so a constraint may have two owners.
"""

import numpy as np

from metricprop._methods.convex.solvers.working_set import Constraints, WorkingSet
from metricprop._runtime.arrays import Floats, Ints
from metricprop._runtime.jit import kernel
from metricprop._runtime.simd import DOUBLES, load, store, total, where_below, zeros

_MOST_REVISITS = 50  # beyond this, the few duals have converged among themselves
_GAIN_AS_MOVEMENT = 1e-2  # so that the first certificate comes at a relative gain near 1e-6


class DualSweeps:
    """Passes over the held constraints in a random order."""

    def __init__(self, working: WorkingSet) -> None:
        cost, X = working.problem.coupling.regularizer, working.primal.points
        self._working, self._t = working, 1 / (2 * cost.ridge)
        gradient = working.held.force(X, working.constraints.duals.sum(axis=1))
        self._unclipped = working.prior - self._t * gradient
        self._shuffler = np.random.default_rng(0)

    def __call__(self) -> float:
        """Make one pass, and return its gain on the scale of a squared movement."""
        duals = self._working.constraints.duals
        before = duals.copy()
        gain = self._ascend(np.arange(len(duals)))
        # Shrinking: most duals rest at a bound, so the few that changed get as much time again.
        changed = np.flatnonzero((duals != before).any(axis=1))
        for _ in range(min(_MOST_REVISITS, 2 * len(duals) // max(1, len(changed)))):
            self._ascend(changed)
        np.maximum(self._unclipped, 0.0, out=self._working.primal.variables)
        return gain * _GAIN_AS_MOVEMENT

    def _ascend(self, chosen: Ints) -> float:
        order, working = self._shuffler.permutation(chosen), self._working
        return ascend(order, working.primal.points, self._unclipped, self._t, working.constraints)


@kernel
def ascend(order: Ints, X: Floats, U: Floats, t: float, constraints: Constraints) -> float:
    """Step each dual in turn, and return a lower bound on the dual objective's rise.

    `dual <- clip(dual + (z - knot - c * dual) / (t * |grad z|^2 + c), lo, hi)`
    """
    _, near, far, offset, weight, pieces, duals = constraints
    gain = 0.0
    for r in order:
        i, j, k, m = near[r, 0], near[r, 1], far[r, 0], far[r, 1]
        overlap = 2.0 if i == k else 0.0
        for p in range(len(pieces)):
            slopes, norms = zeros(X), zeros(X)
            for f in range(0, X.shape[1], DOUBLES):
                toward, away = load(X, (i, f)) - load(X, (j, f)), load(X, (k, f)) - load(X, (m, f))
                toward, away = toward * toward, away * away
                pulled, pushed = load(U, (i, f)), load(U, (k, f))
                slopes += toward * where_below(pulled, 0.0, 0.0, pulled)
                slopes -= away * where_below(pushed, 0.0, 0.0, pushed)
                norms += toward * toward + away * away - overlap * toward * away
            lo, hi, c = weight[r] * pieces[p, 0], weight[r] * pieces[p, 1], pieces[p, 2] / weight[r]
            slope = total(slopes) + offset[r] - pieces[p, 3] - c * duals[r, p]
            rate = t * abs(total(norms)) + c + 1e-100
            dual = min(max(duals[r, p] + slope / rate, lo), hi)
            change, duals[r, p] = dual - duals[r, p], dual
            if change != 0:
                gain += change * (slope - rate * change / 2)
                for f in range(0, X.shape[1], DOUBLES):
                    toward = load(X, (i, f)) - load(X, (j, f))
                    away = load(X, (k, f)) - load(X, (m, f))
                    store(U, (i, f), load(U, (i, f)) - t * change * toward * toward)
                    store(U, (k, f), load(U, (k, f)) + t * change * away * away)
    return gain

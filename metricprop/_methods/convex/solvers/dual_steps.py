"""The dual side of the primal-dual steps: the held constraints, and a proximal scheme's edges.

Each dual has a *pace* s. Its step is `s / |its row of the operator|`, and it loads each weight
with `s * |its entry|`. A weight's step is 1 over its load, so any paces converge.
"""

import math
from collections.abc import Callable

import numpy as np

from metricprop._methods.convex.solvers.working_set import WorkingSet
from metricprop._methods.propagation.regularizers.edges import EdgeTerms
from metricprop._runtime.threads import ParallelFor
from metricprop.interfaces import Floats, Ints, Penalty, PiecewisePenalty

Move = Callable[[Floats, Floats, Floats], None]

_IDLE, _NEAR = 0.1, 0.02  # a constraint that is not this near to a cost gets a tenth of the pace
_MOST_CHANGE = 10.0  # of a balance after one run, in which one side may hardly have moved
_ACCURACY, _MOST_ROUNDS = 0.2, 40  # an error in proportion to the step leaves the optimum as it is
_TINY = 1e-12


class ConstraintSteps:
    """The duals of the held constraints, by piece of the penalty."""

    def __init__(self, working: WorkingSet) -> None:
        self._working, self._problem, self._balance = working, working.problem, 0.3

    def begin(self) -> tuple[Floats, Floats]:
        """Size the steps for a run, and return the loads on the weights and the margins."""
        working, problem, held = self._working, self._problem, self._working.held
        owners, duals = held.near[:, 0], working.constraints.duals
        values, self._first = working.values(working.weights, working.margins), duals.copy()
        self._prices, penalty = problem.lam * held.weight, problem.penalty
        if isinstance(penalty, PiecewisePenalty):
            paces = np.where(duals.any(axis=1) | (values > penalty.onset() - _NEAR), 1.0, _IDLE)
        else:  # a pace is how far the constraint's slope is likely to move
            low, now, high = (_slopes(penalty, values + shift) for shift in (-1, 0, 1))
            paces = high - low + np.abs(duals[:, 0] / self._prices - now) + _TINY
        paces *= self._balance * self._prices
        lengths, loads = working.absolute_sums(paces)
        sizes = paces / (lengths + working.primal.free[owners] + _TINY)
        self._sigma = sizes[:, None] / duals.shape[1]
        self._loads = loads, np.bincount(owners, paces, len(loads)).astype(float)
        return loads.copy(), self._loads[1]

    def forces(self) -> tuple[Floats, Floats | float]:
        """Return the gradients of `sum(duals * z)` in the weights and in the margins."""
        duals = self._working.constraints.duals.sum(axis=1)
        force, owners = self._working.force(duals), self._working.held.near[:, 0]
        if self._problem.free is None:
            return force, 0.0
        return force, np.bincount(owners, duals, len(force)).astype(float)

    def ascend(self, weights: Floats, margins: Floats, move: Move) -> None:
        """Step at these weights."""
        problem, (*_, weight, pieces, duals) = self._problem, self._working.constraints
        values, sigma = self._working.values(weights, margins), self._sigma
        if isinstance(problem.penalty, PiecewisePenalty):
            (lo, hi, curvature, knot), weight = pieces.T, weight[:, None]
            stepped = (duals + sigma * (values[:, None] - knot)) / (1 + sigma * curvature / weight)
            stepped = np.clip(stepped, weight * lo, weight * hi)
        else:
            prices = self._prices
            slopes = conjugate_prox(
                problem.penalty, duals[:, 0] / prices, values, sigma[:, 0] / prices
            )
            stepped = (prices * slopes)[:, None]
        move(duals, stepped, self._first)

    def end(self, squares: Floats, margin_squares: Floats) -> None:
        """Rebalance, given the squares of how far the weights and the margins have moved."""
        dual = (np.square(self._working.constraints.duals - self._first) / self._sigma).sum()
        primal = (self._loads[0] * squares).sum() + (self._loads[1] * margin_squares).sum()
        self._balance *= _correction(dual, primal)


class EdgeSteps:
    """The slopes of a proximal scheme's edges."""

    def __init__(self, edges: EdgeTerms, slopes: Floats) -> None:
        self._edges, self.slopes, self._first, self._balance = edges, slopes, slopes.copy(), 1.0

    def begin(self) -> Floats:
        """Size the steps for a run, and return the loads on the weights."""
        self._first[:], self._steps = self.slopes, self._edges.lengths / self._balance
        return np.asarray(self._balance * self._edges.loads)

    def force(self) -> Floats:
        """Return the gradient in the weights."""
        return self._edges.force(self.slopes)

    def ascend(self, weights: Floats, move: Move, parallel_for: ParallelFor) -> None:
        """Step at these weights."""

        def block(number: int, _: int) -> None:
            cut, operator = self._edges.blocks[number]
            stepped = self._edges.ascend(self.slopes[cut], operator @ weights, self._steps[cut])
            move(self.slopes[cut], stepped, self._first[cut])

        parallel_for(block, 0, len(self._edges.blocks), 1)

    def end(self, squares: Floats) -> None:
        """Rebalance, given the squares of how far the weights have moved."""
        self._first -= self.slopes
        dual = np.einsum(
            "ef,ef,e->", self._first, self._first, self._edges.prices * self._steps[:, 0]
        )
        self._balance *= _correction(dual, (self._balance * self._edges.loads * squares).sum())


def conjugate_prox(penalty: Penalty, slopes: Floats, values: Floats, sigma: Floats) -> Floats:
    """Solve `s = derivative(values - (s - slopes) / sigma)` roughly, for any convex penalty.

    The root is between `slopes` and `derivative(values)`. Secants and halving take turns.
    """

    def excess(s: Floats, of: Ints | slice) -> Floats:
        return s - _slopes(penalty, values[of] - (s - slopes[of]) / sigma[of])

    near, far = slopes, _slopes(penalty, values)
    at_near, at_far, roots = near - far, excess(far, slice(None)), np.empty(len(slopes))
    open_, everyone = np.arange(len(slopes)), slice(None)
    for turn in range(_MOST_ROUNDS):
        share = 0.5 if turn % 2 else np.abs(at_near) / (np.abs(at_near - at_far) + 1e-300)
        chosen = open_ if turn else everyone
        roots[chosen] = root = near + np.minimum(share, 1.0) * (far - near)
        at_root = excess(root, chosen)
        error = np.minimum(np.abs(at_root), np.abs(far - near))
        left = np.flatnonzero(error > _ACCURACY * np.abs(root - slopes[chosen]) + 1e-14)
        if not len(left):
            break
        short = (at_root * at_near)[left] > 0
        near, far = np.where(short, root[left], near[left]), np.where(short, far[left], root[left])
        at_near = np.where(short, at_root[left], at_near[left])
        at_far, open_ = np.where(short, at_far[left], at_root[left]), open_[left]
    return roots


def _slopes(penalty: Penalty, values: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.clip(penalty.derivative(values), -1 / _TINY, 1 / _TINY)


def _correction(dual: float, primal: float) -> float:
    """Go half way, in logs, to where both sides' squared movements would be equal."""
    ratio = math.sqrt(math.sqrt((dual + 1e-200) / (primal + 1e-200)))
    return min(max(ratio, 1 / _MOST_CHANGE), _MOST_CHANGE)

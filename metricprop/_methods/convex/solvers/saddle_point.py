"""Steps towards the saddle point of the Lagrangian over the held constraints.

    W'      =  prox of the ridge and W >= 0, at  W - tau * (A' duals + D' slopes + 2 Q W)
    duals'  =  prox of the penalty's conjugate, at  duals + sigma * z(2 W' - W)
    slopes' =  prox of the edge cost's conjugate, at  slopes + sigma * D (2 W' - W)

That is the method of Chambolle and Pock, with Q's gradient as in Condat (2013) and Vu (2013). The
step sizes are diagonal (Pock and Chambolle, 2011). After each run the balance of tau and sigma
follows how far the two sides have moved, as in PDLP (Applegate et al., 2021).

Each dual has a *pace* s. Its step is `s / |its row of the operator|`, and it loads each weight
with `s * |its entry|`. A weight's step is 1 over its load, so any paces converge.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from metricprop._methods.convex.margin.objective import MarginSolution
from metricprop._methods.convex.solvers.working_set import WorkingSet
from metricprop._methods.propagation.proximal import EdgeTerms, ProximalRegularizer
from metricprop._methods.propagation.quadratic import QuadraticRegularizer
from metricprop._runtime.threads import ParallelFor
from metricprop.interfaces import Floats, Ints, Penalty, PiecewisePenalty, Solution

_RELAXATION, _WITH_GRADIENT = 1.9, 1.45  # just within the 2 and 3/2 for which the steps converge
_TINY = 1e-12  # bounds the step of a weight that is in no term
Move = Callable[[Floats, Floats, Floats], None]

_IDLE, _NEAR = 0.1, 0.02  # a constraint that is not this near to a cost gets a tenth of the pace
_MOST_CHANGE = 10.0  # of a balance after one run, in which one side may hardly have moved
_ACCURACY, _MOST_ROUNDS = 0.2, 40  # an error in proportion to the step leaves the optimum as it is


class PrimalDualSteps:
    """Moves the working set's weights, margins and duals, and any edges' slopes."""

    def __init__(self, working: WorkingSet, start: Solution | None) -> None:
        cost = working.problem.coupling.regularizer
        self._working, self._constraints = working, ConstraintSteps(working)
        self._edges: EdgeSteps | None = None
        if isinstance(cost, ProximalRegularizer):
            slopes = np.zeros((len(cost.prices), working.weights.shape[1]))
            if isinstance(start, MarginSolution) and np.shape(start.edge_duals) == slopes.shape:  # type: ignore[arg-type]
                slopes[:] = start.edge_duals
            self._edges = EdgeSteps(cost.edges, slopes)
        else:
            assert isinstance(cost, QuadraticRegularizer)
            self._hessian = 2 * cost.matrix

    @property
    def edge_duals(self) -> Floats | None:
        """The edges' slopes, which later steps overwrite."""
        return self._edges.slopes if self._edges else None

    def run(self, count: int, parallel_for: ParallelFor) -> None:
        """Make some steps, with sizes that suit the constraints now held."""
        working, constraints, edges = self._working, self._constraints, self._edges
        cost = working.problem.coupling.regularizer
        loads, margin_loads = constraints.begin()
        loads += edges.begin() if edges else abs(self._hessian).sum(axis=1)[:, None]
        rate, margin_rate = 1 / (loads + _TINY), working.primal.free / (margin_loads + _TINY)
        first_weights, first_margins = working.weights.copy(), working.margins.copy()
        weights, margins = first_weights.copy(), first_margins.copy()
        constant = -2 * cost.ridge * cost.prior - working.stiffness * first_weights
        damping = 1 + (2 * cost.ridge + working.stiffness) * rate
        for step in range(count):
            # The last step is plain, so that it ends within all bounds.
            relaxation = 1.0 if step == count - 1 else _RELAXATION if edges else _WITH_GRADIENT
            # Without a ridge the steps circle, unless each is drawn back to the start (Halpern).
            anchor = 0.0 if step == count - 1 or cost.ridge else 1 / (step + 2)
            move = partial(_move, relaxation, anchor)
            gradient, slope = constraints.forces()
            gradient += constant + (edges.force() if edges else self._hessian @ weights)
            moved = np.maximum((weights - rate * gradient) / damping, 0.0)
            shifted = margins - margin_rate * (slope - 1)
            ahead = 2 * moved - weights
            constraints.ascend(ahead, 2 * shifted - margins, move)
            if edges:
                edges.ascend(ahead, move, parallel_for)
            move(weights, moved, first_weights)
            move(margins, shifted, first_margins)
        working.weights[:], working.margins[:] = weights, margins
        squares = np.square(weights - first_weights)
        constraints.end(squares, np.square(margins - first_margins))
        if edges:
            edges.end(squares)


def _move(relaxation: float, anchor: float, now: Floats, stepped: Floats, first: Floats) -> None:
    """Move in place beyond a step, which is overwritten, and then some way back to the start."""
    if relaxation == 1 and not anchor:
        now[:] = stepped  # the sums below could round it past a bound
        return
    stepped -= now
    stepped *= relaxation
    now += stepped
    if anchor:
        now += anchor * (first - now)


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
        prices = self._edges.prices * self._steps[:, 0]
        dual = np.einsum("ef,ef,e->", self._first, self._first, prices)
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

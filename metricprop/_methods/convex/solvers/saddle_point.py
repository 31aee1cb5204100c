"""Steps towards the saddle point of the Lagrangian over the held constraints.

    W'      =  prox of the ridge and W >= 0, at  W - tau * (A' duals + D' slopes + 2 Q W)
    duals'  =  prox of the penalty's conjugate, at  duals + sigma * z(2 W' - W)
    slopes' =  prox of the edge cost's conjugate, at  slopes + sigma * D (2 W' - W)

That is the method of Chambolle and Pock, with Q's gradient as in Condat (2013) and Vu (2013). The
step sizes are diagonal (Pock and Chambolle, 2011). After each run the balance of tau and sigma
follows how far the two sides have moved, as in PDLP (Applegate et al., 2021).
"""

from functools import partial

import numpy as np

from metricprop._methods.convex.margin.objective import MarginSolution
from metricprop._methods.convex.solvers.dual_steps import ConstraintSteps, EdgeSteps
from metricprop._methods.convex.solvers.working_set import WorkingSet
from metricprop._methods.propagation.regularizers.proximal import ProximalRegularizer
from metricprop._methods.propagation.regularizers.quadratic import QuadraticRegularizer
from metricprop._runtime.threads import ParallelFor
from metricprop.interfaces import Floats, Solution

_RELAXATION, _WITH_GRADIENT = 1.9, 1.45  # just within the 2 and 3/2 for which the steps converge
_TINY = 1e-12  # bounds the step of a weight that is in no term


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

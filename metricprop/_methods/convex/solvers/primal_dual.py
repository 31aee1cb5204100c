"""The solver for everything that does not separate by row."""

from math import inf
from typing import final

from metricprop._methods.convex.margin.forms import obstacle
from metricprop._methods.convex.margin.objective import MarginSolution, is_dense, merged
from metricprop._methods.convex.margin.problem import MarginProblem
from metricprop._methods.convex.solvers.stopping import UntilCertified, on_merged_rows
from metricprop.interfaces import Capabilities, Problem, SolveOptions

_MAX_HELD = 3_000_000  # constraints, each of which takes about 200 bytes while it is held


@final
class PrimalDualSolver(UntilCertified):
    """The general solver: first-order steps, until the answer is certified.

    It takes any convex penalty, `consistent` triplets, and quadratic or proximal schemes, by the
    method of Chambolle and Pock (2011). It needs a ridge to be fast. Below, K maps the weights to
    the constraints and the edges' differences, F is their cost, and R is the ridge with W >= 0.
    A quadratic scheme adds its gradient to the first step.

    Formula:
        W     = prox of R at (W - tau * K' duals)
        duals = prox of F* at (duals + sigma * K (2 W - previous W))

    Attributes:
        tol: The largest residual of the certificate at which it stops.
        max_iter: The most steps.
    """

    max_iter: int = 50_000
    capabilities = Capabilities(uses={"weights"}, needs={"margin problem", "proximal scheme"})

    def unsupported(self, problem: Problem) -> str | None:
        if reason := obstacle(problem, self.capabilities):
            return reason
        assert isinstance(problem, MarginProblem)
        held = len(problem.rows) if is_dense(problem) else merged(problem).n_rows
        if problem.penalty.onset() == -inf and held > _MAX_HELD:
            return (
                f"this penalty is nowhere flat, so it must hold {held:,} constraints, past its "
                f"limit of {_MAX_HELD:,}; the penalty 'hinge' has none"
            )
        return None

    def solve(self, problem: MarginProblem, options: SolveOptions) -> MarginSolution:
        from metricprop._methods.convex.solvers.restarts import restart  # numba loads on first use

        return on_merged_rows(restart, problem, options, self.tol, self.max_iter)

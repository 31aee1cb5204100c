"""The solver for everything that does not separate by row."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf
from typing import Any

from metricprop._methods.convex.general.problem import ConvexProblem
from metricprop._methods.convex.margin.objective import gathered, is_dense, merged, shared_out
from metricprop._methods.convex.margin.problem import MarginProblem
from metricprop._methods.convex.solvers.gradient import FirstOrderSolver, screened_steps
from metricprop._methods.propagation.proximal import ProximalRegularizer
from metricprop._methods.propagation.quadratic import QuadraticRegularizer
from metricprop._runtime.threads import thread_pool
from metricprop.interfaces import Capabilities, Progress, Solution, SolveOptions

_MAX_HELD = 3_000_000  # constraints, each of which takes about 200 bytes while it is held
_ALL_HELD = 20_000  # so few constraints are not worth a sample
_SHORTEST = 40  # steps in a run: a certificate and a scan cost about ten
_GROWTH = 0.2  # a run is this share of all steps so far, if that is more


class PrimalDualSolver(FirstOrderSolver):
    """The general solver: first-order steps, until the answer is certified.

    It takes any convex penalty, `consistent` triplets, and quadratic or proximal schemes, by the
    method of Chambolle and Pock (2011). It needs a ridge to be fast. Below, K maps the weights to
    the constraints and the edges' differences, F is their cost, and R is the ridge with W >= 0.
    A quadratic scheme adds its gradient to the first step. A `ConvexProblem` with a proximal
    scheme or a hinge is solved by the method of multipliers, with the steps of `gradient`.

    Formula:
        W     = prox of R at (W - tau * K' duals)
        duals = prox of F* at (duals + sigma * K (2 W - previous W))

    Attributes:
        tol: The largest residual of the certificate at which it stops.
        max_iter: The most steps.
    """

    max_iter: int = 50_000
    capabilities = Capabilities(
        uses={"weights"},
        needs={(MarginProblem, ConvexProblem), (QuadraticRegularizer, ProximalRegularizer)},
    )

    def unsupported(self, problem: Any) -> str | None:
        if reason := super().unsupported(problem):
            return reason
        if not getattr(problem.coupling.regularizer, "has_prox", True):
            return "it needs the scheme's prox"
        if isinstance(problem, ConvexProblem):
            exact = all(term.exact for term in problem.terms.terms)
            return None if exact else "it takes no kink but that of pos, abs or maximum, in a sum"
        held = len(problem.rows) if is_dense(problem) else merged(problem).n_rows
        if problem.penalty.onset() == -inf and held > _MAX_HELD:
            return (
                f"this penalty is nowhere flat, so it must hold {held:,} constraints, past its "
                f"limit of {_MAX_HELD:,}; the penalty 'hinge' has none"
            )
        return None

    def steps(self, problem: Any, options: SolveOptions) -> Iterator[Solution | Progress]:
        if isinstance(problem, ConvexProblem):
            assert self.tol is not None
            return screened_steps(problem, options.start, self.tol, self.max_iter)
        return self._margin_steps(problem, options)

    def _margin_steps(self, problem: MarginProblem, options: SolveOptions) -> Iterator[Solution]:
        """Scan for constraints, make a run of steps, and yield where it ends."""
        # numba loads on first use.
        from metricprop._methods.convex.solvers.saddle_point import PrimalDualSteps
        from metricprop._methods.convex.solvers.working_set import SampledSet, WorkingSet

        start = gathered(problem, options.start)
        sampled = is_dense(problem) and merged(problem).n_rows > _ALL_HELD
        working = (SampledSet if sampled else WorkingSet)(merged(problem), start)
        steps, done = PrimalDualSteps(working, start), 0
        # A sample holds only near where it was drawn, but Halpern's method needs long runs.
        growth = 0 if sampled and problem.coupling.regularizer.ridge else _GROWTH
        with thread_pool(options.n_jobs) as parallel_for:
            while True:
                working.refresh()
                length = min(max(_SHORTEST, int(growth * done)), self.max_iter - done)
                steps.run(length, parallel_for)
                done += length
                answer = replace(working.solution(done), edge_duals=steps.edge_duals)
                yield shared_out(problem, answer)

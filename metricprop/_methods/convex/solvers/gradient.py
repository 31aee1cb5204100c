"""The solver for smooth losses."""

from collections.abc import Iterator
from typing import Any, final

from metricprop._methods.convex.general.problem import ConvexProblem, ConvexSolution
from metricprop._methods.convex.margin.problem import MarginProblem
from metricprop._methods.convex.margin.shaped import ListedProblem, kinked_pieces, unlistable
from metricprop._methods.convex.solvers.screening import screened_steps
from metricprop._methods.geometry.shapes import Diagonal
from metricprop._methods.propagation.regularizers.quadratic import QuadraticRegularizer
from metricprop.interfaces import Capabilities, IterativeSolver, Progress, Solution, SolveOptions


@final
class GradientSolver(IterativeSolver):
    """Accelerated projected gradients, for a smooth loss with a quadratic scheme, in any shape.

    It stops with an error if it finds the loss below one of its own tangents. It needs a ridge to
    be fast.

    Formula:
        W = project(Y - gradient at Y / curvature),   Y = project(W + momentum)

    Attributes:
        tol: The largest residual of the certificate at which it stops.
        max_iter: The most steps.
    """

    capabilities = Capabilities(
        uses={"weights"}, needs={(ConvexProblem, MarginProblem), QuadraticRegularizer}
    )

    def unsupported(self, problem: Any) -> str | None:
        if reason := super().unsupported(problem):
            return reason
        if isinstance(problem, ConvexProblem):
            return None if problem.value_and_gradient else "it needs a smooth value_and_gradient"
        if kinked_pieces(problem.penalty) or not problem.coupling.regularizer.ridge:
            return "it needs a smooth penalty, such as 'squared-hinge', and a ridge"
        return unlistable(problem)

    def steps(self, problem: Any, options: SolveOptions) -> Iterator[Solution | Progress]:
        assert self.tol is not None
        if isinstance(problem, ConvexProblem):
            yield from screened_steps(problem, options.start, self.tol, self.max_iter)
            return
        # This problem's certificate also asks for stationarity, which is about the gap's root.
        numbers, listed = problem.numbers(), ListedProblem.of(problem, Diagonal())
        rows = problem.take(numbers)
        for step in screened_steps(listed, None, self.tol**2, self.max_iter):
            if not isinstance(step, ConvexSolution):
                yield step
                continue
            slopes = problem.penalty.derivative(rows.values(problem.data.X, step.weights))
            yield problem.solution(
                weights=step.weights, rows=numbers, duals=listed.penalties.prices * slopes,
                status=step.status, n_iter=step.n_iter,
            )  # fmt: skip

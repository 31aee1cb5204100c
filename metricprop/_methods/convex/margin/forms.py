"""The reasons for which a solver declines a problem, worded for `Solver.unsupported`."""

from metricprop._methods.convex.margin.problem import MarginProblem
from metricprop._methods.propagation.regularizers.proximal import ProximalRegularizer
from metricprop._methods.propagation.regularizers.quadratic import QuadraticRegularizer
from metricprop._plugins.registry import describe
from metricprop.interfaces import Capabilities, PiecewisePenalty, Problem

PIECEWISE_QUADRATIC = Capabilities(
    uses={"weights"}, needs={"margin problem", "piecewise penalty", "quadratic scheme"}
)
_MAX_ENTRIES = 30_000_000  # generic solvers take several gigabytes and many minutes at this size


def obstacle(problem: Problem, capabilities: Capabilities, *, listed: bool = False) -> str | None:
    """Say why a margin solver with these needs cannot take a problem.

    If `listed`, it also has to write out every constraint.
    """
    if not isinstance(problem, MarginProblem):
        return "it solves margin problems only"
    needs, cost, width = capabilities.needs, problem.coupling.regularizer, problem.data.X.shape[1]
    if "piecewise penalty" in needs and not isinstance(problem.penalty, PiecewisePenalty):
        return f"the {describe(problem.penalty)} is not piecewise quadratic"
    if "quadratic scheme" in needs and not isinstance(cost, QuadraticRegularizer):
        return "the graph's scheme is not quadratic"
    if "proximal scheme" in needs and not isinstance(
        cost, QuadraticRegularizer | ProximalRegularizer
    ):
        return "the graph's scheme is neither quadratic nor a ProximalScheme"
    if listed and problem.n_rows * (width + 2) > _MAX_ENTRIES:
        return (
            f"it must write out all {problem.n_rows:,} constraints of {width} coordinates, which "
            f"is past its limit of {_MAX_ENTRIES:,} numbers"
        )
    return None

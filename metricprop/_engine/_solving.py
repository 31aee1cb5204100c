"""From a coupling to an answer on which the problem has given its verdict."""

from dataclasses import replace

from sklearn.exceptions import ConvergenceWarning

from metricprop._engine._compatibility import check_coupling, check_problem
from metricprop._engine._records import Assembly
from metricprop._plugins.registry import describe, name_of
from metricprop._runtime.errors import warn
from metricprop.interfaces import Certificate, Coupling, Data, Problem, Solution, Status


def pose(assembly: Assembly, data: Data, coupling: Coupling) -> Problem:
    """Return the loss's problem, unless it or the solver declines."""
    check_coupling(assembly, data, coupling)
    problem = assembly.loss.problem(data, coupling)
    problem = problem.in_shape(assembly.shape) if isinstance(problem, Problem) else problem
    check_problem(assembly, data, problem)
    return problem


def certify(problem: Problem, solution: Solution, parts: Assembly) -> tuple[Solution, Certificate]:
    """Let the problem's certificate overrule the solver's word."""
    certificate, solver = problem.certify(solution), parts.solver
    if not parts.loss.convex and "gap" in (residuals := dict(certificate.residuals)):
        # Without convexity a gap bounds nothing, but it is still 0 at a stationary point.
        residuals["stationarity"] = max(residuals.pop("gap"), residuals.get("stationarity", 0.0))
        certificate = replace(certificate, residuals=residuals, assumes=())
    claimed = Status.INACCURATE if solution.status == Status.OPTIMAL else solution.status
    status = Status.OPTIMAL if certificate.ok else claimed
    if status not in (Status.OPTIMAL, Status.FIXED_SWEEPS):
        remedy = "Raise solver__max_iter" if status == Status.LIMIT else "Lower solver__tol"
        warn(
            f"The {describe(solver)} stopped after {solution.n_iter} iterations, {certificate}. "
            f"{remedy}, or raise graph__ridge, which makes the problem easier.",
            ConvergenceWarning,
        )
    name = name_of(solver) or type(solver).__name__
    solution = solution if name == "auto" else replace(solution, solver=name)
    return replace(solution, status=status, objective=problem.objective(solution)), certificate

"""From a coupling to an answer on which the problem has given its verdict."""

import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from metricprop._engine._compatibility import check_coupling, check_problem
from metricprop._engine._records import Assembly
from metricprop._errors import DataWarning, MetricPropError
from metricprop._registry import describe
from metricprop.interfaces import Certificate, Coupling, Data, Problem, Solution, Solver, Status


def pose(assembly: Assembly, data: Data, coupling: Coupling) -> Problem:
    """Return the loss's problem, unless it or the solver declines."""
    check_coupling(assembly, coupling)
    problem = assembly.loss.problem(data, coupling)
    check_problem(assembly, data, problem)
    return problem


def solve(
    assembly: Assembly, data: Data, coupling: Coupling, run: Callable[[Problem], Solution]
) -> tuple[Problem, Solution]:
    """Pose and solve. A solver that declares nothing may count on 0.1's one prior for all rows."""
    problem, solver, cost = pose(assembly, data, coupling), assembly.solver, coupling.regularizer
    try:
        return problem, run(problem)
    except (TypeError, ValueError) as error:
        if (
            isinstance(error, MetricPropError)
            or solver.capabilities.needs
            or not np.ndim(cost.prior)
        ):
            raise
        cause = f"The {describe(solver)} failed on a prior for each row ({error})"
        warnings.warn(f"{cause}, so it is given their mean.", DataWarning, stacklevel=5)
    mean = replace(cost, prior=float(np.mean(cost.prior)))
    return solve(assembly, data, replace(coupling, regularizer=mean), run)


def certify(problem: Problem, solution: Solution, solver: Solver) -> tuple[Solution, Certificate]:
    """Let the problem's certificate overrule the solver's word."""
    certificate = problem.certify(solution)
    claimed = Status.INACCURATE if solution.status == Status.OPTIMAL else solution.status
    status = Status.OPTIMAL if certificate.ok else claimed
    if status not in (Status.OPTIMAL, Status.FIXED_SWEEPS):
        remedy = "Raise solver__max_iter" if status == Status.LIMIT else "Lower solver__tol"
        warnings.warn(
            f"The {describe(solver)} stopped after {solution.n_iter} iterations, {certificate}. "
            f"{remedy}, or raise graph__ridge, which makes the problem easier.",
            ConvergenceWarning,
            stacklevel=5,
        )
    return replace(solution, status=status, objective=problem.objective(solution)), certificate

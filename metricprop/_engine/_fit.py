"""The steps of a fit, from features to certified metrics and scores."""

import warnings
from dataclasses import replace

from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from metricprop._engine._compatibility import check_assembly, check_coupling, check_problem
from metricprop._engine._records import Assembly, FitOptions, FitResult
from metricprop._engine._warm_start import WarmStart
from metricprop._registry import describe
from metricprop.interfaces import Certificate, Data, Problem, Solution, SolveOptions, Solver, Status


def fit(data: Data, assembly: Assembly, options: FitOptions) -> FitResult:
    """Run an assembly's parts in order. Each step first asks whether an earlier fit has it."""
    check_assembly(assembly, data, options.n_refinements)
    warm = WarmStart(options.previous, data, assembly)

    projection = warm.projection or assembly.basis.project(data)
    data = replace(data, X=projection(data.X))
    coupling = unrefined = warm.coupling(data) or assembly.graph.build(data)

    solution = None
    for remaining in range(options.n_refinements, -1, -1):
        check_coupling(assembly, coupling)
        problem = assembly.loss.problem(data, coupling)
        check_problem(assembly, problem)
        solving = replace(options.solving, start=solution or warm.solution(problem))
        solution, certificate = _solve(problem, assembly.solver, solving)
        field = problem.field(solution)
        if remaining:
            coupling = assembly.graph.build(data, field)
    assert solution is not None

    state, scores = assembly.predictor.transduce(field, data) if len(data.labeled) else ({}, None)
    return FitResult(
        y=data.y, backend=data.backend, projection=projection, problem=problem, solution=solution,
        certificate=certificate, field=field, predictor=clone(assembly.predictor), state=state,
        scores=scores, checkpoint=warm.checkpoint(unrefined),
    )  # fmt: skip


def _solve(problem: Problem, solver: Solver, options: SolveOptions) -> tuple[Solution, Certificate]:
    """Solve, and let the problem's certificate overrule the solver's word."""
    solution = solver.solve(problem, options)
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

"""The steps of a fit, from features to certified metrics and scores."""

from dataclasses import replace

from sklearn.base import clone

from metricprop._engine._compatibility import check_assembly
from metricprop._engine._records import Assembly, FitOptions, FitResult
from metricprop._engine._solving import certify, solve
from metricprop._engine._warm_start import WarmStart
from metricprop.interfaces import Data, Problem, Solution, projected


def fit(data: Data, assembly: Assembly, options: FitOptions) -> FitResult:
    """Run an assembly's parts in order. Each step first asks whether an earlier fit has it."""
    check_assembly(assembly, data, options.n_refinements)
    warm, teacher = WarmStart(options.previous, data, assembly), assembly.teacher(data)

    guess = warm.guess or (teacher.guess(data) if teacher and len(data.labeled) else None)
    projection = warm.projection or assembly.basis.project(replace(data, guess=guess))
    guided = "guess" in assembly.basis.capabilities.uses
    restated = guess and projected(guess, data.X, projection.matrix, guided=guided)
    data = replace(data, X=projection(data.X), guess=restated)
    coupling = unrefined = warm.coupling(data) or assembly.graph.build(data)

    def run_solver(problem: Problem) -> Solution:
        start = solution or warm.solution(problem)
        return assembly.solver.solve(problem, replace(options.solving, start=start))

    solution: Solution | None = None
    for remaining in range(options.n_refinements, -1, -1):
        problem, solution = solve(assembly, data, coupling, run_solver)
        solution, certificate = certify(problem, solution, assembly.solver)
        field = problem.field(solution)
        if remaining:
            coupling = assembly.graph.build(data, field)
    assert solution is not None

    state, scores = assembly.predictor.transduce(field, data) if len(data.labeled) else ({}, None)
    return FitResult(
        y=data.y, backend=data.backend, projection=projection, problem=problem, solution=solution,
        certificate=certificate, field=field, predictor=clone(assembly.predictor), state=state,
        scores=scores, checkpoint=warm.checkpoint(guess, unrefined),
    )  # fmt: skip

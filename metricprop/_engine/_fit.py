"""The steps of a fit, from features to certified metrics and scores."""

from dataclasses import replace

from sklearn.base import clone

from metricprop._engine._compatibility import check_assembly
from metricprop._engine._records import Assembly, FitOptions, FitResult
from metricprop._engine._sampling import as_dense, check_size, draw, take, with_other_rows
from metricprop._engine._solving import certify, pose
from metricprop._engine._warm_start import WarmStart
from metricprop._runtime.progress import begin
from metricprop.interfaces import Data, Solution, projected, with_columns


def fit(table: Data, assembly: Assembly, options: FitOptions) -> FitResult:
    """Run an assembly's parts in order. Each step first asks whether an earlier fit has it."""
    check_assembly(assembly, table, options.n_refinements)
    seen, solved = sample = draw(table, assembly, options.subsample)
    teacher = assembly.teacher(table)
    check_size(table, sample, guessing=teacher is not None)
    data = take(table, seen)
    warm = WarmStart(options.previous, data, solved, assembly)

    begin("Step 1 of 4, the first guess and the basis")
    guess = warm.guess or (teacher.guess(data) if teacher and len(data.labeled) else None)
    projection = warm.projection or as_dense(
        assembly.basis.project(replace(data, guess=guess)), data, solved
    )
    guided = "guess" in assembly.basis.capabilities.uses
    located = guess and with_columns(guess, projection.matrix, guided=guided)
    features, data = data.X, replace(data, X=projection(data.X), guess=located)

    begin("Step 2 of 4, the graph")
    posed = take(data, solved)
    restated = posed.guess and projected(posed.guess, features, projection.matrix)
    posed = replace(posed, guess=restated)
    coupling = unrefined = warm.coupling(posed) or assembly.graph.build(posed)

    begin("Step 3 of 4, the metrics")
    solution: Solution | None = None
    for remaining in range(options.n_refinements, -1, -1):
        problem = pose(assembly, posed, coupling)
        start = solution or warm.solution(problem)
        solution = assembly.solver.solve(problem, replace(options.solving, start=start))
        solution, certificate = certify(problem, solution, assembly.solver)
        learned = problem.field(solution)
        if remaining:
            coupling = assembly.graph.build(posed, learned)
    assert solution is not None

    begin("Step 4 of 4, the answers")
    field = learned if solved is None else learned.extend(data.X, data.backend)
    state, scores = assembly.predictor.transduce(field, data) if len(data.labeled) else ({}, None)
    result = FitResult(
        y=data.y, backend=data.backend, projection=projection, problem=problem, solution=solution,
        certificate=certificate, field=field, predictor=clone(assembly.predictor), state=state,
        scores=scores, sample=None if solved is None else learned,
        checkpoint=warm.checkpoint(guess, posed.X, unrefined),
    )  # fmt: skip
    return result if seen is None else with_other_rows(result, table, seen)

"""The steps of a fit, from features to metrics and scores. It names no built-in part."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from metricprop._engine._compatibility import (
    check_assembly,
    check_coupling,
    check_problem,
    check_shape,
    warn_of_idle_parts,
)
from metricprop._engine._records import Assembly, FitResult, asks_for_guess
from metricprop._engine._sampling import draw, for_sample, take, with_other_rows
from metricprop._engine._warm_start import Earlier, equal
from metricprop._plugins.registry import describe, name_of
from metricprop._runtime.arrays import Floats, Ints, column_variances, product
from metricprop._runtime.errors import warn
from metricprop._runtime.progress import begin
from metricprop.interfaces import (
    Basis,
    Certificate,
    Coupling,
    Data,
    MetricField,
    Problem,
    Projection,
    Solution,
    SolveOptions,
    Status,
    unit_length,
)

_INPUTS = (
    "affinity", "pairs", "triplets", "sample_weight", "pair_weight", "triplet_weight", "groups",
    "ranks", "seed",
)  # fmt: skip


def fit(
    table: Data, assembly: Assembly, options: SolveOptions, previous: FitResult | None = None
) -> FitResult:
    """Run the pilot, basis, graph, loss, solver, certificate and predictor.

    Whatever still holds of a previous fit is reused. Of a large table the steps see a sample.
    """
    table = replace(table, constrained=assembly.loss.has_constraints(table))
    check_assembly(assembly, table)
    seen, solved = draw(table, assembly)
    parts, data = assembly, take(table, seen)
    if solved is not None:
        parts = assembly.for_rows(solved if seen is None else seen[solved], len(table.X))
    earlier = Earlier(previous, data, parts)

    begin("Step 1 of 4, the first guess and the basis")
    if parts.shape.unsupported(take(data, solved)):  # unless the basis is narrower
        check_shape(parts, take(replace(data, X=parts.basis.project(data)(data.X)), solved))
    guess = earlier.guess()
    if not guess and parts.guided and len(data.labeled):
        guess = parts.pilot.guess(data)
    data = replace(data, guess=guess)
    projection = earlier.projection(solved) or for_sample(parts.basis.project(data), data, solved)
    data = in_basis(data, projection, parts.basis)

    begin("Step 2 of 4, the graph")
    posed = by_coordinates(take(data, solved), data.features, projection)
    coupling = earlier.coupling(posed, guess) or parts.graph.build(posed)
    checkpoint = earlier.checkpoint(guess, posed, coupling)

    begin("Step 3 of 4, the metrics")
    solution: Solution | None = None
    learned: MetricField | None = None
    for remaining in range(parts.n_refinements, -1, -1):
        problem = pose(parts, replace(posed, metrics=learned), coupling)
        if trivial := problem.trivial_solution():
            warn_of_idle_parts(parts, posed, coupling)
            solution = replace(trivial, status=Status.OPTIMAL)
            certificate, learned = Certificate(residuals={}), problem.field(solution)
            break
        options = replace(options, start=solution or earlier.start(problem, posed))
        solution, certificate = certify(problem, parts.solver.solve(problem, options), parts)
        learned = problem.field(solution)
        if remaining:
            coupling = parts.graph.build(posed, learned)
    assert solution is not None
    assert learned is not None

    begin("Step 4 of 4, the answers")
    field = learned if solved is None else learned.extend(data.X, data.backend)
    is_prior = not certificate.residuals and parts.shape.plain
    prior = coupling.regularizer.prior
    if posed.guess and not (is_prior and equal(prior, posed.guess.sensitivities)):
        data = with_changes(data, field, projection) if asks_for_guess(parts.predictor) else data
    state, scores = parts.predictor.transduce(field, data) if len(data.labeled) else ({}, None)
    result = FitResult(
        y=data.y, backend=data.backend, projection=projection, problem=problem, solution=solution,
        certificate=certificate, metrics=field, assembly=deepcopy(assembly), checkpoint=checkpoint,
        inputs={"X": data.features} | {name: getattr(data, name) for name in _INPUTS},
        predictor=clone(parts.predictor), state=state, scores=scores,
        sample=None if solved is None else learned,
    )  # fmt: skip
    return result if seen is None else with_other_rows(result, table, seen)


def pose(assembly: Assembly, data: Data, coupling: Coupling) -> Problem:
    """Return the loss's problem, unless it or the solver declines."""
    check_coupling(assembly, data, coupling)
    if (ranks := data.ranks) is not None:  # only a loss can tell classes from their numbers
        if guess := data.guess:  # which may not know the last classes
            known = guess.probabilities.shape[1]
            chances = np.pad(guess.probabilities, ((0, 0), (0, len(ranks) - known)))
            guess = replace(guess, probabilities=chances[:, np.argsort(ranks)])
        data = replace(data, y=np.append(ranks, -1)[data.y], guess=guess)
    if isinstance(problem := assembly.loss.problem(data, coupling), Problem):
        problem = problem.in_shape(assembly.shape)
        problem = problem.penalized(assembly.metric_penalty) if assembly.metric_penalty else problem
        problem = problem if assembly.loss.convex else problem.nonconvex()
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


def in_basis(data: Data, projection: Projection, basis: Basis) -> Data:
    """Return the rows as points, and tell the guess whether it still says all that they do."""
    guess, (n_features, width) = data.guess, projection.matrix.shape
    if guess and _coordinate_of(projection).min() >= 0:
        kept = "guess" in basis.capabilities.uses or width == n_features
        guess = replace(guess, basis=projection.matrix if kept else None)
    return replace(data, X=projection(data.X), features=data.X, guess=guess)


def by_coordinates(data: Data, features: Floats, projection: Projection) -> Data:
    """Restate the guess, so that each feature counts in all as many times as it is sensitive.

    A direction takes a soft minimum over its features, or it would bring back one that does not
    matter at that row. The others make up for that in their own coordinates.
    """
    if not data.guess:
        return data
    tiny, squares = np.finfo(float).eps, sparse.csc_array(projection.matrix) ** 2
    wanted, alone_in = np.maximum(data.guess.sensitivities, tiny), _coordinate_of(projection)
    shares = sparse.diags_array(column_variances(features) + tiny) @ squares
    weights = np.sqrt(shares.sum(axis=0) / np.maximum(product(wanted**-2, shares), 1e-300))
    if alone_in.min() >= 0:
        lacking = wanted * squares.sum(axis=1) - product(weights, squares.T)
        weights[:, alone_in] += np.maximum(lacking, 0) / squares[:, alone_in].diagonal()
    # A row with small weights would be near everything, so all see the table at one mean distance.
    variances, neglect = column_variances(data.X) + tiny, data.guess.neglect
    weights /= np.maximum(weights @ variances / variances.sum(), tiny)[:, None]
    if alone_in.min() >= 0 and neglect is not None and neglect.any():
        # Where the labels say nothing, as in a class that has none, the features count as they are.
        unit = unit_length(data.features - data.features.mean(axis=0), data.backend)
        weights *= 1 - neglect[:, None]
        weights[:, alone_in] += np.outer(neglect, 1 / unit**2 / squares[:, alone_in].diagonal())
    return replace(data, guess=replace(data.guess, sensitivities=weights))


def with_changes(data: Data, field: MetricField, projection: Projection) -> Data:
    """Tell the guess how the metrics differ from those that it proposed."""
    proposal = by_coordinates(data, data.features, projection).guess
    assert data.guess is not None
    assert proposal is not None
    proposed = product(proposal.sensitivities, (projection.matrix**2).T)
    changes = field.diagonals(projection) / np.where(proposed > 0, proposed, 1.0)
    return replace(data, guess=replace(data.guess, changes=changes))


def _coordinate_of(projection: Projection) -> Ints:
    """Return the coordinate that is each feature's alone, or -1."""
    matrix = sparse.csc_array(projection.matrix != 0)
    alone, alone_in = np.flatnonzero(matrix.sum(axis=0) == 1), np.full(matrix.shape[0], -1)
    alone_in[matrix[:, alone].indices] = alone
    return alone_in

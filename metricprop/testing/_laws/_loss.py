"""The laws of losses."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from hypothesis import strategies as st

from metricprop._plugins.registry import create
from metricprop._runtime.arrays import Floats, Ints
from metricprop._runtime.errors import IncompatibleError
from metricprop.interfaces import (
    Coupling,
    Data,
    Loss,
    MetricField,
    Problem,
    Solution,
    SolveOptions,
    Status,
)
from metricprop.problems import ConvexProblem, MarginProblem, MarginSolution
from metricprop.testing import _strategies
from metricprop.testing._laws import _convex, _field, _penalty
from metricprop.testing._oracle import Oracle
from metricprop.testing._trial import (
    NotApplicableError,
    Trial,
    only_if,
    require,
    require_below_chord,
    require_close,
)

Form = TypeVar("Form")


def convex(loss: Loss, trial: Trial) -> None:
    """Midway between two points, the objective is at most the mean of theirs."""
    only_if(loss.convex)
    problem = _problem(loss, trial)
    if isinstance(problem, ConvexProblem):
        _convex.convex(problem, trial)
    else:
        # A point is its weights, with the margins as a last column.
        left, right = (np.column_stack(_point(problem, trial, end)) for end in ("left", "right"))

        def objective(at: Floats) -> float:
            return _objective(problem, at[:, :-1].copy(), at[:, -1])

        require_below_chord(objective, left, right, "the objective")


def gradient(loss: Loss, trial: Trial) -> None:
    """The gradient agrees with differences of the value."""
    _convex.gradient(_of_form(ConvexProblem, _problem(loss, trial)), trial)


def penalty_laws(loss: Loss, trial: Trial) -> None:
    """The problem's penalty keeps the laws of penalties."""
    penalty = _of_form(MarginProblem, _problem(loss, trial)).penalty
    for law in _penalty.LAWS:
        law(penalty, trial)


def cvxpy_form(loss: Loss, trial: Trial) -> None:
    """The objective equals that of the problem written out in cvxpy."""
    problem = _problem(loss, trial)
    if isinstance(problem, ConvexProblem):
        _convex.cvxpy_form(problem, trial)
        return
    margin = _of_form(MarginProblem, problem)
    point = _point(margin, trial, "at")
    expected = Oracle(margin).objective(*point)
    require_close(_objective(margin, *point), expected, "the objective and cvxpy's")


def renaming_classes(loss: Loss, trial: Trial) -> None:
    """Classes are names, or at most ranks: numbering them backwards changes nothing."""
    data, coupling = inputs(loss, trial)
    problem = posed(loss, data, coupling)
    point = _point(problem, trial, "at")
    names = np.append(np.arange(data.y.max() + 1)[::-1], -1)
    guess = data.guess and replace(data.guess, probabilities=data.guess.probabilities[:, ::-1])
    renamed = posed(loss, replace(data, y=names[data.y], guess=guess), coupling)
    before, after = _objective(problem, *point), _objective(renamed, *point)
    require_close(before, after, "the objective before and after renumbering")


def reordering_rows(loss: Loss, trial: Trial) -> None:
    """Where no distances tie, reordering the rows only reorders the weights."""
    graph = trial.assembly()[1]
    data, moved, order = trial.reordered(graph, _strategies.mixed_classes())
    only_if(not loss.unsupported(coupling := graph.build(data)))
    try:  # a loss that draws may well go by position, and no generator takes this seed
        first = posed(loss, replace(data, seed=-1), coupling)
    except ValueError:
        raise NotApplicableError from None
    if not isinstance(first, MarginProblem | ConvexProblem):
        raise NotApplicableError
    weights, margins = _point(first, trial, "at")
    before = _objective(first, weights, margins)
    after = _objective(posed(loss, moved, graph.build(moved)), weights[order], margins[order])
    require_close(after, before, "the objective after and before reordering", tol=1e-6)


def kkt(loss: Loss, trial: Trial) -> None:
    """In each shape that it takes, its metrics are semidefinite and pass the certificate."""
    problem = posed(loss, *inputs(loss, trial, _strategies.square()))
    if isinstance(problem, ConvexProblem | MarginProblem):
        with suppress(IncompatibleError):
            problem = problem.in_shape(create("shape", trial.draw("shape", _strategies.shapes)))
    solution = _solved(problem)
    spectra = np.linalg.eigvalsh(problem.field(solution).matrices())
    require(spectra >= -1e-9 * spectra.max(), f"a metric has the eigenvalue {spectra.min():.3g}")
    if solution.status != Status.FIXED_SWEEPS:
        require(problem.certify(solution).ok, f"the answer is {problem.certify(solution)}")


def solvers_agree(loss: Loss, trial: Trial) -> None:
    """A first-order solver and Clarabel reach the same optimum."""
    problem = posed(loss, *inputs(loss, trial, _strategies.square()))
    if isinstance(problem, ConvexProblem):
        shape = create("shape", trial.draw("shape", _strategies.shapes))
        _convex.solvers_agree(problem.in_shape(shape))
    elif (best := Oracle(_of_form(MarginProblem, problem)).optimum()) is not None:
        require_close(_solved(problem).objective, best, "the objective and Clarabel's", tol=2e-4)


def parts_the_classes(loss: Loss, trial: Trial) -> None:
    """If only the first of two like columns tells the classes apart, it gets no less weight."""
    field = _learned(loss, trial, _strategies.square())
    first, second = field.matrices().mean(axis=0).diagonal()
    require(first >= 0.9 * second, f"their mean weights are {first:.3g} and {second:.3g}")


def unlabeled_is_no_class(loss: Loss, trial: Trial) -> None:
    """Unlabelled rows are not held together, or away from the rest, as rows of one class are."""
    data, coupling = inputs(loss, trial, _strategies.clusters())
    unlabeled, truth = data.y < 0, _strategies.true_classes(data)

    def held(y: Ints) -> list[set[tuple[float, ...]]]:
        problem = posed(loss, replace(data, y=y), coupling)
        if isinstance(problem, ConvexProblem):
            pulls = _convex.pulls(problem).items()
            return [
                {(i, j, s) for (i, j), s in pulls if unlabeled[i] == both and unlabeled[j]}
                for both in (True, False)
            ]
        margin = _of_form(MarginProblem, problem)
        listed = margin.take(margin.numbers())
        near, far = (side[side[:, 0] != side[:, 1]] for side in (listed.near, listed.far))
        chosen = near[unlabeled[near].all(axis=1)], far[unlabeled[far].sum(axis=1) == 1]
        return [set(map(tuple, pairs.tolist())) for pairs in chosen]

    sets = map(held, (data.y, np.where(unlabeled, truth.max() + 1, data.y), truth))
    for how, given, as_class, known in zip(("together", "away"), *sets, strict=True):
        require(not given or given != as_class or given == known, f"they are held {how} just so")


def weights_count(loss: Loss, trial: Trial) -> None:
    """Weights of 3 on all rows triple the penalties, and a pair or triplet of 2 counts twice."""
    data, coupling = inputs(loss, trial, _strategies.square())
    threes = np.full(len(data.X), 3.0)
    tripled = posed(loss, replace(data, sample_weight=threes), coupling)
    if not isinstance(tripled, MarginProblem | ConvexProblem):
        raise NotApplicableError
    only_if(tripled.weighted or "weights" in loss.capabilities.uses)  # or a fit refuses them
    weights = trial.draw("weights", _strategies.weights(data.X.shape))

    def penalties(**changes: Any) -> float:
        problem = posed(loss, replace(data, **changes), coupling)
        total = _objective(problem, weights, np.zeros(len(weights)))
        return total - coupling.regularizer.value(weights)

    found, plain = penalties(sample_weight=threes), penalties()
    require_close(found, 3 * plain, "the penalties at a weight of 3, and 3 times those at 1")
    for name, one in (("pair", [0, 2, -1]), ("triplet", [0, 2, 1])):
        if {"weights", f"{name}s"} <= loss.capabilities.uses:
            heavy = penalties(**{f"{name}s": np.array([one]), f"{name}_weight": np.array([2.0])})
            twice = penalties(**{f"{name}s": np.array([one, one])})
            require_close(heavy, twice, f"the penalties with a {name} of weight 2, and with two")


def field_laws(loss: Loss, trial: Trial) -> None:
    """The metrics that it learns keep the laws of fields."""
    field = _learned(loss, trial, _strategies.datasets(wide_scales=False))
    for law in _field.LAWS:
        law(field, trial)


_FORM = convex, gradient, penalty_laws, cvxpy_form, renaming_classes, reordering_rows
_MEANING = parts_the_classes, unlabeled_is_no_class, weights_count
LAWS = *_FORM, *_MEANING, field_laws, kkt, solvers_agree


def inputs(
    loss: Loss, trial: Trial, scene: st.SearchStrategy[Data] | None = None
) -> tuple[Data, Coupling]:
    """Draw data, and a coupling that the loss accepts."""
    _, graph = trial.assembly()
    data = trial.data(graph, scene) if scene is not None else trial.weighed(trial.data(graph))
    coupling = graph.build(data)
    only_if(not loss.unsupported(coupling))
    return data, coupling


def posed(loss: Loss, data: Data, coupling: Coupling) -> Problem:
    """Return the problem as a fit would solve it."""
    problem = loss.problem(data, coupling)
    return problem if loss.convex else problem.nonconvex()


def _learned(loss: Loss, trial: Trial, scene: st.SearchStrategy[Data]) -> MetricField:
    problem = posed(loss, *inputs(loss, trial, scene))
    return problem.field(_solved(problem))


def _solved(problem: Problem) -> Solution:
    solver = create("solver", "auto")
    only_if(not solver.unsupported(problem))
    # A ConvexProblem on a few rows that needs more steps has a kink.
    most = 5_000 if isinstance(problem, ConvexProblem) else None
    solution: Solution = solver.set_params(max_iter=most).solve(problem, SolveOptions())
    return solution


def _problem(loss: Loss, trial: Trial) -> Problem:
    return posed(loss, *inputs(loss, trial))


def _of_form(form: type[Form], problem: Problem) -> Form:
    if not isinstance(problem, form):
        raise NotApplicableError
    return problem


def _point(problem: Problem, trial: Trial, name: str) -> tuple[Floats, Floats]:
    """Draw weights and margins. A plugin's own form is tried if its solution has `weights`."""
    if isinstance(problem, MarginProblem | ConvexProblem):
        size = problem.data.X.shape
    elif not (size := np.shape(getattr(_solved(problem), "weights", 0))):
        raise NotApplicableError
    weights = trial.draw(f"{name}_weights", _strategies.weights(size))
    free = problem.free if isinstance(problem, MarginProblem) else None
    margin = 0 if free is None else trial.draw(f"{name}_margin", st.integers(-2, 2))
    return weights, np.full(len(weights), float(margin)) * (margin and free)


def _objective(problem: Problem, weights: Floats, margins: Floats) -> float:
    if isinstance(problem, ConvexProblem):
        return _convex.loss_at(problem, weights) + problem.coupling.regularizer.value(weights)
    if not isinstance(problem, MarginProblem):
        own: Any = _solved(problem)
        return problem.objective(replace(own, weights=weights))
    point = MarginSolution(
        weights=weights, margins=margins, rows=np.empty(0, np.intp), duals=np.empty(0),
        objective=np.nan, status=Status.LIMIT,
    )  # fmt: skip
    return problem.objective(point)

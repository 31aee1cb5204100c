"""The laws of losses. Those that pose another form than the margin problem have the common ones."""

from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from metricprop.interfaces import Coupling, Data, Floats, Loss, Status
from metricprop.problems import MarginProblem, MarginSolution
from metricprop.testing import _strategies
from metricprop.testing._laws import _penalty
from metricprop.testing._oracle import Oracle
from metricprop.testing._trial import NotApplicableError, Trial, require, require_close


def convex(loss: Loss, trial: Trial) -> None:
    """Midway between two points, the objective is at most the mean of theirs."""
    require_convex(_problem(loss, trial), trial)


def penalty_laws(loss: Loss, trial: Trial) -> None:
    """The problem's penalty keeps the laws of penalties."""
    penalty = _problem(loss, trial).penalty
    for law in _penalty.LAWS:
        law(penalty, trial)


def cvxpy_form(loss: Loss, trial: Trial) -> None:
    """The objective equals that of the problem written out in cvxpy."""
    problem = _problem(loss, trial)
    point = _point(problem, trial, "at")
    expected = Oracle(problem).objective(*point)
    require_close(_objective(problem, *point), expected, "the objective and cvxpy's")


def renaming_classes(loss: Loss, trial: Trial) -> None:
    """Classes are names: renumbering them changes nothing."""
    data, coupling = inputs(loss, trial)
    problem = _margin(loss, data, coupling)
    point = _point(problem, trial, "at")
    names = np.append(trial.draw("names", _strategies.orders(data.y.max() + 1)), -1)
    renamed = _margin(loss, replace(data, y=names[data.y]), coupling)
    before, after = _objective(problem, *point), _objective(renamed, *point)
    require_close(before, after, "the objective before and after renumbering")


LAWS = convex, penalty_laws, cvxpy_form, renaming_classes


def inputs(loss: Loss, trial: Trial) -> tuple[Data, Coupling]:
    """Draw data, and a coupling that the loss accepts."""
    _, graph = trial.assembly()
    data = trial.draw("data", _strategies.data_for(graph))
    coupling = graph.build(data)
    if loss.unsupported(coupling):
        raise NotApplicableError
    return data, coupling


def require_convex(problem: MarginProblem, trial: Trial) -> None:
    """Test the objective on one chord."""
    left, right = _point(problem, trial, "left"), _point(problem, trial, "right")
    middle = _objective(problem, (left[0] + right[0]) / 2, (left[1] + right[1]) / 2)
    chord = (_objective(problem, *left) + _objective(problem, *right)) / 2
    finding = f"the objective is {middle:.8g}, and the chord only {chord:.8g}"
    require(middle <= chord + 1e-9 * (1 + abs(chord)), finding)


def _problem(loss: Loss, trial: Trial) -> MarginProblem:
    return _margin(loss, *inputs(loss, trial))


def _margin(loss: Loss, data: Data, coupling: Coupling) -> MarginProblem:
    problem = loss.problem(data, coupling)
    if not isinstance(problem, MarginProblem):
        raise NotApplicableError
    return problem


def _point(problem: MarginProblem, trial: Trial, name: str) -> tuple[Floats, Floats]:
    weights = trial.draw(f"{name}_weights", _strategies.weights(problem.data.X.shape))
    margin = 0 if problem.free is None else trial.draw(f"{name}_margin", st.integers(-2, 2))
    return weights, np.full(len(weights), float(margin)) * (margin and problem.free)


def _objective(problem: MarginProblem, weights: Floats, margins: Floats) -> float:
    point = MarginSolution(
        weights=weights, margins=margins, rows=np.empty(0, np.intp), duals=np.empty(0),
        objective=np.nan, status=Status.LIMIT,
    )  # fmt: skip
    return problem.objective(point)

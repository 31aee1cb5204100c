"""The laws of penalties on the metrics."""

import cvxpy as cp
import numpy as np
from hypothesis import strategies as st

from metricprop._plugins.registry import create
from metricprop.interfaces import Floats, MetricPenalty, SolveOptions, overrides
from metricprop.testing import _strategies
from metricprop.testing._trial import (
    Trial,
    only_if,
    require,
    require_below_chord,
    require_close,
    require_prox,
    require_same_form,
)

_COUNTS = np.array([1.0, 3.0])
_STEP = 1e-6


def convex(penalty: MetricPenalty, trial: Trial) -> None:
    """Midway between two stacks of metrics, the value is at most the mean of theirs."""
    left, right = metrics(trial, "left"), metrics(trial, "right")
    require_below_chord(lambda at: penalty.value(at, _COUNTS), left, right, "the value")


def counts(penalty: MetricPenalty, trial: Trial) -> None:
    """A metric that three rows have costs as much as three copies of it."""
    at = metrics(trial, "at")
    copies = penalty.value(at[[0, 1, 1, 1]], np.ones(4))
    require_close(penalty.value(at, _COUNTS), copies, "the value by counts and by copies")


def gradient(penalty: MetricPenalty, trial: Trial) -> None:
    """Without a prox, it has a gradient that agrees with differences of the value."""
    only_if(not overrides(penalty, "prox"))
    at, direction = metrics(trial, "at"), metrics(trial, "towards", [1.0]) - np.eye(3)
    step = _STEP * np.linalg.eigvalsh(at).min() * direction
    rise = penalty.value(at + step, _COUNTS) - penalty.value(at - step, _COUNTS)
    slope = _COUNTS @ (penalty.gradient(at, _COUNTS) * step).sum(axis=(1, 2))
    size = np.abs(step).max()
    require_close(slope / size, rise / 2 / size, "the gradient and the differences", tol=1e-4)


def prox(penalty: MetricPenalty, trial: Trial) -> None:
    """No point near what `prox` returns is better."""
    only_if(overrides(penalty, "prox"))
    at, step = metrics(trial, "at") - np.eye(3), trial.draw("step", st.sampled_from([0.3, 1e-3, 9]))
    found = penalty.prox(at.copy(), _COUNTS, step)

    def objective(x: Floats) -> float:
        return step * penalty.value(x, _COUNTS) + float(_COUNTS @ ((x - at) ** 2).sum((1, 2))) / 2

    require_prox(objective, found, found, at - found, metrics(trial, "towards") - np.eye(3))


def diagonals(penalty: MetricPenalty, trial: Trial) -> None:
    """If it takes diagonals, it answers for them as for their matrices."""
    only_if(penalty.takes_diagonals)
    whole = metrics(trial, "at") * np.eye(3)
    flat = whole.diagonal(0, 1, 2).copy()
    require_close(penalty.value(flat, _COUNTS), penalty.value(whole, _COUNTS), "the values")
    require_close(work(penalty, flat), work(penalty, whole).diagonal(0, 1, 2), "the entries")


def cvxpy_form(penalty: MetricPenalty, trial: Trial) -> None:
    """The expression is convex by cvxpy's rules, and equals the value."""
    only_if(overrides(penalty, "expression"))
    at = metrics(trial, "at")
    expression = penalty.expression([cp.Variable((3, 3), value=each) for each in at], _COUNTS)
    require_same_form(expression, penalty.value(at, _COUNTS))


def kkt(penalty: MetricPenalty, trial: Trial) -> None:
    """In each shape a problem with it is certified, and no worse than Clarabel's answer."""
    data, shape = trial.draw("data", _strategies.square()), trial.draw("shape", _strategies.shapes)
    problem = create("loss", "softmax").problem(data, trial.assembly()[1].build(data))
    # With an anchor for each row the shares are nearly singular, which is no fault of a penalty.
    few = {"n_anchors": 2} if shape == "anchored" else {}
    problem = problem.in_shape(create("shape", shape, **few)).penalized(penalty)
    found = create("solver", "primal-dual", max_iter=1_000).solve(problem, SolveOptions())
    require(problem.certify(found).ok, f"the answer is {problem.certify(found)}")
    if not (conic := create("solver", "cvxpy")).unsupported(problem):
        best = conic.solve(problem, SolveOptions()).objective
        finding = f"it ends at {found.objective:.8g}, and Clarabel at {best:.8g}"
        require(found.objective <= best + 1e-4 * max(1, abs(best)), finding)


LAWS = convex, counts, gradient, prox, diagonals, cvxpy_form, kkt


def metrics(trial: Trial, name: str, scales: list[float] | None = None) -> Floats:
    """Draw two positive definite matrices of three coordinates."""
    roots = trial.draw(name, _strategies.weights((2, 3, 3))) - 1
    scale = trial.draw(f"{name}_scale", st.sampled_from(scales or [1.0, 0.01, 100.0]))
    return np.asarray(scale * (roots @ roots.mT + np.eye(3) / 4))


def work(penalty: MetricPenalty, at: Floats) -> Floats:
    """Return what a solver asks for: the prox, or else the gradient."""
    if overrides(penalty, "prox"):
        return penalty.prox(at, _COUNTS, 0.3)
    return penalty.gradient(at, _COUNTS)

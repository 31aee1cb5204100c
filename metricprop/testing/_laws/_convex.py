"""The laws of losses that pose a `ConvexProblem`. Each tries the loss alone, at true distances."""

from dataclasses import replace
from functools import partial

import cvxpy as cp
import numpy as np
from hypothesis import strategies as st

from metricprop._plugins.registry import create
from metricprop.interfaces import Floats, SolveOptions
from metricprop.problems import ConvexProblem
from metricprop.testing import _strategies
from metricprop.testing._oracle import minimize
from metricprop.testing._trial import (
    NotApplicableError,
    Trial,
    only_if,
    require,
    require_below_chord,
    require_close,
)

_STEP = 1e-6  # of a central difference, against the distances
_SCALES = st.sampled_from([1.0, 0.1, 10.0, 1e3])


def convex(problem: ConvexProblem, trial: Trial) -> None:
    """Test the loss on one chord. The regulariser is left out, since it could hide a concavity."""
    if not problem.value_and_gradient:
        value(problem, distances(problem, trial, "at"))  # cvxpy's rules prove it, or it is refused
        return
    left, right = distances(problem, trial, "left"), distances(problem, trial, "right")
    require_below_chord(partial(value, problem), left, right, "the loss")


def gradient(problem: ConvexProblem, trial: Trial) -> None:
    """Along a direction, the slope lies between the differences on either side."""
    if problem.value_and_gradient is None or not len(problem.pairs):
        raise NotApplicableError
    at = distances(problem, trial, "at")
    rng = np.random.default_rng(trial.draw("seed", _strategies.seeds))
    step, (here, slopes) = _STEP * at * rng.uniform(-1, 1, len(at)), problem.value_and_gradient(at)
    left, right = here - value(problem, at - step), value(problem, at + step) - here
    slope, slack = slopes @ step, 1e-4 * np.abs(slopes * step).sum() + 1e-13 * (1 + abs(here))
    finding = f"the gradient gives {slope / _STEP:.6g}, and differences {right / _STEP:.6g}"
    require(min(left, right) - slack <= slope <= max(left, right) + slack, finding)


def cvxpy_form(problem: ConvexProblem, trial: Trial) -> None:
    """The expression is convex by cvxpy's rules, and has the function's value."""
    if problem.expression is None or not len(problem.pairs):
        raise NotApplicableError
    at = distances(problem, trial, "at")
    forms = _written(problem, at), value(problem, at)
    require_close(*forms, "the expression and the function", tol=1e-7)


def solvers_agree(problem: ConvexProblem) -> None:
    """The function and the expression lead to the same optimum."""
    only_if(problem.expression and problem.convex)
    only_if(all(term.exact for term in problem.terms.terms))
    stepped, conic = (
        create("solver", name, max_iter=most).solve(problem, SolveOptions())
        for name, most in (("primal-dual", 2_000), ("cvxpy", 200))
    )
    # Each is held to its own form of the loss, since a certificate may turn to either.
    by_expression = replace(problem, value_and_gradient=None)
    only_if(problem.certify(stepped).is_proof and by_expression.certify(conic).is_proof)
    found = stepped.objective, by_expression.objective(conic)
    require_close(*found, "the two solvers' objectives", tol=2e-4)


def pulls(problem: ConvexProblem) -> dict[tuple[int, int], float]:
    """Return the slope of the loss in each pair's distance, at the Euclidean metric."""
    slopes = problem.terms.at(np.ones(problem.data.X.shape), None, ()).slopes.round(4)
    return {(i, j): s for (i, j), s in zip(problem.pairs.tolist(), slopes, strict=False) if s}


def distances(problem: ConvexProblem, trial: Trial, name: str) -> Floats:
    """Draw the pairs' distances under some diagonal metrics."""
    weights = trial.draw(f"{name}_weights", _strategies.weights(problem.data.X.shape))
    return _distances(problem, (weights + 0.01) * trial.draw(f"{name}_scale", _SCALES))


def value(problem: ConvexProblem, at: Floats) -> float:
    """Return the loss by the function or, if there is none, by the expression."""
    if not len(at):
        return 0.0
    if problem.value_and_gradient is not None:
        return float(problem.value_and_gradient(at.copy())[0])
    return _written(problem, at)


def _written(problem: ConvexProblem, at: Floats) -> float:
    """Return the expression's value, at the best of any variables of its own."""
    assert problem.expression is not None
    is_convex = problem.expression(cp.Variable(len(at), nonneg=True)).is_convex()
    require(is_convex or not problem.convex, "cvxpy's rules do not show the expression convex")
    expression = problem.expression(cp.Constant(at))
    if expression.variables() and not (is_convex and minimize(expression, accuracy=1e-11)):
        raise NotApplicableError
    return float(expression.value)


def loss_at(problem: ConvexProblem, weights: Floats) -> float:
    """Return the loss under diagonal metrics."""
    return value(problem, _distances(problem, weights))


def _distances(problem: ConvexProblem, weights: Floats) -> Floats:
    (owners, others), X = problem.pairs.T, problem.data.X
    return np.asarray((weights[owners] * (X[owners] - X[others]) ** 2).sum(axis=1))

"""Accelerated projected gradients (Beck and Teboulle, 2009) on an augmented Lagrangian.

The steps are diagonally preconditioned, and backtracking finds the loss's curvature. Momentum
restarts when it points uphill (O'Donoghue and Candès, 2015). The extrapolated point is projected
too, so the loss is only ever asked about true distances. A term with a kink is replaced by its
Moreau envelope, whose duals move once the steps have done what they can for the present ones.
That is the method of multipliers; with no such term it is the plain gradient method.
"""

from collections.abc import Iterator

import numpy as np

from metricprop._methods.convex.general.objective import Objective, Point
from metricprop._methods.convex.general.problem import ConvexProblem, ConvexSolution
from metricprop._methods.convex.general.terms import dot
from metricprop._runtime.errors import SolverError
from metricprop.interfaces import Floats, Progress, Solution

_STEPS_PER_LOOK = 5  # a look at the residuals costs one more projection
_RELAXATION, _MOST_DOUBLINGS = 0.9, 80  # of the curvature, before and within each step
_FIRST_PROX, _SHORTEST_PROX = 1.0, 1e-4  # the losses ask for distances and weights of about 1
_PATIENCE = 2_000  # steps, beyond as many again as were taken, in which the residuals must halve
_ROUNDING = 1e-13  # of a sum of very many terms
_CONCAVITY = 1e-7  # of a loss's size: so far below a tangent is no rounding, even in float32 parts


def accelerated_steps(
    problem: ConvexProblem, start: Solution | None, tol: float, max_iter: int
) -> Iterator[ConvexSolution | Progress]:
    """Yield a solution when its residuals are within `tol`, or no more steps can help."""
    objective, space = problem.terms, problem.terms.space
    if isinstance(start, ConvexSolution) and start.weights.shape == objective.quadratic.prior.shape:
        weights, duals = objective.project(start.weights), start.duals
    else:
        weights, duals = objective.start(), ()
    prox, curvature = _FIRST_PROX, 1e-2
    ahead, loads, run, last_slack = objective.at(weights, duals, prox), space.loads(), 0, 0.0
    if not np.isfinite(ahead.value):
        raise SolverError("The loss is not finite at the prior, where the solver starts.")
    known, record, deadline = _known_curvatures(objective, prox), np.inf, _PATIENCE
    for n_iter in range(max_iter + 1):
        gradient = objective.gradient(ahead)
        if n_iter % _STEPS_PER_LOOK == 0 or n_iter == max_iter:
            residuals = objective.residuals(ahead, gradient)
            worst, slack = max(residuals.values()), residuals["complementarity"]
            if worst < record / 2:
                record, deadline = worst, 2 * n_iter + _PATIENCE
            if n_iter > deadline:
                break
            if worst <= tol or n_iter == max_iter:
                yield problem.solution(weights=ahead.weights, duals=ahead.duals, n_iter=n_iter)
            else:
                yield Progress(n_iter, ahead.value, worst)
            if slack and residuals.get("stationarity", worst - slack) <= slack:
                if last_slack and slack > last_slack / 2:
                    prox = max(prox / 2, _SHORTEST_PROX)
                duals, last_slack, known = ahead.duals, slack, _known_curvatures(objective, prox)
                ahead = objective.at(ahead.weights, duals, prox)
                gradient, weights, run = objective.gradient(ahead), ahead.weights, 0

        curvature *= _RELAXATION
        for _ in range(_MOST_DOUBLINGS):
            metric = space.per_weight(known + curvature * loads)
            target = space.project(ahead.weights - gradient / metric, metric)
            moved = objective.at(target, duals, prox)
            step = moved.weights - ahead.weights
            model = ahead.envelope + dot(gradient + metric * step / 2, step)
            _require_convex(ahead, moved)
            if moved.envelope <= model + _ROUNDING * abs(model) and np.isfinite(moved.slopes).all():
                break
            curvature *= 2
        else:
            break
        momentum, weights = moved.weights - weights, moved.weights
        run = 0 if dot(metric * step, momentum) < 0 else run + 1
        ahead = moved
        if run > 1:
            further = space.project(weights + (run - 1) / (run + 2) * momentum, metric)
            ahead = objective.at(further, duals, prox)
            if not (np.isfinite(ahead.value) and np.isfinite(ahead.slopes).all()):
                ahead, run = moved, 0
    yield problem.solution(weights=ahead.weights, duals=ahead.duals, n_iter=n_iter)


def _known_curvatures(objective: Objective, prox: float) -> Floats:
    """Bound, for each set and column, the curvature of all that does not depend on distances."""
    bounds = 2 * abs(objective.quadratic.H).sum(axis=1)
    for term in objective.terms:
        if not term.on_distances and term.operator is not None:
            lengths = abs(term.operator)
            bounds = bounds + lengths.T @ (term.prices * lengths.sum(axis=1)) / prox
    least = 1e-9 * objective.space.sizes / objective.space.units**2
    return np.asarray(np.maximum(bounds[:, None], least))


def _require_convex(first: Point, second: Point) -> None:
    """Refuse a loss that is below one of its own tangents, for which no bound would hold."""
    for here, there in ((first, second), (second, first)):
        rises = here.loss_slopes * (there.distances - here.distances)
        excess = here.loss + rises.sum() - there.loss
        if excess > _CONCAVITY * (1 + abs(here.loss) + abs(there.loss) + np.abs(rises).sum()):
            raise SolverError(
                f"The loss is {excess:.3g} below one of its own tangents, so it is not convex or "
                "its gradient is wrong. metricprop.testing.check(loss) tells which."
            )

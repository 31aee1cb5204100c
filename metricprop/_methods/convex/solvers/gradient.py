"""Accelerated projected gradients (Beck and Teboulle, 2009) on an augmented Lagrangian.

The steps are diagonally preconditioned, and backtracking finds the loss's curvature. Momentum
restarts when it points uphill (O'Donoghue and Candès, 2015). The extrapolated point is projected
too, so the loss is only ever asked about true distances. A term with a kink is replaced by its
Moreau envelope, whose duals move once the steps have done what they can for the present ones.
That is the method of multipliers; with no such term it is the plain gradient method.

A listed margin problem is solved in rounds, on the constraints that cost something. Each round adds
every owner's worst, and is solved about as closely as what it left out deserves.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, final

import numpy as np
import pandas as pd

from metricprop._methods.convex.general.objective import Objective, Point, dot
from metricprop._methods.convex.general.problem import ConvexProblem, ConvexSolution
from metricprop._methods.convex.margin.problem import MarginProblem
from metricprop._methods.convex.margin.shaped import ListedProblem, kinked_pieces, unlistable
from metricprop._methods.geometry.shapes import Diagonal
from metricprop._methods.propagation.quadratic import QuadraticRegularizer
from metricprop._runtime.errors import SolverError
from metricprop.interfaces import (
    Capabilities,
    Floats,
    IterativeSolver,
    Progress,
    Solution,
    SolveOptions,
)

_STEPS_PER_LOOK = 5  # a look at the residuals costs one more projection
_RELAXATION, _MOST_DOUBLINGS = 0.9, 80  # of the curvature, before and within each step
_FIRST_PROX, _SHORTEST_PROX = 1.0, 1e-4  # the losses ask for distances and weights of about 1
_PATIENCE = 2_000  # steps, beyond as many again as were taken, in which the residuals must halve
_ROUNDING = 1e-13  # of a sum of very many terms
_CONCAVITY = 1e-7  # of a loss's size: so far below a tangent is no rounding, even in float32 parts
_SLACK = 0.2  # constraints this close to costing something are held already, which saves rounds
_FEW = 16  # about as many as an owner has active; each round may add twice as many as the last


@final
class GradientSolver(IterativeSolver):
    """Accelerated projected gradients, for a smooth loss with a quadratic scheme, in any shape.

    It stops with an error if it finds the loss below one of its own tangents. It needs a ridge to
    be fast.

    Formula:
        W = project(Y - gradient at Y / curvature),   Y = project(W + momentum)

    Attributes:
        tol: The largest residual of the certificate at which it stops.
        max_iter: The most steps.
    """

    capabilities = Capabilities(
        uses={"weights"}, needs={(ConvexProblem, MarginProblem), QuadraticRegularizer}
    )

    def unsupported(self, problem: Any) -> str | None:
        if reason := super().unsupported(problem):
            return reason
        if isinstance(problem, ConvexProblem):
            return None if problem.value_and_gradient else "it needs a smooth value_and_gradient"
        if kinked_pieces(problem.penalty) or not problem.coupling.regularizer.ridge:
            return "it needs a smooth penalty, such as 'squared-hinge', and a ridge"
        return unlistable(problem)

    def steps(self, problem: Any, options: SolveOptions) -> Iterator[Solution | Progress]:
        assert self.tol is not None
        if isinstance(problem, ConvexProblem):
            yield from screened_steps(problem, options.start, self.tol, self.max_iter)
            return
        # This problem's certificate also asks for stationarity, which is about the gap's root.
        numbers, listed = problem.numbers(), ListedProblem.of(problem, Diagonal())
        rows = problem.take(numbers)
        for step in screened_steps(listed, None, self.tol**2, self.max_iter):
            if not isinstance(step, ConvexSolution):
                yield step
                continue
            slopes = problem.penalty.derivative(rows.values(problem.data.X, step.weights))
            yield problem.solution(
                weights=step.weights, rows=numbers, duals=listed.penalties.prices * slopes,
                status=step.status, n_iter=step.n_iter,
            )  # fmt: skip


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


def screened_steps(
    problem: ConvexProblem, start: Solution | None, tol: float, max_iter: int
) -> Iterator[Solution | Progress]:
    """Yield as `accelerated_steps` does, which takes any problem with little to leave out."""
    if isinstance(problem, ListedProblem):
        loss = problem.penalties
        if loss.penalty.onset() > -np.inf and len(loss.offset) > 2 * _FEW * len(problem.data.X):
            return _rounds(problem, start, tol, max_iter)
    return accelerated_steps(problem, start, tol, max_iter)


def _rounds(
    problem: ListedProblem, start: Solution | None, tol: float, max_iter: int
) -> Iterator[Solution | Progress]:
    loss, terms = problem.penalties, problem.terms
    onset, count = loss.penalty.onset(), len(loss.offset)
    answer = problem.solution(weights=terms.start())
    if isinstance(start, ConvexSolution) and start.weights.shape == answer.weights.shape:
        answer = problem.solution(weights=start.weights)
    held, duals = np.zeros(count, bool), np.zeros((len(terms.terms), count, 1))
    pieces = sum(term.on_distances for term in terms.terms)
    done, most, own_tol = 0, _FEW, np.inf
    while done < max_iter:
        z = loss.matrix @ terms.space.distances(answer.weights) + loss.offset
        missed = loss.prices[~held] @ loss.penalty.value(z[~held]) / max(1, abs(answer.objective))
        if own_tol <= tol and not missed:
            return
        waiting = pd.Series(z)[~held & (z > onset - _SLACK)]
        ranks = waiting.groupby(loss.owners[waiting.index]).rank(method="first", ascending=False)
        held[waiting.index[ranks <= most]], most = True, 2 * most
        own_tol = max(tol, min(own_tol / 3, float(missed) / 10, 0.1))
        begin = replace(answer, duals=(*duals[:pieces, held], *answer.duals[pieces:]))
        before = done
        for step in accelerated_steps(problem.only(held), begin, own_tol, max_iter - done):
            done = before + step.n_iter
            if not isinstance(step, ConvexSolution):
                yield step._replace(n_iter=done)
                continue
            duals[:pieces, held] = np.reshape(step.duals[:pieces], (pieces, held.sum(), 1))
            whole = (*duals[:pieces].copy(), *step.duals[pieces:])
            yield (answer := problem.solution(weights=step.weights, duals=whole, n_iter=done))
            break

"""The method of multipliers (Rockafellar, 1976), around first-order steps.

A term with a kink is replaced by its Moreau envelope, whose duals move once the steps have done
what they can for the present ones. With no such term, only the steps are left.

A listed margin problem is solved in rounds, on the constraints that cost something. Each round adds
every owner's worst, and is solved about as closely as what it left out deserves.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from metricprop._methods.convex.general.objective import MetricsCost, Point
from metricprop._methods.convex.general.problem import ConvexProblem, ConvexSolution
from metricprop._methods.convex.margin.problem import MarginProblem
from metricprop._methods.convex.margin.shaped import ListedProblem, kinked_pieces, unlistable
from metricprop._methods.convex.solvers.steps import steps_for
from metricprop._methods.geometry.shapes import Diagonal
from metricprop._methods.propagation.quadratic import QuadraticRegularizer
from metricprop._runtime.checks import Whole
from metricprop._runtime.errors import SolverError
from metricprop.interfaces import (
    Capabilities,
    IterativeSolver,
    Progress,
    Solution,
    SolveOptions,
    Status,
)

_STEPS_PER_LOOK = 5  # a look at the residuals costs one more projection
_FIRST_PROX, _SHORTEST_PROX = 1.0, 1e-4  # the losses ask for distances and weights of about 1
_PATIENCE = 2_000  # steps, beyond as many again as were taken, in which the residuals must halve
_SLACK = 0.2  # constraints this close to costing something are held already, which saves rounds
_FEW = 16  # about as many as an owner has active; each round may add twice as many as the last


class FirstOrderSolver(IterativeSolver):
    """What the solvers that take a `ConvexProblem` by steps share.

    Attributes:
        n_restarts: How many more starts a loss that is not convex gets, from metrics with random
            scales. The answer with the lowest objective is kept.
    """

    n_restarts: Whole = 0

    def solve(self, problem: Any, options: SolveOptions) -> Solution:
        answers = [super().solve(problem, options)]
        if isinstance(problem, ConvexProblem) and not problem.convex:
            rng, width = np.random.default_rng(problem.data.seed), problem.data.X.shape[1]
            for scales in rng.lognormal(size=(self.n_restarts, 1, width)):
                weights = problem.terms.start() * problem.space.per_weight(scales**2)
                start = problem.solution(weights=weights)
                answers.append(super().solve(problem, replace(options, start=start)))
        return best_of(answers)


def best_of(answers: list[Solution]) -> Solution:
    """Return the answer with the lowest objective, of the certified ones if there are any."""
    return min(answers, key=lambda answer: (answer.status != Status.OPTIMAL, answer.objective))


class GradientSolver(FirstOrderSolver):
    """Gradient steps, for a smooth loss with a quadratic scheme, in any shape.

    They are accelerated projected gradients, or L-BFGS on factors of the metrics. It stops with an
    error if it finds a loss that claims to be convex below one of its own tangents.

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
            kinked = any(term.on_distances for term in problem.terms.terms)
            return "it needs a smooth loss" if kinked else None
        if problem.free is not None and problem.free.any():
            return "it takes no free margins"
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
        assert isinstance(listed, ListedProblem)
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


def multiplier_steps(
    problem: ConvexProblem, start: Solution | None, tol: float, max_iter: int
) -> Iterator[ConvexSolution | Progress]:
    """Yield a solution when its residuals are within `tol`, or no more steps can help."""
    objective, steps, prox = problem.terms, steps_for(problem), _FIRST_PROX
    if isinstance(start, ConvexSolution) and start.weights.shape == objective.quadratic.prior.shape:
        point = objective.at(objective.project(start.weights), start.free, start.duals, prox)
        duals = start.duals
    else:
        point, duals = objective.at(objective.start(), None, (), prox), ()
    if not point.is_finite:  # such as a logarithm at a prior of 0
        point = objective.at(problem.space.inside(point.weights), None, duals, prox)
    if not np.isfinite(point.value):
        raise SolverError("The loss is not finite at the prior, where the solver starts.")
    last_slack, record, deadline = 0.0, np.inf, _PATIENCE
    steps.begin(point, duals, prox)
    for n_iter in range(max_iter + 1):
        if n_iter % _STEPS_PER_LOOK == 0 or n_iter == max_iter:
            residuals = objective.residuals(point, objective.gradient(point))
            worst, slack = max(residuals.values()), residuals["complementarity"]
            if worst < record / 2:
                record, deadline = worst, 2 * n_iter + _PATIENCE
            if n_iter > deadline:
                break
            if worst <= tol or n_iter == max_iter:
                yield _solution(problem, point, prox, n_iter)
            else:
                yield Progress(n_iter, point.value, worst)
            if slack and residuals.get("stationarity", worst - slack) <= slack:
                if last_slack and slack > last_slack / 2:
                    prox = max(prox / 2, _SHORTEST_PROX)
                duals, last_slack = point.duals, slack
                steps.begin(point, duals, prox)
        if not (moved := steps.step()):
            break
        point = moved
    yield _solution(problem, point, prox, n_iter)


def _solution(problem: ConvexProblem, point: Point, prox: float, n_iter: int) -> ConvexSolution:
    """Return a point as a solution, with a true 0 where a penalty's prox drops a coordinate."""
    weights, space = point.weights, problem.space
    for term, slopes in zip(problem.terms.terms, point.duals, strict=True):
        if isinstance(cost := term.function, MetricsCost) and space.is_cone:
            shifted = term.argument(weights, point.inputs) + prox * slopes
            moved = cost.prox(shifted, np.array([[prox]])).reshape(cost.size)
            diagonals = moved if moved.ndim == 2 else moved.diagonal(0, 1, 2)
            weights = weights * space.per_weight(np.sign(abs(diagonals).sum(0, keepdims=True)))
    return problem.solution(weights=weights, duals=point.duals, free=point.free, n_iter=n_iter)


def screened_steps(
    problem: ConvexProblem, start: Solution | None, tol: float, max_iter: int
) -> Iterator[Solution | Progress]:
    """Yield as `multiplier_steps` does, which takes any problem with little to leave out."""
    if isinstance(problem, ListedProblem):
        loss = problem.penalties
        if loss.penalty.onset() > -np.inf and len(loss.offset) > 2 * _FEW * len(problem.data.X):
            return _rounds(problem, start, tol, max_iter)
    return multiplier_steps(problem, start, tol, max_iter)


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
        for step in multiplier_steps(problem.only(held), begin, own_tol, max_iter - done):
            done = before + step.n_iter
            if not isinstance(step, ConvexSolution):
                yield step._replace(n_iter=done)
                continue
            duals[:pieces, held] = np.reshape(step.duals[:pieces], (pieces, held.sum(), 1))
            whole = (*duals[:pieces].copy(), *step.duals[pieces:])
            yield (answer := problem.solution(weights=step.weights, duals=whole, n_iter=done))
            break

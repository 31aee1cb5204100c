"""Solves a listed margin problem on the few constraints that cost something.

Each round adds every owner's worst constraints at the last answer, and is solved about as closely
as what it left out deserves. A constraint that is left out and costs nothing has the dual 0.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from metricprop._methods.convex.general.problem import ConvexProblem, ConvexSolution
from metricprop._methods.convex.margin.shaped import ListedProblem
from metricprop._methods.convex.solvers.accelerated import accelerated_steps
from metricprop.interfaces import Progress, Solution

_SLACK = 0.2  # constraints this close to costing something are held already, which saves rounds
_FEW = 16  # about as many as an owner has active; each round may add twice as many as the last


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

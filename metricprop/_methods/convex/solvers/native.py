"""The main solver."""

from collections.abc import Iterator
from itertools import islice
from math import inf
from typing import Any, final

import numpy as np
from scipy import sparse

from metricprop._methods.convex.margin.objective import MarginSolution, merged
from metricprop._methods.convex.margin.problem import MarginProblem
from metricprop._methods.convex.margin.program import PIECEWISE_QUADRATIC
from metricprop._methods.propagation.multigrid import conjugate_gradients
from metricprop._methods.propagation.quadratic import QuadraticRegularizer, diagonal_curvature
from metricprop.interfaces import Floats, IterativeSolver, Progress, Solution, SolveOptions

_MAX_HELD = 1_000_000  # a sweep over so many constraints takes about a second
_MOST_STEPS = 100  # of conjugate gradients, which the default needs about ten of


@final
class NativeSolver(IterativeSolver):
    """The fastest solver: compiled sweeps over the rows, until the answer is certified.

    It holds only the constraints that matter, and scans for the others now and then. It takes
    `consistent` triplets only on the graph `identity`.

    Formula:
        for each row i:  w_i = the best weights >= 0, given those of all other rows

    Attributes:
        tol: The largest residual of the certificate at which it stops.
        max_iter: The most sweeps over the rows. A Newton step counts as 20.
    """

    tol: float = 1e-4
    max_iter: int = 50_000
    capabilities = PIECEWISE_QUADRATIC

    def unsupported(self, problem: Any) -> str | None:
        if reason := super().unsupported(problem):
            return reason
        cost = problem.coupling.regularizer
        unlisted = merged(problem).n_rows - len(problem.rows)
        if problem.penalty.onset() == -inf and unlisted > _MAX_HELD:
            return (
                f"this penalty is nowhere flat, so it must hold all {problem.n_rows:,} "
                f"constraints, past its limit of {_MAX_HELD:,}; the penalty 'hinge' has none"
            )
        if not problem.separable and (
            cost.matrix.count_nonzero() or cost.ridge == 0 or problem.free is not None
        ):
            return "it takes constraints with two owners only with the graph 'identity' and a ridge"
        return None

    def steps(self, problem: MarginProblem, options: SolveOptions) -> Iterator[Solution | Progress]:
        if not problem.n_rows and problem.free is None:
            if (
                isinstance(start := options.start, MarginSolution)
                and start.weights.shape == problem.data.X.shape
            ):
                yield _answer(problem, start.weights, 0)  # a refit often poses the same problem
            yield from _unconstrained(problem, self.tol, min(self.max_iter, _MOST_STEPS))
        from metricprop._methods.convex.solvers.descent import descend  # numba loads on first use

        yield from descend(problem, options, self.tol, self.max_iter)


def _unconstrained(problem: MarginProblem, tol: float, limit: int) -> Iterator[Solution | Progress]:
    """Solve the linear system of the cost alone. Nearly always, no weight is then below 0."""
    cost = problem.coupling.regularizer
    assert isinstance(cost, QuadraticRegularizer)
    prior, curvature = cost.prior * np.ones(problem.data.X.shape), diagonal_curvature(cost)[:, None]
    system, pull = cost.matrix + cost.ridge * sparse.eye_array(len(prior)), -(cost.matrix @ prior)
    steps = islice(conjugate_gradients(system.dot, pull, lambda W: W / curvature), limit)
    for done, (change, residual, _, remaining) in enumerate(steps if cost.ridge else (), 1):
        if (error := np.sqrt(remaining.max())) <= tol or done == limit:
            yield _answer(problem, np.maximum(prior + change, 0.0), done)
            return
        yield Progress(
            done, -float(np.vdot(prior + change, pull) + np.vdot(change, residual)), error
        )


def _answer(problem: MarginProblem, weights: Floats, n_iter: int) -> Solution:
    return problem.solution(
        weights=weights, margins=np.zeros(len(weights)), rows=np.empty(0, np.intp),
        duals=np.empty(0), n_iter=n_iter,
    )  # fmt: skip

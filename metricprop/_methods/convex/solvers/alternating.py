"""The ISD paper's own algorithms (Zhan et al., 2009). ISD-L2 takes steps of SMO (Platt, 1998)."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from metricprop._methods.convex.margin.problem import MarginProblem
from metricprop._methods.convex.margin.program import PIECEWISE_QUADRATIC
from metricprop._methods.convex.solvers.prox import Quadratic
from metricprop._methods.convex.solvers.relaxation import Relaxation
from metricprop._methods.convex.solvers.working_set import WorkingSet
from metricprop._runtime.arrays import Floats, blocks
from metricprop._runtime.jit import kernel
from metricprop.interfaces import IterativeSolver, Piece, Solution, SolveOptions

_L1, _L2 = [Piece()], [Piece(hi=np.inf, curvature=0.5)]
_TOLERANCE = 1e-5  # a tenth of the certificate's
_MAX_STEPS_PER_COORDINATE = 2_000  # a guard: a large lam makes the dual nearly singular


class AlternatingSolver(IterativeSolver):
    """Runs the ISD paper's own algorithm, for reproducing its results.

    It starts from zero weights. It takes the hinge (ISD-L1), or the squared hinge together with
    `free_margin` (ISD-L2). For ISD-L2 it does not reach the optimum, as the certificate shows.

    Formula:
        ISD-L1, for each row:  solve the dual of the paper's Eq. 7
        ISD-L2, for each row:  run SMO on Eq. 10, then set negative weights to 0 by Eq. 11

    Attributes:
        tol: If not None, it stops as soon as the certificate's residuals are within this.
        max_iter: The number of sweeps.
    """

    tol: float | None = None
    max_iter: int = 5
    capabilities = PIECEWISE_QUADRATIC

    def unsupported(self, problem: Any) -> str | None:
        if reason := super().unsupported(problem):
            return reason
        pieces = list(problem.penalty.pieces())
        if not problem.separable or pieces != (_L1 if problem.free is None else _L2):
            return (
                "it takes constraints with one owner, and the hinge (ISD-L1) or the squared "
                "hinge with free margins (ISD-L2)"
            )
        return None

    def steps(self, problem: MarginProblem, options: SolveOptions) -> Iterator[Solution]:
        working = WorkingSet(problem, options.start)
        relaxation = Relaxation(working)
        if options.start is None:
            working.weights[:] = 0.0
        while True:
            used_numbers, used_duals = [], []
            for block in blocks(len(working.weights), 8 * len(problem.implicit_owners)):
                working.hold(problem.numbers(block))
                for i in block:
                    if working.primal.free[i]:
                        smo_step(i, working, relaxation.cost)
                    else:  # Eq. 7 is the proximal step, over all of the owner's constraints
                        relaxation.move(np.array([i]), 1.0)
                duals = working.constraints.duals[:, 0]
                used_numbers.append(working.numbers[duals > 0])
                used_duals.append(duals[duals > 0])
            rows, duals = np.concatenate(used_numbers), np.concatenate(used_duals)
            margins = working.margins.copy()
            yield problem.solution(weights=working.weights, margins=margins, rows=rows, duals=duals)


def smo_step(i: int, working: WorkingSet, cost: Quadratic) -> None:
    """Give row i the weights and the margin of Eqs. 10 and 11 of Zhan et al. (2009)."""
    X, weights, (starts, near, far, offset, weight, pieces, duals) = (
        working.problem.data.X, working.weights, working.constraints
    )  # fmt: skip
    edges, own = slice(*cost.indptr[i : i + 2]), slice(*starts[i : i + 2])
    prior = cost.prior[min(i, len(cost.prior) - 1), : X.shape[1]]
    roughness = cost.entries[edges] @ weights[cost.indices[edges]]
    u = weights[i] - (roughness + cost.ridge * (weights[i] - prior)) / cost.curvature[i]
    A = (X[i] - X[near[own, 1]]) ** 2 - (X[i] - X[far[own, 1]]) ** 2
    t, curvature = 0.5 / cost.curvature[i], pieces[0, 2] / weight[own]
    working.margins[i] = smo(A, offset[own], u, t, curvature, duals[own, 0])
    weights[i] = np.maximum(u, 0.0)


@kernel
def smo(A: Floats, offset: Floats, u: Floats, t: float, curvature: Floats, duals: Floats) -> float:
    """Maximise `a'(A u + offset) - t |A' a|^2 / 2 - curvature'a^2 / 2` over the simplex.

    `duals` starts at 0 and ends as a, `u` ends as `u - t A' a`, and the free margin is returned.
    Pairs are taken from the duals admitted so far, and the worst outsider is admitted in turn.
    """
    count, width = A.shape
    admitted, size, duals[0] = np.zeros(count, np.intp), 1, 1.0
    for f in range(width):
        u[f] -= t * A[0, f]
    everyone, steps, highest = True, 0, 0.0
    for _ in range(_MAX_STEPS_PER_COORDINATE * (width + 20)):
        up, down, highest, lowest = 0, 0, -np.inf, np.inf
        for place in range(count if everyone else size):
            r = place if everyone else admitted[place]
            slope = offset[r] - curvature[r] * duals[r]
            for f in range(width):
                slope += A[r, f] * u[f]
            if slope > highest:
                up, highest = r, slope
            if slope < lowest and duals[r] > 0:
                down, lowest = r, slope
        if highest - lowest <= _TOLERANCE:
            if everyone:
                break
            everyone = True
            continue
        if everyone:
            size = 0
            for r in range(count):
                if duals[r] > 0 or r == up:
                    admitted[size] = r
                    size += 1
        rate = curvature[up] + curvature[down]
        for f in range(width):
            rate += t * (A[up, f] - A[down, f]) ** 2
        change = min((highest - lowest) / rate, duals[down])
        duals[up] += change
        duals[down] -= change
        for f in range(width):
            u[f] -= t * change * (A[up, f] - A[down, f])
        steps += 1
        everyone = steps % 50 == 0
    return -highest

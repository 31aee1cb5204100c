"""The ISD paper's own algorithms."""

from collections.abc import Iterator
from typing import Any, final

import numpy as np

from metricprop._methods.convex.margin.problem import MarginProblem
from metricprop._methods.convex.margin.program import PIECEWISE_QUADRATIC
from metricprop._runtime.arrays import blocks
from metricprop.interfaces import IterativeSolver, Piece, Solution, SolveOptions

_L1, _L2 = [Piece()], [Piece(hi=np.inf, curvature=0.5)]


@final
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
        # numba loads on first use.
        from metricprop._methods.convex.solvers.relaxation import Relaxation
        from metricprop._methods.convex.solvers.smo import smo_step
        from metricprop._methods.convex.solvers.working_set import WorkingSet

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

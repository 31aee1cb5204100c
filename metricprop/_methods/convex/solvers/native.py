"""The main solver."""

from collections.abc import Iterator
from math import inf
from typing import Any

from metricprop._methods.convex.margin.objective import merged
from metricprop._methods.convex.margin.problem import MarginProblem
from metricprop._methods.convex.margin.program import PIECEWISE_QUADRATIC
from metricprop.interfaces import IterativeSolver, Progress, Solution, SolveOptions

_MAX_HELD = 1_000_000  # a sweep over so many constraints takes about a second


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
        coupled = cost.matrix.count_nonzero() or cost.ridge == 0 or problem.free is not None
        if coupled and not problem.separable:
            return "it takes constraints with two owners only with the graph 'identity' and a ridge"
        return None

    def steps(self, problem: MarginProblem, options: SolveOptions) -> Iterator[Solution | Progress]:
        from metricprop._methods.convex.solvers.descent import descend  # numba loads on first use

        yield from descend(problem, options, self.tol, self.max_iter)

"""The two stopping rules of the built-in solvers."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from metricprop._methods.convex.margin.merging import gathered, shared_out
from metricprop._methods.convex.margin.objective import MarginSolution, merged
from metricprop._methods.convex.margin.problem import MarginProblem
from metricprop.interfaces import Solution, SolveOptions, Solver, Status, check_count, check_number


class UntilCertified(Solver):
    """A solver that stops once every residual is within `tol`, or else after `max_iter`."""

    tol: float = 1e-4
    max_iter: int = 1

    def validate(self) -> None:
        check_number(self, "tol", positive=True)
        check_count(self, "max_iter")


def on_merged_rows(
    method: Callable[[MarginProblem, SolveOptions, float, int], MarginSolution],
    problem: MarginProblem, options: SolveOptions, tol: float, limit: int,
) -> MarginSolution:  # fmt: skip
    """Solve the same problem with equal rows as one point, and restate the answer."""
    if isinstance(options.start, MarginSolution):
        options = replace(options, start=gathered(problem, options.start))
    return shared_out(problem, method(merged(problem), options, tol, limit))


class FixedSweeps(Solver):
    """A paper's algorithm: `max_iter` sweeps or, given a `tol`, as many as it takes to reach it."""

    tol: float | None = None
    max_iter: int = 1

    def validate(self) -> None:
        check_count(self, "max_iter")
        if self.tol is not None:
            check_number(self, "tol", positive=True)

    @abstractmethod
    def _sweeps(self, problem: Any, start: Solution | None) -> Iterator[Solution]:
        """Yield the answer after each sweep."""

    def solve(self, problem: Any, options: SolveOptions) -> Solution:
        tol, history = self.tol, []
        status = Status.FIXED_SWEEPS if tol is None else Status.LIMIT
        for answer in islice(self._sweeps(problem, options.start), self.max_iter):
            history.append(answer.objective)
            worst = float("nan") if tol is None else max(problem.certify(answer).residuals.values())
            options.report(len(history), answer.objective, worst)
            if tol is not None and worst <= tol:
                status = Status.OPTIMAL
                break
        return replace(answer, status=status, n_iter=len(history), history=tuple(history))

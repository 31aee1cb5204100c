"""Solvers, and the one loop that certifies, reports and stops them."""

from abc import abstractmethod
from collections.abc import Generator, Iterator
from dataclasses import replace
from math import inf, nan
from typing import Any, ClassVar, NamedTuple

from metricprop._runtime.checks import check_count, check_number
from metricprop._runtime.errors import SolverError
from metricprop.interfaces._capabilities import Capabilities, forms, spelled
from metricprop.interfaces._part import Part
from metricprop.interfaces._problem import Problem, Solution, SolveOptions, Status


class Solver(Part):
    """Solves problems of the forms that its capabilities name in `needs`.

    Attributes:
        priority: Of the installed solvers that take a problem, `auto` prefers the highest.

    Examples:
        >>> problem = mp.recipe("isd-l1").fit([[0], [1], [8], [9]], [0, 0, 1, 1]).problem_
        >>> mp.create("solver", "variational").unsupported(problem)
        'it needs a MixtureProblem'
    """

    kind: ClassVar[str] = "solver"
    priority: ClassVar[int] = 0

    def unsupported(self, problem: Problem) -> str | None:
        """Say why it cannot take a problem, or return None. Extend it for limits such as size."""
        return missing_forms(self.capabilities, problem)

    @abstractmethod
    def solve(self, problem: Any, options: SolveOptions) -> Solution:
        """Solve a problem that `unsupported` accepted, leaving it unchanged."""


class Progress(NamedTuple):
    """A solver's own estimates, which are reported but not certified.

    Examples:
        >>> mp.interfaces.Progress(n_iter=8, objective=2.5, residual=0.1).n_iter
        8
    """

    n_iter: int
    objective: float
    residual: float


class IterativeSolver(Solver):
    """A solver that only steps. Its `solve` certifies, reports and stops.

    Attributes:
        tol: The largest residual of the certificate at which it stops. A solver whose default is
            None runs `max_iter` iterations unless it is given one.
        max_iter: The most iterations.

    Examples:
        >>> class Sweeps(mp.interfaces.IterativeSolver):
        ...     capabilities = mp.interfaces.Capabilities(needs={mp.problems.MixtureProblem})
        ...     def steps(self, problem, options):
        ...         solution = problem.start()
        ...         while True:
        ...             yield (solution := problem.sweep(solution))
        >>> mp.recipe("ismets", solver=Sweeps()).fit([[0], [1], [8], [9]], [0, 0, 1, 1]).solver_
        'Sweeps'
    """

    tol: float | None = 1e-4
    max_iter: int = 10_000

    def validate(self) -> None:
        check_count(self, "max_iter")
        if self.tol is not None or type(self).tol is not None:
            check_number(self, "tol", positive=True)

    @abstractmethod
    def steps(self, problem: Any, options: SolveOptions) -> Iterator[Solution | Progress]:
        """Yield candidate solutions, and return if no further step can help.

        A candidate counts as one iteration, unless its `n_iter` gives the total so far. Where a
        certificate would cost too much, yield `Progress` between candidates.
        """

    def solve(self, problem: Any, options: SolveOptions) -> Solution:
        if options.start is not None:  # so that candidates derived from it do not inherit its count
            options = replace(options, start=replace(options.start, n_iter=0))
        return iterate(self.steps(problem, options), problem, options, self.tol, self.max_iter)


def iterate(
    steps: Iterator[Solution | Progress], problem: Problem, options: SolveOptions,
    tol: float | None, max_iter: float = inf,
) -> Solution:  # fmt: skip
    """Return the first candidate that is certified or reaches `max_iter`, or else the last."""
    answer, history, n_candidates = None, [], 0
    try:
        for step in steps:
            history.append(step.objective)
            if isinstance(step, Progress):
                options.report(*step)
                continue
            n_candidates += 1
            status = Status.INACCURATE if step.status == Status.OPTIMAL else step.status
            answer = replace(step, status=status, n_iter=max(step.n_iter, n_candidates))
            residuals = [] if tol is None else [*problem.certify(step).residuals.values()]
            options.report(answer.n_iter, answer.objective, max(residuals, default=nan))
            if tol is not None and all(residual <= tol for residual in residuals):
                answer = replace(answer, status=Status.OPTIMAL)
                break
            if answer.n_iter >= max_iter:
                answer = replace(answer, status=Status.LIMIT if tol else Status.FIXED_SWEEPS)
                break
    finally:
        if isinstance(steps, Generator):
            steps.close()  # it may hold threads
    if answer is None:
        raise SolverError("The solver gave no answer. Its `steps` must yield a Solution.")
    return replace(answer, history=tuple(history))


def missing_forms(capabilities: Capabilities, problem: Problem) -> str | None:
    """Name the needed forms that a problem does not have."""
    missing = [
        spelled(form)
        for form in forms(capabilities.needs)
        if not any(isinstance(component, form) for component in problem.components)
    ]
    return f"it needs a {', and a '.join(missing)}" if missing else None


def declined(solver: Solver, problem: Problem) -> str | None:
    """Say why a solver cannot take a problem. It is asked only if its declarations fit."""
    if problem.weighted and "weights" not in solver.capabilities.uses:
        return "it does not declare that it uses weights"
    return missing_forms(solver.capabilities, problem) or solver.unsupported(problem)

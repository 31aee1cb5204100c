"""A problem, a solver's answer to it, and the problem's verdict on that answer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum
from math import inf, nan
from typing import Any, ClassVar, NamedTuple

from metricprop._runtime.arrays import Floats
from metricprop._runtime.checks import Count, check_number
from metricprop._runtime.errors import IncompatibleError, SolverError
from metricprop.interfaces._field import MetricField
from metricprop.interfaces._metric_penalty import MetricPenalty
from metricprop.interfaces._part import Capabilities, Part, forms, spelled
from metricprop.interfaces._shape import Shape


class Status(StrEnum):
    """Why a solver stopped, in the same words for all."""

    OPTIMAL = "optimal"
    """It converged. On a model, the certificate agrees."""
    INACCURATE = "inaccurate"
    """It stopped by its own rule, short of the certificate: lower `tol` or change the solver."""
    LIMIT = "limit"
    """It ran out of iterations: raise `max_iter`."""
    FIXED_SWEEPS = "fixed_sweeps"
    """It ran the fixed number of sweeps that was asked for."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Solution:
    """A solver's answer. Each form of problem adds its variables.

    Attributes:
        objective: The value that was minimised.
        status: Why the solver stopped.
        n_iter: How many iterations it took.
        history: The objective each time the solver looked at it.
        solver: The registered name of the solver that gave it, which a fit fills in.
        loss_variables: The values of the loss's own cvxpy variables, by name.
    """

    objective: float
    status: Status = Status.INACCURATE
    n_iter: int = 0
    history: tuple[float, ...] = ()
    solver: str | None = None
    loss_variables: dict[str, Floats] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Certificate:
    """How far an answer is from optimal, measured by the problem alone.

    Attributes:
        residuals: Named measures that are all 0 at an optimum. One named `gap` is a bound: the
            objective is above the optimal one by at most that share of `max(1, |objective|)`.
            There are none if there was nothing to solve.
        tol: The largest residual that passes.
        assumes: What it takes on trust.
    """

    residuals: dict[str, float]
    tol: float = 1e-4
    assumes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether every residual is within `tol`."""
        return all(residual <= self.tol for residual in self.residuals.values())

    @property
    def is_proof(self) -> bool:
        """Whether it passes with a `gap`. Without one, a far better answer may still exist."""
        return self.ok and "gap" in self.residuals

    def __str__(self) -> str:
        if not self.residuals:
            return "nothing to solve: the loss has no constraint, so the metrics are the prior"
        figures = ", ".join(f"{name} {value:.1e}" for name, value in self.residuals.items())
        verdict = f"{'certified' if self.ok else 'not certified'} at {self.tol:.0e} ({figures})"
        limit = ": nearly stationary, with no bound on the distance to the optimum"
        verdict += limit * (self.ok and not self.is_proof)
        return verdict + f", if {' and '.join(self.assumes)}" * (self.ok and bool(self.assumes))


@dataclass(frozen=True, kw_only=True)
class SolveOptions:
    """What a solver is told beside the problem.

    Attributes:
        start: An answer to a similar problem, from which it may start.
        n_jobs: How many threads it may use.
        report: To be called now and then with the iteration, objective and largest residual.
    """

    start: Solution | None = None
    n_jobs: int = 1
    report: Callable[[int, float, float], None] = lambda iteration, objective, residual: None


class Problem(ABC):
    """Something to solve. It owns its objective and its certificate."""

    @property
    def components(self) -> tuple[object, ...]:
        """The problem and any regulariser and penalty in it, whose classes a solver may need."""
        return (self,)

    @property
    def weighted(self) -> bool:
        """Whether its terms have weights, which only a solver that `uses` them is given."""
        return False

    @abstractmethod
    def objective(self, solution: Solution) -> float:
        """Return the objective at a solution's variables, whatever the solution claims."""

    @abstractmethod
    def certify(self, solution: Solution) -> Certificate:
        """Measure a solution's distance from optimal, whatever its status claims."""

    @abstractmethod
    def field(self, solution: Solution) -> MetricField:
        """Return the metrics that a solution gives the rows."""

    def trivial_solution(self) -> Solution | None:
        """Return the answer if there is nothing to solve. A fit then runs no solver."""
        return None

    def in_shape(self, shape: Shape) -> "Problem":
        """Return the problem for the model's shape. One that knows no shapes takes the default."""
        if not shape.plain:
            raise IncompatibleError(
                f"A {type(self).__name__} has metrics of its own shape. Use shape='diagonal'."
            )
        return self

    def penalized(self, penalty: MetricPenalty) -> "Problem":
        """Return the problem with a penalty on the metrics."""
        raise IncompatibleError(f"A {type(self).__name__} takes no metric_penalty. Leave it out.")

    def nonconvex(self) -> "Problem":
        """Return the problem for a loss that declares `convex = False`."""
        return self

    def start_from(self, previous: "Problem", solution: Solution) -> Solution:
        """Restate the answer to an earlier problem on the same rows, as a start for this one."""
        return solution


class Solver(Part):
    """Solves problems of the forms that its capabilities name in `needs`.

    Attributes:
        priority: Of the installed solvers that take a problem, `auto` prefers the highest.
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
    """A solver's own estimates, which are reported but not certified."""

    n_iter: int
    objective: float
    residual: float


class IterativeSolver(Solver):
    """A solver that only steps. Its `solve` certifies, reports and stops.

    Attributes:
        tol: The largest residual of the certificate at which it stops. A solver whose default is
            None runs `max_iter` iterations unless it is given one.
        max_iter: The most iterations.
    """

    tol: float | None = 1e-4
    max_iter: Count = 10_000

    def validate(self) -> None:
        super().validate()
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
    needs, given = forms(capabilities.needs), problem.components
    missing = [spelled(form) for form in needs if not any(isinstance(c, form) for c in given)]
    return f"it needs a {', and a '.join(missing)}" if missing else None


def declined(solver: Solver, problem: Problem) -> str | None:
    """Say why a solver cannot take a problem. It is asked only if its declarations fit."""
    if problem.weighted and "weights" not in solver.capabilities.uses:
        return "it does not declare that it uses weights"
    return missing_forms(solver.capabilities, problem) or solver.unsupported(problem)

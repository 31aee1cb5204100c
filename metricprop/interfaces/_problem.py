"""A problem, a solver's answer to it, and the problem's verdict on that answer."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from metricprop._runtime.errors import IncompatibleError
from metricprop.interfaces._field import MetricField
from metricprop.interfaces._shape import Shape


class Status(StrEnum):
    """Why a solver stopped, in the same words for all.

    Examples:
        >>> model = mp.recipe("isd-l1").fit([[0], [1], [8], [9]], [0, 0, 1, 1])
        >>> model.solution_.status == mp.interfaces.Status.OPTIMAL == "optimal"
        True
    """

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

    Examples:
        >>> solution = mp.recipe("isd-l1").fit([[0], [1], [8], [9]], [0, 0, 1, 1]).solution_
        >>> solution.history[-1] == solution.objective
        True
    """

    objective: float
    status: Status = Status.INACCURATE
    n_iter: int = 0
    history: tuple[float, ...] = ()
    solver: str | None = None


@dataclass(frozen=True, kw_only=True)
class Certificate:
    """How far an answer is from optimal, measured by the problem alone.

    Attributes:
        residuals: Named measures that are all 0 at an optimum. One named `gap` is a bound: the
            objective is above the optimal one by at most that share of `max(1, |objective|)`.
            There are none if there was nothing to solve.
        tol: The largest residual that passes.
        assumes: What it takes on trust.

    Examples:
        >>> print(mp.interfaces.Certificate(residuals={"gap": 3e-3}))
        not certified at 1e-04 (gap 3.0e-03)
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

    Examples:
        >>> model = mp.recipe("isd-l1").fit([[0], [1], [8], [9]], [0, 0, 1, 1])
        >>> options = mp.interfaces.SolveOptions(start=model.solution_)
        >>> print(mp.create("solver", "native").solve(model.problem_, options).status)
        optimal
    """

    start: Solution | None = None
    n_jobs: int = 1
    report: Callable[[int, float, float], None] = lambda iteration, objective, residual: None


class Problem(ABC):
    """Something to solve. It owns its objective and its certificate.

    Examples:
        >>> model = mp.recipe("isd-l1").fit([[0], [1], [8], [9]], [0, 0, 1, 1])
        >>> model.problem_.certify(model.solution_).ok
        True
    """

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

    def start_from(self, previous: "Problem", solution: Solution) -> Solution:
        """Restate the answer to an earlier problem on the same rows, as a start for this one."""
        return solution

"""Chooses a solver."""

from typing import final

from metricprop import _registry
from metricprop.interfaces import Problem, Solution, SolveOptions, Solver


@final
class AutoSolver(Solver):
    """The first solver that takes the problem: native, variational, cvxpy, then plugins'.

    Attributes:
        tol: If not None, passed on to that solver.
        max_iter: The same.
    """

    tol: float | None = None
    max_iter: int | None = None

    def unsupported(self, problem: Problem) -> str | None:
        if _first_able(problem):
            return None
        reasons = (
            f"for {name!r}, {_registry.create('solver', name).unsupported(problem)}"
            for name in ("native", "cvxpy")
        )
        return f"no solver takes it ({'; '.join(reasons)})"

    def solve(self, problem: Problem, options: SolveOptions) -> Solution:
        solver = _first_able(problem)
        assert solver is not None
        given = {name: value for name, value in self.get_params().items() if value is not None}
        solver.set_params(**given).validate()
        return solver.solve(problem, options)


def _first_able(problem: Problem) -> Solver | None:
    able = _registry.parts(
        "solver", lambda s: type(s) is not AutoSolver and not s.unsupported(problem)
    )
    return next((solver for _, solver in able), None)

"""Chooses a solver."""

import warnings
from typing import final

from metricprop._methods.convex.margin.problem import MarginProblem
from metricprop._methods.convex.solvers.cvxpy import CvxpySolver
from metricprop._plugins import registry
from metricprop._runtime.errors import DataWarning
from metricprop.interfaces import Capabilities, Problem, Solution, SolveOptions, Solver, declined

_MANY_TERMS = 50_000  # constraints and edges, by coordinates: Clarabel then needs seconds


@final
class AutoSolver(Solver):
    """Picks the first solver that can solve the problem.

    It warns before it gives a large problem to `cvxpy`, which may take minutes.

    Formula:
        the first able one of native, primal-dual, variational, cvxpy, and the plugins' solvers

    Attributes:
        tol: If not None, it is passed on to the chosen solver.
        max_iter: If not None, it is passed on too.
    """

    tol: float | None = None
    max_iter: int | None = None
    capabilities = Capabilities(uses={"weights"})

    def unsupported(self, problem: Problem) -> str | None:
        if _first_able(problem):
            return None
        reasons = (
            f"for {name!r}, {registry.create('solver', name).unsupported(problem)}"
            for name in ("primal-dual", "cvxpy")
        )
        return f"no solver takes it ({'; '.join(reasons)})"

    def solve(self, problem: Problem, options: SolveOptions) -> Solution:
        solver = _first_able(problem)
        assert solver is not None
        given = {name: value for name, value in self.get_params().items() if value is not None}
        solver.set_params(**given).validate()
        _warn_if_slow(solver, problem)
        return solver.solve(problem, options)


def _warn_if_slow(solver: Solver, problem: Problem) -> None:
    if not isinstance(solver, CvxpySolver) or not isinstance(problem, MarginProblem):
        return
    if (problem.n_rows + problem.coupling.affinity.nnz) * problem.data.X.shape[1] > _MANY_TERMS:
        reason = registry.create("solver", "primal-dual").unsupported(problem)
        warnings.warn(
            f"The solver 'auto' has chosen 'cvxpy', which may take minutes. For 'primal-dual', "
            f"{reason}. Set solver='cvxpy' to accept that.",
            DataWarning,
            stacklevel=6,
        )


def _first_able(problem: Problem) -> Solver | None:
    able = registry.parts(
        "solver", lambda s: type(s) is not AutoSolver and not declined(s, problem)
    )
    return next((solver for _, solver in able), None)

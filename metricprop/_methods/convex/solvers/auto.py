"""Chooses a solver. No other solver ever turns to another."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from math import inf
from typing import Any

from metricprop._methods.convex.general.problem import ConvexProblem
from metricprop._methods.convex.margin.objective import merged, shared_out
from metricprop._methods.convex.margin.problem import MarginProblem
from metricprop._methods.convex.solvers.gradient import best_of
from metricprop._plugins import registry
from metricprop._runtime.checks import Count, Positive, Whole
from metricprop._runtime.errors import IncompatibleError, MetricPropError, warn
from metricprop.interfaces import (
    Capabilities,
    Problem,
    Solution,
    SolveOptions,
    Solver,
    Status,
    declined,
    forms,
)

# These come first in the registry, so a fit that one of them takes imports no plugin's solver.
_PREFERRED = "native", "primal-dual", "gradient", "variational", "conjugate-gradient"
_FEW_WEIGHTS, _FEW_CONSTRAINTS = 1_000, 20_000  # which Clarabel solves in about a second
_PATIENCE = 3_000  # iterations, which then take about as long
_MANY_TERMS = 50_000  # constraints and edges, by coordinates: Clarabel then needs seconds
_MOST_CONSTRAINTS = 1_000_000  # cvxpy and Clarabel take about a gigabyte for so many


class AutoSolver(Solver):
    """Picks the solver that best suits the problem. The model's `solver_` names it.

    If that fails on a small problem, it falls back on `cvxpy`. It warns before it
    gives `cvxpy` a large problem, and refuses to give it over a million constraints.

    Formula:
        gradient, for a smooth ConvexProblem; or the first able one of native, primal-dual and
        variational; or else the able solver of the highest priority, and then of the most forms

    Attributes:
        tol: If not None, it is passed on to the chosen solver.
        max_iter: If not None, it is passed on too.
        n_restarts: Likewise, for a loss that is not convex.
    """

    tol: Positive | None = None
    max_iter: Count | None = None
    n_restarts: Whole | None = None
    capabilities = Capabilities(uses={"weights"})

    def unsupported(self, problem: Problem) -> str | None:
        if any(_able(problem)):
            return None
        reasons = "; ".join(_reason(name, problem) for name in ("primal-dual", "cvxpy"))
        return f"no solver takes it ({reasons})"

    def solve(self, problem: Problem, options: SolveOptions) -> Solution:
        name, solver = first = next(able := _able(problem))
        if name not in _PREFERRED:
            name, solver = max([first, *able], key=lambda pair: _rank(pair[1]))
        elif isinstance(problem, ConvexProblem) and not problem.terms.terms:
            name, solver = "gradient", registry.create("solver", "gradient")  # no duals are needed
        given = {key: value for key, value in self.get_params().items() if value is not None}
        if getattr(problem, "convex", True):
            given.pop("n_restarts", None)
        solver.set_params(**given).validate()
        if name == "cvxpy" and isinstance(problem, MarginProblem | ConvexProblem):
            _check_size(problem)
        if name in _PREFERRED[:3] and (self.max_iter or inf) > _PATIENCE and _is_small(problem):
            # On a separable problem, `native` turns to Newton's method by itself.
            if not (self.max_iter or (name == "native" and getattr(problem, "separable", False))):
                solver.set_params(max_iter=_PATIENCE)
            return _with_fallback(name, solver, problem, options)
        solution: Solution = solver.solve(problem, options)
        return replace(solution, solver=name)


def _with_fallback(name: str, solver: Any, problem: Any, options: SolveOptions) -> Solution:
    """Fall back on Clarabel if the steps stall. At extreme scales it keeps more digits."""
    answers: list[Solution] = [replace(solver.solve(problem, options), solver=name)]
    if answers[0].status != Status.OPTIMAL:
        with suppress(MetricPropError):
            cvxpy = registry.create("solver", "cvxpy", tol=solver.tol)
            posed = merged(problem) if (margin := isinstance(problem, MarginProblem)) else problem
            other = cvxpy.solve(posed, SolveOptions(n_jobs=options.n_jobs))
            answers.append(replace(shared_out(problem, other) if margin else other, solver="cvxpy"))
    return best_of(answers)


def _able(problem: Problem) -> Iterator[tuple[str, Any]]:
    return registry.parts(
        "solver", lambda s: type(s) is not AutoSolver and not declined(s, problem)
    )


def _rank(solver: Solver) -> tuple[int, int]:
    return solver.priority, len(forms(solver.capabilities.needs))


def _reason(name: str, problem: Problem) -> str:
    return f"for {name!r}, {registry.create('solver', name).unsupported(problem)}"


def _is_small(problem: Any) -> bool:
    if isinstance(problem, ConvexProblem):
        few = problem.terms.quadratic.prior.size <= _FEW_WEIGHTS
        few = few and len(problem.pairs) <= _FEW_CONSTRAINTS
        return few and not registry.create("solver", "cvxpy").unsupported(problem)
    return bool(problem.data.X.size <= _FEW_WEIGHTS and merged(problem).n_rows <= _FEW_CONSTRAINTS)


def _check_size(problem: MarginProblem | ConvexProblem) -> None:
    count = problem.n_rows if isinstance(problem, MarginProblem) else len(problem.pairs)
    remedy = f"({_reason('primal-dual', problem)}). Set solver='cvxpy' to accept that."
    if count > _MOST_CONSTRAINTS:
        raise IncompatibleError(
            f"The solver 'auto' will not give {count:,} constraints to 'cvxpy', which may "
            f"run out of memory {remedy}"
        )
    if (count + problem.coupling.affinity.nnz) * problem.data.X.shape[1] > _MANY_TERMS:
        warn(f"The solver 'auto' has chosen 'cvxpy', which may take minutes {remedy}")

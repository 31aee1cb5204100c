"""Any margin problem, through cvxpy and Clarabel."""

import warnings
from collections.abc import Iterator
from typing import Any, final

import numpy as np

from metricprop._methods.convex.margin.objective import MarginSolution
from metricprop._methods.convex.margin.problem import MarginProblem
from metricprop._methods.convex.margin.program import (
    QuadraticProgram,
    constraint_matrix,
    too_large_to_list,
    unpack,
)
from metricprop._runtime.errors import SolverError
from metricprop._runtime.threads import interruptible
from metricprop.interfaces import (
    Capabilities,
    IterativeSolver,
    Solution,
    SolveOptions,
    Status,
    iterate,
)

Settings = dict[str, Any]

# At its default step of 0.99, Clarabel stalls or cycles on about one small problem in 250.
_ATTEMPTS: tuple[Settings, ...] = (
    {"max_step_fraction": 0.9},
    {"max_step_fraction": 0.8, "equilibrate_enable": False},
)


@final
class CvxpySolver(IterativeSolver):
    """Hands the problem to Clarabel through cvxpy, which takes any convex penalty and scheme.

    It is slow, and suits a few hundred rows. Ctrl-C ends the fit at once, but Clarabel works on in
    the background until it is done.

    Formula:
        minimise lam * sum of penalty.expression(z) + regularizer.expression(W),  W >= 0

    Attributes:
        tol: The largest residual of the certificate that counts as optimal.
        max_iter: The most interior-point iterations, in each of up to two attempts.
    """

    tol: float = 1e-4
    max_iter: int = 500
    priority = 1
    capabilities = Capabilities(uses={"weights"}, needs={MarginProblem})

    def unsupported(self, problem: Any) -> str | None:
        return super().unsupported(problem) or too_large_to_list(problem)

    def solve(self, problem: MarginProblem, options: SolveOptions) -> Solution:
        # Clarabel applies `max_iter` itself, to each attempt.
        return iterate(self.steps(problem, options), problem, options, self.tol)

    def steps(self, problem: MarginProblem, options: SolveOptions) -> Iterator[Solution]:
        """Yield each attempt's answer, unless an earlier one had smaller residuals."""
        general = QuadraticProgram.unsupported(problem) is not None
        attempt = self._solve_general if general else self._solve_quadratic
        least = None
        for settings in _ATTEMPTS:
            try:
                solution = attempt(problem, settings | {"max_threads": options.n_jobs})
            except SolverError:
                if settings is _ATTEMPTS[-1] and least is None:
                    raise
                continue
            worst = max(problem.certify(solution).residuals.values())
            if least is None or worst < least:
                least = worst
                yield solution

    def _solve_quadratic(self, problem: MarginProblem, settings: Settings) -> MarginSolution:
        import cvxpy as cp

        qp = QuadraticProgram.of(problem)
        x, A, equal = cp.Variable(len(qp.q)), qp.A.tocsr(), qp.lower == qp.upper
        above, below = np.isfinite(qp.upper) & ~equal, np.isfinite(qp.lower) & ~equal
        sides = [(equal, 1, A[equal] @ x == qp.upper[equal])] if equal.any() else []
        sides += [(above, 1, A[above] @ x <= qp.upper[above])] if above.any() else []
        sides += [(below, -1, A[below] @ x >= qp.lower[below])] if below.any() else []
        constraints = [x[np.flatnonzero(qp.floor == 0)] >= 0, *(side[2] for side in sides)]
        status, n_iter = self._run(
            cp.quad_form(x, qp.P, assume_PSD=True) / 2 + qp.q @ x, constraints, settings
        )
        y = np.zeros(len(equal))
        for chosen, sign, constraint in sides:
            y[chosen] += sign * constraint.dual_value
        return qp.solution(np.asarray(x.value), y, status=status, n_iter=n_iter)

    def _solve_general(self, problem: MarginProblem, settings: Settings) -> MarginSolution:
        import cvxpy as cp

        X, numbers = problem.data.X, problem.numbers()
        listed = problem.take(numbers)
        matrix = constraint_matrix(problem, listed)
        x = cp.Variable(matrix.shape[1])
        cost = problem.coupling.regularizer.expression(cp.reshape(x[: X.size], X.shape, order="C"))
        cost -= (np.arange(x.size) >= X.size).astype(float) @ x
        links = []
        if len(numbers):
            z = cp.Variable(len(numbers))
            cost += problem.lam * listed.weight @ problem.penalty.expression(z)
            links.append(matrix @ x + listed.offset == z)
        status, n_iter = self._run(cost, [x[: X.size] >= 0, *links], settings)
        weights, margins = unpack(problem, np.asarray(x.value))
        duals = np.ravel([link.dual_value for link in links])
        return problem.solution(
            weights=weights,
            margins=margins,
            rows=numbers,
            duals=duals,
            status=status,
            n_iter=n_iter,
        )

    def _run(self, cost: Any, constraints: list[Any], settings: Settings) -> tuple[Status, int]:
        import cvxpy as cp

        task = cp.Problem(cp.Minimize(cost), constraints)
        # The stationarity residual is about the square root of Clarabel's duality gap.
        accuracy = max(self.tol**2 / 1e3, 1e-13)
        settings = settings | dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], accuracy)
        settings |= {"max_iter": self.max_iter, "accept_unknown": True}
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Solution may be inaccurate")
                interruptible(lambda: task.solve(solver="CLARABEL", **settings))
        except (cp.SolverError, cp.DCPError) as error:
            raise SolverError(f"cvxpy could not solve the problem: {error}") from error
        if task.status not in cp.settings.SOLUTION_PRESENT:
            raise SolverError(
                f"Clarabel ended with {task.status!r} on a problem that has an optimum. "
                "Scale the data or lower lam."
            )
        status = Status.LIMIT if task.status == cp.USER_LIMIT else Status.INACCURATE
        return status, task.solver_stats.num_iters or 0

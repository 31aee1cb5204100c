"""Any convex problem, through cvxpy and Clarabel."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from metricprop._methods.convex.general.problem import ConvexProblem, ConvexSolution
from metricprop._methods.convex.margin.objective import MarginSolution
from metricprop._methods.convex.margin.problem import MarginProblem
from metricprop._methods.convex.margin.program import constraint_matrix, too_large_to_list, unpacked
from metricprop._methods.propagation.proximal import ProximalRegularizer
from metricprop._runtime.conic import minimize
from metricprop._runtime.errors import SolverError
from metricprop.interfaces import (
    Capabilities,
    IterativeSolver,
    Solution,
    SolveOptions,
    Status,
    iterate,
    overrides,
)

Settings = dict[str, Any]

_MOST_ENTRIES = 10_000_000  # cvxpy and Clarabel take some gigabytes for so many

# At its default step of 0.99, Clarabel stalls or cycles on about one small problem in 250.
_ATTEMPTS: tuple[Settings, ...] = (
    {"max_step_fraction": 0.9},
    {"max_step_fraction": 0.8, "equilibrate_enable": False},
)


class CvxpySolver(IterativeSolver):
    """Hands the problem to Clarabel through cvxpy, which takes any convex loss, shape and scheme.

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
    capabilities = Capabilities(uses={"weights"}, needs={(MarginProblem, ConvexProblem)})

    def unsupported(self, problem: Any) -> str | None:
        if isinstance(problem, ConvexProblem):
            return _unwritable(problem)
        return super().unsupported(problem) or too_large_to_list(problem)

    def solve(self, problem: Any, options: SolveOptions) -> Solution:
        # Clarabel applies `max_iter` itself, to each attempt.
        return iterate(self.steps(problem, options), problem, options, self.tol)

    def steps(self, problem: Any, options: SolveOptions) -> Iterator[Solution]:
        """Yield each attempt's answer, unless an earlier one had smaller residuals."""
        attempt = self._solve_margin if isinstance(problem, MarginProblem) else self._solve_convex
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

    def _solve_convex(self, problem: ConvexProblem, settings: Settings) -> ConvexSolution:
        import cvxpy as cp

        terms, scheme = problem.terms, problem.coupling.regularizer
        H, pull = terms.quadratic.H, terms.quadratic.pull
        weights, links = cp.Variable(pull.shape), {}
        hessian = sparse.kron((H + H.T) / 2, sparse.eye_array(pull.shape[1]), format="csc")
        cost = cp.quad_form(cp.vec(weights, order="C"), hessian, assume_PSD=True)
        cost -= 2 * cp.sum(cp.multiply(pull, weights))
        if len(problem.pairs):
            cost += problem.written.tree
            links["loss"] = terms.space.expression(weights) == problem.written.variables[0]
        if (term := problem.penalty_term) and (penalty := problem.metric_penalty):
            # Whole matrices, of which a term on the diagonals needs only those duals.
            flat, width = term.operator @ weights @ terms.space.operator, problem.data.X.shape[1]
            matrices = [cp.Variable((width, width)) for _ in term.prices]
            cost += penalty.strength * penalty.expression(matrices, term.prices / penalty.strength)
            links["penalty"] = flat == cp.vstack([cp.vec(each, order="C") for each in matrices])
        if isinstance(scheme, ProximalRegularizer) and len(scheme.prices):
            gaps = cp.Variable((len(scheme.prices), pull.shape[1]))
            cost += scheme.prices @ scheme.scheme.expression(gaps)
            links["edges"] = terms.terms[-1].operator @ weights == gaps
        allowed = problem.shape.constraints(weights, problem.data.X.shape[1])
        status, n_iter = self._run(cost, [*allowed, *links.values()], settings)
        duals, others = {name: np.asarray(link.dual_value) for name, link in links.items()}, []
        if term and not terms.penalty:
            slopes = duals["penalty"].reshape(-1, width, width) / term.prices[:, None, None]
            is_flat = len(term.function.size) == 2  # type: ignore[attr-defined]
            slopes = slopes.diagonal(0, 1, 2) if is_flat else (slopes + slopes.mT) / 2
            others.append(slopes.reshape(len(slopes), -1))
        if "edges" in duals:
            others.append(duals["edges"] / terms.terms[-1].prices[:, None])
        return problem.solution(
            weights=np.asarray(weights.value), slopes=duals.get("loss"), duals=(*others,),
            free=problem.written.inputs()[len(problem.pairs) :] if len(problem.pairs) else None,
            status=status, n_iter=n_iter,
        )  # fmt: skip

    def _solve_margin(self, problem: MarginProblem, settings: Settings) -> MarginSolution:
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
        duals = np.ravel([link.dual_value for link in links])
        return unpacked(problem, np.asarray(x.value), duals, status=status, n_iter=n_iter)

    def _run(self, cost: Any, constraints: list[Any], settings: Settings) -> tuple[Status, int]:
        import cvxpy as cp

        # The stationarity residual is about the square root of Clarabel's duality gap.
        accuracy = max(self.tol**2 / 1e3, 1e-13)
        result = minimize(cost, constraints, accuracy, max_iter=self.max_iter, **settings)
        status = Status.LIMIT if result.status == cp.USER_LIMIT else Status.INACCURATE
        return status, result.attr.get("num_iters") or 0


def _unwritable(problem: ConvexProblem) -> str | None:
    """Say why cvxpy cannot have a problem, before any memory goes into writing it out."""
    if not (problem.expression and problem.convex):
        return "it needs the expression of a convex loss"
    penalty, term = problem.metric_penalty, problem.penalty_term
    if penalty and not overrides(penalty, "expression"):
        return "it needs the metric penalty's expression"
    space, width = problem.space, problem.data.X.shape[1]
    (n_sets, n_weights), shares = (len(space.sizes), space.operator.shape[0]), space.mixing
    edges = min(problem.coupling.affinity.nnz, n_sets**2)
    count = (np.diff(shares.indptr)[problem.pairs[:, 0]].sum() + edges) * n_weights
    cones = n_sets * (not space.is_diagonal) + (len(term.prices) if term else 0)
    if (count := count + cones * (width * (width + 1) // 2) ** 2) <= _MOST_ENTRIES:
        return None
    return f"it must write out {count:,} numbers, which is past its limit of {_MOST_ENTRIES:,}"

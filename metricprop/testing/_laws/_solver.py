"""The laws of solvers. One that runs a fixed number of sweeps need not reach the optimum."""

from dataclasses import replace

import numpy as np
from hypothesis import strategies as st
from sklearn.base import clone

from metricprop._plugins.registry import create
from metricprop._runtime.errors import SolverError
from metricprop.interfaces import Floats, Problem, Solution, SolveOptions, Solver, Status
from metricprop.problems import ConvexProblem, MarginProblem, MarginSolution
from metricprop.testing import _strategies
from metricprop.testing._oracle import Oracle
from metricprop.testing._trial import NotApplicableError, Trial, only_if, require, require_close

_TOL = 1e-4
_STRAY = 1e-2  # a splitting method such as OSQP may end some thousandths past a bound


def non_negative(solver: Solver, trial: Trial) -> None:
    """Weights are finite and at least 0, even before clipping, and metrics are semidefinite."""
    problem = trial.problem(wide_scales=False)
    solution = solver.solve(problem, SolveOptions())
    if isinstance(solution, MarginSolution):
        require(np.isfinite(solution.weights), "a weight is not finite")
        require(solution.weights >= 0, f"a weight is {solution.weights.min():.3g}")
        slack = _STRAY * max(1.0, solution.weights.max())
        require(solution.clipped <= slack, f"a weight was {-solution.clipped:.3g} before clipping")
    spectra = np.linalg.eigvalsh(problem.field(solution).matrices())
    require(spectra >= -1e-9 * spectra.max(), f"a metric has the eigenvalue {spectra.min():.3g}")


def kkt(solver: Solver, trial: Trial) -> None:
    """On small problems of ordinary scale, the answer passes the problem's certificate."""
    problem = trial.problem(wide_scales=False)
    require_certified(problem, _converged(solver, problem, SolveOptions()))


def oracle(solver: Solver, trial: Trial) -> None:
    """On those problems, the objective is within 1e-4 * max(1, |optimum|) of Clarabel's."""
    problem = trial.problem(wide_scales=False)
    if isinstance(problem, ConvexProblem) and problem.coupling.regularizer.ridge:
        solvers = solver, create("solver", "cvxpy")
        found, best = (_converged(each, problem, SolveOptions()).objective for each in solvers)
        finding = f"it ends at {found:.8g}, and Clarabel reaches {best:.8g}"
        require(found <= best + _TOL * max(1.0, abs(found)), finding)
    elif not isinstance(problem, MarginProblem) or not require_optimal(
        problem, _converged(solver, problem, SolveOptions())
    ):
        raise NotApplicableError


def honest_status(solver: Solver, trial: Trial) -> None:
    """Even at wide scales or cut short, the objective is true and `optimal` means optimal."""
    problem = trial.problem()
    if isinstance(limit := solver.get_params().get("max_iter"), int):
        cut = trial.draw("max_iter", st.sampled_from([min(limit, 500), 1, min(limit, 5)]))
        solver = clone(solver).set_params(max_iter=cut)
    try:
        solution = solver.solve(problem, SolveOptions())
    except SolverError:
        return  # giving up is honest
    require(isinstance(solution.status, Status), f"the status {solution.status!r} is no Status")
    true = problem.objective(solution)
    require_close(solution.objective, true, "the reported objective and the true one", tol=1e-6)
    if solution.status == Status.OPTIMAL:
        require_certified(problem, solution)
        if isinstance(problem, MarginProblem):
            require_optimal(problem, solution)


def warm_start(solver: Solver, trial: Trial) -> None:
    """Started from the answer to a similar problem, and given two threads, it still certifies."""
    problem = similar = trial.problem(wide_scales=False)
    if isinstance(problem, MarginProblem):
        similar = replace(problem, lam=2 * problem.lam)
    options = SolveOptions(start=solver.solve(similar, SolveOptions()), n_jobs=2)
    require_certified(problem, _converged(solver, problem, options))


def progress(solver: Solver, trial: Trial) -> None:
    """Even a fixed number of sweeps learns which of two like columns tells the classes apart."""
    problem = trial.problem(_strategies.square())
    if not isinstance(problem, MarginProblem):
        raise NotApplicableError
    solution, objective = solver.solve(problem, SolveOptions()), Oracle(problem).objective
    assert isinstance(solution, MarginSolution), "a margin problem needs a MarginSolution"

    def cost_of_swapping(weights: Floats) -> float:
        return objective(weights[:, ::-1], solution.margins) - objective(weights, solution.margins)

    only_if(cost_of_swapping(np.tile([1.0, 0.0], (len(solution.weights), 1))) >= _TOL)
    require(cost_of_swapping(solution.weights) > 0, "its weights do as well with the two swapped")


LAWS = non_negative, honest_status, progress, kkt, oracle, warm_start


def require_certified(problem: Problem, solution: Solution) -> None:
    """Require a passing certificate."""
    certificate = problem.certify(solution)
    require(certificate.ok, f"the status is '{solution.status}', and the answer is {certificate}")


def require_optimal(problem: MarginProblem, solution: Solution) -> bool:
    """Compare with the oracle, and return whether it had an answer."""
    assert isinstance(solution, MarginSolution), "a margin problem needs a MarginSolution"
    reference = Oracle(problem)
    value, best = reference.objective(solution.weights, solution.margins), reference.optimum()
    require_close(solution.objective, value, "the reported objective and cvxpy's there", tol=1e-6)
    if best is not None:
        finding = f"it is '{solution.status}' at {value:.8g}, and Clarabel reaches {best:.8g}"
        require(value <= best + _TOL * max(1.0, abs(best)), finding)
    return best is not None


def _converged(solver: Solver, problem: Problem, options: SolveOptions) -> Solution:
    solution = solver.solve(problem, options)
    only_if(solution.status != Status.FIXED_SWEEPS)
    return solution

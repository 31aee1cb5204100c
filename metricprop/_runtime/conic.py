"""Small conic programs, solved by Clarabel through cvxpy."""

from collections.abc import Callable
from typing import Any

import numpy as np

from metricprop._runtime.arrays import Floats
from metricprop._runtime.errors import SolverError
from metricprop._runtime.threads import interruptible


def minimize(cost: Any, constraints: list[Any], accuracy: float, **settings: Any) -> Any:
    """Set the variables to the best point that Clarabel finds, and return cvxpy's solution."""
    import cvxpy as cp

    task = cp.Problem(cp.Minimize(cost), constraints)
    settings |= dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], accuracy)
    settings["accept_unknown"] = True
    try:
        # In steps, since `solve` would warn of inaccuracy, which a certificate judges here.
        data, chain, inverse = task.get_problem_data("CLARABEL", solver_opts=settings)
        raw = interruptible(lambda: chain.solve_via_data(task, data, solver_opts=settings))
        result = chain.invert(raw, inverse)
    except (cp.SolverError, cp.DCPError) as error:
        raise SolverError(f"cvxpy could not solve the problem: {error}") from error
    if result.status not in cp.settings.SOLUTION_PRESENT:
        raise SolverError(f"Clarabel ended with {result.status!r}. Scale the data or lower lam.")
    task.unpack(result)
    return result


def minimize_exactly(cost: Any) -> None:
    """Set the variables to the minimiser, as closely as a prox needs."""
    for accuracy in (1e-11, 1e-8):
        if minimize(cost, [], accuracy, max_step_fraction=0.9).status == "optimal":
            return
    raise SolverError("Clarabel could not find a prox exactly. Write it, or scale the data.")


def prox_of(costs: Callable[[Any], Any], rows: Floats, steps: Floats) -> Floats:
    """Return the x that minimises `steps * costs(x) + |x - rows|^2 / 2`, with a cost a row."""
    import cvxpy as cp

    x = cp.Variable(rows.shape)
    minimize_exactly(cp.sum(cp.multiply(steps[:, 0], costs(x))) + cp.sum_squares(x - rows) / 2)
    return np.asarray(x.value)

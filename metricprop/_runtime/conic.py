"""Small conic programs, solved by Clarabel through cvxpy."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from metricprop._runtime.arrays import Floats
from metricprop._runtime.errors import SolverError
from metricprop._runtime.threads import interruptible


def minimize(cost: Any, constraints: list[Any], accuracy: float, **settings: Any) -> Any:
    """Set the variables to the best point that Clarabel finds, and return cvxpy's problem."""
    import cvxpy as cp

    task = cp.Problem(cp.Minimize(cost), constraints)
    settings |= dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], accuracy)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            interruptible(lambda: task.solve(solver="CLARABEL", accept_unknown=True, **settings))
    except (cp.SolverError, cp.DCPError) as error:
        raise SolverError(f"cvxpy could not solve the problem: {error}") from error
    if task.status not in cp.settings.SOLUTION_PRESENT:
        raise SolverError(f"Clarabel ended with {task.status!r}. Scale the data or lower lam.")
    return task


def prox_of(costs: Callable[[Any], Any], rows: Floats, steps: Floats) -> Floats:
    """Return the x that minimises `steps * costs(x) + |x - rows|^2 / 2`, with a cost a row."""
    import cvxpy as cp

    x = cp.Variable(rows.shape)
    total = cp.sum(cp.multiply(steps[:, 0], costs(x))) + cp.sum_squares(x - rows) / 2
    minimize(total, [], 1e-11, max_step_fraction=0.9)
    return np.asarray(x.value)

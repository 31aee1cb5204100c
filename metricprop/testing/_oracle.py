"""The margin problem written out in cvxpy from its data, and solved by Clarabel.

It uses none of the library's row arithmetic, searches or reductions, so that it can judge them.
"""

from collections.abc import Sequence
from statistics import geometric_mean
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from metricprop.interfaces import Data, Floats, Sparse
from metricprop.problems import MarginProblem


class Oracle:
    """A margin problem's objective, and the best point that Clarabel finds for it."""

    def __init__(self, problem: MarginProblem) -> None:
        X, y, rows = problem.data.X, problem.data.y, problem.rows
        near, far, offsets = rows.near.tolist(), rows.far.tolist(), rows.offset.tolist()
        if problem.separation is not None:
            for i, j in np.argwhere((y[:, None] != y) & (y[:, None] >= 0) & (y >= 0)):
                near.append([i, i])
                far.append([i, j])
                offsets.append(np.broadcast_to(problem.separation, len(X))[i])
        own = np.pad(rows.weight, (0, len(offsets) - len(rows)), constant_values=1.0)
        counts = own * [_mean_weight(problem.data, *sides) for sides in zip(near, far, strict=True)]

        self._weights, self._margins = cp.Variable(X.shape, nonneg=True), cp.Variable(len(X))
        free = np.zeros(len(X)) if problem.free is None else problem.free.astype(float)
        self._cost = problem.coupling.regularizer.expression(self._weights) - free @ self._margins
        if offsets:
            flat = cp.vec(self._weights, order="C")
            margins = sparse.diags_array(free, format="csr")[[i for i, _ in near]] @ self._margins
            z = (_distances(X, near) - _distances(X, far)) @ flat + margins + np.array(offsets)
            self._cost += problem.lam * counts @ problem.penalty.expression(z)

    def objective(self, weights: Floats, margins: Floats) -> float:
        """Return the objective at a point."""
        self._weights.value, self._margins.value = np.maximum(weights, 0), margins
        return float(self._cost.value)

    def optimum(self) -> float | None:
        """Return the objective at Clarabel's answer, or None if it gives none.

        That point is feasible, so the true optimum is no higher, however well Clarabel did.
        """
        self._weights.value = None
        minimize(self._cost, accuracy=1e-8)
        if self._weights.value is None:
            return None
        return self.objective(np.asarray(self._weights.value), np.asarray(self._margins.value))


def minimize(cost: Any, constraints: Sequence[Any] = (), *, accuracy: float) -> bool:
    """Set an expression's variables to its minimiser, and say whether one was found."""
    task = cp.Problem(cp.Minimize(cost), list(constraints))
    try:
        # Its default step, 0.99, stalls now and then.
        task.solve(
            solver="CLARABEL", tol_gap_abs=accuracy, tol_gap_rel=accuracy, tol_feas=accuracy,
            max_step_fraction=0.9,
        )  # fmt: skip
    except cp.SolverError:
        return False
    return bool(task.status == cp.OPTIMAL)


def _mean_weight(data: Data, near: list[int], far: list[int]) -> float:
    """Return the geometric mean of the weights at the ends of a constraint's distances."""
    ends = [row for i, j in (near, far) if i != j for row in (i, j)] or near + far
    return 1.0 if data.sample_weight is None else geometric_mean(data.sample_weight[ends])


def _distances(X: Floats, pairs: Sequence[Sequence[int]]) -> Sparse:
    """Return the map from all the weights, row after row, to D(i, j) for each pair."""
    coefficients = np.zeros((len(pairs), *X.shape))
    for row, (i, j) in enumerate(pairs):
        coefficients[row, i] = (X[i] - X[j]) ** 2
    return sparse.csr_array(coefficients.reshape(len(pairs), -1))

"""The built-in regulariser."""

from dataclasses import dataclass
from typing import Any, final

import numpy as np
from scipy import sparse

from metricprop.interfaces import Floats, Regularizer, Sparse

_LEAST_CURVATURE = 1e-3  # an outlier has almost no edges
_REACH = 20.0  # how many times the largest weight a drift is assumed to travel


@final
@dataclass(frozen=True, kw_only=True, eq=False)
class QuadraticRegularizer(Regularizer):
    """`tr(W' Q W) + ridge * |W - prior|^2`.

    Attributes:
        prior: A number, or an array with one for each weight.
        matrix: Q, rows by rows: sparse, symmetric and positive semidefinite.

    Examples:
        >>> Q = np.array([[1.0, -1.0], [-1.0, 1.0]])
        >>> cost = mp.problems.QuadraticRegularizer(matrix=Q, ridge=0.0, prior=1.0)
        >>> cost.value(np.array([[1.0], [4.0]]))
        9.0
    """

    prior: Any
    matrix: Sparse

    def __post_init__(self) -> None:
        if not isinstance(self.matrix, sparse.csr_array) or self.matrix.dtype != np.float64:
            object.__setattr__(self, "matrix", sparse.csr_array(self.matrix, dtype=np.float64))

    def value(self, weights: Floats) -> float:
        offsets = weights - self.prior
        return _dot(weights, self.matrix @ weights) + self.ridge * _dot(offsets, offsets)

    def expression(self, weights: Any) -> Any:
        import cvxpy as cp

        hessian = sparse.kron(self.matrix, sparse.eye_array(weights.shape[1]), format="csc")
        roughness = cp.quad_form(cp.vec(weights, order="C"), hessian, assume_PSD=True)
        return roughness + self.ridge * cp.sum_squares(weights - self.prior)

    def residuals(self, weights: Floats, force: Floats, scale: float) -> dict[str, float]:
        half_gradient = self.matrix @ weights + self.ridge * (weights - self.prior) + force / 2
        curvature = diagonal_curvature(self)[:, None]
        step = np.minimum(weights, half_gradient / curvature)
        residuals = {"stationarity": float(np.sqrt(_dot(curvature * step, step) / scale))}
        if self.ridge == 0:
            # A faint but steady pull on a coordinate can lead to far larger weights than these.
            pulls = np.maximum(-(curvature * step).sum(axis=0), 0.0)
            drift = _REACH * weights.max() * pulls.sum()
            residuals["scale"] = 2 * float(np.abs(half_gradient * weights).sum()) / scale
            return {**residuals, "drift": 2 * float(drift) / scale}
        # The cost curves by at least the ridge, so no step gains more than this one would.
        step = np.minimum(weights, half_gradient / self.ridge)
        gain = 2 * _dot(half_gradient, step) - self.ridge * _dot(step, step)
        return {**residuals, "gap": gain / scale}


def diagonal_curvature(cost: QuadraticRegularizer) -> Floats:
    """Return half the cost's second derivative in each row's weights, kept away from 0."""
    return np.asarray(np.maximum(cost.matrix.diagonal() + cost.ridge, _LEAST_CURVATURE))


def _dot(left: Floats, right: Floats) -> float:
    # Not BLAS, whose sum depends on its number of threads.
    return float(np.einsum("ij,ij->", left, right))

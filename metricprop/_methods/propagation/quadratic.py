"""The built-in regulariser."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, final

import numpy as np
from scipy import sparse

from metricprop._methods.propagation.flat_bound import (
    Factored,
    Form,
    Laplacian,
    flat_bound,
    is_laplacian,
)
from metricprop._methods.propagation.multigrid import is_definite
from metricprop._runtime.arrays import dot
from metricprop._runtime.errors import InputError
from metricprop.interfaces import Floats, Regularizer, Sparse

_LEAST_CURVATURE = 1e-3  # an outlier has almost no edges
_ROUNDING = 1e-10  # an eigenvalue so little below 0, against the largest entry, may be 0


@final
@dataclass(frozen=True, kw_only=True, eq=False)
class QuadraticRegularizer(Regularizer):
    """`tr(W' Q W) + ridge * |W - prior|^2`.

    Attributes:
        matrix: Q, rows by rows: sparse and positive semidefinite. Only its symmetric part counts
            in the cost, so that is what is kept.
        null: A positive vector that Q maps to 0, if that is not all ones. Without a ridge, it
            spares the certificate a factorisation.
    """

    matrix: Sparse
    null: Floats | None = None

    def __post_init__(self) -> None:
        Q = sparse.csr_array(self.matrix, dtype=np.float64)
        if Q.shape[0] != Q.shape[1] or not np.isfinite(Q.data).all():
            raise InputError("The matrix of a QuadraticRegularizer must be square and finite.")
        if not Q.has_canonical_format:  # SciPy would sort it in place later, and change its sums
            Q = Q.sorted_indices()
            Q.sum_duplicates()
        mirror = Q.T.tocsr()
        same = np.array_equal(mirror.indices, Q.indices) and np.array_equal(mirror.data, Q.data)
        object.__setattr__(self, "matrix", Q if same else (Q + mirror) / 2)

    def value(self, weights: Floats) -> float:
        if self.ridge == 0:
            return self._form.value(weights)
        offsets = weights - self.prior
        return dot(weights, self.matrix @ weights) + self.ridge * dot(offsets, offsets)

    def expression(self, weights: Any) -> Any:
        import cvxpy as cp

        hessian = sparse.kron(self.matrix, sparse.eye_array(weights.shape[1]), format="csc")
        roughness = cp.quad_form(cp.vec(weights, order="C"), hessian, assume_PSD=True)
        return roughness + self.ridge * cp.sum_squares(weights - self.prior)

    def residuals(self, weights: Floats, force: Floats, scale: float) -> dict[str, float]:
        half_gradient = (gradient(self, weights) + force) / 2
        curvature = diagonal_curvature(self)[:, None]
        step = np.minimum(weights, half_gradient / curvature)
        stationarity = float(np.sqrt(dot(curvature * step, step) / scale))
        if self.ridge == 0:
            gap = flat_bound(self._form, weights, force, curvature)
        elif self._modulus:
            # The cost curves by at least this, so no step gains more than this one would.
            step = np.minimum(weights, half_gradient / self._modulus)
            gap = 2 * dot(half_gradient, step) - self._modulus * dot(step, step)
        else:
            gap = np.inf
        return {"stationarity": stationarity, "gap": gap / scale}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @cached_property
    def _null(self) -> Floats | None:
        """The vector for which Q is a Laplacian, if it is one."""
        null = np.ones(self.matrix.shape[0]) if self.null is None else self.null
        fits = null.shape == self.matrix.shape[:1] and is_laplacian(self.matrix, null)
        return null if fits else None

    @cached_property
    def _form(self) -> Form:
        return Factored(self.matrix) if self._null is None else Laplacian(self.matrix, self._null)

    @cached_property
    def _modulus(self) -> float:
        """How much the cost is shown to curve in every direction."""
        if self._null is not None:
            return self.ridge
        Q = self.matrix
        shift = max(self.ridge / 2, _ROUNDING * np.abs(Q.data).max())
        definite = is_definite(Q + shift * sparse.eye_array(Q.shape[0], format="csr"))
        if definite is False:
            raise InputError(
                f"The scheme's matrix is not positive semidefinite: it has an eigenvalue below "
                f"{-shift:.2g}, so no answer could be certified. Use a matrix of the form A' A, "
                "or raise graph__ridge."
            )
        return max(self.ridge - shift, 0.0) if definite else 0.0


def modulus(cost: QuadraticRegularizer) -> float:
    """Return how much the cost is shown to curve. Refuse one that may not be convex."""
    return cost._modulus  # noqa: SLF001 (it is not public)


def flat_form(cost: Regularizer) -> Form | None:
    """Return the matrix of a quadratic cost without a ridge, which is flat in some directions."""
    if not isinstance(cost, QuadraticRegularizer) or cost.ridge:
        return None
    return cost._form  # noqa: SLF001 (it is not public)


def gradient(cost: QuadraticRegularizer, weights: Floats) -> Floats:
    """Return the cost's gradient, with all its digits where no ridge keeps the weights small."""
    if form := flat_form(cost):
        return 2 * form.product(weights)
    return np.asarray(2 * (cost.matrix @ weights + cost.ridge * (weights - cost.prior)))


def diagonal_curvature(cost: QuadraticRegularizer) -> Floats:
    """Return half the cost's second derivative in each row's weights, kept away from 0."""
    return np.asarray(np.maximum(cost.matrix.diagonal() + cost.ridge, _LEAST_CURVATURE))

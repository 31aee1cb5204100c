"""A positive semidefinite matrix that is no Laplacian, whose `r' Q^+ r` takes a sparse factor."""

from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from metricprop._runtime.arrays import Floats, Mask, Sparse

_ROUNDING = 1e-13  # a pivot or a value this small, against its terms, may be 0


class Factored:
    """Q with one row of each singular component grounded, which must leave it definite.

    Attributes:
        component: The connected component of each row.
        null: On each component, the vector that Q maps to 0, or zeros if there is none.
    """

    def __init__(self, Q: Sparse) -> None:
        self._Q, count = Q, Q.shape[0]
        self.component = csgraph.connected_components(Q != 0, directed=False)[1]
        strongest = np.argsort(-Q.diagonal(), kind="stable")
        grounded = np.zeros(count, bool)
        grounded[strongest[np.unique(self.component[strongest], return_index=True)[1]]] = True
        self._factor: Any
        self._ground(grounded)
        self.null = grounded * 1.0
        if self._factor is None:
            return
        self.null[~grounded] = -self._factor.solve((Q @ self.null)[~grounded])
        value = np.bincount(self.component, self.null * (Q @ self.null))
        terms = np.bincount(self.component, np.abs(self.null) * (abs(Q) @ np.abs(self.null)))
        regular = (np.abs(value) > _ROUNDING * terms)[self.component]
        self.null[regular] = 0.0
        if regular.any():
            self._ground(grounded & ~regular)
        if self.null.min() < 0:
            self._factor = None

    def value(self, weights: Floats) -> float:
        """Return `tr(W' Q W)`."""
        return float((weights * self.product(weights)).sum())

    def product(self, weights: Floats) -> Floats:
        """Return `Q W`."""
        return np.asarray(self._Q @ weights)

    def energy(self, demands: Floats) -> Floats:
        """Return `r' Q^+ r` for each column r in Q's range, or infinity if there is no factor."""
        if self._factor is None:
            return np.full(demands.shape[1], np.inf)
        inner = demands[self._inner]
        # Doubled, since the least pivots have few digits.
        return np.asarray(2 * np.einsum("if,if->f", inner, self._factor.solve(inner)))

    def uncertainty(self, weights: Floats) -> float:
        """Return how far rounding may move the value, beyond its own last digits."""
        return float(np.finfo(float).eps * (weights * (abs(self._Q) @ weights)).sum())

    def _ground(self, grounded: Mask) -> None:
        """Factor the other rows without pivoting, so that positive pivots prove them definite."""
        self._inner, self._factor = ~grounded, None
        inner = self._Q[self._inner][:, self._inner].tocsc()
        with suppress(RuntimeError):  # a pivot is 0
            factor = sparse.linalg.splu(inner, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
            pivots = factor.U.diagonal()[factor.perm_c]
            symmetric = np.array_equal(factor.perm_r, factor.perm_c)
            if symmetric and (pivots > _ROUNDING * np.abs(inner.diagonal())).all():
                self._factor = factor

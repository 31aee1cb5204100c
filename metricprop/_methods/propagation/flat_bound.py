"""How far `tr(W' Q W) + sum(force * W)` is above its minimum over W >= 0, with no ridge.

With g its gradient, and any p >= 0 for which each column of g - p is in the range of Q, that is
at most `sum(p * W) + tr((g - p)' Q^+ (g - p)) / 4`. The p are the multipliers of W >= 0.
"""

from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from metricprop._methods.propagation.laplacian import Laplacian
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


Form = Laplacian | Factored


def null_space(form: Form) -> Sparse:
    """Return the vectors that Q maps to 0: rows by components."""
    return sparse.csr_array((form.null, form.component, np.arange(len(form.null) + 1)))


def deficits(form: Form, force: Floats) -> Floats:
    """Return, by component and coordinate, the pull that would raise all weights for ever."""
    return np.asarray(np.maximum(-null_space(form).T @ force, 0.0))


def flat_bound(form: Form, weights: Floats, force: Floats, curvature: Floats) -> float:
    """Return the bound, for the better in each column of two choices of p."""
    if deficits(form, force).any():
        return np.inf
    null, gradient = null_space(form), 2 * form.product(weights) + force
    # A weight that its own step would take below 0 leans on its bound with what is left.
    demands = np.minimum(gradient, 2 * curvature * weights)
    leaning, excess = gradient - demands, null.T @ demands

    # The demands must sum to 0. Those that lean can take up any deficit, and a surplus too.
    rising = np.where(excess[form.component] > 0, np.maximum(demands, 0.0), leaning)
    lean = np.where((null.T @ leaning)[form.component] > 0, leaning, rising)
    totals = [null.T @ shape for shape in (rising, lean)]
    moves = [
        shape * (excess / np.where(total > 0, total, np.inf))[form.component]
        for shape, total in zip((rising, lean), totals, strict=True)
    ]
    costs = np.concatenate([(np.maximum(leaning + move, 0.0) * weights).sum(0) for move in moves])
    costs += form.energy(np.hstack([demands - move for move in moves])) / 4
    return float(costs.reshape(2, -1).min(axis=0).sum()) + form.uncertainty(weights)

"""Solves `Q D + H_i d_i = B`, with a small block H_i for each row, by aggregation multigrid."""

from collections.abc import Callable
from itertools import islice

import numpy as np

from metricprop._methods.propagation.regularizers.aggregation import levels
from metricprop._methods.propagation.regularizers.conjugate_gradients import (
    Map,
    conjugate_gradients,
)
from metricprop._runtime.arrays import Floats, Sparse
from metricprop._runtime.jit import kernel

_OVERCORRECTION = 1.5  # constants on aggregates have more energy than the errors they stand for
_JACOBI = 0.625  # of a row's absolute sum: above 1/2, Jacobi's method converges on any matrix
_SHIFT = 1e-12  # of a block's diagonal, so that rounding leaves it definite
_TOLERANCE, _MOST_STEPS = 0.03, 60  # looser solves need far more Newton steps


class Multigrid:
    """The levels of one Q, for systems with any blocks."""

    def __init__(self, Q: Sparse) -> None:
        self._levels = [
            level._replace(diagonal=np.maximum(_JACOBI * abs(level.Q).sum(axis=1), level.diagonal))
            for level in levels(Q)
        ]

    def solve(self, blocks: Floats, B: Floats) -> Floats:
        """Return an approximate D, by conjugate gradients with a V-cycle as the preconditioner."""
        self._blocks: list[Floats] = []
        self._inverses: list[Floats] = []
        width = B.shape[1]
        for _, diagonal, R in self._levels:
            damped = blocks.copy()
            own = np.einsum("iff->if", damped)
            own += _SHIFT * own + diagonal[:, None]
            self._blocks.append(blocks)
            self._inverses.append(np.asarray(np.linalg.inv(damped), np.float64))
            if R is not None:
                blocks = (R @ blocks.reshape(len(blocks), -1)).reshape(-1, width, width)

        def flattened(function: Callable[[Floats, int], Floats]) -> Map:
            return lambda column: function(column.reshape(B.shape), 0).reshape(-1, 1)

        D, product, cycle = np.zeros(B.shape), flattened(self._product), flattened(self._cycle)
        steps = conjugate_gradients(product, B.reshape(-1, 1), cycle)
        for x, _, curvature, remaining in islice(steps, _MOST_STEPS):
            if curvature[0] > 0:
                D = x.reshape(B.shape)
            if not (curvature[0] > 0 and remaining[0] > _TOLERANCE**2):
                break
        return D

    def _product(self, D: Floats, depth: int) -> Floats:
        return _add_products(self._blocks[depth], D, self._levels[depth].Q @ D)

    def _cycle(self, B: Floats, depth: int) -> Floats:
        R, inverses = self._levels[depth].restriction, self._inverses[depth]
        D = _add_products(inverses, B, np.zeros(B.shape))
        if R is None:
            return D
        if depth == 0:  # here a product costs more than it gains
            return np.asarray(D + R.T @ self._cycle(R @ B, 1))
        D += _OVERCORRECTION * (R.T @ self._cycle(R @ (B - self._product(D, depth)), depth + 1))
        return _add_products(inverses, B - self._product(D, depth), D)


@kernel
def _add_products(blocks: Floats, D: Floats, sums: Floats) -> Floats:
    """Add `blocks[i] @ D[i]` to each row of the sums, and return them."""
    for i in range(len(D)):
        for f in range(D.shape[1]):
            total = 0.0
            for g in range(D.shape[1]):
                total += blocks[i, f, g] * D[i, g]
            sums[i, f] += total
    return sums

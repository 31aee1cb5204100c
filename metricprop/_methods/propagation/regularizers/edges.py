"""The terms `price_e * cost((D W)_e)` of a proximal scheme, a block of edges at a time.

A term's dual variable is a *slope*: a subgradient of the cost, with a number for each coordinate.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import sparse

from metricprop._methods.propagation.regularizers.laplacian import Laplacian, is_laplacian
from metricprop._runtime.arrays import Floats, Sparse

_BLOCK = 2_048  # edges: at some tens of coordinates, their arrays stay in the cache
LONG_STEP = 1e6  # a prox so long hardly moves a slope, and still leaves ten digits of the gap


class Cost(Protocol):
    """The two methods of a `ProximalScheme` that do the work."""

    def cost(self, gaps: Floats) -> Floats: ...

    def prox(self, gaps: Floats, step: Floats) -> Floats: ...


class EdgeTerms:
    """The operator D, the prices and the cost.

    Attributes:
        blocks: Some edges, and their rows of D.
        lengths: The absolute sum of each edge's row of D, as a column.
        loads: The absolute sum of each column of D, by the prices, as a column.
    """

    def __init__(self, scheme: Cost, operator: Sparse, prices: Floats) -> None:
        self._scheme, self._operator, self.prices = scheme, operator, prices
        cuts = (slice(start, start + _BLOCK) for start in range(0, len(prices), _BLOCK))
        self.blocks = [(cut, operator[cut]) for cut in cuts]
        self._priced = sparse.csr_array(operator.T * prices)
        self.lengths = abs(operator).sum(axis=1)[:, None]
        self.loads = abs(self._priced).sum(axis=1)[:, None]

    def value(self, weights: Floats) -> float:
        """Return the sum of the terms."""
        costs = (self.prices[cut] * self._scheme.cost(D @ weights) for cut, D in self.blocks)
        return float(sum(cost.sum() for cost in costs))

    def force(self, slopes: Floats) -> Floats:
        """Return `D' (prices * slopes)`."""
        return np.asarray(self._priced @ slopes)

    def ascend(self, slopes: Floats, gaps: Floats, step: Floats) -> Floats:
        """Return the conjugate's prox at `slopes + gaps / step`, by Moreau's identity."""
        moved = gaps + step * slopes
        return np.asarray((moved - self._scheme.prox(moved, step)) / step)

    def tangents(self, slopes: Floats, gaps: Floats) -> tuple[Floats, Floats, Floats]:
        """Return true slopes near these, the gaps at which the cost has them, and its conjugate.

        A prox gives a point and a subgradient there, so nothing about the slopes is trusted.
        """
        moved = gaps + LONG_STEP * slopes
        points = self._scheme.prox(moved, np.full((len(moved), 1), LONG_STEP))
        true = (moved - points) / LONG_STEP
        return true, points, np.einsum("ef,ef->e", true, points) - self._scheme.cost(points)

    def gaps(self, weights: Floats) -> Iterator[tuple[slice, Floats]]:
        """Yield each block's edges and gaps."""
        return ((cut, D @ weights) for cut, D in self.blocks)

    @cached_property
    def network(self) -> Laplacian | None:
        """The prices as conductances, if D takes the differences along their edges, in order."""
        Q, ones = sparse.csr_array(self._priced @ self._operator), np.ones(len(self.loads))
        if not is_laplacian(Q, ones):
            return None
        Q.sort_indices()
        network = Laplacian(Q, ones)
        same = network.incidence.shape == self._operator.shape
        return network if same and not (network.incidence != self._operator).nnz else None

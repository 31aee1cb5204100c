"""Schemes that are a convex function of the differences along edges, given by its prox.

An edge's term is `price_e * cost((D W)_e)`, and its *slope* is a subgradient of that cost. The
certificate bounds how far `edges(W) + ridge * |W - prior|^2 + sum(force * W)` is above its minimum
over W >= 0. Any slopes s put a plane under the edges' terms, which leaves `sum(g * W)` with
`g = force + D' (prices * s)`. With a ridge, that has a minimum for any g. Without one it needs
g >= 0, so the slopes first get a flow that carries the surplus to where g is below 0. If that takes
them out of the cost's range, only a share of them and of the force can be used.
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol, final

import numpy as np
from scipy import sparse
from sklearn.base import clone

from metricprop._methods.propagation.flat_bound import Laplacian, deficits, is_laplacian, null_space
from metricprop._runtime.conic import prox_of
from metricprop._runtime.errors import InputError
from metricprop.interfaces import Capabilities, Floats, Regularizer, Scheme, Sparse, overrides

_BLOCK = 2_048  # edges: at some tens of coordinates, their arrays stay in the cache
LONG_STEP = 1e6  # a prox so long hardly moves a slope, and still leaves ten digits of the gap
_SHARES = 1 - np.r_[0, np.geomspace(1e-9, 1, 19)]
_ROUNDING = 1e-11  # of a slope that two long proxes return
_LOOKS, _STEPS_PER_LOOK = 100, 100
_ENOUGH = 1e-6  # of the objective: far within any tolerance that a first-order method is given


class ProximalScheme(Scheme):
    """Charges `sum_e price_e * cost(gaps_e)`, where `gaps = operator @ W` has a row for each edge.

    The cost is any convex function that is 0 for no gap, and never less. The solver `primal-dual`
    takes such a scheme at any size, and its certificate is a proof as long as `prox` is right.
    """

    @property
    def capabilities(self) -> Capabilities:
        """It gives a `ProximalRegularizer`."""
        return Capabilities(gives={ProximalRegularizer})

    @abstractmethod
    def cost(self, gaps: Floats) -> Floats:
        """Return the cost of each row of gaps."""

    def prox(self, gaps: Floats, step: Floats) -> Floats:
        """Return, for each row, the x that minimises `step * cost(x) + |x - gaps|^2 / 2`.

        `step` is a column of numbers above 0, which may be tiny or huge. A scheme without this
        method needs `expression`, and only the solver `cvxpy` takes it.
        """
        return prox_of(self.expression, gaps, step)

    def expression(self, gaps: Any) -> Any:
        """Return `cost` of a cvxpy matrix. Only the solver `cvxpy` and the testing kit need it."""
        raise InputError(f"{type(self).__name__} needs the method `expression` for cvxpy.")

    def operator(self, affinity: Sparse) -> tuple[Sparse, Floats]:
        """Return the sparse operator, edges by rows, and each edge's price.

        By default these are `w_i - w_j` and the normalised affinity E_ij, once for each edge.
        """
        edges, roots = sparse.triu(affinity, 1, format="coo"), np.sqrt(affinity.sum(axis=1))
        edges.eliminate_zeros()
        rows = sparse.eye_array(len(roots), format="csr")
        return rows[edges.row] - rows[edges.col], edges.data / roots[edges.row] / roots[edges.col]

    def regularizer(self, affinity: Sparse, *, ridge: float, prior: Any) -> Regularizer:
        operator, prices = self.operator(affinity)
        return ProximalRegularizer(
            scheme=clone(self), operator=operator, prices=prices, ridge=ridge, prior=prior
        )


@final
@dataclass(frozen=True, kw_only=True, eq=False)
class ProximalRegularizer(Regularizer):
    """What a `ProximalScheme` makes: `sum(prices * scheme.cost(operator @ W))` and the ridge."""

    scheme: ProximalScheme
    operator: Sparse
    prices: Floats

    def __post_init__(self) -> None:
        operator, prices = sparse.csr_array(self.operator, dtype=float), np.ravel(self.prices)
        finite = np.isfinite(operator.data).all() and np.isfinite(prices).all()
        if not finite or prices.shape != operator.shape[:1] or (prices < 0).any():
            raise InputError("A scheme needs a finite operator, and a price from 0 for each row.")
        used = np.flatnonzero((prices > 0) & (abs(operator).sum(axis=1) > 0))
        object.__setattr__(self, "operator", operator[used])
        object.__setattr__(self, "prices", prices[used].astype(float))

    @property
    def has_prox(self) -> bool:
        """Whether the scheme has a prox of its own."""
        return overrides(self.scheme, "prox")

    @cached_property
    def edges(self) -> "EdgeTerms":
        """The edges' terms, in blocks."""
        return EdgeTerms(self.scheme, self.operator, self.prices)

    def value(self, weights: Floats) -> float:
        return self.edges.value(weights) + self.ridge * float(np.square(weights - self.prior).sum())

    def expression(self, weights: Any) -> Any:
        import cvxpy as cp

        pull = self.ridge * cp.sum_squares(weights - self.prior)
        if not len(self.prices):
            return pull
        return self.prices @ self.scheme.expression(self.operator @ weights) + pull

    def residuals(self, weights: Floats, force: Floats, scale: float) -> dict[str, float]:
        terms = self.edges, self.ridge, self.prior, weights, force
        rest = float((force * weights).sum()) if force.min() >= 0 else np.inf
        return bound(*terms, search(*terms, scale)).residuals(scale, rest)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "edges"}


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


class Bound(NamedTuple):
    """With F the function above and `pull = sum(force * W)`, for every V >= 0:

        F(W) - F(V)  <=  gap + (1 - share) * (pull(W) - pull(V)).

    Where there is no such bound, `unmet` is the root of the sum of squares of g below 0.
    """

    gap: float
    share: float = 1.0
    unmet: float | None = None

    def residuals(self, scale: float, rest: float) -> dict[str, float]:
        """Return them, given a bound on what the unused share of the force may gain."""
        if self.unmet is not None:
            return {"duality": abs(self.gap) / scale, "stationarity": self.unmet / scale**0.5}
        return {"gap": (self.gap + (self.share < 1 and (1 - self.share) * rest)) / scale}


def bound(
    edges: EdgeTerms, ridge: float, prior: float | Floats, weights: Floats, force: Floats,
    slopes: Floats,
) -> Bound:  # fmt: skip
    """Return the bound that some slopes give."""
    true, conjugates = np.empty(slopes.shape), np.empty(len(slopes))
    for cut, gaps in edges.gaps(weights):
        true[cut], _, conjugates[cut] = edges.tangents(slopes[cut], gaps)
    value, pull = edges.value(weights), float((force * weights).sum())
    g, total = force + edges.force(true), value + pull + float((edges.prices * conjugates).sum())
    if ridge:
        best = np.maximum(prior - g / (2 * ridge), 0.0)
        ridges = ridge * (np.square(weights - prior) - np.square(best - prior))
        return Bound(total + float((ridges - g * best).sum()))
    if (network := edges.network) is None:
        return Bound(total, unmet=float(np.sqrt(np.square(np.minimum(g, 0.0)).sum())))
    if deficits(network, force).any():
        return Bound(np.inf)
    null, surplus = null_space(network), np.maximum(g, 0.0)
    kept = (null.T @ force) / np.maximum(null.T @ surplus, np.finfo(float).tiny)
    true += network.flow(surplus * kept[network.component] - g) / edges.prices[:, None]
    for share in _SHARES:
        if (conjugate := _conjugate(edges, share * true, weights)) < np.inf:
            return Bound(value + share * pull + conjugate, share)
    return Bound(np.inf)


def search(
    edges: EdgeTerms, ridge: float, prior: float | Floats, weights: Floats, force: Floats,
    scale: float,
) -> Floats:  # fmt: skip
    """Find slopes for an answer that came without any, by Chambolle and Pock's method."""
    slopes, moved = np.zeros((len(edges.prices), weights.shape[1])), weights
    for cut, gaps in edges.gaps(weights):
        slopes[cut] = edges.ascend(slopes[cut], gaps, 1e-4 * edges.lengths[cut])
    value, unit = edges.value(weights), 0.1 * np.abs(weights).mean() or 1.0
    rate = unit / np.maximum(edges.loads, 1e-12)
    for _ in range(_LOOKS):
        found = bound(edges, ridge, prior, weights, force, slopes)
        ridges = ridge * (np.square(weights - prior) - np.square(moved - prior))
        gain = value - edges.value(moved) + (ridges + force * (weights - moved)).sum()
        if max(found.residuals(scale, scale).values()) <= max(_ENOUGH, 2 * gain / scale):
            break
        for _ in range(_STEPS_PER_LOOK):
            g = force + edges.force(slopes) - 2 * ridge * prior
            last, moved = moved, np.maximum((moved - rate * g) / (1 + 2 * ridge * rate), 0.0)
            for cut, gaps in edges.gaps(2 * moved - last):
                slopes[cut] = edges.ascend(slopes[cut], gaps, unit * edges.lengths[cut])
    return slopes


def _conjugate(edges: EdgeTerms, slopes: Floats, weights: Floats) -> float:
    """Return the terms' conjugate at just these slopes, or infinity if the cost lacks one."""
    total = 0.0
    for cut, gaps in edges.gaps(weights):
        _, points, _ = edges.tangents(slopes[cut], gaps)
        true, _, conjugates = edges.tangents(slopes[cut], points)
        if not np.allclose(true, slopes[cut], _ROUNDING, _ROUNDING):
            return np.inf
        total += float((edges.prices[cut] * conjugates).sum())
    return total

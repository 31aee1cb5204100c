"""Schemes that are a convex function of the differences along edges, given by its prox."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, final

import numpy as np
from scipy import sparse
from sklearn.base import clone

from metricprop._methods.propagation.edge_bound import EdgeTerms, bound, search
from metricprop._runtime.conic import prox_of
from metricprop._runtime.errors import InputError
from metricprop.interfaces import Capabilities, Floats, Regularizer, Scheme, Sparse


class ProximalScheme(Scheme):
    """Charges `sum_e price_e * cost(gaps_e)`, where `gaps = operator @ W` has a row for each edge.

    The cost is any convex function that is 0 for no gap, and never less. The solver `primal-dual`
    takes such a scheme at any size, and its certificate is a proof as long as `prox` is right.

    Examples:
        >>> class TotalVariation(mp.problems.ProximalScheme):
        ...     def cost(self, gaps):
        ...         return np.abs(gaps).sum(axis=1)
        ...     def prox(self, gaps, step):
        ...         return gaps - np.clip(gaps, -step, step)
        >>> model = mp.MetricPropagation(graph="knn").set_params(graph__scheme=TotalVariation())
        >>> model.fit([[0], [1], [8], [9]], [0, 0, 1, 1]).certificate_.is_proof
        True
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
        return type(self.scheme).prox is not ProximalScheme.prox

    @cached_property
    def edges(self) -> EdgeTerms:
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

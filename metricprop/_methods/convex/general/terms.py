"""The terms of an objective beside a smooth loss: a quadratic, and functions known by a prox."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from metricprop._methods.convex.general.space import Space
from metricprop._methods.propagation.regularizers.edges import LONG_STEP, Cost
from metricprop._methods.propagation.regularizers.quadratic import QuadraticRegularizer, modulus
from metricprop._runtime.conic import prox_of
from metricprop.interfaces import Floats, Piece, Regularizer, Sparse

_ROUNDING = 1e-13  # of a row's absolute sum


@dataclass(frozen=True)
class Quadratic:
    """The ridge and any quadratic scheme, as `tr(V' H V) - 2 <pull, V> + constant`.

    Attributes:
        moduli: How much it is shown to curve in each set of weights, as a column.
        prior: The mean prior of each set's rows.
    """

    H: Sparse
    pull: Floats
    constant: float
    moduli: Floats
    prior: Floats

    @classmethod
    def of(cls, cost: Regularizer, space: Space) -> "Quadratic":
        """Restate a regulariser for the variables, without forming the rows' own weights."""
        Z, lift = space.mixing, space.from_diagonal
        priors = np.broadcast_to(cost.prior, (Z.shape[0], lift.shape[0]))
        H, curvature, sums = cost.ridge * (Z.T @ Z), cost.ridge, Z.T @ priors @ lift
        if isinstance(cost, QuadraticRegularizer):
            Q, varying = cost.matrix, Z
            if (abs(Q.sum(axis=1)) <= _ROUNDING * abs(Q).sum(axis=1)).all():
                # Q ignores what all rows share, but large weights would magnify its rounding.
                varying = Z - sparse.kron(np.ones((Z.shape[0], 1)), Z.min(axis=0).reshape(1, -1))
            H, curvature = H + varying.T @ Q @ varying, modulus(cost)
        constant = cost.ridge * dot(priors @ (lift @ lift.T), priors)
        moduli = curvature * space.overlap * space.sizes
        return cls(sparse.csr_array(H), cost.ridge * sums, constant, moduli, sums / space.sizes)

    def at(self, weights: Floats) -> tuple[float, Floats]:
        """Return the value and the gradient."""
        half = self.H @ weights - self.pull
        return dot(half - self.pull, weights) + self.constant, 2 * half


class Tangent(NamedTuple):
    """A plane below a term.

    Attributes:
        slopes: Its slopes, for prices of 1.
        height: Its value at the argument.
        envelope: The value there of the term's augmented Lagrangian, which has these slopes.
    """

    slopes: Floats
    height: float
    envelope: float


@dataclass(frozen=True, kw_only=True)
class Term:
    """`sum_e prices_e * cost(t_e)`, where t is linear in the weights or else in the distances.

    Attributes:
        operator: From those to t, or None if t is the distances as one row.
        exact: Whether the prox is the function's own, and not Clarabel's.
    """

    function: Cost
    prices: Floats
    operator: Sparse | None = None
    offset: Floats | float = 0.0
    on_distances: bool = True
    exact: bool = True

    @property
    def step(self) -> float:
        """The length of the prox by which the certificate turns duals into true slopes."""
        return LONG_STEP if self.exact else 1.0

    def argument(self, weights: Floats, distances: Floats) -> Floats:
        """Return t."""
        if self.operator is None:
            return distances[None]
        source = distances[:, None] if self.on_distances else weights
        return np.asarray(self.operator @ source + self.offset)

    def value(self, argument: Floats) -> float:
        """Return the term's value."""
        return dot(self.prices, self.function.cost(argument))

    def tangent(self, argument: Floats, duals: Floats | float, step: float) -> Tangent:
        """Return a tangent with slopes near some duals.

        A prox gives a point and a subgradient there, so nothing about the duals is trusted.
        """
        point = self.function.prox(argument + step * duals, np.full((len(argument), 1), step))
        slopes, value = duals + (argument - point) / step, self.value(point)
        priced = self.prices[:, None]
        height = value + dot(priced * slopes, argument - point)
        return Tangent(slopes, height, value + step / 2 * dot(priced, slopes**2 - duals**2))

    def force(self, slopes: Floats) -> Floats:
        """Return the gradient of a tangent in the weights, or else in the distances."""
        priced = self.prices[:, None] * slopes
        force = priced if self.operator is None else self.operator.T @ priced
        return np.asarray(force.ravel() if self.on_distances else force)


@dataclass(frozen=True)
class PieceCost:
    """A piece of a penalty, for a column of constraints' values."""

    piece: Piece

    def cost(self, gaps: Floats) -> Floats:
        return self.piece.value(gaps[:, 0])

    def prox(self, gaps: Floats, step: Floats) -> Floats:
        piece = self.piece
        slopes = np.clip((gaps - piece.knot) / (step + piece.curvature), piece.lo, piece.hi)
        return np.asarray(gaps - step * slopes)


@dataclass(frozen=True)
class ExpressionCost:
    """A loss that only cvxpy knows, for one row of distances."""

    expression: Callable[[Any], Any]

    def cost(self, gaps: Floats) -> Floats:
        import cvxpy as cp

        return np.array([self.expression(cp.Constant(gaps[0])).value], float).ravel()

    def prox(self, gaps: Floats, step: Floats) -> Floats:
        return prox_of(lambda x: self.expression(x[0]), gaps, step)


def dot(left: Floats, right: Floats) -> float:
    """Return the sum of the products, in an order that no number of threads changes."""
    return float((left * right).sum())

"""A convex problem's objective, and the bound on how far a point is above its minimum.

Let a plane with gradient g lie below the objective, less its quadratic term's curvature mu, and
miss it at V by a slack. Then no allowed point is lower than V by more than

    slack - <g, S> - mu |S|^2,   where S = project(V - g / (2 mu)) - V.

A smooth term gives its own tangent, with no slack. Other terms get theirs from a prox. A loss's
own, *free* variables follow the distances, and the objective is minimised over them at each point.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, minimize

from metricprop._methods.convex.general.space import Space
from metricprop._methods.propagation.proximal import LONG_STEP, Cost
from metricprop._methods.propagation.quadratic import QuadraticRegularizer, modulus
from metricprop._runtime.arrays import dot
from metricprop._runtime.errors import InputError
from metricprop.interfaces import Coupling, Floats, MetricPenalty, Piece, Sparse

_ROUNDING = 1e-13  # of a row's absolute sum
_CONCAVITY = 1e-8  # of the objective: a slack further below 0 shows that a term is not convex
_FLAT = 1e-8  # a slope in a free variable

Smooth = Callable[[Floats], tuple[float, Floats]]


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
    def of(cls, coupling: Coupling, space: Space) -> "Quadratic":
        """Restate a regulariser for the variables, without forming the rows' own weights."""
        cost, Z, lift = coupling.regularizer, space.mixing, space.from_diagonal
        priors = np.broadcast_to(cost.prior, (Z.shape[0], lift.shape[0]))
        H, curvature, sums = cost.ridge * (Z.T @ Z), cost.ridge, Z.T @ priors @ lift
        if isinstance(cost, QuadraticRegularizer):
            Q, varying = cost.matrix, Z
            if (abs(Q.sum(axis=1)) <= _ROUNDING * abs(Q).sum(axis=1)).all():
                # Q ignores what all rows share, but large weights would magnify its rounding.
                varying = Z - sparse.kron(np.ones((Z.shape[0], 1)), Z.min(axis=0).reshape(1, -1))
            H, curvature = H + varying.T @ Q @ varying, modulus(cost)
        constant = cost.ridge * dot(priors @ (lift @ lift.T), priors)
        if (matrix := coupling.prior_matrix) is not None:
            crossed = space.nearest((matrix - np.diag(matrix.diagonal())).reshape(1, -1))
            constant += cost.ridge * (2 * dot(sums, crossed) + len(priors) * dot(crossed, crossed))
            sums = sums + space.sizes * crossed
        moduli = curvature * space.overlap * space.sizes
        return cls(sparse.csr_array(H), cost.ridge * sums, constant, moduli, sums / space.sizes)

    def value(self, weights: Floats, image: Floats) -> float:
        """Return the value, given the `image` H V."""
        return dot(image, weights) - 2 * dot(self.pull, weights) + self.constant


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
        right: A further factor on the right of the weights, if any.
        exact: Whether the prox is the function's own, and not Clarabel's.
    """

    function: Cost
    prices: Floats
    operator: Sparse | None = None
    right: Sparse | None = None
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
        source = source if self.right is None else source @ self.right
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
        force = force if self.right is None else force @ self.right.T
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
class MetricsCost:
    """A penalty on the metrics, for flattened ones of some `size`, which `counts` rows have."""

    penalty: MetricPenalty
    counts: Floats
    size: tuple[int, ...]

    def cost(self, gaps: Floats) -> Floats:
        """Share the value out among the rows, since it need not be a sum over them."""
        value = self.penalty.value(gaps.reshape(self.size), self.counts)
        return np.full(len(gaps), value / self.counts.sum())

    def prox(self, gaps: Floats, step: Floats) -> Floats:
        moved = self.penalty.prox(gaps.reshape(self.size), self.counts, float(step[0, 0]))
        return moved.reshape(gaps.shape)

    def gradient(self, gaps: Floats) -> Floats:
        return self.penalty.gradient(gaps.reshape(self.size), self.counts).reshape(gaps.shape)


class Split(NamedTuple):
    """A loss as its smooth part and its terms with kinks, and its free variables' lower bounds."""

    smooth: Smooth | None
    terms: list[Term]
    lower: Floats = np.empty(0)


class Point(NamedTuple):
    """The objective at some weights, with a tangent in place of each proximal term.

    Attributes:
        inputs: The distances, followed by the `free` variables.
        loss: The smooth loss's value; `loss_slopes` is its gradient in the inputs.
        value: The objective.
        envelope: The augmented Lagrangian, whose gradient is that of the tangents.
        slack: How far the tangents are below their terms.
        duals: Their slopes.
        slopes: The gradient in the inputs. `force` is that of the terms in the weights.
        image: H V, of the quadratic.
    """

    weights: Floats
    free: Floats
    inputs: Floats
    loss: float
    loss_slopes: Floats
    value: float
    envelope: float
    slack: float
    duals: tuple[Floats, ...]
    slopes: Floats
    force: Floats | float
    image: Floats

    @property
    def n_pairs(self) -> int:
        """How many of the inputs are distances."""
        return len(self.inputs) - len(self.free)

    @property
    def is_finite(self) -> bool:
        """Whether the point is inside the loss's domain."""
        return bool(np.isfinite(self.value) and np.isfinite(self.slopes).all())


@dataclass(frozen=True, kw_only=True)
class Objective:
    """`smooth(D) + quadratic(V) + penalty(V) + sum of terms`, over what `project` leaves alone.

    Attributes:
        lower: The lower bounds of the free variables.
        penalty: That on the metrics, if it is smooth. Otherwise it is one of the terms.
    """

    space: Space
    project: Callable[[Floats], Floats]
    quadratic: Quadratic
    smooth: Smooth | None
    terms: Sequence[Term]
    lower: Floats
    penalty: Term | None

    def value(self, weights: Floats, free: Floats | None = None) -> float:
        """Return the objective, at free variables that are 0 unless they are given."""
        inputs = np.r_[self.space.distances(weights), self._fitted(free)]
        terms = filter(None, (*self.terms, self.penalty))
        values = (term.value(term.argument(weights, inputs)) for term in terms)
        quadratic = self.quadratic.value(weights, self.quadratic.H @ weights)
        return self._loss(inputs)[0] + quadratic + sum(values)

    def start(self) -> Floats:
        """Return the prior, shrunk if that is cheaper: steps are slow to cross a linear loss."""
        prior = self.quadratic.prior
        return min(map(self.project, (prior, self.space.shrunk(prior))), key=self.value)

    def at(
        self, weights: Floats, free: Floats | None, duals: Sequence[Floats],
        step: float | None = None, mapped: tuple[Floats, Floats] | None = None,
    ) -> Point:  # fmt: skip
        """Take tangents near the duals that fit, by proxes of each term's own length.

        With a `step`, the proxes have that length, and the free variables move to their best.
        `mapped` is the weights' distances and image, if those are known.
        """
        distances, image = mapped or (self.space.distances(weights), self._image(weights))
        free, value, force = self._fitted(free), self.quadratic.value(weights, image), 0.0
        if term := self.penalty:
            value += term.value(metrics := term.argument(weights, distances))
            if np.isfinite(value):
                force = term.force(term.function.gradient(metrics))  # type: ignore

        def point(free: Floats) -> Point:
            inputs = np.r_[distances, free] if len(free) else distances
            return self._with_terms(weights, free, inputs, value, force, duals, step, image)

        def envelope(free: Floats) -> tuple[float, Floats]:
            return (at := point(free)).envelope, at.slopes[len(distances) :]

        if step and len(free) and np.isfinite(value):
            bounds, options = Bounds(self.lower), {"ftol": 1e-15, "gtol": _FLAT, "maxfun": 300}
            free = minimize(envelope, free, jac=True, bounds=bounds, options=options).x
        return point(free)

    def gradient(self, point: Point) -> Floats:
        """Return the gradient in the weights."""
        gradient = point.image - self.quadratic.pull
        gradient *= 2
        gradient += self.space.force(point.slopes[: point.n_pairs])
        return gradient + point.force if np.ndim(point.force) else gradient

    def _image(self, weights: Floats) -> Floats:
        image = np.empty(weights.shape)
        self.space.by_blocks(lambda i, rows: np.copyto(image[rows], self._blocks[i] @ weights))
        return image

    @cached_property
    def _blocks(self) -> list[Sparse]:
        return [self.quadratic.H[rows] for rows in self.space.blocks]

    def _with_terms(
        self, weights: Floats, free: Floats, inputs: Floats, value: float, force: Floats | float,
        duals: Sequence[Floats], step: float | None, image: Floats,
    ) -> Point:  # fmt: skip
        losses = self._loss(inputs)
        value = envelope = value + losses[0]
        slack, slopes, found = 0.0, losses[1], list[Floats]()
        for term in self.terms:
            argument = term.argument(weights, inputs)
            fits = len(duals) == len(self.terms) and duals[len(found)].shape == argument.shape
            tangent = term.tangent(argument, duals[len(found)] if fits else 0.0, step or term.step)
            exact = term.value(argument)
            value, envelope = value + exact, envelope + tangent.envelope
            slack += exact - tangent.height
            found.append(tangent.slopes)
            if term.on_distances:
                slopes = slopes + term.force(tangent.slopes)
            else:
                force = force + term.force(tangent.slopes)
        totals = value, envelope, slack
        return Point(weights, free, inputs, *losses, *totals, (*found,), slopes, force, image)

    def _fitted(self, free: Floats | None) -> Floats:
        given = 0.0 if free is None or free.shape != self.lower.shape else free
        return np.maximum(given, self.lower)

    def residuals(self, point: Point, gradient: Floats) -> dict[str, float]:
        """Return the slack, and the `gap` or, where no curvature is shown, the stationarity."""
        if not (np.isfinite(point.value) and np.isfinite(gradient).all()):
            return {"stationarity": np.inf, "complementarity": np.inf}
        weights, moduli, scale = point.weights, self.quadratic.moduli, max(1.0, abs(point.value))
        slack = abs(point.slack) / scale if point.slack >= -_CONCAVITY * scale else np.inf
        if not (curved := moduli.all()):
            # As if a move as long as the weights, in the columns' units, cost the whole objective.
            sizes, units = self.space.sizes, self.space.per_weight(self.space.units)
            moduli = sizes * scale / dot(sizes, 1 + (weights / units) ** 2) / units**2

        def gains(_: int, rows: slice) -> float:
            target = weights[rows] - gradient[rows] / (2 * moduli[rows])
            step = self.space.project(target, moduli[rows]) - weights[rows]
            return dot(gradient[rows] + moduli[rows] * step, step)

        gain = abs(sum(self.space.by_blocks(gains))) / scale
        # Likewise for the free variables, in which nothing need curve.
        free, slopes = point.free, point.slopes[point.n_pairs :]
        radii = np.where(slopes > 0, np.minimum(free - self.lower, 1 + abs(free)), 1 + abs(free))
        linear = dot(abs(slopes), radii) / scale
        found = {"gap": gain + slack + linear} if curved else {"stationarity": gain**0.5 + linear}
        return found | {"complementarity": slack}

    def _loss(self, distances: Floats) -> tuple[float, Floats]:
        if self.smooth is None or not len(distances):
            return 0.0, np.zeros(len(distances))
        value, slopes = self.smooth(distances.copy())
        if np.ndim(value) or np.shape(slopes) != distances.shape:
            raise InputError(
                f"value_and_gradient must return a number and an array like D, {distances.shape}, "
                f"not shapes {np.shape(value)} and {np.shape(slopes)}."
            )
        return float(value), np.array(slopes, np.float64)

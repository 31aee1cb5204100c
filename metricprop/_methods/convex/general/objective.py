"""A convex problem's objective, and the bound on how far a point is above its minimum.

Let a plane with gradient g lie below the objective, less its quadratic term's curvature mu, and
miss it at V by a slack. Then no allowed point is lower than V by more than

    slack - <g, S> - mu |S|^2,   where S = project(V - g / (2 mu)) - V.

A smooth loss gives its own tangent, with no slack. Other terms get theirs from a prox.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from metricprop._methods.convex.general.space import Space
from metricprop._methods.convex.general.terms import Quadratic, Term, dot
from metricprop._runtime.errors import InputError
from metricprop.interfaces import Floats

_ROUNDING = 1e-8  # of the objective: a slack further below 0 shows that a term is not convex

Smooth = Callable[[Floats], tuple[float, Floats]]


class Point(NamedTuple):
    """The objective at some weights, with a tangent in place of each proximal term.

    Attributes:
        loss: The smooth loss's value; `loss_slopes` is its gradient in the `distances`.
        value: The objective.
        envelope: The augmented Lagrangian, whose gradient is that of the tangents.
        slack: How far the tangents are below their terms.
        duals: Their slopes.
        slopes: The gradient in the distances; `force` is the rest, in the weights.
    """

    weights: Floats
    distances: Floats
    loss: float
    loss_slopes: Floats
    value: float
    envelope: float
    slack: float
    duals: tuple[Floats, ...]
    slopes: Floats
    force: Floats


@dataclass(frozen=True, kw_only=True)
class Objective:
    """`smooth(D) + quadratic(V) + sum of terms`, over the weights that `project` leaves alone."""

    space: Space
    project: Callable[[Floats], Floats]
    quadratic: Quadratic
    smooth: Smooth | None
    terms: Sequence[Term]

    def value(self, weights: Floats) -> float:
        """Return the objective."""
        distances = self.space.distances(weights)
        values = (term.value(term.argument(weights, distances)) for term in self.terms)
        return self._loss(distances)[0] + self.quadratic.at(weights)[0] + sum(values)

    def start(self) -> Floats:
        """Return the prior, shrunk if that is cheaper: steps are slow to cross a linear loss."""
        prior = self.quadratic.prior
        return min(map(self.project, (prior, self.space.shrunk(prior))), key=self.value)

    def at(self, weights: Floats, duals: Sequence[Floats], step: float | None = None) -> Point:
        """Take tangents near the duals that fit, by proxes of a length or else each term's own."""
        distances = self.space.distances(weights)
        loss, loss_slopes = self._loss(distances)
        value, force = self.quadratic.at(weights)
        value = envelope = value + loss
        slack, slopes, found = 0.0, loss_slopes, list[Floats]()
        for term in self.terms:
            argument = term.argument(weights, distances)
            fits = len(duals) == len(self.terms) and duals[len(found)].shape == argument.shape
            tangent = term.tangent(argument, duals[len(found)] if fits else 0.0, step or term.step)
            own = term.value(argument)
            value, envelope = value + own, envelope + tangent.envelope
            slack += own - tangent.height
            found.append(tangent.slopes)
            if term.on_distances:
                slopes = slopes + term.force(tangent.slopes)
            else:
                force = force + term.force(tangent.slopes)
        losses = loss, loss_slopes
        return Point(weights, distances, *losses, value, envelope, slack, (*found,), slopes, force)

    def gradient(self, point: Point) -> Floats:
        """Return the gradient in the weights."""
        return point.force + self.space.force(point.slopes)

    def residuals(self, point: Point, gradient: Floats) -> dict[str, float]:
        """Return the slack, and the `gap` or, where no curvature is shown, the stationarity."""
        if not (np.isfinite(point.value) and np.isfinite(gradient).all()):
            return {"stationarity": np.inf, "complementarity": np.inf}
        weights, moduli, scale = point.weights, self.quadratic.moduli, max(1.0, abs(point.value))
        slack = abs(point.slack) / scale if point.slack >= -_ROUNDING * scale else np.inf
        if not (curved := moduli.all()):
            # As if a move as long as the weights, in the columns' units, cost the whole objective.
            sizes, units = self.space.sizes, self.space.per_weight(self.space.units)
            moduli = sizes * scale / dot(sizes, 1 + (weights / units) ** 2) / units**2
        step = self.space.project(weights - gradient / (2 * moduli), moduli) - weights
        gain = abs(dot(gradient + moduli * step, step)) / scale
        found = {"gap": gain + slack} if curved else {"stationarity": gain**0.5}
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

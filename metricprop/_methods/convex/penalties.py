"""The built-in penalties."""

from math import inf
from typing import Any

import numpy as np
from scipy.special import entr, expit

from metricprop._runtime.checks import Positive
from metricprop.interfaces import Floats, Penalty, Piece, PiecewisePenalty


class Hinge(PiecewisePenalty):
    """Charges a violation by its size, which limits the harm of a wrong label.

    Formula:
        phi(z) = max(0, z)
    """

    def pieces(self) -> list[Piece]:
        return [Piece()]


class SquaredHinge(PiecewisePenalty):
    """Charges a violation by its square, which is smooth but hard on large ones.

    Formula:
        phi(z) = max(0, z)^2
    """

    def pieces(self) -> list[Piece]:
        return [Piece(hi=inf, curvature=0.5)]


class HuberHinge(PiecewisePenalty):
    """The hinge with a rounded corner.

    Formula:
        phi(z) = 0                for z < 0
        phi(z) = z^2 / (2 width)  up to z = width
        phi(z) = z - width / 2    beyond

    Attributes:
        width: The length of the rounded part.
    """

    width: Positive = 0.5

    def pieces(self) -> list[Piece]:
        return [Piece(curvature=self.width)]


class Squared(PiecewisePenalty):
    """Charges the square on both sides, so that a constraint is a target and not a bound.

    Formula:
        phi(z) = z^2
    """

    def pieces(self) -> list[Piece]:
        return [Piece(lo=-inf, hi=inf, curvature=0.5)]


class Logistic(Penalty):
    """A smooth hinge that never quite reaches 0.

    Every constraint then matters a little, so a fit takes longer than with a hinge.

    Formula:
        phi(z) = log(1 + exp(z))
    """

    def value(self, z: Floats) -> Floats:
        # Several times as fast as logaddexp.
        return np.asarray(np.maximum(z, 0.0) + np.log1p(np.exp(-np.abs(z))))

    def derivative(self, z: Floats) -> Floats:
        return np.asarray(expit(z))

    def conjugate(self, slope: Floats) -> Floats:
        return np.asarray(-entr(slope) - entr(1 - slope))

    def expression(self, z: Any) -> Any:
        import cvxpy as cp

        return cp.logistic(z)

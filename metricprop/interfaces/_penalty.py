"""The convex price of a constraint's value."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from metricprop._runtime.arrays import Floats
from metricprop._runtime.errors import InputError
from metricprop.interfaces._part import Capabilities, Part

_FAR = 1e12  # stands for infinity, and still leaves four digits of z


class Penalty(Part):
    """Any convex function phi of a constraint's value z; see also `PiecewisePenalty`.

    Examples:
        >>> class Exponential(mp.interfaces.Penalty):
        ...     def value(self, z):
        ...         return np.exp(z)
        ...     def derivative(self, z):
        ...         return np.exp(z)
        ...     def expression(self, z):
        ...         import cvxpy
        ...         return cvxpy.exp(z)
        >>> Exponential().conjugate(np.array([1.0])).round(6)
        array([-1.])
    """

    kind: ClassVar[str] = "penalty"

    @property
    def capabilities(self) -> Capabilities:
        """A penalty's form is its own class."""
        return Capabilities(gives={type(self)})

    @abstractmethod
    def value(self, z: Floats) -> Floats:
        """Return phi(z), elementwise."""

    @abstractmethod
    def derivative(self, z: Floats) -> Floats:
        """Return phi'(z), or any subgradient at a kink."""

    @abstractmethod
    def expression(self, z: Any) -> Any:
        """Return phi of a cvxpy vector, elementwise."""

    def slopes(self) -> tuple[float, float]:
        """Return the least and the greatest slope of phi, between which the duals lie."""
        with np.errstate(over="ignore"):
            low, high = self.derivative(np.array([-_FAR, _FAR]))
        return float(low), float(high)

    def onset(self) -> float:
        """Return the z up to which phi is 0, or minus infinity. Below it nothing is listed."""
        return -np.inf

    def conjugate(self, slope: Floats) -> Floats:
        """Return the maximum over z of `slope * z - phi(z)`, for slopes within `slopes()`."""
        # Bisect on asinh(z), so that small and huge maximisers are found equally well.
        high = np.full(np.shape(slope), np.arcsinh(_FAR))
        low = -high
        with np.errstate(over="ignore"):
            for _ in range(64):
                middle = (low + high) / 2
                excess = self.derivative(np.sinh(middle)) - slope
                # On a flat stretch any point is right, and one near 0 loses the fewest digits.
                beyond = np.where(excess == 0, middle > 0, excess > 0)
                low, high = np.where(beyond, low, middle), np.where(beyond, middle, high)
        z = np.sinh((low + high) / 2)
        return np.asarray(slope * z - self.value(z))


@dataclass(frozen=True, kw_only=True)
class Piece:
    """The function `max over lo <= a <= hi of a * (z - knot) - curvature * a^2 / 2`.

    The defaults give the hinge. An infinite bound needs a curvature above 0.
    """

    lo: float = 0.0
    hi: float = 1.0
    curvature: float = 0.0
    knot: float = 0.0

    def __post_init__(self) -> None:
        bounded = np.isfinite(self.lo) and np.isfinite(self.hi)
        ordered = self.lo <= 0 <= self.hi and self.lo < self.hi and np.isfinite(self.knot)
        if not (ordered and 0 <= self.curvature < np.inf and (bounded or self.curvature > 0)):
            raise InputError(
                f"{self} needs lo <= 0 <= hi, lo < hi, a finite knot and a curvature of at least "
                "0, or above 0 if a bound is infinite."
            )

    def _slope(self, z: Floats) -> Floats:
        if self.curvature > 0:
            return np.clip((z - self.knot) / self.curvature, self.lo, self.hi)
        return np.where(z > self.knot, self.hi, self.lo)

    def value(self, z: Floats) -> Floats:
        """Return the function at z."""
        slope = self._slope(z)
        return slope * (z - self.knot - self.curvature * slope / 2)

    def _side(self, excess: Any, bound: float) -> Any:
        import cvxpy as cp

        if self.curvature == 0:
            return bound * cp.pos(excess)
        if np.isinf(bound):
            return cp.square(cp.pos(excess)) / (2 * self.curvature)
        return cp.huber(cp.pos(excess), bound * self.curvature) / (2 * self.curvature)


class PiecewisePenalty(Penalty):
    """A sum of pieces: convex by construction, and solved by every margin solver as it stands."""

    @abstractmethod
    def pieces(self) -> Sequence[Piece]:
        """Return the pieces."""

    def value(self, z: Floats) -> Floats:
        return np.asarray(sum(piece.value(z) for piece in self.pieces()))

    def derivative(self, z: Floats) -> Floats:
        return np.asarray(sum(piece._slope(z) for piece in self.pieces()), dtype=float)

    def expression(self, z: Any) -> Any:
        return sum(
            piece._side(sign * (z - piece.knot), bound)
            for piece in self.pieces()
            for sign, bound in ((1, piece.hi), (-1, -piece.lo))
            if bound > 0
        )

    def slopes(self) -> tuple[float, float]:
        pieces = self.pieces()
        return sum(piece.lo for piece in pieces), sum(piece.hi for piece in pieces)

    def onset(self) -> float:
        return min(piece.knot if piece.lo == 0 else -np.inf for piece in self.pieces())

    def conjugate(self, slope: Floats) -> Floats:
        piece, *others = self.pieces()
        if others:
            return super().conjugate(slope)
        return slope * (piece.knot + piece.curvature * slope / 2)

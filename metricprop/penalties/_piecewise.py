"""Penalties that are one piece each."""

from math import inf
from typing import final

from metricprop.interfaces import Piece, PiecewisePenalty, check_number


@final
class Hinge(PiecewisePenalty):
    """max(0, z): robust to wrong labels."""

    def pieces(self) -> list[Piece]:
        return [Piece()]


@final
class SquaredHinge(PiecewisePenalty):
    """max(0, z)^2: smooth, and hard on large violations."""

    def pieces(self) -> list[Piece]:
        return [Piece(hi=inf, curvature=0.5)]


@final
class HuberHinge(PiecewisePenalty):
    """The hinge with its corner rounded from 0 to `width`."""

    width: float = 0.5

    def validate(self) -> None:
        check_number(self, "width", positive=True)

    def pieces(self) -> list[Piece]:
        return [Piece(curvature=self.width)]


@final
class Squared(PiecewisePenalty):
    """z^2: every constraint is a target to hit, not a bound to keep."""

    def pieces(self) -> list[Piece]:
        return [Piece(lo=-inf, hi=inf, curvature=0.5)]

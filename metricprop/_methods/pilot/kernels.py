"""The kernels of the regressions."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from metricprop._methods.pilot.gower import Gower
from metricprop.interfaces import Floats, Placed, Record


def decayed(distances: Floats) -> Floats:
    """Return `exp(-distances)`, in their place."""
    return np.exp(np.negative(distances, out=distances), out=distances)


@dataclass(frozen=True, kw_only=True, eq=False)
class Kernel(Record):
    """A kernel over the features times their rates, and any directions among them.

    Attributes:
        form: `exp(-d)` of the city-block distance; `(1 + d) exp(-d)` of the Euclidean one, which
            suits smooth functions; or the inner product about the anchors' mean.
        gower: How categories and gaps are measured, if not as the numbers that stand for them.
    """

    rates: Floats
    directions: Floats | None = None
    form: Literal["laplacian", "matern", "linear"] = "laplacian"
    gower: Gower | None = None

    def stretched(self, factors: Floats) -> Self:
        """Return the kernel that counts each feature's differences so many times."""
        factors = factors if self.form == "laplacian" else np.sqrt(factors)  # they are squared
        directions = None if self.directions is None else self.directions * factors[:, None]
        return replace(self, rates=self.rates * factors, directions=directions)

    def coordinates(self, features: Floats) -> Floats:
        """Return the rows as points that are near where the kernel is high."""
        scaled = features * self.rates
        directions = self.directions
        return scaled if directions is None else np.hstack([features @ directions, scaled])

    def placed(
        self, features: Floats, anchors: Floats, stretches: Floats | None = None
    ) -> tuple[Placed, Placed, Floats | None]:
        """Return some rows and the anchors for a back end, and its factors for some stretches.

        Only a Laplacian kernel without directions is stretched so.
        """
        gower, sides = self.gower, (features, anchors)
        if self.form == "laplacian" and gower:
            cells, rates = [gower.cells(own) for own in sides], gower.pooled(self.rates)
            special = gower.special(*cells)
            rows, known = (gower.placed(own, rates, special, cells[1][0]) for own in cells)
            if self.directions is not None:
                rows, known = (
                    own._replace(points=np.hstack([(X - anchors[0]) @ self.directions, own.points]))
                    for own, X in zip((rows, known), sides, strict=True)
                )
            if stretches is None:
                return rows, known, None
            factors = np.array([gower.pooled(self.rates * own) for own in stretches])
            factors /= np.where(rates > 0, rates, 1.0)
            return rows, known, factors[:, np.argsort(special, kind="stable")]

        def plain(X: Floats) -> Placed:
            points = self.coordinates(X - anchors[0])  # an offset would cost digits
            if self.form == "linear" or not gower or not gower.layout.categorical.any():
                return Placed(points, X[:, :0], X[:, :0])
            cells, rates = gower.cells(X), gower.pooled(self.rates**2)
            codes = gower.placed(cells, rates, gower.special(cells[:0]), 0 * rates)
            return codes._replace(points=points[:, ~gower.layout.categorical])

        return plain(features), plain(anchors), stretches

"""The kernels of the regressions."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from metricprop._methods.pilot.gower import Gower
from metricprop.interfaces import Backend, Floats, Record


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

    def matrix(self, features: Floats, anchors: Floats, backend: Backend) -> Floats:
        """Return the kernel, rows by anchors."""
        gower, sides = self.gower, (features, anchors)
        if self.form == "laplacian" and gower:
            cells, others = map(gower.cells, sides)
            along = self.directions
            along = None if along is None else (np.vstack(sides) - anchors[0]) @ along
            return decayed(gower.distances(cells, others, gower.pooled(self.rates), backend, along))
        points, known = (self.coordinates(own - anchors[0]) for own in sides)
        if self.form == "laplacian":
            return decayed(backend.cityblock(points, known))
        if self.form == "linear":
            centre = known.mean(axis=0)
            return np.asarray((points - centre) @ (known - centre).T)
        if gower and (codes := gower.layout.categorical).any():
            distances = backend.euclidean(points * ~codes, known * ~codes) ** 2
            cells, others = map(gower.cells, sides)
            distances += gower.mismatches(cells, others, gower.pooled(self.rates**2), backend)
            distances = np.sqrt(distances, out=distances)
        else:
            distances = backend.euclidean(points, known)
        values = np.exp(-distances)
        values *= np.add(distances, 1, out=distances)
        return values

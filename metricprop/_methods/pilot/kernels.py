"""The kernels of the regressions."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from metricprop.interfaces import Backend, Floats, Record


def laplacian(points: Floats, anchors: Floats, backend: Backend) -> Floats:
    """Return `exp(-d)` of the city-block distance, points by anchors."""
    distances = backend.cityblock(points, anchors)
    return np.exp(np.negative(distances, out=distances), out=distances)


def matern(points: Floats, anchors: Floats, backend: Backend) -> Floats:
    """Return `(1 + d) exp(-d)` of the Euclidean distance, which suits smooth functions."""
    distances = backend.euclidean(points, anchors)
    values = np.exp(-distances)
    values *= np.add(distances, 1, out=distances)
    return values


def linear(points: Floats, anchors: Floats, backend: Backend) -> Floats:
    """Return the inner products about the anchors' mean."""
    centre = anchors.mean(axis=0)
    return np.asarray((points - centre) @ (anchors - centre).T)


_FORMS = {"laplacian": laplacian, "matern": matern, "linear": linear}


@dataclass(frozen=True, kw_only=True, eq=False)
class Kernel(Record):
    """One of those forms, over the features times their rates and any directions among them."""

    rates: Floats
    directions: Floats | None = None
    form: Literal["laplacian", "matern", "linear"] = "laplacian"

    def coordinates(self, features: Floats) -> Floats:
        """Return the rows as points, between which the form applies as it is."""
        scaled = features * self.rates
        directions = self.directions
        return scaled if directions is None else np.hstack([features @ directions, scaled])

    def matrix(self, points: Floats, anchors: Floats, backend: Backend) -> Floats:
        """Return the kernel between two sets of coordinates."""
        return _FORMS[self.form](points, anchors, backend)

"""A graph's prior: one number for all weights, or an array."""

from typing import Any

import numpy as np

from metricprop._runtime.arrays import Floats
from metricprop._runtime.errors import InputError


def shaped(prior: Any, shape: tuple[int, ...]) -> float | Floats:
    """Return a number as it is, and an array as rows by coordinates."""
    if not np.ndim(prior):
        return float(prior)
    given, (count, width) = np.asarray(prior, np.float64), shape
    if given.shape not in (shape, (width,), (1, width), (count, 1)):
        raise InputError(
            f"graph__prior has shape {given.shape}, but needs {shape} for each weight, "
            f"({width},) for each coordinate or ({count}, 1) for each row. Coordinates are those "
            "of the basis; with basis='identity' they are the preprocessed features."
        )
    return np.full(shape, given)

"""The features' scales before any label is seen."""

import numpy as np

from metricprop._runtime.arrays import Floats


def plain_scales(X: Floats) -> Floats:
    """Halve two-valued features, which only ever move by their whole range and drown the others."""
    return np.where(((X.min(axis=0) == X) | (X.max(axis=0) == X)).all(axis=0), 0.5, 1.0)

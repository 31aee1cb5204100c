"""Splits the labels' weights into how much each class matters, and how far each label is trusted.

Weighting a class multiplies its probability, by Bayes' rule. Within a class, a lighter label is a
noisier one. Neither depends on the scale of the weights.
"""

from dataclasses import replace

import numpy as np

from metricprop._runtime.arrays import Floats
from metricprop.interfaces import Data


def class_weights(data: Data) -> Floats:
    """Return the mean weight of each class's labels, over that of all labels."""
    y, weights = data.y[data.labeled], _relative(data)[data.labeled]
    sizes = np.bincount(y)
    return np.where(sizes > 0, np.bincount(y, weights) / np.maximum(sizes, 1), 1.0)


def trust(data: Data) -> Floats:
    """Return each label's weight over its class's mean, and 1 for unlabelled rows."""
    if not len(data.labeled):
        return np.ones(len(data.y))
    return np.where(data.y >= 0, _relative(data) / class_weights(data)[data.y], 1.0)


def discounted(data: Data, factors: Floats) -> Data:
    """Return the data with each label's trust multiplied by a factor, and no class weights."""
    return replace(data, sample_weight=trust(replace(data, sample_weight=trust(data) * factors)))


def _relative(data: Data) -> Floats:
    weights = data.sample_weight
    # Exactly 1 where all are equal, so that no rounding then changes a neighbour.
    if weights is None or not np.ptp(weights[data.labeled]):
        return np.ones(len(data.y))
    return np.asarray(weights / weights[data.labeled].mean())

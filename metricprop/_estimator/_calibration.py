"""Each row's calibrated chance of being of each class.

A predictor whose scores are mere votes is calibrated by temperature scaling (Guo et al., 2017),
with shrinkage to the classes' frequencies, on the model's own cross-validated scores:

    p = (1 - shrinkage) * softmax(power * log(scores)) + shrinkage * frequencies
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.special import softmax

from metricprop._methods.pilot.label_noise import doubts
from metricprop.interfaces import Calibration, Floats, Ints

_POWERS, _SHRINKAGES = np.geomspace(1 / 8, 8, 13), np.linspace(0.05, 1, 20) ** 2


@dataclass(frozen=True, kw_only=True, eq=False)
class Temperature(Calibration):
    """The map from a model's scores to probabilities."""

    power: float
    shrinkage: float
    frequencies: Floats

    def __call__(self, scores: Floats) -> Floats:
        """Calibrate scores that are free of the class weights."""
        sharpened = softmax(self.power * np.log(np.maximum(scores, 1e-300)), axis=1)
        return np.asarray(sharpened + self.shrinkage * (self.frequencies - sharpened))


def fit_temperature(scores: Floats, y: Ints, class_weights: Floats) -> Temperature:
    """Return the posterior mean of the map, given the labelled rows' scores. NaN is no score."""
    scored, frequencies = ~np.isnan(scores[:, 0]), np.bincount(y) / len(y)
    scores = np.where(scored[:, None], scores / class_weights, frequencies)
    start = Temperature(
        left_out=scores, class_weights=class_weights, power=1, shrinkage=0, frequencies=frequencies
    )
    grid = np.array([*product(_POWERS, _SHRINKAGES)])
    maps = (replace(start, power=power, shrinkage=shrinkage) for power, shrinkage in grid)
    likelihoods = [np.log(each(scores)[scored, y[scored]]).sum() for each in maps]
    power, shrinkage = softmax(likelihoods - np.log(grid[:, 0]) ** 2) @ grid
    fitted = replace(start, power=float(power), shrinkage=float(shrinkage))
    return replace(fitted, left_out=fitted(scores))


def class_chances(calibration: Calibration, scores: Floats, y: Ints | None) -> Floats:
    """Return the chances, given the model's scores. A label in `y` counts as evidence."""
    chances = scores / calibration.class_weights  # they say what a mistake costs, not its chance
    chances /= chances.sum(axis=1, keepdims=True)
    if isinstance(calibration, Temperature):
        chances = calibration(chances)
    if y is not None:
        left_out, given = calibration.left_out, y[y >= 0, None] == np.arange(y.max() + 1)
        doubt, others = doubts(left_out, y[y >= 0])[:, None], (left_out + 1e-300) * ~given
        chances[y >= 0] = np.where(given, 1 - doubt, doubt * others / others.sum(axis=1)[:, None])
    return chances

"""How far numeric targets stray: from their neighbours', and from the predicted values."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import rankdata

from metricprop._methods.geometry.ties import line_up, neighbors
from metricprop.interfaces import Backend, Floats, Record

_NEIGHBORS = 20  # their mean miss is known to about a fifth
_PRIOR = 3  # neighbours' worth of the mean miss of all labels
_NEAREST = 3  # the labels that mostly make a value
_CHANCE = 2.5  # standard errors of a feature's correlation with the misses, which luck explains
_RAISE = 4.0  # so a correlation of 1/4 beyond that makes the feature count as all others together
_FENCE = 1.5  # Tukey's factor, here on a range that holds four fifths of the targets
_OPTIMISM, _MOST_OPTIMISM = 2.0, 1.0  # of left-out misses, whose rates have seen their labels


def winsorized(targets: Floats, points: Floats, backend: Backend) -> Floats:
    """Draw in each target that is far beyond its neighbours', so that it cannot spoil them."""
    usual = np.ptp(np.quantile(targets, [0.1, 0.9], method="nearest"))
    if not usual:
        return targets
    around = targets[neighbors(points, _NEIGHBORS, backend)[0]]
    low, high = np.quantile(around, [0.1, 0.9], axis=1, method="nearest")
    reach = _FENCE * np.maximum(high - low, usual)
    return np.asarray(np.clip(targets, low - reach, high + reach))


@dataclass(frozen=True, kw_only=True, eq=False)
class Spreads(Record):
    """The left-out misses at the anchors, and the features' scales in which they are local."""

    anchors: Floats
    misses: Floats
    scales: Floats
    noise: float

    @classmethod
    def fit(cls, anchors: Floats, misses: Floats, rates: Floats, noise: float) -> Self:
        """Scale by the rates, raised for the features along which the misses' size changes."""
        centred, ranks = anchors - anchors.mean(axis=0), rankdata(misses) - (len(misses) + 1) / 2
        correlations = [
            np.abs(ranks @ each) / (np.linalg.norm(ranks) * np.linalg.norm(each, axis=0) + 1e-300)
            for each in (centred, np.abs(centred) - np.abs(centred).mean(axis=0))
        ]
        beyond_chance = np.maximum(np.maximum(*correlations) - _CHANCE / np.sqrt(len(misses)), 0.0)
        deviations = centred.std(axis=0)
        raised = _RAISE * np.linalg.norm(rates * deviations) * beyond_chance
        scales = np.hypot(rates, raised / np.where(deviations > 1e-9, deviations, np.inf))
        return cls(anchors=anchors, misses=misses, scales=scales, noise=noise)

    def at(self, features: Floats | None, backend: Backend) -> Floats:
        """Return the size of the misses to expect at some rows, or at each anchor without it."""
        origin, misses = self.anchors[0], self.misses
        anchors, k = (self.anchors - origin) * self.scales, min(_NEIGHBORS, len(misses) - 1)
        if features is None:
            found, squares = neighbors(anchors, k, backend)
        else:
            order, points = line_up(anchors, _NEIGHBORS + 1), (features - origin) * self.scales
            found, squares = backend.index(anchors[order]).nearest(points, k)
            found = order[found]
        local = (misses[found].sum(axis=1) + _PRIOR * misses.mean()) / (k + _PRIOR)
        # Nearly the process's own standard deviation, in units of its prior one.
        unknown = self.noise - np.expm1(-np.sqrt(squares[:, :_NEAREST]).mean(axis=1))
        return np.asarray(local * np.sqrt(unknown))


def standard_errors(misses: Floats, spreads: Floats, n_rates: int = 0) -> Floats:
    """Return the left-out misses in units of their spreads, allowing for the learned rates."""
    optimism = min(_OPTIMISM * np.sqrt(n_rates) / len(misses), _MOST_OPTIMISM)
    return np.asarray((1 + optimism) * misses / np.where(spreads > 0, spreads, 1.0))

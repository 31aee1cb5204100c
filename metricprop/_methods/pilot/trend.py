"""How far a value may be off where no label can show it: in gaps, and beyond the labels."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.linear_model import ridge_regression

from metricprop._methods.geometry.ties import even_sample
from metricprop._methods.pilot.reach import Reach
from metricprop._methods.pilot.relevance import BATCH
from metricprop.interfaces import Data, Floats, Record

_MOST_GROWTH = 20.0  # as a logarithm, so that the factor is finite


@dataclass(frozen=True, kw_only=True, eq=False)
class Trend(Record):
    """The labels' reach, and the targets' linear trend within it.

    Attributes:
        deviation: That of the targets, by which a value misses if nothing is known.
        level: The mean of targets that have one sign, and so can grow by a factor. Otherwise 0.
    """

    reach: Reach
    slopes: Floats
    deviation: float
    level: float

    @classmethod
    def of(cls, data: Data, relevance: Floats) -> Self:
        """Fit a ridge regression, under a prior by which the features explain half the variance."""
        assert data.targets is not None
        features, targets = data.features[data.labeled], data.targets[data.labeled]
        rows = even_sample(points := (features - features.mean(axis=0)) * relevance, BATCH)
        ridge, level = points.var(axis=0).sum() or 1.0, float(targets.mean())
        return cls(
            reach=Reach.of(data, relevance), deviation=float(targets.std()),
            slopes=relevance * ridge_regression(points[rows], targets[rows] - level, ridge),
            level=level if targets.min() >= 0 or targets.max() <= 0 else 0.0,
        )  # fmt: skip

    def widened(self, spreads: Floats, features: Floats, values: Floats) -> Floats:
        """Add to some rows' standard deviations. Values level off where the trend may go on."""
        missed = self.reach.outside(features) @ self.slopes
        if self.level:
            growth = np.expm1(np.minimum(missed / self.level, _MOST_GROWTH))
            missed = np.maximum(np.abs(missed), np.abs(values) * growth)
        share = self.reach.unknown(features) + self.reach.beyond(features)
        return np.asarray(np.hypot(np.hypot(spreads, missed), self.deviation * np.sqrt(share)))

"""How far a row is from what the labels speak for.

Held-out labels cannot show the errors there, so the factors here are set from shifted tables.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from metricprop._methods.geometry.ties import even_sample
from metricprop._methods.geometry.walks import label_density, mean_step
from metricprop.interfaces import Data, Floats, Layout, Record, Sparse

_DRAWS = 7  # of random labels, which show what chance does
_SAMPLE = 2_000
_PASSED = 3  # labels, by a mean walk: a longer one leaves a small class
_LUCK = 2  # rows without a label nearby, beyond those of the worst draw


@dataclass(frozen=True, kw_only=True, eq=False)
class Reach(Record):
    """The ranges of the labelled rows' features.

    Attributes:
        weights: Of the squared steps beyond them. Half are even, since a feature that does not
            matter among the labels may well do so beyond.
        usual: The sum that few rows exceed if labels are drawn at random.
        shares: Each feature's in the variance that matters.
    """

    lows: Floats
    highs: Floats
    weights: Floats
    usual: float
    shares: Floats
    layout: Layout | None

    @classmethod
    def of(cls, data: Data, relevance: Floats) -> Self:
        """Measure the labelled rows, in features of this relevance."""
        X, known = data.features, data.features[data.labeled]
        sample = X[even_sample(X, _SAMPLE)]
        variances = sample.var(axis=0)
        graded = ((sample > sample.min(axis=0)) & (sample < sample.max(axis=0))).any(axis=0)
        graded &= ~data.layout.categorical if data.layout else True
        shares = relevance**2 * variances / (relevance**2 @ variances or 1.0)
        weights = (shares + 1 / max(graded.sum(), 1)) / 2 / np.where(graded, variances, np.inf)
        rng, size = np.random.default_rng(0), min(len(known), len(sample) // 2 + 1)
        draws = (sample[rng.permutation(len(sample))[:size]] for _ in range(_DRAWS))
        sums = [_steps(sample[::8], own.min(axis=0), own.max(axis=0)) @ weights for own in draws]
        return cls(
            lows=known.min(axis=0), highs=known.max(axis=0), weights=weights, shares=shares,
            usual=float(np.quantile(sums, 0.9)), layout=data.layout,
        )  # fmt: skip

    def beyond(self, features: Floats) -> Floats:
        """Return how far outside the ranges each row is, in variances and beyond chance."""
        squares = self.outside(features) ** 2 @ self.weights
        return np.asarray(np.maximum(squares - self.usual, 0.0) / (1 + self.usual))

    def outside(self, features: Floats) -> Floats:
        """Return each feature's step beyond its range. A gap makes none."""
        steps = features - np.clip(features, self.lows, self.highs)
        return np.asarray(steps * ~self.layout.gaps(features) if self.layout else steps)

    def unknown(self, features: Floats) -> Floats | float:
        """Return the share of the variance that each row's gaps hide."""
        return self.layout.gaps(features) @ self.shares if self.layout else 0.0


def neglect(steps: Sparse, data: Data) -> Floats:
    """Return each row's chance of lying in a part of the table that the labelling passed over.

    It is one less the false discovery rate (Efron, 2007) of meeting so few labels on a walk, where
    random labellings are the null. Rows with gaps that no label has are allowed for elsewhere.
    """
    known, rng, usual = data.y >= 0, np.random.default_rng(0), np.ones(len(data.y), bool)
    if data.layout:
        gaps = data.layout.gaps(data.features)
        usual &= ~gaps[:, ~gaps[known].any(axis=0)].any(axis=1)
    labellings = np.repeat(known[:, None], 1 + _DRAWS, axis=1)
    labellings[usual, 1:] = rng.permuted(labellings[usual, 1:], axis=0)
    density = mean_step(steps) @ label_density(steps, labellings, _PASSED, data.backend)
    real, *random = (
        np.searchsorted(np.sort(own[usual & ~given]), density[:, 0], "right")
        for own, given in zip(density.T, labellings.T, strict=True)
    )
    return np.asarray(usual * np.maximum(1 - (np.max(random, axis=0) + _LUCK) / (real + 1), 0.0))


def _steps(features: Floats, lows: Floats, highs: Floats) -> Floats:
    return np.asarray(np.square(features - np.clip(features, lows, highs)))

"""Covariate shift: how far a row is from what the labels speak for.

Held-out labels cannot show the errors there, so these allowances assume that the target goes on
much as it does among the labels.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.linear_model import ridge_regression

from metricprop._methods.geometry.ties import even_sample
from metricprop._methods.geometry.walks import label_density, mean_step
from metricprop.interfaces import Data, Floats, Layout, Record, Sparse

_DRAWS = 7  # of random labellings, which show what chance does
_SAMPLE = 2_000
_STEEPER = 1.25  # than the labels' growth, since a prediction lags behind it even at their edge
_PASSED = 3  # labels, by a mean walk: a longer one leaves a small class


@dataclass(frozen=True, kw_only=True, eq=False)
class LabelledRange(Record):
    """The bounding box of the labelled rows' features.

    Attributes:
        weights: Of the squared steps beyond it. Half are even, since a feature that does not
            matter among the labels may well do so beyond them.
        threshold: The weighted sum that few rows exceed if labels are drawn at random.
        importance: Each feature's fraction of the variance that matters.
    """

    lows: Floats
    highs: Floats
    weights: Floats
    threshold: float
    importance: Floats
    layout: Layout | None

    @classmethod
    def of(cls, data: Data, relevance: Floats) -> Self:
        """Measure the labelled rows, in features of this relevance."""
        X, known = data.features, data.features[data.labeled]
        sample = X[even_sample(X, _SAMPLE)]
        variances = sample.var(axis=0)
        graded = ((sample > sample.min(axis=0)) & (sample < sample.max(axis=0))).any(axis=0)
        graded &= ~data.layout.categorical if data.layout else True
        importance = relevance**2 * variances / (relevance**2 @ variances or 1.0)
        weights = (importance + 1 / max(graded.sum(), 1)) / 2 / np.where(graded, variances, np.inf)
        rng, size = np.random.default_rng(0), min(len(known), len(sample) // 2 + 1)
        draws = (sample[rng.permutation(len(sample))[:size]] for _ in range(_DRAWS))
        rows = sample[::8]
        sums = [(rows - rows.clip(X.min(axis=0), X.max(axis=0))) ** 2 @ weights for X in draws]
        return cls(
            lows=known.min(axis=0), highs=known.max(axis=0), weights=weights, importance=importance,
            threshold=float(np.quantile(sums, 0.9)), layout=data.layout,
        )  # fmt: skip

    def excess(self, features: Floats) -> Floats:
        """Return each row's squared extrapolation distance, in variances and beyond chance."""
        squares = self.steps(features) ** 2 @ self.weights
        return np.asarray(np.maximum(squares - self.threshold, 0.0) / (1 + self.threshold))

    def steps(self, features: Floats) -> Floats:
        """Return each feature's step beyond its range. A missing value makes none."""
        steps = features - np.clip(features, self.lows, self.highs)
        return np.asarray(steps * ~self.layout.gaps(features) if self.layout else steps)

    def missing(self, features: Floats) -> Floats | float:
        """Return the fraction of the variance that each row's missing values hide."""
        return self.layout.gaps(features) @ self.importance if self.layout else 0.0


@dataclass(frozen=True, kw_only=True, eq=False)
class Trend(Record):
    """The targets' linear trend, which may go on where a regression levels off.

    Attributes:
        growth: The slopes of the logarithm, for targets of one sign. Otherwise 0.
        deviation: That of the targets about their `mean`. A prediction that knows nothing is off
            by that, and by its own distance from the mean.
    """

    labelled_range: LabelledRange
    slopes: Floats
    growth: Floats
    deviation: float
    mean: float | None = None

    @classmethod
    def of(cls, data: Data, relevance: Floats) -> Self:
        """Fit ridge regressions, under a prior by which the features explain half the variance."""
        assert data.targets is not None
        features, targets = data.features[data.labeled], data.targets[data.labeled]
        rows = even_sample(points := (features - features.mean(axis=0)) * relevance, _SAMPLE // 4)
        sizes = np.abs(targets) * (targets.min() >= 0 or targets.max() <= 0)
        logs = np.log(np.maximum(sizes, sizes.min(where=sizes > 0, initial=sizes.max() or 1.0)))
        outputs, ridge = np.column_stack([targets, logs]), points.var(axis=0).sum() or 1.0
        slopes = ridge_regression(points[rows], (outputs - outputs.mean(axis=0))[rows], ridge)
        return cls(
            labelled_range=LabelledRange.of(data, relevance), deviation=float(targets.std()),
            slopes=relevance * slopes[0], growth=_STEEPER * relevance * slopes[1],
            mean=float(targets.mean()),
        )  # fmt: skip

    def widened(self, deviations: Floats, features: Floats, values: Floats) -> Floats:
        """Add to some rows' standard deviations, for extrapolation and missing values."""
        box = self.labelled_range
        steps, unknown = box.steps(features), box.missing(features) + box.excess(features)
        grown = np.abs(values) * np.expm1(np.minimum(steps @ self.growth, 20))
        trend = np.maximum(np.abs(steps @ self.slopes), grown)
        imputed = 0.0 if self.mean is None else box.missing(features) * (values - self.mean)
        hidden = np.hypot(self.deviation * np.sqrt(unknown), imputed)
        return np.asarray(np.hypot(np.hypot(deviations, trend), hidden))


def unlabelled_regions(steps: Sparse, data: Data) -> Floats:
    """Return each row's chance of lying in a part of the table that the labelling passed over.

    It is one less the false discovery rate (Efron, 2007) of meeting so few labels on a random walk,
    with random labellings as the null. Rows that miss a value which no label misses are exempt.
    """
    known, rng, tested = data.y >= 0, np.random.default_rng(0), np.ones(len(data.y), bool)
    if data.layout:
        missing = data.layout.gaps(data.features)
        tested &= ~missing[:, ~missing[known].any(axis=0)].any(axis=1)
    labellings = np.repeat(known[:, None], 1 + _DRAWS, axis=1)
    labellings[tested, 1:] = rng.permuted(labellings[tested, 1:], axis=0)
    densities = mean_step(steps) @ label_density(steps, labellings, _PASSED, data.backend)
    real, *null = (
        np.searchsorted(np.sort(density[tested & ~given]), densities[:, 0], "right")
        for density, given in zip(densities.T, labellings.T, strict=True)
    )
    return np.asarray(tested * np.maximum(1 - (np.max(null, axis=0) + 1) / (real + 1), 0.0))


def normal_deviation(errors: Floats) -> float:
    """Return that of a normal distribution whose 90% interval is as wide as the errors'."""
    return float(np.quantile(np.abs(errors), 0.9) / 1.6448536269514722)

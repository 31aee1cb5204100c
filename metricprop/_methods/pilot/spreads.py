"""How far numeric targets stray: from their neighbours', and from the predicted values."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import norm, rankdata

from metricprop._methods.geometry.ties import line_up, neighbors
from metricprop._methods.pilot.holding_out import HeldOut
from metricprop._methods.pilot.trend import Trend
from metricprop._methods.pilot.tuning import Tuning
from metricprop.interfaces import Backend, Data, Floats, Ints, Record

_NEIGHBORS = 20  # their mean miss is known to about a fifth
_PRIOR = 3  # neighbours' worth of the mean miss of all labels
_NEAREST = 3  # the labels that mostly make a value
_CHANCE = 2.5  # standard errors of a feature's correlation with the misses, which luck explains
_RAISE = 4.0  # so a correlation of 1/4 beyond that makes the feature count as all others together
_FENCE = 1.5  # Tukey's factor, here on a range that holds four fifths of the targets
_IN_RANGE, _MOST_RANGES = 60, 10  # labels, which show the large misses at values like theirs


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
    """The held-out misses at the anchors, and the scales in which they are local.

    Attributes:
        anchors: The labelled rows' features.
        by_value: Some values, and below them the factors that make a spread a standard deviation.
    """

    anchors: Floats
    misses: Floats
    scales: Floats
    noise: float
    trend: Trend | None = None
    by_value: Floats | None = None

    def at(self, features: Floats, values: Floats, backend: Backend) -> Floats:
        """Return the size of the misses to expect at some rows, which have these values."""
        anchors, points = (
            (own - self.anchors[0]) * self.scales for own in (self.anchors, features)
        )
        order, k = line_up(anchors, _NEIGHBORS + 1), min(_NEIGHBORS, len(anchors) - 1)
        found, squares = backend.index(anchors[order]).nearest(points, k)
        return self.widened(self.among(order[found], squares), features, values)

    def among(self, found: Ints, squares: Floats) -> Floats:
        """Return the spreads of rows with these nearest anchors."""
        misses = self.misses[found].sum(axis=1) + _PRIOR * self.misses.mean()
        # Nearly the process's own standard deviation, in units of its prior one.
        unknown = self.noise - np.expm1(-np.sqrt(squares[:, :_NEAREST]).mean(axis=1))
        return np.asarray(misses / (found.shape[1] + _PRIOR) * np.sqrt(unknown))

    def widened(self, spreads: Floats, features: Floats, values: Floats) -> Floats:
        """Allow for the values' sizes, what gaps hide, and a trend beyond the labels."""
        if self.trend is None or self.by_value is None:
            return spreads
        return self.trend.widened(spreads * np.interp(values, *self.by_value), features, values)


def fit_spreads(
    data: Data, values: Floats, tuning: Tuning, relevance: Floats
) -> tuple[Spreads, Floats]:
    """Return the spreads around the labelled rows' held-out values, and those at these rows."""
    assert data.targets is not None
    features, targets = data.features[data.labeled], data.targets[data.labeled]
    misses = np.abs(targets - values)
    spreads = Spreads(
        anchors=features, misses=misses, noise=tuning.ridges[0], trend=Trend.of(data, relevance),
        scales=_scales(features, misses, tuning.kernels[0].rates),
    )  # fmt: skip
    points = (features - features[0]) * spreads.scales
    own = spreads.among(*tuning.held.neighbors(points, _NEIGHBORS, data.backend))
    sizes = misses / np.where(own > 0, own, 1.0)
    n_ranges = int(np.clip(len(tuning.held.originals) // _IN_RANGE, 1, _MOST_RANGES))
    ranges = np.array_split(np.argsort(values, kind="stable"), n_ranges)
    factors = [deviation(sizes[r]) or sizes.mean() for r in ranges]
    spreads = replace(spreads, by_value=np.array([[np.median(values[r]) for r in ranges], factors]))
    return spreads, spreads.widened(own, features, values)


def deviation(errors: Floats) -> float:
    """Return that of a normal distribution whose 90% interval is as wide as the errors'."""
    return float(np.quantile(np.abs(errors), 0.9) / norm.ppf(0.95))


def standard_errors(misses: Floats, spreads: Floats, held: HeldOut) -> Floats:
    """Return the held-out misses in units of their spreads, once for each set of copies."""
    return np.asarray(misses / np.where(spreads > 0, spreads, 1.0))[held.originals]


def _scales(anchors: Floats, misses: Floats, rates: Floats) -> Floats:
    """Return the rates, raised for the features along which the misses' size changes."""
    centred, ranks = anchors - anchors.mean(axis=0), rankdata(misses) - (len(misses) + 1) / 2
    correlations = [
        np.abs(ranks @ each) / (np.linalg.norm(ranks) * np.linalg.norm(each, axis=0) + 1e-300)
        for each in (centred, np.abs(centred) - np.abs(centred).mean(axis=0))
    ]
    beyond_chance = np.maximum(np.maximum(*correlations) - _CHANCE / np.sqrt(len(misses)), 0.0)
    deviations = centred.std(axis=0)
    raised = _RAISE * np.linalg.norm(rates * deviations) * beyond_chance
    varies = deviations > 1e-9
    return np.asarray(np.hypot(rates, raised / np.where(varies, deviations, np.inf)))

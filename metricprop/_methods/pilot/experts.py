"""The pilot's two kernel regressions of the classes.

The first scales each feature by its learned relevance, which finds the few that matter among many.
The second takes the coordinates of the basis `discriminant`, which need fewer labels. With far
more features than rows, all rows are about equally far apart, and the second is linear instead.
"""

from dataclasses import dataclass

import numpy as np

from metricprop._methods.geometry.fisher import (
    DIRECTIONS_VARIANCE,
    directions_and_scales,
    feature_scales,
)
from metricprop._methods.pilot.gower import Gower
from metricprop._methods.pilot.holding_out import HeldOut
from metricprop._methods.pilot.kernels import Kernel
from metricprop._methods.pilot.regression import Regression, regress
from metricprop._methods.pilot.relevance import (
    BATCH,
    damping,
    determine_relevance,
    mean_gaps,
    relevance,
)
from metricprop._methods.pilot.tuning import Tuning, originals, without_each_fold
from metricprop._methods.pilot.weights import trust
from metricprop.interfaces import Backend, Data, Floats, Ints, PilotModel

# The second regression borrows the noise that the first learned, which few labels understate.
_FIRST_RIDGE, _HALVING_LABELS, _MOST_RIDGE = 0.3, 400, 0.5
_MEAN_DISTANCE = 0.5  # half of where the first starts, so that one is smooth and one is sharp
# With fewer labels than this, a kernel that was tuned to a row's label gives it away.
_LABELS_PER_FEATURE = 10
_WIDE = 10  # features for each row; with fewer, a linear regression errs more than the kernel
_LINEAR_RIDGE = 0.03  # lets it all but interpolate
_SCREEN = 8  # anchors around an added label, which confine its effect as all the others would
LEAST_SCORE = 1e-4  # a regression can undershoot 0, and no class is impossible


@dataclass(frozen=True, kw_only=True, eq=False)
class Experts(PilotModel):
    """Both regressions, of one-hot targets less the classes' `shares`.

    Attributes:
        importance: How much each feature says, if gaps are known as such.
    """

    regressions: list[Regression]
    shares: Floats
    importance: Floats | None = None

    def values(self, features: Floats, backend: Backend, homes: Ints | None = None) -> Floats:
        """Return each regression's values, by row and class."""
        known = [None] * 2 if homes is None else homes
        pairs = zip(self.regressions, known, strict=False)
        found = np.array([each.predict(features, backend, home) for each, home in pairs])
        return self.without_stand_ins(found, features)

    def unknown(self, features: Floats) -> Floats | float:
        """Return how much of what matters is a gap in each row, as a column."""
        gower = self.regressions[0].kernel.gower
        known = gower is None or self.importance is None
        return 0.0 if known else gower.unknown(features, self.importance)  # type: ignore[union-attr, arg-type]

    def without_stand_ins(self, values: Floats, features: Floats) -> Floats:
        """Let the first regression speak for the second as far as that would read a gap's mean."""
        if not np.any(unknown := self.unknown(features)):
            return values
        return np.array([values[0], values[1] + unknown * (values[0] - values[1])])

    def predict(self, features: Floats, backend: Backend) -> Floats:
        scores = self.values(features, backend).mean(axis=0) + self.shares
        return np.asarray(np.maximum(scores, LEAST_SCORE))


def fit_experts(data: Data, tuning: Tuning) -> tuple[Experts, Floats]:
    """Return the regressions, and their held-out values."""
    y, anchors = data.y[data.labeled], data.features[data.labeled]
    regressions, values = tuning.fit(data, centred(y), trust(data)[data.labeled])
    experts = _experts(data, regressions, np.bincount(y) / len(y))
    return experts, experts.without_stand_ins(values, anchors)


def corrections(data: Data, tuning: Tuning, before: Floats, known: Ints) -> Experts:
    """Return regressions of what the values `before` miss at the labels that are not `known`.

    That is one block of a Gauss-Seidel solve of the enlarged system, from the old solution.
    """
    old, new = np.flatnonzero(known >= 0), np.flatnonzero(known != data.y)
    points = data.features * tuning.relevance
    near, _ = data.backend.index(points[old]).nearest(points[new], min(_SCREEN, len(old)))
    rows, shares = np.r_[new, old[np.unique(near)]], np.bincount(known[old]) / len(old)
    misses = np.zeros((2, len(rows), len(shares)))
    misses[:, : len(new)] = np.eye(len(shares))[data.y[new]] - shares - before[:, new]
    regressions = [
        regress(kernel, data.features[rows], own, ridge / trust(data)[rows], data.backend)[0]
        for kernel, own, ridge in zip(tuning.kernels, misses, tuning.ridges, strict=True)
    ]
    return _experts(data, regressions, 0 * shares)


def tune(data: Data, held: HeldOut, ridge: float | None) -> Tuning:
    """Choose both kernels and, unless it is given, the ridge."""
    gower, factors, trusted = Gower.of(data), damping(data), trust(data)
    count, width = len(held.originals), data.X.shape[1]
    linear = width >= _WIDE * len(data.X)

    def first(shown: Data, start: Floats) -> tuple[Kernel, float]:
        targets = centred(shown.y[shown.labeled])
        rates, noise = determine_relevance(shown, gower, targets, trusted[shown.labeled], start)
        return Kernel(rates=rates, gower=gower), noise

    def both(shown: Data) -> list[Kernel]:
        second = _discriminant(shown, factors, gower)
        # With more labels than a batch, the rates have seen little of any one.
        kernels = [first(shown, second.rates)[0]] if count <= BATCH else []
        return [*kernels, _linear(data.X, second.rates) if linear else second]

    second = _discriminant(shown := originals(data, held), factors, gower)
    kernel, noise = first(shown, start := second.rates)
    second_ridge = float(np.clip(noise, _FIRST_RIDGE / (1 + count / _HALVING_LABELS), _MOST_RIDGE))
    if linear:
        second, second_ridge = _linear(data.X, start), _LINEAR_RIDGE
    few = linear or count <= np.clip(_LABELS_PER_FEATURE * width, BATCH, 4 * BATCH)
    folds = without_each_fold(data, held, both) if few else []
    return Tuning(
        kernels=(kernel, second), ridges=(ridge or noise, ridge or second_ridge), held=held,
        by_fold=([own[0] for own in folds if own[1:]], [own[-1] for own in folds]),
        relevance=relevance(shown, kernel.rates, start),
    )  # fmt: skip


def centred(y: Ints) -> Floats:
    """Return one-hot targets whose mean is 0."""
    hot = (y[:, None] == np.arange(y.max() + 1)) * 1.0
    return np.asarray(hot - hot.mean(axis=0))


def _experts(data: Data, regressions: list[Regression], shares: Floats) -> Experts:
    importance = regressions[0].kernel.rates ** 2 * data.features.var(axis=0)
    return Experts(regressions=regressions, shares=shares, importance=importance)


def _discriminant(data: Data, factors: Floats, gower: Gower | None) -> Kernel:
    """Return the kernel in that basis's coordinates, for features that start at some factors."""
    X = data.X * factors
    found = directions_and_scales(X, data.y, feature_scales(X, data.y), DIRECTIONS_VARIANCE)
    directions, rates = factors[:, None] * found[0], factors * found[1]
    summed = rates * gower.factors if gower else rates
    known = Kernel(rates=summed, directions=directions).coordinates(data.X[data.labeled])
    unit = mean_gaps(known).sum() / _MEAN_DISTANCE or 1.0
    return Kernel(rates=rates / unit, directions=directions / unit, gower=gower)


def _linear(X: Floats, scales: Floats) -> Kernel:
    """Return the linear kernel of features of equal spread, with a total variance of 1."""
    spreads = X.std(axis=0)
    # The small share keeps a feature that hardly varies from being blown up.
    scales = scales / (spreads + spreads.mean() / 10 + np.finfo(float).eps)
    return Kernel(rates=scales / (np.linalg.norm(scales * spreads) or 1.0), form="linear")

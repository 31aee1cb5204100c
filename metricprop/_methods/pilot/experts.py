"""The pilot's two kernel regressions of the classes.

The first scales each feature by its learned relevance, which finds the few that matter among many.
The second takes the coordinates of the basis `discriminant`, which need fewer labels. With far
more features than rows, all rows are about equally far apart, and the second is linear instead.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from metricprop._methods.geometry.fisher import (
    DIRECTIONS_VARIANCE,
    directions_and_scales,
    feature_scales,
)
from metricprop._methods.pilot.gower import Gower
from metricprop._methods.pilot.kernels import Kernel
from metricprop._methods.pilot.regression import Regression, regress
from metricprop._methods.pilot.relevance import damping, determine_relevance, mean_gaps, relevance
from metricprop._methods.pilot.stacking import folds
from metricprop._methods.pilot.weights import trust
from metricprop.interfaces import Backend, Data, Floats, Ints, PilotModel

# The second regression borrows the noise that the first learned, which few labels understate.
_FIRST_RIDGE, _HALVING_LABELS, _MOST_RIDGE = 0.3, 400, 0.5
_MEAN_DISTANCE = 0.5  # half of where the first starts, so that one is smooth and one is sharp
# With fewer labels than this, directions that were fitted to a row's label give it away.
_LABELS_PER_FEATURE, _MOST_CROSS_FITTED = 10, 2_000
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

    def values(self, features: Floats, backend: Backend) -> Floats:
        """Return each regression's values, by row and class."""
        found = np.array([each.predict(features, backend) for each in self.regressions])
        return self.without_stand_ins(found, features)

    def unknown(self, features: Floats) -> Floats | float:
        """Return how much of what matters is a gap in each row, as a column."""
        gower = self.regressions[0].kernel.gower
        known = gower is None or self.importance is None
        return 0.0 if known else gower.unknown(features, self.importance)  # type: ignore[union-attr, arg-type]

    def without_stand_ins(self, values: Floats, features: Floats) -> Floats:
        """Let the first regression speak for the second as far as that would read a gap's mean."""
        return np.array([values[0], values[1] + self.unknown(features) * (values[0] - values[1])])

    def predict(self, features: Floats, backend: Backend) -> Floats:
        scores = self.values(features, backend).mean(axis=0) + self.shares
        return np.asarray(np.maximum(scores, LEAST_SCORE))


@dataclass(frozen=True, kw_only=True, eq=False)
class Tuning:
    """The regressions' kernels and ridges, and the features' relevance for a basis.

    Attributes:
        factors: Those by which they have been `stretched`.
    """

    kernels: tuple[Kernel, Kernel]
    ridges: tuple[float, float]
    relevance: Floats
    factors: Floats | float = 1.0

    @property
    def linear(self) -> bool:
        """Whether the second regression is linear."""
        return self.kernels[1].form == "linear"

    def stretched(self, factors: Floats) -> Self:
        """Return the tuning that counts each feature so many times."""
        first, second = (kernel.stretched(factors) for kernel in self.kernels)
        return replace(
            self,
            kernels=(first, second),
            relevance=self.relevance * np.sqrt(factors),
            factors=self.factors * factors,
        )

    def fit(self, data: Data) -> tuple[Experts, Floats]:
        """Return the regressions, and their left-out values."""
        y, width = data.y[data.labeled], data.X.shape[1]
        experts, left_out = self._regress(data, data.labeled, np.array([centred(y)] * 2))
        if self.linear or len(y) < min(_LABELS_PER_FEATURE * width, _MOST_CROSS_FITTED):
            left_out[1] = self._cross_fitted(data)
        left_out = experts.without_stand_ins(left_out, data.features[data.labeled])
        return replace(experts, shares=np.bincount(y) / len(y)), left_out

    def correct(self, data: Data, before: Floats, known: Ints) -> Experts:
        """Return regressions of what the values `before` miss at the labels that are not `known`.

        That is one block of a Gauss-Seidel solve of the enlarged system, from the old solution.
        """
        old, new = np.flatnonzero(known >= 0), np.flatnonzero(known != data.y)
        points = data.features * self.relevance
        near, _ = data.backend.index(points[old]).nearest(points[new], min(_SCREEN, len(old)))
        rows, shares = np.r_[new, old[np.unique(near)]], np.bincount(known[old]) / len(old)
        misses = np.zeros((2, len(rows), len(shares)))
        misses[:, : len(new)] = np.eye(len(shares))[data.y[new]] - shares - before[:, new]
        return self._regress(data, rows, misses)[0]

    def _regress(self, data: Data, rows: Ints, targets: Floats) -> tuple[Experts, Floats]:
        anchors, trusted = data.features[rows], trust(data)[rows]
        fits = [
            regress(kernel, anchors, own, ridge / trusted, data.backend)
            for kernel, own, ridge in zip(self.kernels, targets, self.ridges, strict=True)
        ]
        experts = Experts(
            regressions=[fit for fit, _ in fits], shares=np.zeros(targets.shape[2]),
            importance=self.kernels[0].rates ** 2 * data.features.var(axis=0),
        )  # fmt: skip
        return experts, np.array([left_out for _, left_out in fits])

    def _cross_fitted(self, data: Data) -> Floats:
        """Return the second regression's values at each fold of the labels, from the others."""
        X, rows, y = data.X[data.labeled], data.features[data.labeled], data.y[data.labeled]
        targets, fold, trusted = centred(y), folds(y), trust(data)[data.labeled]
        left_out, factors = np.zeros(targets.shape), damping(data)
        for hidden in (fold == number for number in np.unique(fold) if fold.any()):
            shown = replace(data, X=X, y=np.where(hidden, -1, y), sample_weight=trusted)
            kernel = _discriminant(shown, factors, self.kernels[1].gower)
            noises = self.ridges[1] / trusted[~hidden]
            kernel = _linear(data.X, kernel.rates) if self.linear else kernel
            kernel = kernel.stretched(self.factors * np.ones(len(factors)))
            regression, _ = regress(kernel, rows[~hidden], targets[~hidden], noises, data.backend)
            left_out[hidden] = regression.predict(rows[hidden], data.backend)
        return left_out


def tune(data: Data, ridge: float | None) -> Tuning:
    """Choose both kernels and, unless it is given, the ridge."""
    gower, targets = Gower.of(data), centred(data.y[data.labeled])
    count, width = len(targets), data.X.shape[1]
    second, trusted = _discriminant(data, damping(data), gower), trust(data)[data.labeled]
    start = second.rates
    rates, noise = determine_relevance(data, gower, targets, trusted, start)
    second_ridge = float(np.clip(noise, _FIRST_RIDGE / (1 + count / _HALVING_LABELS), _MOST_RIDGE))
    if width >= _WIDE * len(data.X):
        second, second_ridge = _linear(data.X, start), _LINEAR_RIDGE
    return Tuning(
        kernels=(Kernel(rates=rates, gower=gower), second),
        ridges=(ridge or noise, ridge or second_ridge),
        relevance=relevance(data, rates, start),
    )


def centred(y: Ints) -> Floats:
    """Return one-hot targets whose mean is 0."""
    hot = (y[:, None] == np.arange(y.max() + 1)) * 1.0
    return np.asarray(hot - hot.mean(axis=0))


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

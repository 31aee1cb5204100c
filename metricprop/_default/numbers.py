"""The regressor: the mean of a rough and a smooth Gaussian process.

The rough one has the Laplacian kernel of `ard`, and the smooth one a Matern kernel on the same
relevance. The targets may first be warped (Snelson and others, 2004): logged, or winsorised. The
predictive standard deviation is the mean held-out residual of the nearest labels, which the
estimator turns into a normalised conformal interval.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from metricprop._default.ard import fit_length_scales
from metricprop._default.kernels import Gower, Kernel
from metricprop._default.processes import (
    Hyperparameters,
    Local,
    Processes,
    ProcessPredictor,
    Tuning,
    feature_relevance,
    inputs,
    measure_skill,
    shown,
    vouched,
)
from metricprop._default.regression import Regression, regress
from metricprop._methods.extrapolation import Trend, normal_deviation
from metricprop._methods.geometry.bases import feature_scales
from metricprop._methods.geometry.ties import even_sample, line_up, neighbors
from metricprop._methods.holdout import hold_out
from metricprop._runtime.arrays import Floats, Ints
from metricprop._runtime.progress import update
from metricprop.interfaces import (
    Backend,
    Calibration,
    Capabilities,
    Data,
    Guess,
    MetricField,
    PilotModel,
    Queries,
    Record,
)

_MEAN_DISTANCES, _NOISE_FACTORS = (0.5, 1.5), (0.1, 1.0)  # what the smooth process chooses among
_CHOICE = 300  # labels, by which it does so
_NEIGHBORS = 20  # their mean residual is known to about a fifth
_FENCE = 1.5  # Tukey's factor, here on a range that holds four fifths of the targets
_PER_BIN = 60  # labels, which show the large residuals at values like theirs


@dataclass(frozen=True, kw_only=True, eq=False)
class Deviations(Record):
    """Predictive standard deviations, from the sizes of the held-out residuals at the anchors.

    Attributes:
        scales: Of the features, in which the nearest anchors are found.
        noise: The rough process's noise variance.
        by_value: Some values, and below them the factor that makes a mean residual a deviation.
        relative: Whether the residuals are fractions of the values.
    """

    anchors: Floats
    residuals: Floats
    scales: Floats
    noise: float
    trend: Trend | None = None
    by_value: Floats | None = None
    relative: bool = False

    def at(self, features: Floats, values: Floats, backend: Backend) -> Floats:
        """Return those of some rows, which have these values."""
        anchors, points = ((X - self.anchors[0]) * self.scales for X in (self.anchors, features))
        order, k = line_up(anchors, _NEIGHBORS + 1), min(_NEIGHBORS, len(anchors) - 1)
        nearest, squares = backend.index(anchors[order]).nearest(points, k)
        return self.widened(self.among(order[nearest], squares), features, values)

    def among(self, nearest: Ints, squares: Floats) -> Floats:
        """Return the mean residual of these anchors, shrunk a little to that of all."""
        sums = self.residuals[nearest].sum(axis=1) + 3 * self.residuals.mean()
        # Nearly the process's posterior variance, in units of its prior one.
        variances = self.noise - np.expm1(-np.sqrt(squares[:, :3]).mean(axis=1))
        return np.asarray(sums / (nearest.shape[1] + 3) * np.sqrt(variances))

    def widened(self, sizes: Floats, features: Floats, values: Floats) -> Floats:
        """Allow for the values, for what missing ones hide, and for a trend beyond the labels."""
        if self.trend is None or self.by_value is None:
            return sizes
        sizes = sizes * np.interp(values, *self.by_value) * (values if self.relative else 1.0)
        return self.trend.widened(sizes, features, values)


@dataclass(frozen=True, kw_only=True, eq=False)
class NumberModel(PilotModel):
    """Both processes, of the targets or their logarithms, less a `centre` and in a `unit`.

    Attributes:
        errors: The held-out residuals over their predictive standard deviations.
        roughness: The weight of the rough process.
    """

    regressions: list[Regression]
    centre: float
    unit: float
    deviations: Deviations
    errors: Floats
    roughness: float = 0.5

    def means(self, features: Floats, backend: Backend) -> Floats:
        """Return each process's means, as columns."""
        return np.array([each.predict(features, backend) for each in self.regressions])

    def values(self, means: Floats) -> Floats:
        """Return the targets that those stand for."""
        mixed = self.centre + self.unit * (means[1] + self.roughness * (means[0] - means[1]))[:, 0]
        return np.asarray(np.exp(mixed) if self.deviations.relative else mixed)

    def predict(self, features: Floats, backend: Backend) -> Floats:
        values = self.values(self.means(features, backend))
        return np.column_stack([values, self.deviations.at(features, values, backend)])


class Warp(NamedTuple):
    """The labelled rows' targets as the processes get them, with their weights."""

    targets: Floats
    weights: Floats
    centre: float
    unit: float
    logged: bool

    @classmethod
    def of(cls, targets: Floats, weights: Floats, *, logged: bool) -> "Warp":
        """Standardise the targets. The centre is exact if all are equal."""
        centre = float(np.average(targets - targets[0], weights=weights) + targets[0])
        unit = float(np.abs(targets - centre).mean())
        standard = (targets - centre)[:, None] / (unit or 1.0)
        return cls(standard, weights / weights.mean(), centre, unit, logged)

    def undone(self, means: Floats) -> Floats:
        """Return the values that both processes' means stand for."""
        mixed = self.centre + self.unit * means.mean(axis=0)[:, 0]
        return np.asarray(np.exp(mixed) if self.logged else mixed)


class State(NamedTuple):
    """What the predictor carries on from, with every row's predictive standard deviation."""

    processes: Processes
    warp: Warp
    deviations: Floats


def guess_numbers(
    data: Data, ridge: float | None, before: State | None = None, factors: Floats | None = None,
    *, regional: bool = True,
) -> Guess:  # fmt: skip
    """Fit the regressor, perhaps with an earlier fit's length scales times some factors."""
    assert data.targets is not None
    update("the length scales")
    labeled, unlabeled, given = data.labeled, data.y < 0, data.targets[data.labeled]
    data = replace(data, X=data.features - data.features.mean(axis=0))  # an offset costs digits
    warp, tuning = (before.warp, before.processes.tuning) if before else _tuning(data)
    tuning = tuning.adjusted(ridge, factors)
    processes = Processes.fit(data, tuning, warp.targets, warp.weights, np.full(2, 1 / 2))
    split, held_out = tuning.split, processes.means[:, labeled]
    skill = measure_skill(held_out.mean(axis=0), warp.targets, split)
    relevance = feature_relevance(data, tuning.final, skill)
    regions = before and before.processes.regions
    processes = processes.completed(relevance, skill * regional, regions)
    values, deviations = warp.undone(processes.means), np.empty(len(data.y))
    local, deviations[labeled] = _deviations(data, values[labeled], tuning, relevance, warp.logged)
    deviations[unlabeled] = local.at(data.features[unlabeled], values[unlabeled], data.backend)
    deviations_or_one = np.where(deviations > 0, deviations, 1.0)
    errors = (given - values[labeled]) / deviations_or_one[labeled]
    model = NumberModel(
        regressions=processes.regressions, centre=warp.centre, unit=warp.unit, deviations=local,
        errors=errors[split.originals[split.cross_fitted[split.originals]]],
    )  # fmt: skip
    # A slice of the targets is the less likely, the more deviations its median is away.
    medians = [np.median(given[data.y[labeled] == number]) for number in range(data.y.max() + 1)]
    distances = np.abs(values[:, None] - medians) / deviations_or_one[:, None]
    chances = special.softmax(-distances, axis=1)
    return Guess(
        probabilities=chances, values=values, relevance=relevance, skill=skill, model=model,
        sensitivities=processes.factors, state=State(processes, warp, deviations),
    )  # fmt: skip


def _tuning(data: Data) -> tuple[Warp, Tuning]:
    """Choose the warp by the leave-one-out residuals, and tune the kernels to it."""
    assert data.targets is not None
    gower, split, given = Gower.of(data), hold_out(data), data.targets[data.labeled]

    def absolute_error(warp: Warp) -> float:
        settings = _tune(gower, warp, data.labeled, shown(data, split))
        tuning = Tuning(final=settings, without=[], split=split)
        means = Processes.fit(data, tuning, warp.targets, warp.weights, np.ones(2)).means
        return float(np.abs(warp.undone(means[:, data.labeled]) - given).mean())

    warps = [*_warps(data, given)]
    warp = min(warps, key=absolute_error) if warps[1:] else warps[0]
    return warp, Tuning.of(data, split, partial(_tune, gower, warp, data.labeled))


def _warps(data: Data, targets: Floats) -> Iterator[Warp]:
    """Yield the targets as they are, and in any other form that may suit a Gaussian process."""
    given = data.sample_weight
    weights = np.ones(len(targets)) if given is None else given[data.labeled]
    yield Warp.of(targets, weights, logged=False)
    # Box and Cox's test, at one nat a label: the targets then span some powers of ten.
    positive = targets.min() > 0 and np.ptp(targets)
    if positive and stats.boxcox_llf(0, targets) > stats.boxcox_llf(1, targets) + len(targets):
        yield Warp.of(np.log(targets), weights, logged=True)
    if not (usual := np.ptp(np.quantile(targets, [0.1, 0.9], method="nearest"))):
        return
    # Targets far beyond their neighbours' may be faults, or a rare kind of row.
    points = data.X[data.labeled] * feature_scales(data.X, data.y)
    around = targets[neighbors(points, _NEIGHBORS, data.backend)[0]]
    low, high = np.quantile(around, [0.1, 0.9], axis=1, method="nearest")
    fence = _FENCE * np.maximum(high - low, usual)
    clipped = np.clip(targets, low - fence, high + fence)
    if np.square(targets - clipped).mean() > clipped.var() / 20:
        yield Warp.of(clipped, weights * np.where(clipped == targets, 1, 1e-4), logged=False)


def _tune(gower: Gower, warp: Warp, labeled: Ints, data: Data) -> Hyperparameters:
    """Choose both kernels from some of the labels: the smooth one by leave-one-out."""
    rows, start = np.searchsorted(labeled, data.labeled), feature_scales(data.X, data.y)
    rough, noise = fit_length_scales(data, gower, warp.targets[rows], warp.weights[rows], start)
    # Squared differences then add up as the absolute ones do.
    deviations = np.where(gower.layout.categorical, 1 / 2, data.X.std(axis=0))
    scales = np.sqrt(rough.inverse_lengths * gower.feature_weights / np.maximum(deviations, 2e-16))
    sample = even_sample(data.features[data.labeled] * scales, _CHOICE)
    X, targets = data.features[data.labeled[sample]], warp.targets[rows[sample]]
    scales /= float(data.backend.euclidean(X * scales, X * scales).mean()) or 1.0

    def squared_error(choice: tuple[Kernel, float]) -> float:
        left_out = regress(choice[0], X, targets, np.full(len(X), choice[1]), data.backend)[1]
        return float(np.square(left_out - targets).sum())

    kernels = [
        Kernel(inverse_lengths=scales * m, form="matern", gower=gower) for m in _MEAN_DISTANCES
    ]
    choices = product(kernels, np.multiply(noise, _NOISE_FACTORS))
    smooth, smooth_noise = min(choices, key=squared_error)
    return Hyperparameters((rough, smooth), (noise, float(smooth_noise)), start)


def _deviations(
    data: Data, values: Floats, tuning: Tuning, relevance: Floats, relative: bool
) -> tuple[Deviations, Floats]:
    """Return the deviations around the labelled rows' held-out values, and those of these rows."""
    assert data.targets is not None
    features, split = data.features[data.labeled], tuning.split
    residuals = np.abs(data.targets[data.labeled] - values) / (values if relative else 1.0)
    local = Deviations(
        anchors=features, residuals=residuals, noise=tuning.final.noises[0], relative=relative,
        scales=_noise_scales(features, residuals, tuning.final.kernels[0].inverse_lengths),
        trend=Trend.of(data, relevance),
    )  # fmt: skip
    points = (features - features[0]) * local.scales
    sizes = local.among(*split.neighbors(points, _NEIGHBORS, data.backend))
    ratios = residuals / np.where(sizes > 0, sizes, 1.0)
    n_bins = int(np.clip(len(split.originals) // _PER_BIN, 1, 10))
    bins = np.array_split(np.argsort(values, kind="stable"), n_bins)
    table = [(np.median(values[b]), normal_deviation(ratios[b]) or ratios.mean()) for b in bins]
    local = replace(local, by_value=np.array([*zip(*table, strict=True)]))
    return local, local.widened(sizes, features, values)


def _noise_scales(anchors: Floats, residuals: Floats, inverse_lengths: Floats) -> Floats:
    """Add to the kernel's scales along the features with which the noise changes."""
    centred = anchors - anchors.mean(axis=0)
    ranks = stats.rankdata(residuals) - (len(anchors) + 1) / 2
    correlations = [
        np.abs(ranks @ X) / (np.linalg.norm(ranks) * np.linalg.norm(X, axis=0) + 1e-300)
        for X in (centred, np.abs(centred) - np.abs(centred).mean(axis=0))
    ]
    # At 1/4 beyond 2.5 standard errors, a feature counts as much as all the others together.
    excess = 4 * np.maximum(np.maximum(*correlations) - 2.5 / np.sqrt(len(anchors)), 0.0)
    deviations = centred.std(axis=0)
    added = excess * np.linalg.norm(inverse_lengths * deviations)
    added /= np.where(deviations > 1e-9, deviations, np.inf)
    return np.asarray(np.hypot(inverse_lengths, added))


@dataclass(frozen=True, kw_only=True, eq=False)
class Posterior(Record):
    """What the predictor has learned.

    Attributes:
        on_points: Whether the model reads points, and not features.
        updates: What corrects each process for labels added since it was fitted.
        calibration: It has no `left_out` if the labels have shaped the points or the metrics.
    """

    model: NumberModel
    on_points: bool
    local: Local | None = None
    updates: tuple[Regression, ...] = ()
    calibration: Calibration | None = None

    def scores(
        self, rows: Floats, means: Floats, correction: Floats, deviations: Floats, backend: Backend
    ) -> Floats:
        """Return the values, and deviations that allow for their move from the held-out model's."""
        updates = np.array([each.predict(rows, backend) for each in self.updates] or 0.0)
        values = self.model.values(means + correction + updates)
        return np.column_stack([values, np.hypot(deviations, values - self.model.values(means))])


class GaussianProcess(ProcessPredictor):
    """Predicts numbers by a rough and a smooth Gaussian process, under the learned metrics.

    This is the default predictor for regression. The processes are those of the pilot `kernel`.
    What a loss or a graph has changed in the metrics changes their length scales. A regional
    process is the rough one under each region's own. A value's standard deviation follows the
    residuals at the labelled rows around it, and grows away from them.

    Formula:
        rough kernel:   exp(-sum_f v_f |x_f - z_f|)
        smooth kernel:  Matern 3/2, on the features scaled by the same relevance
        value = (1 - weight) * (rough + smooth) / 2 + weight * regional

    Attributes:
        ridge: The noise variance of the processes, for an amplitude of 1. None keeps the pilot's.
    """

    capabilities = Capabilities(uses={"targets", "weights", "guess"}, needs={"targets"})

    def transduce(self, field: MetricField, data: Data) -> tuple[Posterior, Floats]:
        guess, processes, data, on_points = self._under(field, data, locally=data.affinity is None)
        assert isinstance(guess.model, NumberModel)
        assert guess.values is not None
        assert data.targets is not None
        warp, rows, left_out = guess.state.warp, data.y < 0, guess.values[data.labeled, None]
        targets = np.log(data.targets) if warp.logged else data.targets
        targets = (targets - warp.centre) / (warp.unit or 1.0)
        left_out = vouched(left_out, data, on_points)
        state = Posterior(
            model=guess.model, on_points=on_points, local=processes.local,
            updates=processes.updates(data, targets[:, None], np.ones(len(rows))),
            calibration=Calibration(left_out=left_out, class_weights=np.ones(1)),
        )  # fmt: skip
        known = processes.means[:, rows], processes.correction[rows], guess.state.deviations[rows]
        return state, state.scores(data.features[rows], *known, data.backend)

    def scores(self, field: MetricField, y: Ints, queries: Queries, state: Posterior) -> Floats:
        rows, backend = inputs(queries, state.on_points), queries.backend
        means, correction = state.model.means(rows, backend), np.zeros((len(rows), 1))
        if local := state.local:
            cells = local.cells(rows, queries.field, backend)
            correction = local.correction(means, rows, cells, backend)
        deviations = state.model.deviations.at(rows, state.model.values(means), backend)
        return state.scores(rows, means, correction, deviations, backend)

    def errors(self, state: Posterior) -> Floats | None:
        return state.model.errors if self.calibration(state) or not state.calibration else None

    def _fit(self, data: Data, before: Any = None, factors: Floats | None = None) -> Guess:
        return guess_numbers(data, self.ridge, before, factors, regional=bool(before))

"""The pilot's guess of numbers: a blend of a rough and a smooth Gaussian process."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import softmax

from metricprop._methods.geometry.fisher import feature_scales
from metricprop._methods.geometry.ties import even_sample
from metricprop._methods.pilot.experts import Tuning
from metricprop._methods.pilot.gower import Gower
from metricprop._methods.pilot.kernels import Kernel
from metricprop._methods.pilot.regression import Regression, regress
from metricprop._methods.pilot.relevance import BATCH, determine_relevance, relevance
from metricprop._methods.pilot.spreads import Spreads, standard_errors, winsorized
from metricprop.interfaces import Backend, Data, Floats, Guess, Ints, PilotModel

_MEAN_DISTANCES, _NOISE_FACTORS = (0.5, 1.5), (0.1, 1.0)  # what the smooth process chooses among
_NEGLIGIBLE = 0.05  # of the targets' variance: outliers that add less are not worth a second fit
_OUTLIER = 1e-4  # the weight of an outlier in that fit, at which its neighbours ignore it


@dataclass(frozen=True, kw_only=True, eq=False)
class Processes(PilotModel):
    """Both processes, of the targets less their `centre` and in their `unit`.

    Attributes:
        errors: The labelled rows' left-out errors, in units of their spreads.
        roughness: The rough process's share in a value.
    """

    regressions: list[Regression]
    centre: float
    unit: float
    spreads: Spreads
    errors: Floats
    roughness: float = 0.5

    def values(self, features: Floats, backend: Backend) -> Floats:
        """Return each process's values, as columns."""
        return np.array([each.predict(features, backend) for each in self.regressions])

    def blended(self, values: Floats) -> Floats:
        """Return the targets that those stand for."""
        return np.asarray(
            self.centre + self.unit * (values[1] + self.roughness * (values[0] - values[1]))[:, 0]
        )

    def predict(self, features: Floats, backend: Backend) -> Floats:
        values = self.blended(self.values(features, backend))
        return np.column_stack([values, self.spreads.at(features, backend)])


@dataclass(frozen=True, kw_only=True, eq=False)
class NumericTuning(Tuning):
    """The kernels for one version of the targets, which are less their `centre` and in a `unit`."""

    centre: float
    unit: float
    targets: Floats
    trust: Floats

    def regressions(self, data: Data) -> tuple[list[Regression], Floats]:
        """Return both processes, and their left-out values."""
        anchors, pairs = data.features[data.labeled], zip(self.kernels, self.ridges, strict=True)
        fits = [
            regress(k, anchors, self.targets, noise / self.trust, data.backend)
            for k, noise in pairs
        ]
        return [fit for fit, _ in fits], np.array([left_out for _, left_out in fits])


@dataclass(frozen=True, kw_only=True, eq=False)
class NumericEvidence:
    """What the predictor carries on from: each row's `values` by process, and its `spreads`."""

    tuning: NumericTuning
    values: Floats
    spreads: Floats
    roughness: float

    def lessons(self, data: Data) -> tuple[Floats, Floats]:
        """Return the rough process's targets and their noises."""
        return self.tuning.targets, self.tuning.ridges[0] / self.tuning.trust


def tune_numbers(data: Data, ridge: float | None) -> NumericTuning:
    """Choose both kernels, and whether to draw in the outliers."""
    assert data.targets is not None
    labeled, start = data.labeled, feature_scales(data.X, data.y)
    given = data.targets[labeled]
    clipped = winsorized(given, data.X[labeled] * start, data.backend)
    trust = np.ones(len(given)) if data.sample_weight is None else data.sample_weight[labeled]
    plain = _tune(data, given, trust, start, ridge)
    if np.square(given - clipped).mean() <= _NEGLIGIBLE * clipped.var():
        return plain

    def miss(tuning: NumericTuning) -> float:
        left_out = tuning.regressions(data)[1].mean(axis=0)[:, 0]
        return float(np.abs(tuning.centre + tuning.unit * left_out - given).mean())

    # Outliers may be faults, or a rare kind of row. The left-out misses tell which.
    trust = trust * np.where(clipped == given, 1, _OUTLIER)
    return min(plain, _tune(data, clipped, trust, start, ridge), key=miss)


def guess_numbers(data: Data, tuning: NumericTuning) -> Guess:
    """Make the guess from centred `data.X`, with a model of `data.features`."""
    assert data.targets is not None
    labeled, others, backend = data.labeled, data.features[data.y < 0], data.backend
    values, spreads = np.empty((2, len(data.X), 1)), np.empty(len(data.X))
    regressions, values[:, labeled] = tuning.regressions(data)
    roughness = _roughness(values[:, labeled, 0], tuning.targets[:, 0], tuning.trust)
    left_out = np.array([roughness, 1 - roughness]) @ values[:, labeled, 0]
    misses = np.abs(data.targets[labeled] - tuning.centre - tuning.unit * left_out)
    local = Spreads.fit(regressions[0].anchors, misses, tuning.kernels[0].rates, tuning.ridges[0])
    spreads[labeled], spreads[data.y < 0] = local.at(None, backend), local.at(others, backend)
    model = Processes(
        regressions=regressions, centre=tuning.centre, unit=tuning.unit, spreads=local,
        errors=standard_errors(misses, spreads[labeled], data.X.shape[1]), roughness=roughness,
    )  # fmt: skip
    values[:, data.y < 0] = model.values(others, backend)
    scores, given = (
        np.c_[model.blended(values), spreads],
        tuning.centre + tuning.unit * tuning.targets[:, 0],
    )
    return Guess(
        probabilities=_slice_chances(scores, given, data.y[labeled]), values=scores[:, 0],
        relevance=tuning.relevance, sensitivities=np.broadcast_to(1.0, data.X.shape), model=model,
        state=NumericEvidence(tuning=tuning, values=values, spreads=spreads, roughness=roughness),
    )  # fmt: skip


def _roughness(left_out: Floats, targets: Floats, trust: Floats) -> float:
    """Stack the two by least squares, from a prior of equal shares."""
    apart, missed = left_out[0] - left_out[1], targets - left_out.mean(axis=0)
    slope = (trust * apart) @ missed / ((trust * apart) @ apart or 1.0)
    return float(np.clip(1 / 2 + slope * len(trust) / (len(trust) + BATCH), 0, 1))


def _tune(
    data: Data, given: Floats, trust: Floats, start: Floats, ridge: float | None
) -> NumericTuning:
    trust, gower = trust / trust.mean(), Gower.of(data)
    centre = float(np.average(given - given[0], weights=trust) + given[0])  # exact if all are equal
    unit = float(np.abs(given - centre).mean())
    targets = (given - centre)[:, None] / (unit or 1.0)
    rates, noise = determine_relevance(data, gower, targets, trust, start)
    noise, anchors = ridge or noise, data.features[data.labeled]
    # Squared differences then add up as the absolute ones do.
    spreads = np.where(gower.layout.categorical, 1 / 2, data.X.std(axis=0))
    scales = np.sqrt(rates * gower.factors / np.maximum(spreads, np.finfo(float).eps))
    noises = [noise] if ridge else [noise * factor for factor in _NOISE_FACTORS]
    smooth, own_noise = _smooth_kernel(anchors, targets, scales, noises, gower, data.backend)
    return NumericTuning(
        kernels=(Kernel(rates=rates, gower=gower), smooth), ridges=(noise, own_noise),
        relevance=relevance(data, rates, start), centre=centre, unit=unit, targets=targets,
        trust=trust,
    )  # fmt: skip


def _smooth_kernel(
    X: Floats, targets: Floats, scales: Floats, noises: list[float], gower: Gower, backend: Backend
) -> tuple[Kernel, float]:
    """Choose its length and its noise by leave-one-out."""
    sample = even_sample(X * scales, BATCH)
    X, targets = X[sample], targets[sample]
    unit = float(backend.euclidean(X * scales, X * scales).mean()) or 1.0

    def error(choice: tuple[Kernel, float]) -> float:
        _, left_out = regress(choice[0], X, targets, np.full(len(X), choice[1]), backend)
        return float(np.square(left_out - targets).sum())

    kernels = [
        Kernel(rates=scales * (mean / unit), form="matern", gower=gower) for mean in _MEAN_DISTANCES
    ]
    return min(product(kernels, noises), key=error)


def _slice_chances(scores: Floats, targets: Floats, slices: Ints) -> Floats:
    """Return the chance of each slice, by how many spreads its mean target is away."""
    means = np.bincount(slices, targets) / np.maximum(np.bincount(slices), 1)
    gaps = np.abs(scores[:, :1] - means) / np.where(scores[:, 1:] > 0, scores[:, 1:], 1.0)
    return np.asarray(softmax(-gaps, axis=1))

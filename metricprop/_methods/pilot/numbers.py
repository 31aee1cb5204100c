"""The pilot's guess of numbers: a blend of a rough and a smooth Gaussian process."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.special import softmax

from metricprop._methods.geometry.fisher import feature_scales
from metricprop._methods.geometry.ties import even_sample
from metricprop._methods.pilot.gower import Gower
from metricprop._methods.pilot.holding_out import HeldOut
from metricprop._methods.pilot.kernels import Kernel
from metricprop._methods.pilot.regression import Regression, regress
from metricprop._methods.pilot.relevance import BATCH, believed, determine_relevance, relevance
from metricprop._methods.pilot.spreads import Spreads, fit_spreads, standard_errors, winsorized
from metricprop._methods.pilot.tuning import Tuning, originals, skill, without_each_fold
from metricprop.interfaces import Backend, Data, Floats, Guess, Ints, PilotModel

_MEAN_DISTANCES, _NOISE_FACTORS = (0.5, 1.5), (0.1, 1.0)  # what the smooth process chooses among
_NEGLIGIBLE = 0.05  # of the targets' variance: outliers that add less are not worth a second fit
_OUTLIER = 1e-4  # the weight of an outlier in that fit, at which its neighbours ignore it


@dataclass(frozen=True, kw_only=True, eq=False)
class Processes(PilotModel):
    """Both processes, of the targets less their `centre` and in their `unit`.

    Attributes:
        errors: The labelled rows' held-out errors, in units of their spreads.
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
        return np.column_stack([values, self.spreads.at(features, values, backend)])


@dataclass(frozen=True, kw_only=True, eq=False)
class NumericTuning(Tuning):
    """The kernels for one version of the targets, which are less their `centre` and in a `unit`."""

    centre: float
    unit: float
    targets: Floats
    trust: Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class NumericEvidence:
    """What the predictor carries on from: each row's `values` by process, and its `spreads`."""

    y: Ints
    tuning: NumericTuning
    values: Floats
    spreads: Floats
    roughness: float

    def lessons(self, data: Data) -> tuple[Floats, Floats, Ints]:
        """Return the rough process's targets, noises and groups."""
        tuning = self.tuning
        return tuning.targets, tuning.noises(tuning.trust)[0], tuning.held.groups


def tune_numbers(data: Data, held: HeldOut, ridge: float | None) -> NumericTuning:
    """Choose both kernels, and whether to draw in the outliers."""
    assert data.targets is not None
    labeled, start = data.labeled, feature_scales(data.X, data.y)
    given = data.targets[labeled]
    clipped = winsorized(given, data.X[labeled] * start, data.backend)
    trust = np.ones(len(given)) if data.sample_weight is None else data.sample_weight[labeled]
    plain = _tune(data, given, trust, held, ridge)
    if np.square(given - clipped).mean() <= _NEGLIGIBLE * clipped.var():
        return plain

    def miss(tuning: NumericTuning) -> float:
        left_out = tuning.fit(data, tuning.targets, tuning.trust)[1].mean(axis=0)[:, 0]
        return float(np.abs(tuning.centre + tuning.unit * left_out - given).mean())

    # Outliers may be faults, or a rare kind of row. The left-out misses tell which.
    trust = trust * np.where(clipped == given, 1, _OUTLIER)
    return min(plain, _tune(data, clipped, trust, held, ridge), key=miss)


def guess_numbers(data: Data, tuning: NumericTuning) -> Guess:
    """Make the guess from centred `data.X`, with a model of `data.features`."""
    assert data.targets is not None
    labeled, others, backend = data.labeled, data.features[data.y < 0], data.backend
    values, spreads = np.empty((2, len(data.X), 1)), np.empty(len(data.X))
    regressions, values[:, labeled] = tuning.fit(data, tuning.targets, tuning.trust)
    roughness = _roughness(values[:, labeled, 0], tuning.targets[:, 0], tuning.trust)
    held_out = np.array([roughness, 1 - roughness]) @ values[:, labeled, 0]
    sure = skill(held_out[:, None], tuning.targets, tuning.held)
    scales, held_out = (
        believed(data, tuning.relevance, sure),
        tuning.centre + tuning.unit * held_out,
    )
    local, spreads[labeled] = fit_spreads(data, held_out, tuning, scales)
    model = Processes(
        regressions=regressions, centre=tuning.centre, unit=tuning.unit, spreads=local,
        errors=standard_errors(data.targets[labeled] - held_out, spreads[labeled], tuning.held),
        roughness=roughness,
    )  # fmt: skip
    values[:, data.y < 0] = model.values(others, backend)
    blended, given = model.blended(values), tuning.centre + tuning.unit * tuning.targets[:, 0]
    spreads[data.y < 0] = local.at(others, blended[data.y < 0], backend)
    return Guess(
        probabilities=_slice_chances(np.c_[blended, spreads], given, data.y[labeled]),
        values=blended, relevance=scales, skill=sure, model=model,
        sensitivities=np.broadcast_to(1.0, data.X.shape),
        state=NumericEvidence(
            y=data.y, tuning=tuning, values=values, spreads=spreads, roughness=roughness
        ),
    )  # fmt: skip


def _roughness(left_out: Floats, targets: Floats, trust: Floats) -> float:
    """Stack the two by least squares, from a prior of equal shares."""
    apart, missed = left_out[0] - left_out[1], targets - left_out.mean(axis=0)
    slope = (trust * apart) @ missed / ((trust * apart) @ apart or 1.0)
    return float(np.clip(1 / 2 + slope * len(trust) / (len(trust) + BATCH), 0, 1))


def _tune(
    data: Data, given: Floats, trust: Floats, held: HeldOut, ridge: float | None
) -> NumericTuning:
    trust, gower = trust / trust.mean(), Gower.of(data)
    centre = float(np.average(given - given[0], weights=trust) + given[0])  # exact if all are equal
    unit = float(np.abs(given - centre).mean())
    targets = (given - centre)[:, None] / (unit or 1.0)

    def learned(shown: Data) -> tuple[Floats, float, Floats]:
        rows, start = np.searchsorted(data.labeled, shown.labeled), feature_scales(data.X, shown.y)
        rates, noise = determine_relevance(shown, gower, targets[rows], trust[rows], start)
        return rates, noise, start

    def both(shown: Data) -> list[Kernel]:
        own = learned(shown)[0]
        smooth_rates = smooth.rates * np.sqrt(own / rates)
        return [Kernel(rates=own, gower=gower), replace(smooth, rates=smooth_rates)]

    rates, noise, start = learned(shown := originals(data, held))
    # Squared differences then add up as the absolute ones do.
    spreads = np.where(gower.layout.categorical, 1 / 2, data.X.std(axis=0))
    scales = np.sqrt(rates * gower.factors / np.maximum(spreads, np.finfo(float).eps))
    noises = [ridge] if ridge else [noise * factor for factor in _NOISE_FACTORS]
    smooth, own_noise = _smooth_kernel(
        data.features[shown.labeled], targets[held.originals], scales, noises, gower,
        data.backend,
    )  # fmt: skip
    folds = without_each_fold(data, held, both) if held.groups.max() < BATCH else []
    return NumericTuning(
        kernels=(Kernel(rates=rates, gower=gower), smooth), ridges=(ridge or noise, own_noise),
        by_fold=([own[0] for own in folds], [own[1] for own in folds]), held=held,
        relevance=relevance(shown, rates, start), centre=centre, unit=unit, targets=targets,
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

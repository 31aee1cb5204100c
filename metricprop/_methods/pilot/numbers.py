"""The pilot's guess of numbers: the mean of a rough and a smooth Gaussian process."""

from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from metricprop._methods.geometry.fisher import feature_scales
from metricprop._methods.geometry.ties import even_sample
from metricprop._methods.pilot.gower import Gower
from metricprop._methods.pilot.kernels import Kernel
from metricprop._methods.pilot.regression import Regression, regress
from metricprop._methods.pilot.relevance import determine_relevance, relevance
from metricprop._methods.pilot.sensitivity import sensitivities
from metricprop._methods.pilot.spreads import Spreads, standard_errors, winsorized
from metricprop.interfaces import Backend, Data, Floats, Guess, Ints, PilotModel

_MEAN_DISTANCES, _NOISE_FACTORS = (0.5, 1.5), (0.1, 1.0)  # what the smooth process chooses among
_NEGLIGIBLE = 0.05  # of the targets' variance: outliers that add less are not worth a second fit
_OUTLIER = 1e-4  # the weight of an outlier in that fit, at which its neighbours ignore it
_SAMPLE = 500  # labels on which the smooth process chooses, so few that trying all is cheap


@dataclass(frozen=True, kw_only=True, eq=False)
class Processes(PilotModel):
    """Both processes, of the targets less their `centre` and in their `unit`.

    Attributes:
        errors: The labelled rows' left-out errors, in units of their spreads.
    """

    regressions: list[Regression]
    centre: float
    unit: float
    spreads: Spreads
    errors: Floats

    def predict(self, features: Floats, backend: Backend) -> Floats:
        mean = np.mean([each.predict(features, backend) for each in self.regressions], axis=0)
        return np.column_stack([self.centre + self.unit * mean, self.spreads.at(features, backend)])


class _Fit(NamedTuple):
    """Both processes for one version of the targets, with each labelled row's left-out value."""

    regressions: list[Regression]
    centre: float
    unit: float
    noise: float
    targets: Floats
    trust: Floats
    left_out: Floats


def guess_numbers(data: Data, ridge: float | None) -> Guess:
    """Make the guess from centred `data.X`, with a model of `data.features`."""
    assert data.targets is not None
    X, labeled, backend = data.X, data.labeled, data.backend
    given, start = data.targets[labeled], feature_scales(X, data.y)
    # Outliers may be faults, or a rare kind of row. The left-out misses tell which.
    clipped = winsorized(given, X[labeled] * start, backend)
    trust = np.ones(len(given)) if data.sample_weight is None else data.sample_weight[labeled]
    fits = [_fit(data, given, trust, start, ridge)]
    if np.square(given - clipped).mean() > _NEGLIGIBLE * clipped.var():
        trust = trust * np.where(clipped == given, 1, _OUTLIER)
        fits.append(_fit(data, clipped, trust, start, ridge))
    best = min(fits, key=lambda fit: np.abs(given - fit.left_out).mean())

    rough, misses = best.regressions[0], np.abs(given - best.left_out)
    rates, scores = rough.kernel.rates, np.empty((len(X), 2))
    spreads = Spreads.fit(rough.anchors, misses, rates, best.noise)
    scores[labeled, 0], scores[labeled, 1] = best.left_out, spreads.at(None, backend)
    model = Processes(
        regressions=best.regressions, centre=best.centre, unit=best.unit, spreads=spreads,
        errors=standard_errors(misses, scores[labeled, 1], X.shape[1]),
    )  # fmt: skip
    scores[data.y < 0] = model.predict(data.features[data.y < 0], backend)
    scaled = replace(data, X=X * rates)
    return Guess(
        probabilities=_slice_chances(scores, clipped, data.y[labeled]),
        values=scores[:, 0],
        relevance=relevance(data, rates, start),
        sensitivities=sensitivities(scaled, best.targets, best.noise / best.trust),
        model=model,
        state=scores,
    )


def _fit(data: Data, given: Floats, trust: Floats, start: Floats, ridge: float | None) -> _Fit:
    trust, backend = trust / trust.mean(), data.backend
    centre = float(np.average(given - given[0], weights=trust) + given[0])  # exact if all are equal
    unit = float(np.abs(given - centre).mean())
    targets = (given - centre)[:, None] / (unit or 1.0)
    rates, noise = determine_relevance(data, gower := Gower.of(data), targets, trust, start)
    noise, anchors = ridge or noise, data.features[data.labeled]
    # Squared differences then add up as the absolute ones do.
    spreads = np.where(gower.layout.categorical, 1 / 2, data.X.std(axis=0))
    scales = np.sqrt(rates * gower.factors / np.maximum(spreads, np.finfo(float).eps))
    noises = [noise] if ridge else [noise * factor for factor in _NOISE_FACTORS]
    smooth, own_noise = _smooth_kernel(anchors, targets, scales, noises, gower, backend)
    first, rough_values = regress(
        Kernel(rates=rates, gower=gower), anchors, targets, noise / trust, backend
    )
    second, smooth_values = regress(smooth, anchors, targets, own_noise / trust, backend)
    left_out = centre + unit * (rough_values + smooth_values)[:, 0] / 2
    return _Fit([first, second], centre, unit, noise, targets, trust, left_out)


def _smooth_kernel(
    X: Floats, targets: Floats, scales: Floats, noises: list[float], gower: Gower, backend: Backend
) -> tuple[Kernel, float]:
    """Choose its length and its noise by leave-one-out."""
    sample = even_sample(X * scales, _SAMPLE)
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

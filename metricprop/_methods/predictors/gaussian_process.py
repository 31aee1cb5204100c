"""The default predictor of numeric targets."""

from dataclasses import replace
from itertools import product
from typing import final

import numpy as np
from scipy.special import softmax

from metricprop._methods.geometry.fisher import feature_scales
from metricprop._methods.pilot import guessed, spreads
from metricprop._methods.pilot.regression import Regression, kernel, matern, predict, regress
from metricprop._methods.pilot.relevance import determine_relevance
from metricprop._methods.pilot.sensitivity import sensitivities
from metricprop._methods.predictors.vote import even_sample
from metricprop._runtime.arrays import Floats, Ints, State
from metricprop._runtime.checks import check_number
from metricprop.interfaces import (
    Backend,
    Capabilities,
    Data,
    Guess,
    MetricField,
    Predictor,
    Queries,
)

_KERNELS = kernel, matern
_MEAN_DISTANCES, _NOISE_FACTORS = (0.5, 1.5), (0.1, 1.0)  # what the smooth process chooses among
_NEGLIGIBLE = (
    0.05  # of the targets' variance: far-out ones that add less are not worth a second fit
)
_WILD = 1e-4  # the weight of a far-out target in that fit, at which its neighbours ignore it
_SAMPLE = 500  # labels on which it chooses: all four tries then take a twentieth of a second


@final
class GaussianProcess(Predictor):
    """Predicts numbers by the mean of a rough and a smooth Gaussian process.

    This is the default predictor for regression, and it also makes the guess. It learns a rate v
    for each feature. A value's spread follows the errors at the labelled rows around it, and grows
    away from them. The values do not depend on the per-row metrics.

    Formula:
        rough kernel:   exp(-sum_f v_f |x_f - z_f|)
        smooth kernel:  Matern, on the features scaled by the same relevance
        value = (rough mean + smooth mean) / 2

    Attributes:
        ridge: The noise of both processes, against their variance. None learns it.
    """

    ridge: float | None = None
    capabilities = Capabilities(
        uses={"targets", "weights", "guess"}, needs={"targets"}, gives={"guess"}
    )

    def validate(self) -> None:
        if self.ridge is not None:
            check_number(self, "ridge", positive=True)

    def guess(self, data: Data) -> Guess:
        assert data.targets is not None
        given, labeled, backend = data.targets[data.labeled], data.labeled, data.backend
        data = replace(data, X=data.X - data.X.mean(axis=0))  # an offset would cost digits
        X, anchors = data.X, data.X[labeled]
        start = feature_scales(X, data.y)
        # Far-out targets may be faults, or a rare kind of row. The left-out misses tell which.
        tamed = spreads.tamed(given, anchors * start, backend)
        trust = np.ones(len(given)) if data.sample_weight is None else data.sample_weight[labeled]
        fits = [self._fit(data, given, trust, start)]
        if np.square(given - tamed).mean() > _NEGLIGIBLE * tamed.var():
            fits.append(self._fit(data, tamed, trust * np.where(tamed == given, 1, _WILD), start))
        state, left_out = min(fits, key=lambda fit: np.abs(given - fit[1]).mean())

        rates, noise, values = state["scales"][0], state["noise"][0], np.empty((len(X), 2))
        state["misses"] = misses = np.abs(given - left_out)
        state["spread scales"] = own = spreads.scales(anchors, misses, rates)
        spread = spreads.spreads(None, anchors * own, misses, noise, backend)
        state["errors"] = spreads.errors(misses, spread, X.shape[1])
        values[labeled] = np.column_stack([left_out, spread])
        values[data.y < 0] = _scores(state, X[data.y < 0], anchors, backend)
        targets, noises = state.pop("targets"), noise / state.pop("trust")
        return Guess(
            probabilities=_slice_chances(values, tamed, data.y[labeled]),
            values=values[:, 0],
            relevance=guessed.relevance(X, rates, start, len(labeled)),
            sensitivities=sensitivities(replace(data, X=X * rates), targets, noises),
            state={**state, "values": values},
        )

    def prepare(self, field: MetricField, data: Data) -> State:
        return self.transduce(field, data)[0]

    def transduce(self, field: MetricField, data: Data) -> tuple[State, Floats]:
        state = guessed.state(self, field, data)
        return state, state.pop("values")[data.y < 0]

    def scores(self, field: MetricField, y: Ints, queries: Queries, state: State) -> Floats:
        anchors = guessed.features(field.points[state["anchors"]], state)
        return _scores(state, guessed.features(queries.points, state), anchors, queries.backend)

    def _fit(self, data: Data, given: Floats, trust: Floats, start: Floats) -> tuple[State, Floats]:
        """Return both processes, and their mean left-out value at each labelled row."""
        anchors, trust, backend = data.X[data.labeled], trust / trust.mean(), data.backend
        centre = np.average(given - given[0], weights=trust) + given[0]  # exact if all are equal
        unit = np.abs(given - centre).mean()
        targets = (given - centre)[:, None] / (unit or 1.0)
        rates, noise = determine_relevance(anchors, targets, trust, start, data.seed, backend)
        noise = self.ridge or noise
        # Squared differences then add up as the absolute ones do.
        smooth = np.sqrt(rates / np.maximum(data.X.std(axis=0), np.finfo(float).eps))
        factor, own_noise = self._smooth_settings(anchors * smooth, targets, noise, backend)
        state: State = {
            "anchors": data.labeled,
            "targets": targets,
            "trust": trust,
            "centre and unit": np.array([centre, unit]),
            "scales": np.array([rates, smooth * factor]),
            "noise": np.array([noise]),
        }
        found = []
        for number, ridge in enumerate((noise, own_noise)):
            points = (anchors - anchors[0]) * state["scales"][number]
            fitted, left_out = regress(points, targets, ridge / trust, backend, _KERNELS[number])
            state |= {f"{name} {number}": array for name, array in fitted._asdict().items()}
            found.append(left_out[:, 0])
        return state, centre + unit * np.mean(found, axis=0)

    def _smooth_settings(
        self, points: Floats, targets: Floats, noise: float, backend: Backend
    ) -> tuple[float, float]:
        """Return the factor on its coordinates and its noise, by leave-one-out."""
        sample = even_sample(points, _SAMPLE)
        points, targets = points[sample], targets[sample]
        unit = float(backend.euclidean(points, points).mean()) or 1.0

        def error(settings: tuple[float, float]) -> float:
            noises = np.full(len(points), settings[1])
            _, left_out = regress(points * settings[0], targets, noises, backend, matern)
            return float(np.square(left_out - targets).sum())

        noises = [noise] if self.ridge else [noise * factor for factor in _NOISE_FACTORS]
        return min(product([mean / unit for mean in _MEAN_DISTANCES], noises), key=error)


def _scores(state: State, X: Floats, anchors: Floats, backend: Backend) -> Floats:
    """Return the values and their spreads."""
    X, anchors, found = X - anchors[0], anchors - anchors[0], []
    for number, scales in enumerate(state["scales"]):
        fitted = Regression.of(state, f"{{}} {number}")
        found.append(predict(fitted, X * scales, anchors * scales, backend, _KERNELS[number]))
    (centre, unit), own = state["centre and unit"], state["spread scales"]
    misses, noise = state["misses"], state["noise"][0]
    spread = spreads.spreads(X * own, anchors * own, misses, noise, backend)
    return np.column_stack([centre + unit * np.mean(found, axis=0)[:, 0], spread])


def _slice_chances(values: Floats, targets: Floats, slices: Ints) -> Floats:
    """Return the chance of each slice, by how many spreads its mean target is away."""
    means = np.bincount(slices, targets) / np.maximum(np.bincount(slices), 1)
    gaps = np.abs(values[:, :1] - means) / np.where(values[:, 1:] > 0, values[:, 1:], 1.0)
    return np.asarray(softmax(-gaps, axis=1))

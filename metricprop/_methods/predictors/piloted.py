"""How the default predictors answer from the field.

A row's weights are factors on the rates of the pilot's kernels. Their mean over all rows goes to
the pilot's two regressions. What differs from row to row goes to a third, whose cells each take the
weights of their own rows.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from metricprop._methods.pilot.classes import Evidence
from metricprop._methods.pilot.numbers import NumericEvidence
from metricprop._methods.pilot.part import fit_model
from metricprop._methods.pilot.regression import Regression, regress
from metricprop._methods.predictors.vote import Transductive
from metricprop._runtime.errors import InputError
from metricprop._runtime.progress import begin, update
from metricprop.interfaces import (
    Backend,
    Data,
    Floats,
    Guess,
    Ints,
    MetricField,
    Projection,
    Queries,
    Record,
    Sparse,
    check_number,
)

_SAME = 0.05  # weights so near to the pilot's own are not worth another regression


@dataclass(frozen=True, kw_only=True, eq=False)
class Reading(Record):
    """Reads a field's weights as factors on the features' rates.

    Attributes:
        basis: Features by coordinates, in rows of length 1, so that even weights give factors of 1.
        variances: Each feature's share in the variance that matters.
    """

    basis: Sparse
    variances: Floats

    def __call__(self, field: MetricField) -> Floats:
        """Return each row's factors."""
        return self.shapes(self.diagonals(field))

    def diagonals(self, field: MetricField) -> Floats:
        """Return each row's weights, by feature."""
        return field.diagonals(Projection(matrix=self.basis, offset=np.zeros(self.basis.shape[1])))

    def shapes(self, weights: Floats) -> Floats:
        """Leave out each row's scale, since a loss sets its own."""
        sizes = weights @ self.variances[:, None]
        return np.asarray(np.where(sizes > 0, weights, 1.0) / np.where(sizes > 0, sizes, 1.0))


@dataclass(frozen=True, kw_only=True, eq=False)
class Local(Record):
    """The first regression again, under each neighbourhood's factors over their `means`.

    Attributes:
        rival: The shares of the pilot's two regressions in what it is meant to improve on.
        share: How much of its difference from that counts.
    """

    regression: Regression
    reading: Reading
    means: Floats
    rival: Floats
    share: float

    def homes(self, features: Floats, field: MetricField, backend: Backend) -> Ints:
        """Return the cell that suits each row and its metric."""
        return self.regression.homes(features, backend, self.reading(field) / self.means)

    def corrected(self, values: Floats, features: Floats, homes: Ints, backend: Backend) -> Floats:
        """Return both regressions' values, moved by what the rows' own metrics change."""
        own = self.regression.predict(features, backend, homes)
        return np.asarray(values + self.share * (own - np.tensordot(self.rival, values, 1)))


class Start(NamedTuple):
    """The fitted regressions, the rows as they read them, and whether as points."""

    guess: Guess
    data: Data
    on_points: bool
    local: Local | None = None


class PilotedPredictor(Transductive):
    """Answers by Gaussian processes, which it takes over from the pilot `kernel` where it can."""

    ridge: float | None = None

    def validate(self) -> None:
        if self.ridge is not None:
            check_number(self, "ridge", positive=True)

    def _settings(self) -> dict[str, Any]:
        return {"ridge": self.ridge}

    def _agrees(self, evidence: Any) -> bool:
        """Whether the pilot's model was fitted with this predictor's settings."""
        return self.ridge is None or evidence.tuning.ridges == (self.ridge, self.ridge)

    def _carry_on(self, field: MetricField, data: Data, *, locally: bool) -> Start:
        """Fit what the field asks for. Only `locally` will new rows need metrics of their own.

        Another pilot or a basis of the user's own should count for the answers, and can do so only
        through the points.
        """
        guess = data.guess
        ours = guess and isinstance(guess.state, Evidence | NumericEvidence)
        basis = guess.basis if guess and ours else None
        on_points = basis is None
        if guess is None or basis is None:
            begin("Step 4 of 4, the predictor's own Gaussian processes in the basis")
            data = replace(data, X=field.points, features=field.points, layout=None)
            guess, basis = fit_model(data, **self._settings()), sparse.eye_array(data.X.shape[1])
        variances = data.features.var(axis=0) * guess.relevance**2
        reading = Reading(
            basis=sparse.csr_array(normalize(basis)), variances=variances / (variances.sum() or 1.0)
        )
        # Rows that the labels do not reach have plain metrics, which say nothing of the labels.
        reached = np.ones(len(data.y), bool) if guess.neglect is None else guess.neglect < _SAME
        weights, expected = reading.diagonals(field), guess.sensitivities
        paired = replace(data, y=np.full(len(data.y), -1)).supervised
        factors, reached = reading.shapes(weights), reached | paired | ~reached.any()
        means = reading.shapes(weights[reached].mean(axis=0, keepdims=True))[0]
        means = np.maximum(means, np.finfo(float).eps)
        moved = np.abs(means - 1) @ reading.variances > 2 * _SAME
        if moved or not self._agrees(guess.state):
            tuning = guess.state.tuning if np.array_equal(guess.state.y, data.y) else None
            rows = replace(data, X=data.features)
            guess = fit_model(rows, tuning, means if moved else None, **self._settings())
        if not locally or (np.abs(factors[reached] - means) @ reading.variances).max() < _SAME:
            return Start(guess, data, on_points)
        update("the regressions under each neighbourhood's metric")
        evidence, labeled, factors = guess.state, data.labeled, factors / means
        others, (targets, noises, groups) = (
            np.flatnonzero((data.y < 0) & reached),
            evidence.lessons(data),
        )
        regression, left_out = regress(
            evidence.tuning.kernels[0], data.features[labeled], targets, noises, data.backend,
            groups, factors[labeled], (data.features[others], factors[others]),
        )  # fmt: skip
        rival = np.array([evidence.roughness, 1 - evidence.roughness])
        usual = np.tensordot(rival, evidence.values[:, labeled], 1)
        earned = _share(left_out, usual, targets, noises)
        # As far as the field is not the pilot's own, it knows something that the labels do not.
        told = (np.abs(factors - expected) @ reading.variances)[reached].mean()
        local = Local(
            regression=regression, reading=reading, means=means, rival=rival,
            share=min(1.0, float(earned + told**2)),
        )  # fmt: skip
        return Start(guess, data, on_points, local if local.share > _SAME**2 else None)


def _share(local: Floats, usual: Floats, targets: Floats, noises: Floats) -> float:
    """Weigh the local left-out values against the whole table's, by least squares.

    The metrics have seen these labels, so the weight is squared.
    """
    change = (local - usual) / noises[:, None]
    slope = (change * (targets - usual)).sum() / ((change * (local - usual)).sum() or 1.0)
    return float(np.clip(slope, 0, 1) ** 2)


def inputs(queries: Queries, on_points: bool) -> Floats:
    """Return what such a model reads of some queries."""
    rows = queries.points if on_points else queries.features
    if rows is None:
        raise InputError("This model answers from a row's features. Pass the rows themselves.")
    return rows

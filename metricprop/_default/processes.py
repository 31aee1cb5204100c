"""Two Gaussian processes, cross-fitted, and a third whose length scales vary by region.

The first has the Laplacian kernel of `ard`; the second depends on the task. A label is used for
calibration only by a prediction whose kernel was tuned without its fold, and whose posterior leaves
out its group (cross-fitting; Chernozhukov and others, 2018). The third process has
seen every label, so it takes no part in that:

    prediction = both processes + weight * (third - their usual mix)
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.stats import rankdata
from sklearn.preprocessing import normalize

from metricprop._default.ard import Regions, damping, fit_regions
from metricprop._default.kernels import Kernel
from metricprop._default.regression import Regional, Regression, regress
from metricprop._methods.geometry.bases import plain_scales
from metricprop._methods.holdout import Split, relearned
from metricprop._methods.predictors import Transductive
from metricprop._runtime.arrays import Floats, Ints, Mask, Sparse, column_variances
from metricprop._runtime.checks import Positive
from metricprop._runtime.errors import InputError
from metricprop._runtime.progress import begin, update
from metricprop._runtime.threads import parallel_map
from metricprop.interfaces import (
    Backend,
    Calibration,
    Data,
    Guess,
    MetricField,
    Projection,
    Queries,
    Record,
)

_CHANCE, _PROOF = 3.0, 5.0  # standard errors, which understate it since the folds share labels
_NEGLIGIBLE = 0.05  # a change of the length scales that is not worth another regression
_PLENTY = 900  # labels, beyond which more hardly improve the length scales
_SCREEN = 8  # anchors around an added label, which confine its effect as all the others would


class Hyperparameters(NamedTuple):
    """Both kernels, their noise variances, and the inverse length scales that ARD began with."""

    kernels: tuple[Kernel, Kernel]
    noises: tuple[float, float]
    start: Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class Tuning:
    """The hyperparameters for the answers, and those made without each of `split.calibration`."""

    final: Hyperparameters
    without: list[Hyperparameters]
    split: Split

    @classmethod
    def of(cls, data: Data, split: Split, tune: Callable[[Data], Hyperparameters]) -> "Tuning":
        """Tune without each part, and then with all labels, unless the rest are plenty."""

        def tuned(split: Split) -> Tuning:
            subsets = [shown(data, split, ~part) for part in split.calibration]
            plenty = len(subsets) == 1 and len(subsets[0].labeled) >= _PLENTY
            wanted = subsets if plenty else [*subsets, shown(data, split)]
            settings = parallel_map(tune, wanted, data.backend.n_jobs)
            return cls(final=settings[-1], without=settings[: len(subsets)], split=split)

        tuning = tuned(split)
        again = relearned(data, split, tuning.final.kernels[0].inverse_lengths)
        return tuned(again) if again else tuning

    def adjusted(self, noise: float | None, factors: Floats | None) -> Self:
        """Return the tuning with any given noise variance, and factors on the features."""

        def change(settings: Hyperparameters) -> Hyperparameters:
            first, second = (k if factors is None else k.scaled(factors) for k in settings.kernels)
            noises = settings.noises if noise is None else (noise, noise)
            return settings._replace(kernels=(first, second), noises=noises)

        final = change(self.final)
        without = [final if each is self.final else change(each) for each in self.without]
        return replace(self, final=final, without=without)


@dataclass(frozen=True, kw_only=True, eq=False)
class FieldFactors(Record):
    """Reads a field's weights as factors on the features' inverse length scales.

    Attributes:
        basis: Features by coordinates, in rows of length 1, so that even weights give factors of 1.
        weights: Of the features. A row's factors have a weighted mean of 1, before `means`.
        means: What the global processes have taken on already.
    """

    basis: Sparse
    weights: Floats
    means: Floats

    def factors(self, features: Floats, field: Callable[[], MetricField]) -> Floats:
        """Return the factors of some rows, whose metrics are in a field."""
        projection = Projection(matrix=self.basis, offset=np.zeros(self.basis.shape[1]))
        return _normalized(field().diagonals(projection), self.weights) / self.means


@dataclass(frozen=True, kw_only=True, eq=False)
class Local(Record):
    """The third process.

    Attributes:
        keys: Gives the factors by which a row finds its cell.
        mix: The weights of the two global processes in what it is meant to improve on.
        weight: How much of its difference from that counts.
    """

    regression: Regression
    keys: Regions | FieldFactors
    mix: Floats
    weight: float

    def cells(self, features: Floats, field: Callable[[], MetricField], backend: Backend) -> Ints:
        """Return the cell that answers for each row."""
        return self.regression.cells(features, backend, self.keys.factors(features, field))

    def correction(self, means: Floats, features: Floats, cells: Ints, backend: Backend) -> Floats:
        """Return what it adds to each of the global processes' means."""
        third = self.regression.predict(features, backend, cells)
        return np.asarray(self.weight * (third - np.tensordot(self.mix, means, 1)))


@dataclass(frozen=True, kw_only=True, eq=False)
class Processes:
    """The processes of one table.

    Attributes:
        targets: The labelled rows' centred outputs.
        weights: How far each of those is trusted.
        means: Both global processes' means at all rows. A labelled row's are held out.
        rival: Their mix at the labelled rows, each left out under the final kernels.
        factors: Every row's factors on the inverse length scales, by its `regions`.
        correction: What `local` adds to the unlabelled rows' means.
    """

    data: Data
    tuning: Tuning
    targets: Floats
    weights: Floats
    mix: Floats
    regressions: list[Regression]
    means: Floats
    rival: Floats
    regions: Regions | None = None
    factors: Floats
    local: Local | None = None
    correction: Floats

    @classmethod
    def fit(cls, data: Data, tuning: Tuning, targets: Floats, weights: Floats, mix: Floats) -> Self:
        """Fit the global processes, with means at the labelled rows alone."""
        update("the regressions")
        split, anchors = tuning.split, data.features[data.labeled]
        data = replace(data, X=data.features)  # so that the centred copy is not kept
        precisions = weights * split.weights

        def both(settings: Hyperparameters) -> tuple[list[Regression], Floats]:
            fits = [
                regress(kernel, anchors, targets, noise / precisions, data.backend, split.groups)
                for kernel, noise in zip(settings.kernels, settings.noises, strict=True)
            ]
            return [fit[0] for fit in fits], np.array([fit[1] for fit in fits])

        regressions, left_out = both(tuning.final)
        means = np.zeros((2, len(data.y), targets.shape[1]))
        means[:, data.labeled] = left_out
        for settings, fold in zip(tuning.without, split.calibration, strict=False):
            if settings is not tuning.final:
                means[:, data.labeled[fold]] = both(settings)[1][:, fold]
        return cls(
            data=data, tuning=tuning, targets=targets, weights=weights, mix=mix, means=means,
            regressions=regressions, rival=np.tensordot(mix, left_out, 1), correction=0 * means[0],
            factors=np.broadcast_to(1.0, data.features.shape),
        )  # fmt: skip

    @property
    def noises(self) -> Floats:
        """The first process's noise variance at each label."""
        return self.tuning.final.noises[0] / (self.weights * self.tuning.split.weights)

    def completed(self, relevance: Floats, skill: float, regions: Regions | None) -> Self:
        """Predict the unlabelled rows, and add the third process, in any known regions."""
        data, split = self.data, self.tuning.split
        means, unlabeled = self.means.copy(), data.features[data.y < 0]
        means[:, data.y < 0] = [each.predict(unlabeled, data.backend) for each in self.regressions]
        if skill and not regions:
            update("the length scales of each region")
            kernel, rows = self.tuning.final.kernels[0], split.originals
            noises = (self.noises * split.weights)[rows]
            targets = self.targets[rows]
            regions = fit_regions(shown(data, split), kernel, relevance, targets, noises, skill)
        if not regions:
            return replace(self, means=means)
        factors = regions.factors(data.features)
        whole = replace(self, means=means, regions=regions, factors=factors)
        return whole.with_local(factors, factors, regions)

    def without_local(self) -> Self:
        """Return the global processes alone."""
        return replace(self, local=None, correction=0 * self.correction)

    def with_local(
        self, factors: Floats, keys: Floats, source: Regions | FieldFactors, trust: float = 0.0
    ) -> Self:
        """Fit the third process. Its weight is by least squares, and `trust` more."""
        update("the regression under each region's length scales")
        data, split, labeled = self.data, self.tuning.split, self.data.labeled
        regression, left_out = regress(
            self.tuning.final.kernels[0], data.features[labeled], self.targets, self.noises,
            data.backend, split.groups, Regional(data.features, factors, keys, labeled),
        )  # fmt: skip
        change, residuals = left_out - self.rival, self.targets - self.rival
        weighted = change / self.noises[:, None]
        slope = (weighted * residuals).sum() / ((weighted * change).sum() or 1.0)
        # The slope is squared, since the factors have seen these labels.
        weight = min(1.0, float(max(slope, 0) ** 2 + trust))
        if weight < _NEGLIGIBLE / 2:
            return self.without_local()
        local = Local(regression=regression, keys=source, mix=self.mix, weight=weight)
        cells, unlabeled = regression.cells(data.features, data.backend, keys), data.y < 0
        correction = local.correction(self.means, data.features, cells, data.backend)
        correction *= unlabeled[:, None]
        return replace(self, local=local, correction=correction)

    def updates(self, data: Data, targets: Floats, weights: Floats) -> tuple[Regression, ...]:
        """Return regressions of the residuals at the labels that were added since the fit.

        That is one block of a Gauss-Seidel solve of the enlarged system, from the old solution.
        """
        old, settings = self.data.labeled, self.tuning.final
        if not len(new := np.setdiff1d(data.labeled, old)):
            return ()
        points = settings.kernels[0].embed(data.features)
        near, _ = data.backend.index(points[old]).nearest(points[new], min(_SCREEN, len(old)))
        rows = np.r_[new, old[np.unique(near)]]
        residuals = np.zeros((2, len(rows), targets.shape[1]))
        residuals[:, : len(new)] = targets[new] - self.means[:, new] - self.correction[new]
        both = zip(settings.kernels, residuals, settings.noises, strict=True)
        X, backend = data.features[rows], data.backend
        return tuple(regress(k, X, t, noise / weights[rows], backend)[0] for k, t, noise in both)


def shown(data: Data, split: Split, kept: Mask | None = None) -> Data:
    """Hide all labels but one of each set of copies, which would pass for a noiseless target."""
    rows = data.labeled[split.originals if kept is None else split.originals[kept[split.originals]]]
    y = np.full(len(data.y), -1)
    y[rows] = data.y[rows]
    return replace(data, y=y)


def measure_skill(predictions: Floats, targets: Floats, split: Split) -> float:
    """Say from 0 to 1 how surely held-out predictions agree with the targets beyond chance.

    It is a permutation test on ranks, in which the few labels of a rare class can be proof enough.
    """
    rows = split.originals[(split.cross_fitted & split.comparable)[split.originals]]
    ours, theirs = (rankdata(x[rows], axis=0) - (len(rows) + 1) / 2 for x in (predictions, targets))
    variance = np.sum((ours.T @ ours) * (theirs.T @ theirs)) / max(len(rows) - 1, 1)
    z = np.sum(ours * theirs) / (np.sqrt(variance) or 1.0)
    # Ten labels could prove nothing, and are granted half of the proof.
    return float(np.interp(z + _PROOF * 10 / (10 + len(rows)), [_CHANCE, _PROOF], [0, 1]))


def feature_relevance(data: Data, settings: Hyperparameters, skill: float = 1.0) -> Floats:
    """Return the features' scales for a graph or a basis: the learned ones, shrunk to plain ones.

    They are mostly noise if there are few labels for each feature. Without skill, no column counts
    for more than most do.
    """
    count, width, plain = len(data.labeled), data.X.shape[1], plain_scales(data.X) * damping(data)
    kernel = settings.kernels[0]
    assert kernel.gower is not None
    logs = np.log(np.sqrt(kernel.inverse_lengths * settings.start) / plain)
    # An embedding as a whole is one unknown, however many features it has.
    between, n_groups = kernel.gower.group_means(logs), kernel.gower.layout.groups.max() + 1
    shrunk = between / (count + n_groups / 2) + (logs - between) / (count + width / 2)
    scales = plain * np.exp(count * shrunk)
    if skill < 1:
        columns = data.layout.columns if data.layout else np.arange(width)
        variances = np.bincount(columns, column_variances(data.X) * plain**2)
        median = np.median(variances[variances > 0]) if variances.any() else 1.0
        even = plain * np.sqrt(median / np.maximum(variances, median))[columns]
        scales = even * (scales / even) ** skill
    # Rounded, or noise in the last digits would choose among equally near neighbours.
    return np.asarray(scales.astype(np.float32), np.float64)


class ProcessPredictor(Transductive):
    """Answers by Gaussian processes, which it takes over from the pilot `kernel` where it can."""

    ridge: Positive | None = None

    def calibration(self, state: Any) -> Calibration | None:
        return state.calibration if state.calibration and len(state.calibration.left_out) else None

    def _fit(self, data: Data, before: Any = None, factors: Floats | None = None) -> Guess:
        """Fit as the pilot does, but by these settings, and perhaps from an earlier `state`."""
        raise NotImplementedError

    def _agrees(self, state: Any) -> bool:
        """Whether a guess's state was fitted with this predictor's settings."""
        return self.ridge is None or state.processes.tuning.final.noises == (self.ridge,) * 2

    def _under(
        self, field: MetricField, data: Data, *, locally: bool
    ) -> tuple[Guess, Processes, Data, bool]:
        """Return the guess and its processes under a field, their rows, and if those are points.

        The mean change that a loss or a graph has made goes to the global processes, and what
        varies goes to the third, if new rows can be given metrics `locally`. Another pilot, or a
        basis that mixes the features, can reach the answers only through the points.
        """
        guess = data.guess
        if guess and guess.basis is not None and hasattr(guess.state, "processes"):
            basis, on_points = guess.basis, False
            factors = None if guess.changes is None else guess.sensitivities * guess.changes
        else:
            begin("Step 4 of 4, the predictor's own Gaussian processes in the basis")
            data = replace(data, X=field.points, features=field.points, layout=None)
            guess, basis, on_points = self._fit(data), sparse.eye_array(data.X.shape[1]), True
            factors = field.diagonals(Projection(matrix=basis, offset=0 * data.X[0]))
        weights = column_variances(data.features) * guess.relevance**2
        weights, means, expected = weights / (weights.sum() or 1.0), None, guess.sensitivities
        if factors is not None:
            means = np.maximum(_normalized(factors.mean(axis=0)[None], weights)[0], 1e-16)
        moved = means is not None and np.abs(means - 1) @ weights > 2 * _NEGLIGIBLE
        if moved or not self._agrees(guess.state):
            guess = self._fit(guess.state.processes.data, guess.state, means if moved else None)
        processes = guess.state.processes
        if factors is not None and means is not None and locally:
            basis = sparse.csr_array(normalize(basis))
            source = FieldFactors(basis=basis, weights=weights, means=means)
            factors = _normalized(factors, weights) / means
            if (np.abs(factors - 1) @ weights).max() < _NEGLIGIBLE:
                return guess, processes.without_local(), data, on_points
            # As far as the field is not the pilot's own, it knows something that the labels do not.
            trust = np.mean((np.abs(factors - (1 if on_points else expected)) @ weights) ** 2)
            keys = source.factors(data.features, lambda: field)
            processes = processes.with_local(factors, keys, source, trust)
        return guess, processes, data, on_points


def vouched(left_out: Floats, data: Data, on_points: bool) -> Floats:
    """Return held-out answers, or none if other parts, which see all labels, have shaped them."""
    shaped = on_points or not data.guess or data.guess.changes is not None
    return left_out[:0] if shaped else left_out


def inputs(queries: Queries, on_points: bool) -> Floats:
    """Return what such a predictor reads of some queries."""
    rows = queries.points if on_points else queries.features
    if rows is None:
        raise InputError("This model answers from a row's features. Pass the rows themselves.")
    return rows


def _normalized(factors: Floats, weights: Floats) -> Floats:
    """Give each row a weighted mean of 1, since a loss sets its own scale."""
    sizes = factors @ weights[:, None]
    return np.asarray(np.where(sizes > 0, factors, 1.0) / np.where(sizes > 0, sizes, 1.0))

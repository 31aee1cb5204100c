"""The classifier: two Gaussian processes of one-hot targets and label spreading, stacked.

    p = calibration map of (first process, second process, log spread labels, log class sizes)

The first process learns a length scale for each feature, and so finds the few that matter among
many. The second also has the directions of a linear discriminant analysis, which need fewer labels.
With far more features than rows, all rows are about equally far apart, and it is linear instead.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import brentq

from metricprop._default.ard import damping, fit_length_scales, mean_differences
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
    vouched,
)
from metricprop._default.regression import Regression
from metricprop._default.spreading import log_fractions, spread, spread_held_out, walk_length
from metricprop._methods.calibration import (
    Stacking,
    class_sizes,
    class_weights,
    discounted,
    doubts,
    fit_stacking,
    label_weights,
    selection_weights,
)
from metricprop._methods.extrapolation import LabelledRange, unlabelled_regions
from metricprop._methods.geometry.bases import (
    DIRECTIONS_VARIANCE,
    directions_and_scales,
    feature_scales,
)
from metricprop._methods.geometry.ties import kept_index, nearest
from metricprop._methods.geometry.walks import mean_metric, mean_step, plain_steps, steps_to, stops
from metricprop._methods.holdout import hold_out
from metricprop._methods.predictors import settle_by_nearest
from metricprop._runtime.arrays import Floats, Ints, Sparse, by_spans, column_variances
from metricprop._runtime.checks import Count
from metricprop._runtime.memo import remembered
from metricprop._runtime.progress import update
from metricprop.interfaces import (
    Backend,
    Calibration,
    Capabilities,
    Data,
    Direction,
    Guess,
    MetricField,
    PilotModel,
    Projection,
    Queries,
    Record,
)

LEAST_SCORE = 1e-4  # a regression can undershoot 0, and no class is impossible
_WIDE, _LINEAR_NOISE = 10, 0.03  # features for each row, with which a line all but interpolates
_ROWS_PER_LABEL = 40  # with more, most rows are far from any label, and the spreading leads
_SHARPNESS, _LONG_WALKS, _SIZES = 2.1, 1.5, 0.1  # in the prior of the stacking weights
_MANY_WRONG = 0.003  # of the labels: fewer change too few answers to pay for a second fit
_SAMPLE, _LONG = 2_000, 30_000  # rows


@dataclass(frozen=True, kw_only=True, eq=False)
class ClassModel(PilotModel):
    """Both processes, of one-hot targets less the classes' `frequencies`.

    Attributes:
        importance: How much each feature says, if missing values are known as such.
    """

    regressions: list[Regression]
    frequencies: Floats
    importance: Floats | None = None

    def means(self, features: Floats, backend: Backend, cells: Ints | None = None) -> Floats:
        """Return each process's means, by row and class."""
        pairs = zip(self.regressions, [None] * 2 if cells is None else cells, strict=False)
        means = np.array([each.predict(features, backend, known) for each, known in pairs])
        return self.without_imputed(means, features)

    def missing(self, features: Floats) -> Floats | float:
        """Return the fraction of the importance that is missing in each row, as a column."""
        gower, importance = self.regressions[0].kernel.gower, self.importance
        if gower is None or importance is None:
            return 0.0
        gaps = gower.layout.gaps
        missing = by_spans(lambda rows: gaps(features[rows]) @ importance, *features.shape)
        return np.asarray(missing[:, None] / (importance.sum() or 1))

    def without_imputed(self, means: Floats, features: Floats) -> Floats:
        """Let the first process speak for the second as far as that would read imputed values."""
        if not np.any(missing := self.missing(features)):
            return means
        return np.array([means[0], means[1] + missing * (means[0] - means[1])])

    def predict(self, features: Floats, backend: Backend) -> Floats:
        scores = self.means(features, backend).mean(axis=0) + self.frequencies
        return np.asarray(np.maximum(scores, LEAST_SCORE))


class State(NamedTuple):
    """What the predictor carries on from.

    Attributes:
        discounts: The factor on each row's weight, which is lower where its label is doubted.
        unreached: Each row's chance of lying where the labelling did not go.
        spreading: The `n_neighbors` and `n_steps` for which the stacking was fitted.
    """

    processes: Processes
    stacking: Stacking
    discounts: Floats
    unreached: Floats
    spreading: tuple[int, int | None]


def guess_classes(
    data: Data, ridge: float | None, n_neighbors: int, n_steps: int | None,
    before: State | None = None, factors: Floats | None = None, *, regional: bool = True,
) -> Guess:  # fmt: skip
    """Fit the classifier, perhaps with an earlier fit's length scales times some factors."""
    update("the length scales")
    data = replace(data, X=data.features - data.features.mean(axis=0))  # an offset costs digits
    y, labeled, weights = data.y, data.labeled, label_weights(data)[data.labeled]
    tune = partial(_tune, Gower.of(data), damping(data), label_weights(data))
    tuning = before.processes.tuning if before else Tuning.of(data, hold_out(data), tune)
    tuning = tuning.adjusted(ridge, factors)
    split, targets, discounts = tuning.split, centred(y[labeled]), np.ones(len(y))
    steps, first_steps = _graph(data, tuning, min(n_neighbors + 1, len(y)))
    counts = weights * split.evidence * split.cross_fitted * split.comparable
    offsets = np.outer([1, 1, 0], np.bincount(y[labeled]) / len(labeled))  # undoes the centring
    stack = partial(fit_stacking, y=y[labeled], offsets=offsets, prior=_prior(y, tuning.final))
    frequencies = class_sizes(y, split.evidence.mean()) / len(labeled)

    def fit(data: Data) -> tuple[Processes, Floats, Stacking, Floats]:
        trusted = label_weights(data)[labeled]
        processes = Processes.fit(data, tuning, targets, trusted, np.array([1.0, 0.0]))
        update("spreading the labels")
        length = n_steps or walk_length(y)
        spreading = spread_held_out(steps, first_steps, data, split.folds, length)
        scores = _scores(processes, spreading, labeled)
        stacking = stack(scores, frequencies, counts)
        return processes, spreading, stacking, stacking(scores)

    processes, spreading, stacking, left_out = fit(data)
    if np.mean((doubt := doubts(left_out, y[labeled])) > 1 / 2) > _MANY_WRONG:
        # Once more, so that wrong labels do not spoil their neighbours.
        discounts[labeled] = np.maximum((1 - doubt) ** 2, _MANY_WRONG)
        processes, spreading, stacking, left_out = fit(discounted(data, discounts))
    skill = measure_skill(left_out, targets, split)
    relevance = feature_relevance(data, tuning.final, skill)
    regions = before and before.processes.regions
    processes = processes.completed(relevance, skill * regional, regions)
    scores = _scores(processes, spreading, slice(None))
    confidence, unreached = stacking(scores).max(axis=1), np.zeros(len(y))
    scores[:2] += processes.correction
    if (chosen := selection_weights(confidence[labeled], confidence[y < 0])) is not None:
        frequencies = np.bincount(y[labeled], chosen) / len(labeled)
        stacking = stack(scores[:, labeled], frequencies, counts * chosen)
    elif split.weights.mean() > 3 / 4:  # whole sets of copies are without a label in any case
        unreached = unlabelled_regions(steps, data)
    return Guess(
        probabilities=stacking(scores), relevance=relevance, skill=skill, model=_model(processes),
        # A learned metric loses more in a class without labels than it gains elsewhere.
        neglect=np.interp(unreached, [0.05, 0.25], [0, 1]) if split.is_grouped else None,
        sensitivities=processes.factors,
        # A false alarm costs the answers more, so they heed only what is likelier than not.
        state=State(
            processes, stacking, discounts, (2 * unreached - 1).clip(0), (n_neighbors, n_steps)
        ),
    )  # fmt: skip


def centred(y: Ints) -> Floats:
    """Return one-hot targets whose mean is 0."""
    one_hot = (y[:, None] == np.arange(y.max() + 1)) * 1.0
    return np.asarray(one_hot - one_hot.mean(axis=0))


def _tune(gower: Gower, factors: Floats, weights: Floats, data: Data) -> Hyperparameters:
    """Choose both kernels from some labels, for features that start at some factors."""
    labeled, second = data.labeled, _discriminant(data, gower, factors)
    targets, start = centred(data.y[labeled]), second.inverse_lengths
    first, noise = fit_length_scales(data, gower, targets, weights[labeled], start)
    if len(gower.embeddings):  # no single feature of an embedding shows how much it says in all
        verdicts = np.exp(gower.group_means(np.log(first.inverse_lengths / start)) / 2)
        second = _discriminant(data, gower, factors * verdicts / verdicts.max())
    if data.X.shape[1] >= _WIDE * len(data.X):
        deviations = data.X.std(axis=0)  # a little is added, or a near constant would be blown up
        scales = start / (deviations + deviations.mean() / 10 + np.finfo(float).eps)
        scales /= np.linalg.norm(scales * deviations) or 1.0
        linear = Kernel(inverse_lengths=scales, form="linear")
        return Hyperparameters((first, linear), (noise, _LINEAR_NOISE), start)
    # The second borrows the noise that the first learned, which few labels understate.
    borrowed = float(np.clip(noise, 0.3 / (1 + len(labeled) / 400), 0.5))
    return Hyperparameters((first, second), (noise, borrowed), start)


def _discriminant(data: Data, gower: Gower, factors: Floats) -> Kernel:
    """Return the second kernel. Its mean distance is 1/2, which is smoother than the first's."""
    X = data.X * factors
    found = directions_and_scales(X, data.y, feature_scales(X, data.y), DIRECTIONS_VARIANCE)
    directions, scales = factors[:, None] * found[0], factors * found[1]
    summed = Kernel(inverse_lengths=scales * gower.feature_weights, directions=directions)
    unit = 2 * mean_differences(summed.embed(data.X[data.labeled])).sum() or 1.0
    return Kernel(inverse_lengths=scales / unit, directions=directions / unit, gower=gower)


def _graph(data: Data, tuning: Tuning, k: int) -> tuple[Sparse, Sparse]:
    """Return the steps to each row's neighbours, and those by scales that never saw its label."""
    update("the neighbours")

    def steps(settings: Hyperparameters, rows: Ints | None = None) -> Sparse:
        points = data.X * feature_relevance(data, settings)
        return plain_steps(points, k, data.y, data.backend, rows)

    whole = steps(tuning.final)
    held_out = sparse.csr_array(whole, copy=True)
    for settings, fold in zip(tuning.without, tuning.split.calibration, strict=True):
        if settings is not tuning.final:
            other = steps(settings, rows := data.labeled[fold])
            held_out.data.reshape(-1, k)[rows] = other.data.reshape(-1, k)
            held_out.indices.reshape(-1, k)[rows] = other.indices.reshape(-1, k)
    return whole.copy(), held_out


def _model(processes: Processes) -> ClassModel:
    data, regressions = processes.data, processes.regressions
    importance = regressions[0].kernel.inverse_lengths ** 2 * column_variances(data.features)
    frequencies = np.bincount(data.y[data.labeled]) / len(data.labeled)
    return ClassModel(regressions=regressions, frequencies=frequencies, importance=importance)


def _scores(processes: Processes, spreading: Floats, rows: Ints | slice) -> Floats:
    """Return both processes' means and the spread labels at some rows, by expert."""
    model, features = _model(processes), processes.data.features[rows]
    means = model.without_imputed(processes.means[:, rows], features)
    # The neighbours of a row with missing values are those of the imputed ones.
    return np.array([*means, spreading[rows] * (1 - model.missing(features))])


def _tempered(stacking: Stacking, scores: Floats, confidence: float) -> Stacking:
    """Return the map at the temperature that gives these scores at most some mean confidence."""

    def at(factor: float) -> Stacking:
        weights, intercepts = factor * stacking.weights, factor * stacking.intercepts
        return replace(stacking, weights=weights, intercepts=intercepts)

    def excess(factor: float) -> float:
        return float(at(factor)(scores).max(axis=1).mean()) - confidence

    return at(brentq(excess, 0, 1, xtol=1e-6)) if excess(0) < 0 < excess(1) else stacking


def _prior(y: Ints, settings: Hyperparameters) -> Floats:
    """Return the stacking weights before any label is held out, near those that tables lead to."""
    far = len(y) / (len(y) + _ROWS_PER_LABEL * np.count_nonzero(y >= 0))
    kernel = (1 - far) * _SHARPNESS * (1 + np.log(y.max() + 1))  # more classes need a sharper one
    spreading = far + _LONG_WALKS * far**2  # long walks flatten the fractions
    lead = [0.25, 2, 0.25, 1] if settings.kernels[1].form == "linear" else 1.0
    return np.multiply([kernel / 3, kernel, spreading, _SIZES], lead)


@dataclass(frozen=True, kw_only=True, eq=False)
class Ensemble(Record):
    """What the predictor has learned.

    Attributes:
        models: The global processes, whose means add up.
        updates: What corrects each of those for labels added since.
        ignorance: The scores of a row of which the labels say nothing.
        on_points: Whether they read points, and not features.
        calibration: It has no `left_out` if the labels have shaped the points or the metrics.
        measure: Whose metric finds a row's neighbours, or the coordinates of the mean metric.
        order: The rows at which a walk can stop, in the order that settles ties.
        masses: The spread labels at each fitted row, by class.
        cells: In a long table, each fitted row's cell in each regression. A new row then takes
            those of its neighbours, which spares it three searches.
        unreached: Each fitted row's chance of lying where the labelling did not go.
    """

    models: list[ClassModel]
    updates: tuple[Regression, ...] = ()
    ignorance: Floats
    on_points: bool
    stacking: Stacking
    calibration: Calibration
    measure: Direction | Projection
    order: Ints
    masses: Floats
    local: Local | None = None
    labelled_range: LabelledRange | None = None
    cells: Ints | None = None
    unreached: Floats | None = None

    def scores(self, rows: Floats, means: Floats, steps: Sparse, backend: Backend) -> Floats:
        """Return the class-weighted probabilities of rows with these means and first steps."""
        means = means + np.array([each.predict(rows, backend) for each in self.updates] or 0.0)
        spreading = log_fractions(steps @ self.masses) * (1 - self.models[0].missing(rows))
        chances = self.stacking(np.array([*means, spreading]))
        odds, weights = np.zeros((len(rows), 1)), self.calibration.class_weights
        if self.labelled_range and self.unreached is not None:
            # No held-out label speaks for these rows. The odds are that the labels say nothing.
            odds[:, 0] = mean_step(steps) @ self.unreached + self.labelled_range.excess(rows)
        chances = chances * weights + odds * self.ignorance
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))


class EnsemblePredictor(ProcessPredictor):
    """Stacks Gaussian processes and label spreading, all under the learned metrics.

    This is the default predictor for classes. The processes and the calibration map are those of
    the pilot `kernel`. What a loss or a graph has changed in the metrics changes their length
    scales. After another pilot, or in a basis that mixes the features, this predictor fits the
    processes itself, in the basis.

    Formula:
        q = softmax(a1 * first + a2 * second + (a1 + a2) * weight * (regional - first)
                    + a3 * log(spread labels) + a4 * log(class frequencies))
        p = q, mixed with the class frequencies and with equal chances

    Attributes:
        n_neighbors: How many neighbours a step of the spreading chooses among.
        n_steps: The mean length of its walks. None makes them longer when labels are few.
        direction: Whose metric finds the neighbours, as in the predictor `knn`. None is the
            mean of all the metrics, and `"query"` if the loss has constraints. With your own
            affinity it is `"reference"`, so that new rows need not bring theirs.
        ridge: The noise variance of the processes. None keeps the pilot's.
    """

    n_neighbors: Count = 10
    n_steps: Count | None = None
    direction: Direction | None = None
    capabilities = Capabilities(uses={"labels", "weights", "guess"})

    def transduce(self, field: MetricField, data: Data) -> tuple[Ensemble, Floats]:
        direction = self.direction or (None if data.affinity is None else "reference")
        y, backend = data.y, data.backend
        locally = direction != "reference"
        guess, processes, data, on_points = self._under(field, data, locally=locally)
        left_out = vouched(guess.probabilities[data.labeled], data, on_points)
        calibration = Calibration(left_out=left_out, class_weights=class_weights(data))
        data, model = discounted(data, guess.state.discounts), _model(processes)
        means = model.without_imputed(processes.means, data.features) + processes.correction
        targets = np.eye(n_classes := y.max() + 1)[y] - model.frequencies
        order = stops(field.points, self._degree(field), y)
        measure = direction or ("query" if data.constrained else mean_metric(field, order))
        steps = self._steps(field, order, field.as_queries(backend), measure)
        masses = spread(steps, data, self.n_steps or walk_length(y))
        # These neighbours were chosen with all labels, so they may change answers but add no
        # confidence to the cross-fitted model's. No labelled row steps to itself here.
        some = np.arange(0, len(y), 1 + len(y) // _SAMPLE)
        others = steps[some] @ masses - (steps.diagonal() * (y >= 0))[some, None] * masses[some]
        spreading = log_fractions(others.clip(0)) * (1 - model.missing(data.features[some]))
        confidence = guess.probabilities[some].max(axis=1).mean()
        scores = np.array([*means[:, some], spreading])
        stacking = _tempered(guess.state.stacking, scores, confidence)
        state = Ensemble(
            models=[model], updates=processes.updates(data, targets, label_weights(data)),
            ignorance=np.full(n_classes, 1 / n_classes), on_points=on_points, stacking=stacking,
            measure=measure, calibration=calibration, order=order, local=processes.local,
            labelled_range=LabelledRange.of(data, guess.relevance), unreached=guess.state.unreached,
            masses=masses,
        )  # fmt: skip
        if len(y) > _LONG:
            cells = [each.cells(data.features, backend) for each in processes.regressions]
            if state.local:
                cells.append(state.local.cells(data.features, lambda: field, backend))
            state = replace(state, cells=np.array(cells))
        unlabeled = np.flatnonzero(y < 0)

        def answer(span: slice) -> Floats:
            rows = unlabeled[span]
            scores = state.scores(data.features[rows], means[:, rows], steps[rows], backend)
            return settle_by_nearest(scores, field.points[rows], field, y, backend)

        return state, by_spans(answer, len(unlabeled), field.points.shape[1])

    def scores(self, field: MetricField, y: Ints, queries: Queries, state: Ensemble) -> Floats:
        rows, backend = inputs(queries, state.on_points), queries.backend
        steps = self._steps(field, state.order, queries, state.measure)
        cells = None if state.cells is None else np.array([_vote(steps, c) for c in state.cells])
        means = state.models[0].means(rows, backend, cells)
        means += sum(model.means(rows, backend) for model in state.models[1:])
        if local := state.local:
            last = local.cells(rows, queries.field, backend) if cells is None else cells[-1]
            means += local.correction(means, rows, last, backend)
        scores = state.scores(rows, means, steps, backend)
        return settle_by_nearest(scores, queries.points, field, y, backend)

    def _fit(self, data: Data, before: Any = None, factors: Floats | None = None) -> Guess:
        settings = self.ridge, self.n_neighbors, self.n_steps
        return guess_classes(data, *settings, before, factors, regional=bool(before))

    def _agrees(self, state: State) -> bool:
        return super()._agrees(state) and state.spreading == (self.n_neighbors, self.n_steps)

    def _steps(
        self, field: MetricField, order: Ints, queries: Queries, measure: Direction | Projection
    ) -> Sparse:
        k, count = self._degree(field), len(field.points)
        if isinstance(measure, str):
            return steps_to(*nearest(field, order, queries, k, measure), count)
        points = remembered(measure, "stops", lambda: measure(field.points)[order], field)
        index = kept_index(measure, points, queries.backend)
        neighbors, squares = index.nearest(measure(queries.points), k)
        return steps_to(order[neighbors], squares, count)

    def _degree(self, field: MetricField) -> int:
        return min(self.n_neighbors + 1, len(field.points))  # a fitted row finds itself first


def _vote(steps: Sparse, cells: Ints) -> Ints:
    """Return the cell that each row's steps most often lead to."""
    theirs, weights = (x.reshape(steps.shape[0], -1) for x in (cells[steps.indices], steps.data))
    votes = np.einsum("ijk,ik->ij", theirs[:, :, None] == theirs[:, None], weights)
    return np.asarray(theirs[np.arange(len(theirs)), votes.argmax(axis=1)])

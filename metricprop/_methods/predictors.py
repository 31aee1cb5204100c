"""The predictors that let labelled rows vote, and how all predictors settle ties."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy.special import expit

from metricprop._methods.calibration import label_weights
from metricprop._methods.extrapolation import Trend, normal_deviation
from metricprop._methods.geometry.bases import plain_scales
from metricprop._methods.geometry.ties import even_sample, line_up, nearest
from metricprop._methods.holdout import hold_out
from metricprop._runtime.arrays import Floats, Ints, Mask, blocks
from metricprop._runtime.checks import Count
from metricprop.interfaces import (
    Backend,
    Capabilities,
    Data,
    Direction,
    MetricField,
    Predictor,
    Queries,
    Record,
)

WEIGHTED = Capabilities(uses={"labels", "weights"})
_NUDGE = 1e-9  # far above rounding, and far below any real difference of votes
_SIZES = (5, 10, 20, 40)  # from the papers' vote up, by doubling
_SAMPLE = 1_000  # enough left-out rows to tell errors apart by a hundredth
_NEWTON_STEPS = 25  # a step at most doubles a line, and none is steeper than a few thousand
_FAINT = 1e-6  # too little to outweigh any real vote
_RIDGE = 1e-2  # a voter may separate its class perfectly


class Transductive(Predictor):
    """A predictor that scores the fitted rows as it learns, and so does both in `transduce`."""

    def prepare(self, field: MetricField, data: Data) -> Any:
        return self.transduce(field, data)[0]


def tally(labels: Ints, votes: Floats, n_classes: int) -> Floats:
    """Sum the votes by class. Neighbours come nearest first, and the nearest settles a tie."""
    cells = (np.arange(len(labels))[:, None] * n_classes + labels).ravel()
    scores = np.bincount(cells, votes.ravel(), len(labels) * n_classes).reshape(-1, n_classes)
    return settle_ties(scores.astype(np.float64), labels)


def leading(scores: Floats) -> Mask:
    """Say which scores equal their row's best, up to rounding."""
    return np.asarray(scores >= scores.max(axis=1, keepdims=True) * (1 - _NUDGE / 2))


def settle_ties(scores: Floats, labels: Ints) -> Floats:
    """Nudge ahead, in place, the leading class that comes first in each row of `labels`."""
    leaders = leading(scores)
    tied = np.flatnonzero(leaders.sum(axis=1) > 1)
    first = leaders[tied[:, None], labels[tied]].argmax(axis=1)
    scores[tied, labels[tied, first]] = scores[tied].max(axis=1) * (1 + _NUDGE)
    return scores


def settle_by_nearest(
    scores: Floats, points: Floats, field: MetricField, y: Ints, backend: Backend
) -> Floats:
    """Settle ties, in place, for the class of the nearest labelled row in city blocks."""
    tied, labeled = np.flatnonzero(leading(scores).sum(axis=1) > 1), np.flatnonzero(y >= 0)
    for rows in map(tied.take, blocks(len(tied), len(labeled))):
        order = np.argsort(backend.cityblock(points[rows], field.points[labeled]), kind="stable")
        scores[rows] = settle_ties(scores[rows], y[labeled][order])
    return scores


@dataclass(frozen=True, kw_only=True, eq=False)
class Voters(Record):
    """The labelled rows in the order that settles ties, of which `size` vote on a query.

    Attributes:
        unit: The factor that makes their spread a standard deviation.
    """

    rows: Ints
    size: int
    weights: Floats
    targets: Floats | None = None
    errors: Floats | None = None
    trend: Trend | None = None
    unit: float = 1.0

    def mean(self, found: Ints, votes: Floats) -> Floats:
        """Return the voters' mean target, and as its spread theirs with a little of everyone's."""
        assert self.targets is not None
        theirs, everyone = self.targets[found], self.targets[self.rows]
        means = np.average(theirs, axis=1, weights=votes * self.weights[found])
        spreads = np.abs(theirs - means[:, None]).mean(axis=1) + everyone.std() / found.shape[1]
        return np.column_stack([means, self.unit * spreads])


class KnnPredictor(Predictor):
    """Lets the nearest labelled rows vote, or takes the mean of their targets.

    Formula:
        score_c = sum of vote_j over the n_neighbors nearest labelled rows j of class c
        vote_j  = 1, or by distance 1 / (D_j + D_farthest / 10)^2, in squared distances D

    Attributes:
        n_neighbors: How many vote. None picks 5, 10, 20 or 40 by leave-one-out.
        weights: `"uniform"` for equal votes, or `"distance"`.
        direction: Whose metric measures: the `"query"`'s, the labelled `"reference"` row's, or
            the `"symmetric"` mean of both.
    """

    n_neighbors: Count | None = None
    weights: Literal["uniform", "distance"] = "distance"
    direction: Direction = "reference"
    capabilities = Capabilities(uses={"labels", "targets", "weights"})

    def prepare(self, field: MetricField, data: Data) -> Voters:
        points, y = field.points[data.labeled], data.y[data.labeled]
        size = min(self.n_neighbors or self._best_size(points, y, data.backend), len(y))
        weights = np.ones(len(data.y)) if data.sample_weight is None else data.sample_weight
        voters = Voters(rows=data.labeled[line_up(points, size, y)], size=size, weights=weights)
        if data.targets is None:
            return voters
        voters = replace(voters, targets=np.nan_to_num(data.targets))
        # Only the unit of the deviations is found here. The estimator's cross-validation gives the
        # errors, since the metrics and the basis have seen every target.
        found, squares = hold_out(data).neighbors(points, size, data.backend)
        values, deviations = voters.mean(data.labeled[found], self._votes(squares)).T
        errors = (data.targets[data.labeled] - values) / np.where(deviations > 0, deviations, 1.0)
        trend = Trend.of(data, plain_scales(data.features))
        return replace(voters, trend=trend, unit=normal_deviation(errors) or 1.0)

    def scores(self, field: MetricField, y: Ints, queries: Queries, state: Voters) -> Floats:
        found, distances = nearest(field, state.rows, queries, state.size, self.direction)
        if state.targets is None:
            return tally(y[found], state.weights[found] * self._votes(distances), y.max() + 1)
        values, spreads = state.mean(found, self._votes(distances)).T
        if state.trend and queries.features is not None:
            spreads = state.trend.widened(spreads, queries.features, values)
        return np.column_stack([values, spreads])

    def errors(self, state: Voters) -> Floats | None:
        return state.errors

    def _votes(self, distances: Floats) -> Floats:
        if self.weights == "uniform":
            return np.ones_like(distances)
        last = distances[:, -1:]
        return 1 / (distances / np.where(last > 0, last, 1.0) + 0.1) ** 2

    def _best_size(self, points: Floats, y: Ints, backend: Backend) -> int:
        # By plain distance: the learned metrics have seen the label that is left out.
        if len(points) <= _SIZES[0]:
            return _SIZES[0]
        order = line_up(points, len(y), y)
        points, y, sample = points[order], y[order], even_sample(points[order], _SAMPLE)
        k = min(_SIZES[-1], len(points) - 1)
        found, distances = backend.index(points).nearest(points[sample], k, exclude=sample)

        def squared_error(size: int) -> float:
            scores = tally(y[found[:, :size]], self._votes(distances[:, :size]), y.max() + 1)
            truth = y[sample, None] == np.arange(scores.shape[1])
            return float(np.square(scores / scores.sum(axis=1, keepdims=True) - truth).sum())

        return min(_SIZES, key=squared_error)


@dataclass(frozen=True, kw_only=True, eq=False)
class Lines(Record):
    """For each labelled row: its intercept and slope, its class's share, and its weight."""

    coefficients: Floats
    shares: Floats
    weights: Floats


class CalibratedVote(Predictor):
    """Lets every labelled row vote by its own estimate that the query is of its class.

    This is the predictor of Frome's methods, for metrics whose scales cannot be compared. Each
    labelled row j fits a logistic regression from its distances to "same class". The class's share
    of the labels is subtracted, or the largest class would win nearly every vote.

    Formula:
        score_c = sum over labelled j of class c of max(0, sigmoid(a_j + b_j D_j(x)) - share_c)
    """

    capabilities = WEIGHTED

    def prepare(self, field: MetricField, data: Data) -> Lines:
        voters, y = field.take(data.labeled), data.y[data.labeled]
        trusted = label_weights(data)[data.labeled]
        lines = [
            _logistic_lines(
                voters.take(rows).pairwise(voters.as_queries(data.backend), "reference").T,
                alike=y[rows, None] == y,
                counted=(rows[:, None] != np.arange(len(y))) * trusted,
            )
            for rows in blocks(len(y), 8 * len(y))
        ]
        given = data.sample_weight
        weights = np.ones(len(y)) if given is None else given[data.labeled]
        shares = np.bincount(y)[y] / len(y)
        return Lines(coefficients=np.concatenate(lines), shares=shares, weights=weights)

    def scores(self, field: MetricField, y: Ints, queries: Queries, state: Lines) -> Floats:
        labeled = np.flatnonzero(y >= 0)
        voters, (intercepts, slopes) = field.take(labeled), state.coefficients.T
        scores = np.empty((len(queries.points), y.max() + 1))
        for rows in blocks(len(scores), len(labeled)):
            distances = voters.pairwise(queries.take(rows), "reference")
            chances = np.maximum(expit(intercepts + slopes * distances), 1e-290)
            # Where no chance exceeds its share, the chances decide.
            votes = np.maximum(chances - state.shares, _FAINT * chances) * state.weights
            order = np.argsort(distances, axis=1, kind="stable")
            votes = np.take_along_axis(votes, order, axis=1)
            scores[rows] = tally(y[labeled][order], votes, scores.shape[1])
        return scores


def _logistic_lines(distances: Floats, *, alike: Mask, counted: Floats) -> Floats:
    """Fit one intercept and slope for each row of distances, all at once, by Newton's method."""
    unit = distances.mean(axis=1, keepdims=True)
    unit[unit == 0] = 1.0
    design = np.stack([np.ones_like(distances), distances / unit], axis=1)
    lines = np.zeros((len(distances), 2, 1))
    for _ in range(_NEWTON_STEPS):
        chance = expit((design * lines).sum(axis=1))
        gradient = design @ (counted * (chance - alike))[..., None] + _RIDGE * lines
        hessian = design * (counted * chance * (1 - chance))[:, None] @ design.transpose(0, 2, 1)
        step = np.linalg.solve(hessian + _RIDGE * np.eye(2), gradient)
        # Far from the optimum a full step can overshoot, so it may at most double the line.
        reach = 2 + np.abs(lines).max(axis=1, keepdims=True)
        lines -= step / np.maximum(1, np.abs(step).max(axis=1, keepdims=True) / reach)
        if np.abs(step).max() < 1e-8:
            break
    return np.column_stack([lines[:, 0, 0], lines[:, 1, 0] / unit[:, 0]])

"""Frome's predictor, for metrics whose scales cannot be compared."""

from dataclasses import dataclass
from typing import final

import numpy as np
from scipy.special import expit

from metricprop._methods.pilot.weights import trust
from metricprop._methods.predictors.vote import WEIGHTED, tally
from metricprop._runtime.blocks import blocks
from metricprop.interfaces import Data, Floats, Ints, Mask, MetricField, Predictor, Queries, Record

_NEWTON_STEPS = 25  # a step at most doubles a line, and none is steeper than a few thousand
_FAINT = 1e-6  # too little to outweigh any real vote
_RIDGE = 1e-2  # a voter may separate its class perfectly


@dataclass(frozen=True, kw_only=True, eq=False)
class Lines(Record):
    """For each labelled row: its intercept and slope, its class's share, and its weight."""

    coefficients: Floats
    shares: Floats
    weights: Floats


@final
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
        trusted = trust(data)[data.labeled]
        lines = [
            _logistic_lines(
                voters.take(rows).pairwise(voters.as_queries(data.backend), "reference").T,
                alike=y[rows, None] == y,
                counted=(rows[:, None] != np.arange(len(y))) * trusted,
            )
            for rows in blocks(len(y), 8 * len(y))
        ]
        weights = (
            np.ones(len(y)) if data.sample_weight is None else data.sample_weight[data.labeled]
        )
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
            scores[rows] = tally(
                y[labeled][order], np.take_along_axis(votes, order, axis=1), scores.shape[1]
            )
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

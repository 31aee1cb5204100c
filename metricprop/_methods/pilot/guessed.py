"""What the predictors that make a guess share. They work on features, and a field has points."""

from dataclasses import replace

import numpy as np

from metricprop._methods.geometry.scales import plain_scales
from metricprop._runtime.arrays import Floats, State
from metricprop.interfaces import Data, MetricField, Predictor

_RARE = 0.15  # of the rows: a category of up to six even values is left as it is
_FEW_LABELS = 30  # with this many, a factor is its own root


def damping(X: Floats, n_labels: int) -> Floats:
    """Return factors below 1 for rare indicators, such as the many values of a batch code.

    At full scale each value would make an island of its rows, sure of whichever label is on it.
    The factors rise to 1 as the labels become enough to judge such a feature.
    """
    highest = (X.max(axis=0) == X).mean(axis=0)
    rare = (plain_scales(X) < 1) & (highest < 1)
    factors = np.where(rare, np.minimum(np.minimum(highest, 1 - highest) / _RARE, 1), 1.0)
    return np.asarray(factors ** (_FEW_LABELS / (_FEW_LABELS + n_labels)))


def relevance(X: Floats, rates: Floats, start: Floats, n_labels: int) -> Floats:
    """Return the features' scales for a basis: between the learned rates and where they began."""
    # With few labels for each feature, both scalings are mostly noise, which would spoil a graph.
    plain, faith = plain_scales(X) * damping(X, n_labels), n_labels / (n_labels + X.shape[1] / 2)
    scales = plain * (np.sqrt(rates * start) / plain) ** faith
    # Rounded, or noise in the last digits would choose among equally near neighbours.
    return np.asarray(scales.astype(np.float32), np.float64)


def state(predictor: Predictor, field: MetricField, data: Data) -> State:
    """Return the state of the guess, with the way back from points to its features."""
    guess, width = data.guess, field.points.shape[1]
    if guess and guess.columns is not None and guess.factors is not None:
        return {**guess.state, "columns": guess.columns, "factors": guess.factors}
    # The user's own basis should count for the labels, so it gives the features.
    own = predictor.guess(replace(data, X=field.points)).state
    return {**own, "columns": np.arange(width), "factors": np.ones(width)}


def features(points: Floats, state: State) -> Floats:
    """Undo the basis, but for its offset, which no distance sees."""
    return np.asarray(points[:, state["columns"]] / state["factors"])

"""Each row's calibrated chance of being of each class."""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from metricprop._engine import FitResult
from metricprop._methods.pilot.label_noise import doubts
from metricprop._plugins.registry import create
from metricprop._runtime.arrays import Floats, State
from metricprop.interfaces import Data, MetricField, Queries

_judged: WeakKeyDictionary[MetricField, tuple[State, Floats]] = WeakKeyDictionary()


def class_chances(result: FitResult, new: Queries | None, scores: Floats) -> Floats:
    """Return the chances, given the model's own scores. A given label counts as evidence."""
    y = result.y
    if "left out" not in result.state:  # its scores may be mere votes
        judge = create("predictor", "ensemble", direction="reference")
        data, scores = Data(X=result.field.points, y=y, backend=result.backend), scores.copy()
        if result.field not in _judged:
            _judged[result.field] = judge.transduce(result.field, data)
        state, unlabeled = _judged[result.field]
        result = replace(result, predictor=judge, state=state, seen=None)
        if new is None:
            scores[y < 0] = unlabeled
        else:
            scores = result.predict(new)
    chances = _unweighted(result, scores)
    if new is None:
        left_out, given = result.state["left out"], y[y >= 0, None] == np.arange(y.max() + 1)
        doubt, others = doubts(left_out, y[y >= 0])[:, None], (left_out + 1e-300) * ~given
        chances[y >= 0] = np.where(given, 1 - doubt, doubt * others / others.sum(axis=1)[:, None])
    return chances


def _unweighted(result: FitResult, scores: Floats) -> Floats:
    """Return scores as probabilities. Class weights say what a mistake costs, not its chance."""
    scores = scores / result.state.get("class weights", 1.0)
    return np.asarray(scores / scores.sum(axis=1, keepdims=True))

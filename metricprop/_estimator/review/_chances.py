"""Each row's calibrated chance of being of each class."""

from weakref import WeakKeyDictionary

import numpy as np

from metricprop._engine import FitResult
from metricprop._methods.pilot.label_noise import doubts
from metricprop._plugins.registry import create
from metricprop._runtime.arrays import Floats
from metricprop.interfaces import Data, MetricField, Queries

# The fit of a judge is kept for as long as the field that it judges.
_judged: WeakKeyDictionary[MetricField, tuple[object, Floats]] = WeakKeyDictionary()


def class_chances(result: FitResult, new: Queries | None, scores: Floats) -> Floats:
    """Return the chances, given the model's own scores. A given label counts as evidence."""
    y, calibration = result.y, result.predictor.calibration(result.state)
    if calibration is None:  # its scores may be mere votes
        judge = create("predictor", "ensemble", direction="reference")
        if result.field not in _judged:
            data = Data(X=result.field.points, y=y, backend=result.backend)
            _judged[result.field] = judge.transduce(result.field, data)
        state, unlabeled = _judged[result.field]
        calibration, scores = judge.calibration(state), scores.copy()
        if new is None:
            scores[y < 0] = unlabeled
        else:
            scores = judge.scores(result.field, y, new, state)
    chances = scores / calibration.class_weights  # they say what a mistake costs, not its chance
    chances /= chances.sum(axis=1, keepdims=True)
    if new is None:
        left_out, given = calibration.left_out, y[y >= 0, None] == np.arange(y.max() + 1)
        doubt, others = doubts(left_out, y[y >= 0])[:, None], (left_out + 1e-300) * ~given
        chances[y >= 0] = np.where(given, 1 - doubt, doubt * others / others.sum(axis=1)[:, None])
    return chances

"""Each row's calibrated chance of being of each class."""

from typing import Any

import numpy as np

from metricprop._engine import FitResult
from metricprop._methods.pilot.label_noise import doubts
from metricprop._plugins.registry import create
from metricprop._runtime.arrays import Floats
from metricprop._runtime.memo import remembered
from metricprop.interfaces import Calibration, Data, Predictor, Queries


def calibration_of(result: FitResult, targets: Floats | None = None) -> Calibration:
    """Return the predictor's, or else that of a default predictor in the same basis."""
    if own := result.predictor.calibration(result.state):
        return own
    judge, state, _ = _judge(result, targets)
    found = judge.calibration(state)
    assert found is not None
    return found


def class_chances(result: FitResult, new: Queries | None, scores: Floats) -> Floats:
    """Return the chances, given the model's own scores. A given label counts as evidence."""
    y, calibration = result.y, calibration_of(result)
    if result.predictor.calibration(result.state) is None:  # its scores may be mere votes
        (judge, state, unlabeled), scores = _judge(result, None), scores.copy()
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


def _judge(result: FitResult, targets: Floats | None) -> tuple[Predictor, Any, Floats]:
    """Fit it once for a field."""

    def fit() -> tuple[Predictor, Any, Floats]:
        judge = create("predictor", "ensemble", direction="reference")
        judge = judge if targets is None else create("predictor", "gaussian-process")
        before = result.checkpoint if result.seen is None else None
        data = Data(
            X=result.field.points, y=result.y, targets=targets, backend=result.backend,
            groups=before.data.groups if before else None,
        )  # fmt: skip
        return judge, *judge.transduce(result.field, data)

    return remembered(result.field, "judge", fit)

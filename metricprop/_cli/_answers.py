"""A model's answers as a table's cells."""

from typing import Any

import numpy as np
import pandas as pd

from metricprop._estimator import MetricPropagation, MetricPropagationRegressor, fitted
from metricprop._io import Column
from metricprop._review import unweighted
from metricprop._typing import Floats

Added = dict[str, Column]

_DIGITS = 4  # of the targets' spread: far finer than any interval


def confidences(model: MetricPropagation, shares: Floats) -> Floats:
    """Return the chance that each row's likeliest label is right, as it is written."""
    chances = unweighted(fitted(model)[1], shares)
    return np.asarray(chances[np.arange(len(shares)), shares.argmax(axis=1)].round(4))


def predictions(
    model: MetricPropagation | MetricPropagationRegressor, X: pd.DataFrame, least: float
) -> Added:
    """Return the columns that `predict` adds."""
    if isinstance(model, MetricPropagationRegressor):
        ends = model.predict_interval(X)
        columns = rounded(model, ends.mean(axis=1), ends, X.index)
        return dict(zip(("prediction", "low", "high"), columns, strict=True))
    shares = model.predict_proba(X)
    labels = pd.Series(model.classes_[shares.argmax(axis=1)], X.index, dtype=object)
    confidence = pd.Series(confidences(model, shares), X.index)
    return {"prediction": labels.where(confidence >= least), "confidence": confidence}


def rounded(model: MetricPropagationRegressor, values: Any, ends: Any, rows: Any) -> list[Column]:
    """Return the values, lows and highs, without the digits that mean nothing."""
    columns = [pd.Series(column, rows) for column in (values, *ends.T)]
    if not (spread := np.ptp(np.quantile(model.transduction_, [0.25, 0.75]))):
        return columns
    places = _DIGITS - int(np.ceil(np.log10(spread)))
    return [column.map(lambda value: round(value, places)) for column in columns]

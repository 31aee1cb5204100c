"""A model's answers as a table's cells."""

from typing import Any

import numpy as np
import pandas as pd

from metricprop._cli._training import Training
from metricprop._estimator import MetricPropagation, MetricPropagationRegressor, fitted
from metricprop._io import Column, text_of
from metricprop._review import unweighted
from metricprop._typing import Floats

Added = dict[str, Column]

_DOUBT = 0.6
_DIGITS = 4  # of the targets' spread: far finer than any interval


def confidences(model: MetricPropagation, shares: Floats) -> Floats:
    """Return the chance that each row's likeliest label is right, as it is written."""
    chances = unweighted(fitted(model)[1], shares)
    return np.asarray(chances[np.arange(len(shares)), shares.argmax(axis=1)].round(4))


def filled_labels(
    model: MetricPropagation, data: Training, least: float
) -> tuple[Column, Added, str]:
    """Return the target's cells with the gaps filled, the columns to add, and a summary."""
    rows, unknown, cells = data.y.index, data.y.isna(), data.cells
    confidence = pd.Series(confidences(model, model.label_distributions_), rows)
    sure = unknown & (confidence >= least)
    # A label is filled in with a copy of a cell that has it, in the file's own spelling and type.
    given = data.y[~unknown].drop_duplicates()
    example = pd.Series(given.index, given.to_numpy())
    source = pd.Series(cells.index, cells.index)
    source[rows[sure]] = example[model.transduction_[sure]].to_numpy()
    doubtful = f"{(confidence < (least or _DOUBT)).sum():,} with a confidence below"
    rest = f"and left {doubtful} {least:g}" if least else f"{doubtful} {_DOUBT}"
    summary = f"Filled in {sure.sum():,} labels, {rest}."
    return cells.loc[source], {"confidence": confidence, "filled": sure}, summary


def filled_values(model: MetricPropagationRegressor, data: Training) -> tuple[Column, Added, str]:
    """Return the same for a regression."""
    unknown, cells = data.y.isna(), data.cells
    values, low, high = _rounded(model, model.transduction_, model.predict_interval(), data.y.index)
    filled: Any = values[unknown]
    if isinstance(cells.dtype, pd.StringDtype):
        filled = filled.map(text_of).astype(cells.dtype).str.replace(".", data.table.decimal or ".")
    else:
        cells = cells.astype(float if cells.dtype.kind in "iu" else object)
    cells = cells.mask(unknown.reindex(cells.index, fill_value=False), filled)
    ends = {"low": low.where(unknown, data.y), "high": high.where(unknown, data.y)}
    summary = f"Filled in {unknown.sum():,} values, each with a 90% interval."
    return cells, {**ends, "filled": unknown}, summary


def predictions(
    model: MetricPropagation | MetricPropagationRegressor, X: pd.DataFrame, least: float
) -> Added:
    """Return the columns that `predict` adds."""
    if isinstance(model, MetricPropagationRegressor):
        ends = model.predict_interval(X)
        columns = _rounded(model, ends.mean(axis=1), ends, X.index)
        return dict(zip(("prediction", "low", "high"), columns, strict=True))
    shares = model.predict_proba(X)
    labels = pd.Series(model.classes_[shares.argmax(axis=1)], X.index, dtype=object)
    confidence = pd.Series(confidences(model, shares), X.index)
    return {"prediction": labels.where(confidence >= least), "confidence": confidence}


def _rounded(model: MetricPropagationRegressor, values: Any, ends: Any, rows: Any) -> list[Column]:
    """Return the values, lows and highs, without the digits that mean nothing."""
    columns = [pd.Series(column, rows) for column in (values, *ends.T)]
    if not (spread := np.ptp(np.quantile(model.transduction_, [0.25, 0.75]))):
        return columns
    places = _DIGITS - int(np.ceil(np.log10(spread)))
    return [column.map(lambda value: round(value, places)) for column in columns]

"""A model's answers as a table's cells."""

from typing import Any

import numpy as np
import pandas as pd

from metricprop._cli._training import Training
from metricprop._estimator import MetricPropagation, MetricPropagationRegressor
from metricprop._io import Column, text_of

Added = dict[str, Column]

_DOUBT = 0.6
_DIGITS = 4  # of the targets' spread: far finer than any interval


def filled_labels(model: MetricPropagation, data: Training) -> tuple[Column, Added, str]:
    """Return the target's cells with the gaps filled, the columns to add, and a summary."""
    rows, unknown, cells = data.y.index, data.y.isna(), data.cells
    confidence = pd.Series(model.label_distributions_.max(axis=1), rows).round(4)
    # A label is filled in with a copy of a cell that has it, in the file's own spelling and type.
    given = data.y[~unknown].drop_duplicates()
    example = pd.Series(given.index, given.to_numpy())
    source = pd.Series(cells.index, cells.index)
    source[rows[unknown]] = example[model.transduction_[unknown]].to_numpy()
    doubtful = f"{(confidence < _DOUBT).sum():,} with a confidence below {_DOUBT}"
    summary = f"Filled in {unknown.sum():,} labels, {doubtful}."
    return cells.loc[source], {"confidence": confidence}, summary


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
    return cells, ends, f"Filled in {unknown.sum():,} values, each with a 90% interval."


def predictions(model: MetricPropagation | MetricPropagationRegressor, X: pd.DataFrame) -> Added:
    """Return the columns that `predict` adds."""
    if isinstance(model, MetricPropagationRegressor):
        ends = model.predict_interval(X)
        columns = _rounded(model, ends.mean(axis=1), ends, X.index)
        return dict(zip(("prediction", "low", "high"), columns, strict=True))
    shares = model.predict_proba(X)
    return {
        "prediction": pd.Series(model.classes_[shares.argmax(axis=1)], X.index, dtype=object),
        "confidence": pd.Series(shares.max(axis=1), X.index).round(4),
    }


def _rounded(model: MetricPropagationRegressor, values: Any, ends: Any, rows: Any) -> list[Column]:
    """Return the values, lows and highs, without the digits that mean nothing."""
    columns = [pd.Series(column, rows) for column in (values, *ends.T)]
    if not (spread := np.ptp(np.quantile(model.transduction_, [0.25, 0.75]))):
        return columns
    places = _DIGITS - int(np.ceil(np.log10(spread)))
    return [column.map(lambda value: round(value, places)) for column in columns]

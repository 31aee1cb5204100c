"""A table's target with its gaps filled, in the file's own spelling and type."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from metricprop._cli._answers import Added, confidences, rounded
from metricprop._cli._earlier import guessed, label_columns
from metricprop._cli._flags import Columns
from metricprop._cli._targets import written_targets
from metricprop._cli._training import Training, as_training
from metricprop._estimator import MetricPropagation, MetricPropagationRegressor, Model
from metricprop._io import (
    Cells,
    as_objects,
    decimal_mark,
    is_text,
    note,
    text_of,
    values,
)
from metricprop._writing import changed

_DOUBT = 0.6
_AMOUNT = re.compile(r"([$€£¥₹] ?)?[\d.,]+( ?[^\d.,()-]+)?")


class Filling(NamedTuple):
    """The target's new cells, the columns to add by what they hold, and a summary."""

    cells: Cells
    added: Added
    summary: str


def fill(model: Model, data: Training, least: float) -> Filling:
    """Fill in the fitted rows' values, or those labels that have the least confidence or more."""
    if isinstance(model, MetricPropagation):
        return _labels(model, data, least)
    return _values(model, data)


def fit_with_corrections(model: Model, data: Training, columns: Columns) -> Training:
    """Fit, and if some earlier guesses turn out to be typed over, fit again with those as given."""
    model.fit(data.X, data.y)
    table, marks = data.table, guessed(data.table, data.target)
    if not marks.any():
        return data
    filling, names = fill(model, data, 0.0), label_columns(table, data.target)
    old = written_targets(table, columns)
    new = written_targets(changed(table, {data.target: filling.cells}), columns)
    other = marks & old.notna() & (old != new)
    # A model that is exactly as sure as before has guessed as before: the change is the user's.
    kinds = (names.keys() & filling.added.keys()) - {"filled"}
    stored = values(table, [names[kind] for kind in kinds])
    same = [stored[names[kind]] == filling.added[kind] for kind in kinds]
    typed = other & (bool(kinds) and np.all(same, axis=0))
    if (revised := other & ~typed).any():
        note(
            f"Earlier guesses that were revised: {revised.sum():,}, first row {revised.idxmax()}. "
            f"To keep one, clear its cell in {names['filled']!r}."
        )
    if not typed.any():
        return data
    note(
        f"Guesses that you typed over count as given: {typed.sum():,}, first row {typed.idxmax()}."
    )
    cleared = (marks & ~typed).reindex(table.rows, fill_value=False).to_numpy(object)
    data = as_training(changed(table, {names["filled"]: cleared}), columns)
    model.fit(data.X, data.y)
    return data


def _labels(model: MetricPropagation, data: Training, least: float) -> Filling:
    table, unknown = data.table, data.y.isna()
    confidence = pd.Series(confidences(model, model.label_distributions_), data.y.index)
    sure = unknown & (confidence >= least)
    # A label is filled in with a copy of a cell that has it.
    places = pd.Series(np.arange(len(table.rows)), table.rows)
    given = data.y[~unknown].drop_duplicates()
    example = pd.Series(places[given.index].to_numpy(), given.to_numpy())
    places[data.y.index[guessed(table, data.target)]] = -1
    places[data.y.index[sure]] = example[model.transduction_[sure]].to_numpy()
    doubtful = f"{(confidence < (least or _DOUBT)).sum():,} with a confidence below"
    rest = f"and left {doubtful} {least:g}" if least else f"{doubtful} {_DOUBT}"
    summary = f"Filled in {sure.sum():,} labels, {rest}."
    cells, taken = data.cells, places.to_numpy()
    if isinstance(cells, np.ndarray):
        cells = np.concatenate([cells, np.array([""], object)])[taken]
    else:
        cells = cells.take(pa.array(taken, mask=taken < 0))
    return Filling(cells, {"confidence": confidence, "filled": sure}, summary)


def _values(model: MetricPropagationRegressor, data: Training) -> Filling:
    unknown, old = data.y.isna(), data.cells
    numbers, low, high = rounded(model, model.transduction_, model.predict_interval(), data.y.index)
    numbers, cells = numbers[unknown], np.array(as_objects(old), object)
    places = data.table.rows.get_indexer(numbers.index)
    if isinstance(old, np.ndarray):
        cells[places] = numbers.tolist()
    elif is_text(old):
        example = _AMOUNT.fullmatch(data.text(int(np.argmax(data.y)), data.target))
        before, after = example.groups("") if example else ("", "")
        mark = decimal_mark(data.table) or "."
        cells[places] = [before + text_of(n).replace(".", mark) + after for n in numbers]
        cells = pa.chunked_array([cells], old.type)
    else:
        cells[places] = numbers.tolist()
        kind = old.type if pa.types.is_floating(old.type) else pa.float64()
        cells = pa.chunked_array([pa.array(cells.astype(float), from_pandas=True)]).cast(kind)
    ends = {"low": low.where(unknown, data.y), "high": high.where(unknown, data.y)}
    summary = f"Filled in {unknown.sum():,} values, each with a 90% interval."
    return Filling(cells, {**ends, "filled": unknown}, summary)

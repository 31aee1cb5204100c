"""A model's answers as a table's cells, in the file's own spelling and type."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from metricprop._encode import Values, plain_amounts, text_of
from metricprop._estimator import MetricPropagation, Model, guesses
from metricprop._runtime.arrays import Ints
from metricprop.labelling._arguments import Columns
from metricprop.labelling._earlier import Earlier, named, texts
from metricprop.labelling._training import Training, features, given_targets
from metricprop.labelling.files import (
    Cells,
    Table,
    as_objects,
    decimal_mark,
    decoded,
    is_text,
    of_one_type,
    taken,
)

_DOUBT = 0.6
_DIGITS = 4  # of a confidence, or of the targets' spread: far finer than any interval
_AMOUNT = re.compile(r"([$€£¥₹] ?)?[\d.,]+( ?[^\d.,()-]+)?")


class Answered(NamedTuple):
    """Columns that take the place of their namesakes or are added, and counts of their rows."""

    columns: Mapping[str, Cells]
    answered: int = 0
    unsure: int = 0


Answer = Callable[[Model, Table], Answered]


def answers(model: Model, X: pd.DataFrame | None = None) -> pd.DataFrame:
    """Return a `prediction` for new rows or the fitted ones, and `confidence` or `low` and `high`.

    A class is given by its position among the model's.
    """
    if isinstance(model, MetricPropagation):
        codes, confidence = guesses(model, X)
        return pd.DataFrame({"prediction": codes, "confidence": confidence.round(_DIGITS)})
    ends = model.predict_interval(X)
    values = model.transduction_ if X is None else model.predict(X)
    return pd.DataFrame({"prediction": values, "low": ends[:, 0], "high": ends[:, 1]})


def predicted(least: float, model: Model, table: Table) -> Answered:
    """Return the columns that `predict` adds."""
    found, unsure = _written(model, table, table.data_rows, least, fitted=False)
    added = cells(table, found)
    if isinstance(model, MetricPropagation):
        classes = of_one_type(model.classes_.astype(object))
        added["prediction"] = taken(classes, _places(table, found["prediction"]))
    return Answered(named(table, added, {}), found["prediction"].count(), unsure)


class Filler:
    """Fills in the target of the fitted table or of a batch, and adds the columns of `label`.

    Attributes:
        examples: A given cell of each class, or the largest given amount. A filled cell is like it.
    """

    def __init__(self, model: Model, data: Training, columns: Columns, least: float) -> None:
        given, self.decimal = data.table.data[data.target], decimal_mark(data.table) or "."
        if isinstance(model, MetricPropagation):
            first = {label: row for row, label in reversed([*enumerate(data.y)])}
            own = given.take([first[label] for label in model.classes_])
        else:  # one such as 2k, which is not in the column's unit, is no example
            in_unit = plain_amounts(texts(data.table, data.target), self.decimal) == data.y
            own = given.take([int(np.lexsort((data.y, in_unit, data.y.notna()))[-1])])
            self._in_unit = in_unit.any()
        self.examples = own if data.table.whole else decoded(own)  # files differ in their codes
        self.columns, self.least = columns, least

    def __call__(self, model: Model, table: Table) -> Answered:
        target = table.find(self.columns.target)
        given, guessed = given_targets(table, self.columns)
        rows = given.index[given.isna()]
        found, unsure = _written(model, table, rows, self.least, fitted=table.whole)
        guess, new = found.pop("prediction").dropna(), self.examples
        if isinstance(model, MetricPropagation):
            found = found.reindex(given.index, fill_value=1.0)
        else:
            found = found.reindex(given.index).apply(pd.Series.fillna, value=given.astype(float))
            new, guess = self._amounts(guess), pd.Series(np.arange(len(guess)), guess.index)
        places = pd.Series(np.arange(len(table.rows)), table.rows, float)
        places[guessed.index[guessed]] = np.nan
        places[guess.index] = len(places) + guess
        added = cells(table, found.assign(filled=found.index.isin(guess.index)))
        added["filled_with"] = taken(new, _places(table, guess))
        earlier = Earlier(table, target)
        added = named(table, earlier.with_checksums(added), earlier.names, f"{target}_")
        filled = taken(_joined(table.cells[target], new), _places(table, places))
        return Answered({target: filled, **added}, len(guess), unsure)

    def _amounts(self, numbers: Values) -> Cells:
        if isinstance(self.examples, np.ndarray):
            return np.array(numbers.tolist(), object)
        kind = self.examples.type
        if not is_text(self.examples):
            exact = not pa.types.is_floating(kind)
            return pa.chunked_array([numbers.to_numpy(float)]).cast(pa.float64() if exact else kind)
        example = _AMOUNT.fullmatch(as_objects(self.examples)[0].strip())
        before, after = example.groups("") if example and self._in_unit else ("", "")
        texts = [before + text_of(n).replace(".", self.decimal) + after for n in numbers]
        return pa.chunked_array([texts], kind)


def cells(table: Table, frame: pd.DataFrame) -> dict[str, Cells]:
    """Return a frame's columns as cells for all of a table's rows."""
    found = {}
    for name in frame.columns:
        gap = False if frame[name].dtype == bool else None
        own = frame[name].reindex(table.rows, fill_value=gap)
        found[name] = own.to_numpy() if own.dtype == object else pa.chunked_array([pa.array(own)])
    return found


def _written(
    model: Model, table: Table, rows: "pd.Index[int]", least: float, *, fitted: bool
) -> tuple[pd.DataFrame, int]:
    """Return some rows' `answers` as they are written, and how many of them are unsure."""
    if fitted:
        found = answers(model).set_axis(table.data_rows).loc[rows]
    elif len(rows):
        found = answers(model, features(table, model).loc[rows]).set_axis(rows)
    else:
        more = ["confidence"] if isinstance(model, MetricPropagation) else ["low", "high"]
        found = pd.DataFrame(columns=["prediction", *more], index=rows, dtype=float)
    if isinstance(model, MetricPropagation):
        sure = found["prediction"].where(found["confidence"] >= least)
        return found.assign(prediction=sure), int((found["confidence"] < (least or _DOUBT)).sum())
    if spread := np.ptp(np.quantile(model.transduction_, [0.25, 0.75])):
        found = found.map(_rounded, places=_DIGITS - int(np.ceil(np.log10(spread))))
    unbounded = np.isinf(found := found.astype(float))
    return found.mask(unbounded), int(unbounded.any(axis=1).sum())


def summary(model: Model, answered: int, unsure: int, least: float) -> str:
    """Say how many rows got an answer, and how sure."""
    if not isinstance(model, MetricPropagation):
        rest = "but the labels are too few to bound a" if unsure else "each with a"
        return f"{answered:,} values, {rest} 90% interval."
    rest = f"{'and left ' * bool(least)}{unsure:,} with a confidence below {least or _DOUBT:g}"
    return f"{answered:,} labels, {rest}."


def _joined(own: Any, new: Any) -> Cells:
    if isinstance(own, np.ndarray):
        return np.concatenate([own, new])
    if own.null_count == len(own):  # a file without labels may give them any type
        own = pa.chunked_array([pa.nulls(len(own))])
    return pa.chunked_array([*own.cast(new.type).chunks, *new.chunks], new.type)


def _places(table: Table, places: Values) -> Ints:
    """Return positions for all of a table's rows, with -1 for those that have none."""
    return places.reindex(table.rows).fillna(-1).to_numpy(np.intp)


def _rounded(value: float, places: int) -> float:
    """Round, but to two significant digits at least, so that a small amount does not become 0."""
    return float(f"{value:.2g}") if abs(value) < 10.0 ** (1 - places) else round(value, places)

"""A column's cells as numbers, times, texts or vectors. Text is spelled as a file's may be."""

from typing import Any

import numpy as np
import pandas as pd

from metricprop._runtime.arrays import Floats, Ints
from metricprop._runtime.errors import InputError
from metricprop._tables.read import Column as Values
from metricprop._tables.read import Dates, may_be_gap, read_numbers

NUMERIC = "integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"
DATES = "datetime64", "datetime", "date", "period"
_TRUTHS = {"true": "1", "false": "0"}


class _CellError(InputError, TypeError):
    """A cell that holds a dict or the like; scikit-learn expects a TypeError."""


def distinct(name: str, values: Values) -> tuple[Ints, list[str]]:
    """Return the text of each distinct value, and each cell's position among them or -1."""
    try:
        codes, found = pd.factorize(values)
    except (TypeError, NotImplementedError):
        raise _CellError(
            f"The column {name!r} has a list, a dict or the like in a cell, where the argument "
            "must be a string or a number, or a list of equally many numbers in every row. "
            "Spread it over several columns, join it into text, or drop it."
        ) from None
    whole = (int(v) if isinstance(v, float) and v.is_integer() else v for v in found.tolist())
    texts = [str(value).strip() for value in whole]
    kept = np.array([*map(bool, texts), False])  # the last stands for the code -1
    return np.where(kept, np.cumsum(kept) - 1, -1)[codes], list(filter(None, texts))


def spelled_numbers(texts: list[str], decimal: str) -> Floats:
    """Return NaN for each text that is no number."""
    plain = pd.to_numeric(pd.Series(texts, dtype=object), errors="coerce").to_numpy(float)
    if decimal == "." and not np.isnan(plain).any():
        return np.array(texts, float)  # pandas may round the last digit otherwise
    return read_numbers([_TRUTHS.get(text.lower(), text) for text in texts], decimal).values


def numbers(values: Values, decimal: str = ".") -> Floats:
    """Return NaN for a gap, and raise a ValueError for what is no number."""
    inferred = pd.api.types.infer_dtype(values)
    if inferred in DATES:
        raise TypeError(f"it has {inferred} values")
    if inferred.startswith("timedelta"):
        values = pd.to_timedelta(values).dt.total_seconds()
    if values.dtype.kind in "biuf":
        return values.to_numpy(np.float64, na_value=np.nan)
    if inferred in NUMERIC:
        return np.array(values.astype(object).where(values.notna(), np.nan), np.float64)
    codes, texts = distinct(str(values.name), values)
    found = spelled_numbers(texts, decimal)
    _refuse_others(texts, np.isnan(found))
    return np.append(found, np.nan)[codes]


def times(values: Values, day_first: bool | None) -> Values:
    """Return times in UTC, and raise a ValueError for what is none."""
    if isinstance(values.dtype, pd.PeriodDtype):
        values = pd.Series(values.dt.to_timestamp())
    if (inferred := pd.api.types.infer_dtype(values)) in NUMERIC:
        raise TypeError(f"it has {inferred} values")
    if inferred == "date":  # pandas 2 would stop at the year 1677.
        days = values.astype(object).where(values.notna(), None)
        values = pd.Series(np.array(days, dtype="datetime64[us]"))
    try:
        found: Any = pd.to_datetime(values, utc=True, format="ISO8601")
    except ValueError:
        codes, texts = distinct(str(values.name), values)
        written = Dates(texts, lambda place: repr(texts[place]))
        dates = written.read(written.style((day_first, None), (None, None)))
        _refuse_others(texts, np.asarray(dates.isna()))
        found = pd.Series(dates.array.take(codes, allow_fill=True)).dt.tz_localize("UTC")
    return pd.Series(found.astype("datetime64[us, UTC]"))


def vectors(values: Values) -> Floats:
    """Return lists of equally many numbers as rows, and raise a ValueError for any others."""
    cells = values.to_numpy(object)
    given = np.array([is_list(cell) and len(cell) > 0 for cell in cells])
    rest: Any = [cell for cell in cells[~given] if not is_list(cell)]
    if not pd.isna(rest).all() or len({*map(len, cells[given])}) != 1:
        raise ValueError("its cells are not all lists of one length")
    rows = np.array(cells[given].tolist(), np.float64)
    if rows.ndim != 2:
        raise ValueError("its lists hold lists")
    found = np.full((len(cells), rows.shape[1]), np.nan)
    found[given] = rows
    return found


def is_list(cell: object) -> bool:
    """Say whether a cell could be an embedding."""
    return isinstance(cell, list | tuple | np.ndarray)


def _refuse_others(texts: list[str], unread: Any) -> None:
    if odd := [texts[place] for place in np.flatnonzero(unread) if not may_be_gap(texts[place])]:
        raise ValueError(f"it has {odd[0][:40]!r}")

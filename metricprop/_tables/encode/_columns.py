"""Reads each column of a table as numbers or as categories."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from metricprop._runtime.arrays import Floats, Ints, Mask, Sparse
from metricprop._runtime.errors import InputError, warn
from metricprop._tables.encode._sparse import as_sparse

MAX_CATEGORIES = 1_000
_NUMERIC = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
_DATES = ("datetime64", "datetime", "date", "period")
_FEW, _MANY = 20, 100
_ENOUGH_ROWS = 8  # to tell an identifier from chance
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
_WHOLE = re.compile(r"(-?)0*(\d+)([.,]0+)?")
_IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?id|id[\W_].*|index|row|(row|record|serial)[\W_]?(no\.?|num|number)"
    r"|row[\W_]?names?)"
    r"|.*[a-z]I[dD]|#|Unnamed: 0"
)


class _CellError(InputError, TypeError):
    """A cell that holds a list or the like; scikit-learn expects a TypeError."""


@dataclass(frozen=True, kw_only=True)
class Column:
    """How one of the user's columns becomes features: one for each category, or one, or none."""

    name: str
    kind: Literal["number", "date", "category", "ignored"] = "number"
    categories: tuple[str, ...] = ()
    empty: bool = False  # in the fit

    @property
    def width(self) -> int:
        return {"category": len(self.categories), "ignored": 0}.get(self.kind, 1)

    def read(self, values: "pd.Series[Any]") -> Floats:
        """Return the features, with NaN for gaps. An unseen category is none of the known."""
        if self.kind == "ignored":
            return np.empty((len(values), 0))
        if self.kind == "category":
            codes, texts = _distinct(self.name, values)
            places = {category: place for place, category in enumerate(self.categories)}
            # A code may have become a float on the way, or have lost its leading zeros.
            wholes = Counter(map(_code, places))
            by_code = {_code(c): place for c, place in places.items() if wholes[_code(c)] == 1}
            found = [places.get(text, by_code.get(_code(text), -1)) for text in texts]
            hot = np.array(found)[:, None] == np.arange(self.width)
            return np.vstack([hot, np.full(self.width, np.nan)])[codes]
        if values.isna().all():
            return np.full((len(values), 1), np.nan)
        inferred = pd.api.types.infer_dtype(values)
        try:
            if inferred in (_NUMERIC if self.kind == "date" else _DATES):
                raise TypeError(f"it has {inferred} values")
            numbers = _seconds(values) if self.kind == "date" else _numbers(values)
        except (TypeError, ValueError) as error:
            cause = str(error).partition(". ")[0]
            raise InputError(
                f"The column {self.name!r} must hold {self.kind}s, as in the fit: {cause}. "
                "Convert it, with NaN for gaps."
            ) from None
        return numbers[:, None]


def is_dask_frame(X: Any) -> bool:
    """Say whether X is one, without importing Dask."""
    return hasattr(X, "map_partitions") and X.ndim == 2


def as_table(X: Any) -> pd.DataFrame | Floats | Sparse:
    """Return a non-empty table: a sparse matrix, an array of numbers, or else a data frame."""
    if is_dask_frame(X):
        X = X.compute()
    if hasattr(X, "to_pandas"):  # Polars and Arrow, whose column names NumPy would lose.
        X = X.to_pandas()
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(
            X.mask, np.nan, X.data.astype(np.float64 if X.dtype.kind in "biuf" else object)
        )
    if not (isinstance(X, pd.DataFrame) or sparse.issparse(X)):
        try:
            table = np.asarray(X)
        except ValueError:
            raise InputError("The rows of X differ in length. Fill the gaps with NaN.") from None
        X = np.array(X, dtype=object) if table.dtype.kind in "US" else table
    if X.ndim != 2:
        raise InputError(
            f"X must be a table of rows and columns, but has shape {X.shape}. Reshape your data "
            "with X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row."
        )
    if 0 in X.shape:
        missing = "0 feature(s)" if X.shape[0] else "no rows"
        raise InputError(f"X has {missing} (shape={X.shape}) while a minimum of 1 is required.")
    kinds = {dtype.kind for dtype in (X.dtypes if isinstance(X, pd.DataFrame) else [X.dtype])}
    if "c" in kinds:
        raise InputError("Complex data not supported. Use two columns, for the two parts.")
    if isinstance(X, pd.DataFrame):
        return X
    if sparse.issparse(X):
        return as_sparse(X)
    return np.ascontiguousarray(X, np.float64) if kinds <= set("biuf") else pd.DataFrame(X)


def plain_numbers(table: pd.DataFrame) -> tuple[Mask, Floats]:
    """Read NumPy's numbers in one go, and say which columns those are. One at a time is slow."""
    plain = np.array([isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in table.dtypes])
    numbers = np.full(table.shape, np.nan, order="F")
    numbers[:, plain] = table.iloc[:, plain]
    return plain, numbers


def describe_all(names: list[str], table: pd.DataFrame, *, screen: bool) -> tuple[Column, ...]:
    """Decide what the columns are, from the fitted rows. `screen` looks for identifiers."""
    plain, numbers = plain_numbers(table.head(_ENOUGH_ROWS))
    plain &= (np.diff(numbers, axis=0) <= 0).any(axis=0)  # it does not count the rows
    return tuple(
        Column(name=name) if plain[f] and not _IDENTIFIER.fullmatch(name)
        else _describe(name, table.iloc[:, f], screen=screen)
        for f, name in enumerate(names)
    )  # fmt: skip


def without_late_values(table: Any, columns: tuple[Column, ...]) -> Any:
    """Blank the columns that were empty in the fit, and report those that no longer are."""
    for f in (f for f, column in enumerate(columns) if column.empty and not sparse.issparse(table)):
        table = pd.DataFrame(table).copy(deep=False)
        if (_distinct(columns[f].name, table.iloc[:, f])[0] >= 0).any():
            _warn(
                f"The column {columns[f].name!r} was empty in the fit, so its values are ignored."
            )
        table.isetitem(f, np.full(len(table), np.nan))
    return table


def with_empty_marked(columns: tuple[Column, ...], raw: Floats) -> tuple[Column, ...]:
    """Say of each column whether its features have no value."""
    gaps = np.split(np.isnan(raw).all(axis=0), np.cumsum([column.width for column in columns]))
    return tuple(
        replace(column, empty=True) if column.kind != "ignored" and own.all() else column
        for column, own in zip(columns, gaps, strict=False)
    )


def _code(text: str) -> str:
    return match[1] + match[2] if (match := _WHOLE.fullmatch(text)) else text


def _describe(name: str, values: "pd.Series[Any]", *, screen: bool) -> Column:
    inferred = pd.api.types.infer_dtype(values, skipna=True)
    if inferred in _DATES:
        return Column(name=name, kind="date")
    if inferred in _NUMERIC or inferred.startswith("timedelta"):
        identifies = screen and inferred in ("integer", "floating") and _identifies(name, values)
        return Column(name=name, kind="ignored" if identifies else "number")
    codes, texts = _distinct(name, values)
    categories, count = sorted(set(texts)), int((codes >= 0).sum())
    if inferred == "categorical" and len(categories) <= _FEW and len(categories) < count:
        return Column(name=name, kind="category", categories=tuple(categories))
    numbers = pd.to_numeric(pd.Series(categories, dtype=object), errors="coerce")
    if inferred != "categorical" and categories:
        if all(map(_ISO_DATE.fullmatch, categories)):
            return Column(name=name, kind="date")
        # A few whole numbers that someone turned into text are codes.
        if numbers.notna().all() and (len(numbers) > _FEW or (numbers % 1).any()):
            return _describe(name, pd.Series(_numbers(values)), screen=screen)
    found = f"The column {name!r} has {len(categories):,} different values in {count:,} rows"
    unique = len(categories) == count == len(values) >= _ENOUGH_ROWS
    if unique or len(categories) > min(MAX_CATEGORIES, max(_FEW, count // 2)):
        if 0.5 < numbers.notna().mean() < 1:
            odd = categories[int(numbers.isna().argmax())]
            _warn(f"{found}, numbers but for some like {odd!r}, so it is ignored. Make those NaN.")
        else:
            _warn(
                f"{found}, like an identifier or free text, so it is ignored. "
                "Drop it, or encode it as numbers."
            )
        return Column(name=name, kind="ignored")
    if len(categories) > _MANY:
        _warn(f"{found}, and each becomes a feature. If it is an identifier, drop it.")
    return Column(name=name, kind="category", categories=tuple(categories))


def _identifies(name: str, values: "pd.Series[Any]") -> bool:
    """Say whether numbers only tell the rows apart, and report those that may."""
    numbers = _numbers(values.dropna())
    if len(numbers) < _ENOUGH_ROWS or not (numbers == np.round(numbers)).all():
        return False
    if _IDENTIFIER.fullmatch(name) and 2 * len(np.unique(numbers)) > len(numbers):
        _warn(f"The column {name!r} is an identifier, so it is ignored. To use it, rename it.")
        return True
    steps = np.diff(numbers)  # some rows may have been removed since they were counted
    if len(numbers) > _FEW and (steps > 0).all() and np.median(steps) == 1:
        _warn(f"The column {name!r} counts the rows, and is used. If it is an identifier, drop it.")
    return False


def _warn(message: str) -> None:
    warn(message)


def _numbers(values: "pd.Series[Any]") -> Floats:
    if pd.api.types.infer_dtype(values).startswith("timedelta"):
        values = pd.to_timedelta(values).dt.total_seconds()
    if values.dtype.kind not in "biuf":
        values = values.astype(object).where(values.notna(), np.nan)
        values = values.map(lambda v: (v.strip() or "nan") if isinstance(v, str) else v)
        return np.array(values, dtype=np.float64)
    return values.to_numpy(np.float64, na_value=np.nan)


def _seconds(values: "pd.Series[Any]") -> Floats:
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    if pd.api.types.infer_dtype(values) == "date":  # pandas 2 would stop at the year 1677.
        values = pd.Series(np.array(values.where(values.notna(), None), dtype="datetime64[us]"))
    # Any other text would leave pandas to guess the order of day and month.
    times = pd.to_datetime(values, utc=True, format="ISO8601").dt.as_unit("us")
    return _numbers(times - pd.Timestamp(0, unit="s", tz="UTC"))


def _distinct(name: str, values: "pd.Series[Any]") -> tuple[Ints, list[str]]:
    """Return the text of each distinct value, and each cell's position among them or -1."""
    try:
        codes, distinct = pd.factorize(values)
    except TypeError:
        raise _CellError(
            f"The column {name!r} has a list, a dict or the like in a cell, where the argument "
            "must be a string or a number. Spread it over several columns, or drop it."
        ) from None
    whole = (int(v) if isinstance(v, float) and v.is_integer() else v for v in distinct.tolist())
    texts = [str(value).strip() for value in whole]
    kept = np.array([*map(bool, texts), False])  # the last stands for the code -1
    return np.where(kept, np.cumsum(kept) - 1, -1)[codes], list(filter(None, texts))

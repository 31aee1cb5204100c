"""A table's cells as a frame. What they stand for is decided by the encoder, as for any frame."""

from collections.abc import Collection, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from metricprop._runtime.arrays import Floats, Mask
from metricprop._runtime.errors import InputError
from metricprop._tables.encode import (
    MISSING,
    is_missing,
    may_be_missing,
    plain_amounts,
    text_of,
    typed,
)
from metricprop._tables.read._cells import (
    Uncomputed,
    as_array,
    as_objects,
    as_text,
    distinct_texts,
    holds_lists,
    is_text,
)
from metricprop._tables.read._options import ReadOptions
from metricprop._tables.read._table import Sheet, Table, TextFile

_SAMPLE = 100  # rows and columns
_CELLS_AT_ONCE = 50_000


def values(table: Table, names: Sequence[str] | None = None) -> pd.DataFrame:
    """Return some columns, or all, as numbers, dates, truth values and text."""
    return typed(as_frame(table, names))


def as_frame(
    table: Table, names: Sequence[str] | None = None, verbatim: Collection[str] = ()
) -> pd.DataFrame:
    """Return columns by their rows' numbers, with what is known of their notation in `attrs`.

    Plain numbers are converted, since that is fast in bulk, unless a column is to stay `verbatim`.
    """
    options, data, decimal = table.options, table.data, decimal_mark(table)
    require_values(table, names := list(data) if names is None else names)
    codes = {*map(table.find, options.categorical)}
    if not decimal and isinstance(table.source, TextFile) and table.source.sep == ";":
        decimal = ""  # a comma could be expected, so even 1.234 is in doubt
    texts = [n for n in names if n not in codes and n not in verbatim and is_text(data[n])]
    numbers = _plain_numbers([data[n] for n in texts], "." if decimal is None else decimal, options)
    found = {name: own for name, own in zip(texts, numbers, strict=True) if own is not None}
    for name in names:
        cells = data[name]
        column: Any = found[name] if name in found else as_array(cells)
        if name in codes and not isinstance(column, pd.Categorical):
            column = pd.Categorical(as_text(cells, _spellings_of_missing(table, name).__contains__))
        elif isinstance(cells, np.ndarray):
            column = pd.Series([None if cell == "" else cell for cell in cells]).array
        elif pa.types.is_nested(cells.type) and not holds_lists(cells):
            column = as_text(cells, is_missing)
        blanks = options.gaps and not holds_lists(cells)
        found[name] = _blanked(column, options) if blanks else column
    frame = pd.DataFrame({name: found[name] for name in names}, table.data_rows)
    frame.attrs = {"decimal": decimal} | {n: vars(options)[n] for n in ("day_first", "last_year")}
    return frame


def require_values(table: Table, names: Sequence[str]) -> None:
    """Refuse the columns that have a formula whose value was not stored."""
    kinds = {n: [*map(type, table.data[n])] for n in names if isinstance(table.source, Sheet)}
    places = [
        f"Row {table.data_rows[own.index(Uncomputed)]}, column {name!r}"
        for name, own in kinds.items() if Uncomputed in own
    ]  # fmt: skip
    if places:
        raise InputError(
            f"{'; '.join(places[:20])}: a formula has no stored value. Open the workbook in a "
            "spreadsheet program, and save it again."
        )


def missing_cells(table: Table, name: str) -> Mask:
    """Say which of a column's cells are missing, in any row and without reading the others."""
    codes, texts = distinct_texts(table.cells[name])
    own = {"", *(table.gaps[name] if name in table.gaps else _spellings_of_missing(table, name))}
    return np.array([text in own or table.options.names_as_gap(text) for text in texts])[codes]


def decimal_mark(table: Table) -> str | None:
    """Return the mark that the user gave, that the numbers prove, or that a model was given."""
    if table.options.decimal:
        return table.options.decimal
    needed = set()
    for cells in islice(table.data.values(), _SAMPLE):
        # A number that is stored as one shows no mark.
        texts = {cell.strip() for cell in as_objects(cells[:_SAMPLE]) if isinstance(cell, str)}
        texts = {text for text in texts if not may_be_missing(text)}
        point, comma = (np.isfinite(plain_amounts(texts, mark)).sum() for mark in ".,")
        if point != comma and max(point, comma) > 0.9 * len(texts):
            needed.add("." if point > comma else ",")
    return needed.pop() if len(needed) == 1 else table.options.habits.decimal


def _spellings_of_missing(table: Table, name: str) -> set[str]:
    """Return a column's own. Beside words NA is one of them, if the user calls them categories."""
    options, texts = table.options, distinct_texts(table.cells[name])[1]
    words = [t for t in texts[:_SAMPLE] if not may_be_missing(t) and not options.names_as_gap(t)]
    if words and any(np.isfinite(plain_amounts(words, mark)).all() for mark in ".,"):
        return {*filter(may_be_missing, texts)}
    kept = {"NA"} if name in map(table.match, options.categorical) else set()
    return {*filter(is_missing, texts)} - kept


def _plain_numbers(
    columns: Sequence[pa.ChunkedArray], decimal: str, options: ReadOptions
) -> list[Floats | None]:
    """Read columns of text in bulk, with None for one that has more than plain numbers."""
    if len(columns) == 1 or (columns and len(columns) * len(columns[0]) <= _CELLS_AT_ONCE):
        texts = pa.chunked_array([c.cast(pa.large_string()).combine_chunks() for c in columns])
        texts = pc.ascii_trim_whitespace(texts.combine_chunks())
        missing = pa.array([*MISSING, *options.gaps], texts.type)
        texts = pc.if_else(pc.is_in(texts, missing), None, texts)
        if decimal != ".":
            texts = pc.replace_substring(texts, ".", "?")
            texts = pc.replace_substring(texts, ",", ".") if decimal else texts
        try:
            numbers = texts.cast(pa.float64()).to_numpy(zero_copy_only=False)
            return list(numbers.reshape(len(columns), -1))
        except pa.ArrowInvalid:
            if len(columns) == 1:
                return [None]
    halves = filter(None, (columns[: len(columns) // 2], columns[len(columns) // 2 :]))
    return [found for half in halves for found in _plain_numbers(half, decimal, options)]


def _blanked(column: Any, options: ReadOptions) -> Any:
    """Clear the cells that the user named as missing."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "iuf":
        gaps = options.gap_numbers.astype(column.dtype if column.dtype.kind == "f" else float)
        return np.where(found, np.nan, column) if (found := np.isin(column, gaps)).any() else column
    named = [options.names_as_gap(text_of(cell).strip()) for cell in column]
    return pd.Series(column).mask(np.array(named, bool)).array

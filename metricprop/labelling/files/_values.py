"""A table's cells as values: as a frame to learn from, and changed or typed for writing.

What a frame's text stands for is decided by the encoder, as for any other frame.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from metricprop._encode import MISSING, is_missing, may_be_missing, plain_amounts, text_of, typed
from metricprop._runtime.arrays import Floats, Ints, Mask
from metricprop._runtime.errors import InputError
from metricprop.labelling.files._cells import (
    Cells,
    Uncomputed,
    as_array,
    as_objects,
    as_text,
    distinct_texts,
    holds_lists,
    is_text,
)
from metricprop.labelling.files._table import ReadOptions, Sheet, Table, TextFile

_SAMPLE = 100  # rows and columns
_CELLS_AT_ONCE = 50_000
# No leading zero, and no more digits than a float keeps: anything else may be a code.
_PLAIN_NUMBER = re.compile(
    r"-?(?!0\d)(?=[0.]*(\.?\d){0,17}($|[eE]))\d{1,15}(\.\d+)?([eE][-+]\d\d?)?", re.ASCII
)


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
            column = pd.Categorical(as_text(cells, _spellings_of_missing(table, name)))
        elif isinstance(cells, np.ndarray):
            column = pd.Series([None if cell == "" else cell for cell in cells]).array
        elif pa.types.is_nested(cells.type) and not holds_lists(cells):
            column = as_text(cells, [""])
        blanks = options.missing and not holds_lists(cells)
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
    return needed.pop() if len(needed) == 1 else table.options.fitted_decimal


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
        missing = pa.array([*MISSING, *options.missing], texts.type)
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


def changed(table: Table, columns: Mapping[str, Cells]) -> Table:
    """Return a table in which each column takes the place of its namesake, or is added."""
    added = [name for name in columns if name not in table.cells]
    cells, own = {**table.cells, **columns}, {**table.gaps, **dict.fromkeys(added, ())}
    return replace(table, headings=[*table.headings, *added], columns=[*cells.values()], gaps=own)


def places(table: Table, columns: Mapping[str, Cells]) -> dict[str, int]:
    """Return the position that each of those columns gets in the file's rows."""
    own = dict(zip(table.cells, table.places or range(len(table.columns)), strict=True))
    free = count(max(own.values()) + 1)
    return {name: own[name] if name in own else next(free) for name in columns}


def edits(table: Table, columns: Mapping[str, Cells]) -> Iterator[tuple[int, dict[int, Any]]]:
    """Yield the number of the header and of each row, with its new values by their positions."""
    at = places(table, columns)
    yield table.header_row, {at[name]: name for name in columns if name not in table.cells}
    old = [as_objects(table.cells.get(name, np.full(len(table.rows), None))) for name in columns]
    new = [as_objects(cells) for cells in columns.values()]
    for i, row in enumerate(table.rows):
        cells = zip(at.values(), old, new, strict=True) if row in table.data_rows else ()
        yield row, {p: now[i] for p, was, now in cells if text_of(was[i]) != text_of(now[i])}


def with_empty_records(table: Table) -> Table:
    """Return a table that has a row for each of its file's records."""
    if not table.empty_records:
        return table
    rows = table.rows.union(pd.Index(table.empty_records))
    columns = [taken(cells, table.rows.get_indexer(rows)) for cells in table.columns]
    return replace(table, rows=rows, columns=columns, empty_records=(), whole=False)


def without_gaps(table: Table) -> Table:
    """Return a table that has nulls for the texts that are read as gaps."""
    columns, rows = {}, np.arange(len(table.rows))
    for name, cells in table.cells.items():
        if isinstance(cells, np.ndarray) or is_text(cells):
            columns[name] = taken(cells, np.where(missing_cells(table, name), -1, rows))
    return changed(table, columns)


def taken(cells: Cells, positions: Ints) -> Cells:
    """Return the cells at some positions, and an empty one for -1."""
    if isinstance(cells, np.ndarray):
        return np.append(cells, [None])[positions]
    return cells.take(pa.array(positions, mask=positions < 0))


def typed_columns(table: Table) -> list[Cells]:
    """Return the columns, with those of a text file as numbers where that loses nothing."""
    if not isinstance(table.source, TextFile):
        return table.columns
    codes, mark = {*map(table.match, table.options.categorical)}, decimal_mark(table)
    return [
        _from_text(cells, mark, codes=name in codes) if is_text(cells) else cells
        for name, cells in table.cells.items()
    ]


def of_one_type(cells: Cells) -> pa.ChunkedArray:
    """Return cells in Arrow's type for them all, or else as their texts."""
    if not isinstance(cells, np.ndarray):
        return cells
    values = [None if text_of(cell) == "" else cell for cell in as_objects(cells)]
    kinds = {type(value) for value in values if value is not None}
    if len(kinds) == 1 or kinds == {int, float}:
        try:
            return pa.chunked_array([pa.array(values)])
        except (pa.ArrowException, OverflowError):
            pass
    texts = [None if value is None else text_of(value) for value in values]
    return pa.chunked_array([texts], pa.string())


def _from_text(cells: pa.ChunkedArray, mark: str | None, *, codes: bool) -> pa.ChunkedArray:
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    numbers = cells
    if mark == "," and not codes:  # then 1.200 is no plain number
        numbers = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    texts = numbers.unique().drop_null().to_pylist()
    if not (texts and all(map(_PLAIN_NUMBER.fullmatch, texts))):
        return cells
    # 1.10 is an amount, unless it is a class or stands beside 1.1.
    spellings = {text.removesuffix(".0") for text in texts}
    shortest = {text_of(float(text)) for text in texts}
    if len(shortest) < len(spellings) or (codes and shortest != spellings):
        return cells
    whole = all(text.lstrip("-").isdecimal() and text != "-0" for text in texts)
    return numbers.cast(pa.int64() if whole else pa.float64())

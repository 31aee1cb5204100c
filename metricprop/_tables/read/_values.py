"""The values that a table's cells stand for, as a model takes them."""

from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from metricprop._runtime.arrays import Mask
from metricprop._runtime.errors import InputError, warn
from metricprop._tables.read._cells import (
    Outdated,
    as_array,
    as_text,
    distinct_texts,
    holds_lists,
    is_text,
    text_of,
)
from metricprop._tables.read._column import ColumnReader
from metricprop._tables.read._gaps import is_gap, may_be_gap
from metricprop._tables.read._numbers import plain_numbers, proven_mark, read_numbers
from metricprop._tables.read._options import Habits, ReadOptions
from metricprop._tables.read._table import Sheet, Table, TextFile
from metricprop._tables.read._text import fold

_SAMPLE = 100  # rows and columns


def values(
    table: Table,
    names: Sequence[str] | None = None,
    categories: Mapping[str, Collection[str]] | None = None,
) -> pd.DataFrame:
    """Return some columns, or all, as numbers, dates, truth values and text.

    `categories` holds the columns that a model knows as such, with the categories that it knows.
    """
    options, data, decimal = table.options, table.data, decimal_mark(table)
    names = list(data) if names is None else names
    forced = {**dict.fromkeys(map(table.find, options.categorical)), **(categories or {})}
    # Without other evidence, 1.234 has a decimal point unless a comma could be expected.
    beside_commas = decimal or options.habits.proven_decimal
    semicolons = isinstance(table.source, TextFile) and table.source.sep == ";"
    usual = beside_commas if semicolons else decimal or "."
    texts = [name for name in names if name not in forced and is_text(data[name])]
    numbers = plain_numbers([data[name] for name in texts], usual, options.gaps)
    plain = {name: own for name, own in zip(texts, numbers, strict=True) if own is not None}
    found, with_na = {}, []
    for name in names:
        column: Any = plain[name] if name in plain else as_array(data[name])
        if isinstance(table.source, Sheet) and Outdated in (kinds := [*map(type, column)]):
            raise InputError(
                f"Row {table.data_rows[kinds.index(Outdated)]}, column {name!r} is a formula yet "
                "to be computed. Open the workbook in a spreadsheet program, and save it again."
            )
        if name in forced and not isinstance(column, pd.Categorical):
            column = _categories(data[name], forced[name], options)
        elif column.dtype == object and not holds_lists(data[name]):
            reader = ColumnReader(data[name], name, table.data_rows, options)
            column = reader.read(beside_commas if "," in "".join(reader.texts) else usual)
            with_na += [name] * (reader.has_na and isinstance(column.dtype, pd.StringDtype))
        plain_cells = options.gaps and not holds_lists(data[name])
        found[name] = _without_gaps(column, options) if plain_cells else column
    if with_na:
        warn(
            f"'NA' was read as a gap in {', '.join(map(repr, with_na[:10]))}. Where it is a "
            f"category, name the column: `categorical={with_na[0]!r}`."
        )
    return pd.DataFrame(found, table.data_rows)


def gaps(table: Table, name: str) -> Mask:
    """Say which of a column's cells are gaps, in any row and without reading the others."""
    options, (codes, texts) = table.options, distinct_texts(table.cells[name])
    words = [t for t in texts[:_SAMPLE] if not may_be_gap(t) and not options.names_as_gap(t)]
    numbers = any(0 < read_numbers(words, mark).found == len(words) for mark in ".,")
    kept = ["NA"] * (name in map(table.match, options.categorical) and not numbers)
    found = {t for t in texts if (may_be_gap if numbers else is_gap)(t) and t not in kept}
    own = {"", *table.gaps.get(name, found)}
    return np.array([text in own or options.names_as_gap(text) for text in texts])[codes]


def decimal_mark(table: Table) -> str | None:
    """Return the mark that the user gave, that the numbers prove, or that a model was given."""
    if table.options.decimal:
        return table.options.decimal
    columns = [cells[:_SAMPLE] for cells in islice(table.data.values(), _SAMPLE)]
    proven = proven_mark(
        [text for text in distinct_texts(cells)[1] if not may_be_gap(text)]
        for cells in map(_written, columns)
    )
    given = table.options.habits.decimal
    if proven and given and proven != given:
        warn(
            f"The numbers show the decimal mark {proven!r} and were read so, though the model was "
            f"fitted with `decimal={given!r}`. Pass that again to insist."
        )
    return proven or given


def habits(table: Table, X: pd.DataFrame) -> Habits:
    """Return how a table was read to give these values."""
    options = table.options
    dates = {
        fold(name): ColumnReader(table.data[name], name, table.data_rows, options).date_style()
        for name in X.select_dtypes(["datetime", "datetimetz"]).columns
    }
    return Habits(
        decimal=options.decimal, proven_decimal=decimal_mark(table), missing=options.missing,
        dates=dates,
    )  # fmt: skip


def _without_gaps(column: Any, options: ReadOptions) -> Any:
    if column.dtype.kind in "iuf":
        gaps = options.gap_numbers.astype(column.dtype if column.dtype.kind == "f" else float)
        return np.where(found, np.nan, column) if (found := np.isin(column, gaps)).any() else column
    series = pd.Series(column)
    return series.mask(
        np.array([options.names_as_gap(text_of(cell)) for cell in series], bool)
    ).array


def _written(cells: Any) -> Any:
    """Return the cells that are text. A number that is stored as one shows no mark."""
    return np.array([cell for cell in as_array(cells) if isinstance(cell, str)], object)


def _categories(cells: Any, known: Collection[str] | None, options: ReadOptions) -> Any:
    if known is None:  # beside words NA is one of them, and beside numbers a gap
        words = [text for text in distinct_texts(cells)[1] if not is_gap(text)]
        known = ["NA"] * (read_numbers(words, ".").found < len(words))
    return pd.Categorical(
        as_text(cells, lambda t: options.names_as_gap(t) or (is_gap(t) and t not in known))
    )

"""Gives columns the types that a format other than text needs, without changing a value."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from metricprop._tables.encode import text_of
from metricprop._tables.read import Cells, Table, TextFile, as_objects, decimal_mark, is_text

# No leading zero, and no more digits than a float keeps: anything else may be a code.
_PLAIN_NUMBER = re.compile(
    r"-?(?!0\d)(?=[0.]*(\.?\d){0,17}($|[eE]))\d{1,15}(\.\d+)?([eE][-+]\d\d?)?", re.ASCII
)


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

"""Tells totals and notes under a table from its last rows."""

import re
from collections.abc import Sequence

import pandas as pd

from metricprop._runtime.arrays import Ints
from metricprop._runtime.errors import warn
from metricprop._tables.read._cells import Cells, as_objects, text_of
from metricprop._tables.read._numbers import read_numbers
from metricprop._tables.read._text import fold

_TOTAL = re.compile(r"(grand )?(totals?|sum|average|mean|median):?")
_NOTE = re.compile(r"(sources?|notes?):|[*†©#]+ ?[^\W\d]+ ")
_LAST_ROWS, _FIRST_COLUMNS = 30, 100
_ROUNDING = 0.005


def count_footer(
    columns: Sequence[Cells], numbers: "pd.Index[int]", rows: Ints, empty_rows: Sequence[int]
) -> int:
    """Count the last of some rows, given by position, that are not data, and report them."""
    last, count = rows[-_LAST_ROWS:], 0
    if len(rows) < 3:
        return 0
    ends = [_texts(cells, last) for cells in columns[:_FIRST_COLUMNS]]
    filled = [[(f, text) for f, text in enumerate(row) if text] for row in zip(*ends, strict=True)]
    # Where empty rows are common, they set nothing apart.
    breaks = [] if len(empty_rows) > len(numbers) / 4 + 1 else empty_rows
    for row, cells in zip(numbers[last[:1:-1]], filled[:1:-1], strict=True):
        place, text = cells[0] if cells else (0, "")
        apart = any(row - _LAST_ROWS / 3 < empty < row for empty in breaks)
        total, full = _TOTAL.fullmatch(fold(text)), max(map(len, filled))
        if not (total or _is_note(text, len(cells), full, apart)):
            break
        if (names := _texts(columns[place], rows)).count(text) > 1:
            break
        if total and not apart and 2 * len(cells) > full:  # or the word is a category
            above = rows[[not _TOTAL.fullmatch(fold(name)) for name in names]]
            sums = [_sums_up(own, _texts(columns[f], above), total[0]) for f, own in cells[1:11]]
            if sum(sums) < max(1, len(sums) / 3):
                warn(f"Row {row} was read as data. If it has totals, pass `skip_rows={row}`.")
                break
        warn(f"Row {row} looks like {'a row of totals' if total else 'a note'}, and was not used.")
        count += 1
    return count


def _texts(cells: Cells, rows: Ints) -> list[str]:
    tail = as_objects(cells[rows[0] :])
    return [text_of(tail[row]).strip() for row in rows - rows[0]]


def _sums_up(cell: str, above: list[str], word: str) -> bool:
    """Say whether a cell is what a word says of those above it, with either decimal mark."""
    summary = {"average": "mean", "mean": "mean", "median": "median"}.get(word.rstrip(":"), "sum")
    readings = (pd.Series(read_numbers([cell, *above], mark).values) for mark in ".,")
    return any(
        abs(own[1:].dropna().agg(summary) - own[0]) < _ROUNDING * abs(own[0]) for own in readings
    )


def _is_note(text: str, filled: int, full: int, apart: bool) -> bool:
    words = bool(re.search(r"[^\W\d] +\S", text))
    if apart and 2 * filled <= full:
        return words or full > 2
    return bool(_NOTE.match(fold(text)) and filled <= max(2, full - 2)) or (
        words and filled == 1 and full > 2
    )

"""Finds the rows that are not data: units, the header again, and totals and notes at the end."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from metricprop._runtime.arrays import Ints
from metricprop._runtime.errors import InputError, warn
from metricprop._tables.encode import Amounts, fold, may_be_missing, plain_amounts, text_of
from metricprop._tables.read._cells import Cells, as_array, as_objects

_TOTAL = re.compile(r"(grand )?(totals?|sum|average|mean|median):?")
_NOTE = re.compile(r"(sources?|notes?):|[*†©#]+ ?[^\W\d]+ ")
_LAST_ROWS, _FIRST_COLUMNS = 30, 100
_ROUNDING = 0.005


def has_units(columns: Sequence[Cells], rows: Ints) -> bool:
    """Say whether the first of some rows has words above the numbers, and nothing that recurs."""
    above_numbers, above_words = 0, 0
    for cells in columns[:_FIRST_COLUMNS] if len(rows) > 2 else ():
        first, *below = _texts(cells, rows[:_LAST_ROWS])
        if may_be_missing(first) or first == "1":  # the unit of a count
            continue
        if Amounts([first]).counts[0] or first in _texts(cells, rows[1:]):
            return False
        counts = Amounts(text for text in below if not may_be_missing(text)).counts
        numeric = 2 * sum(map(bool, counts)) > len(counts)
        above_numbers, above_words = above_numbers + numeric, above_words + (not numeric)
    return above_numbers > min(above_words, 1)


def repeated_headers(
    headings: Sequence[str], columns: Sequence[Cells], numbers: "pd.Index[int]"
) -> list[int]:
    """Return the rows that have the header again, as in files that were joined."""
    names, found = [*map(fold, headings)], []
    named = [] if all(Amounts(filter(None, names)).counts) else headings  # numbers could be data
    for row in np.flatnonzero(pd.Series(as_array(columns[-1]), dtype=object).isin(named)).tolist():
        own = [fold(as_objects(cells[row : row + 1])[0]).strip('"') for cells in columns]
        if own != names and sorted(own) == sorted(names):
            raise InputError(
                f"Row {numbers[row]} has the header again, with the columns in another order. "
                "Give the joined files one order."
            )
        found += [row] * (own == names)
    if found:
        warn(f"The header is repeated, and was not used: first in row {numbers[found[0]]}.")
    return found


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
    tail = as_objects(cells[rows[0] : rows[-1] + 1])
    return [text_of(tail[row]).strip() for row in rows - rows[0]]


def _sums_up(cell: str, above: list[str], word: str) -> bool:
    """Say whether a cell is what a word says of those above it, with either decimal mark."""
    summary = {"average": "mean", "mean": "mean", "median": "median"}.get(word.rstrip(":"), "sum")
    readings = (pd.Series(plain_amounts([cell, *above], mark)) for mark in ".,")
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

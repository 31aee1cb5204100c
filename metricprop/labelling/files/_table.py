"""A table as its file holds it: its cells, their names, and which of its rows are data.

Those that are not may have units, the header again, or totals and notes at the end.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from metricprop._encode import Amounts, fold, may_be_missing, plain_amounts, text_of, tidy
from metricprop._runtime.arrays import Floats, Ints
from metricprop._runtime.errors import InputError, suggest, warn
from metricprop.labelling.files._bytes import Text
from metricprop.labelling.files._cells import (
    Cells,
    as_array,
    as_objects,
    is_blank,
    without_point_zero,
)

SAVED_INDEX = re.compile(r"__(index_level_\d+|null_dask_index)__")
_NO_NAME = re.compile(r"Unnamed: \d+(\.\d+)?")
_TOTAL = re.compile(r"(grand )?(totals?|sum|average|mean|median):?")
_NOTE = re.compile(r"(sources?|notes?):|[*†©#]+ ?[^\W\d]+ ")
_PHRASE = re.compile(r"[^\W\d] +\S")
_LAST_ROWS, _FIRST_COLUMNS = 30, 100
_ROUNDING = 0.005


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The parameters of `read_table`, and the `decimal` that was named for a model's fit."""

    sep: str | None = None
    quotes: bool | None = None
    encoding: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    last_year: int | None = None
    sheet: str | None = None
    header_row: int | None = None
    skip_rows: Sequence[int] = ()
    missing: Sequence[str] = ()
    categorical: Sequence[str] = ()
    fitted_decimal: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"`decimal` must be . or , and not {self.decimal!r}.")
        if self.last_year is not None and not 1800 <= self.last_year <= 2200:
            raise InputError(f"`last_year` must be from 1800 to 2200, not {self.last_year}.")

    def as_fitted(self, kept: Any) -> Self:
        """Add the `decimal` and the `missing` that a model has kept from its own file."""
        with suppress(TypeError, KeyError):
            decimal, missing = (kept["decimal"], kept["missing"]) if kept != {} else (None, ())
            if decimal in (None, ".", ",") and all(isinstance(text, str) for text in missing):
                return replace(self, fitted_decimal=decimal, missing=[*self.missing, *missing])
        raise InputError("The model file is damaged where it says how to read a table. Fit again.")

    @cached_property
    def gap_numbers(self) -> Floats:
        """The `missing` that are numbers, which are so however they are written."""
        mark = self.decimal or self.fitted_decimal or "."
        numbers = plain_amounts([text for text in self.missing if text[-1:].isdigit()], mark)
        return numbers[~np.isnan(numbers)]

    def names_as_gap(self, text: str) -> bool:
        """Say whether a category's text was named as a gap."""
        codes = map(text_of, self.gap_numbers)
        return text in self.missing or without_point_zero(text.replace(",", ".")) in codes


def listed(given: Any) -> list[str]:
    """Return one value, or several, as a list of texts."""
    return [str(value) for value in ([given] if np.isscalar(given) else given)]


class TextFile(NamedTuple):
    """A delimited file's separator, and whether its first line declares it."""

    sep: str
    declared: bool


class Sheet(NamedTuple):
    """A workbook's bytes, its main part, each sheet's part, and the title of the one read."""

    workbook: bytes
    main_part: str
    parts: dict[str, str]
    title: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Table:
    """A file's cells, unchanged so that they can be written again.

    Attributes:
        headings: The columns' names as in the file, where they may repeat or be empty.
        rows: Each row's number in the file.
        options: What the user said about the file.
        source: What else the file says, for a writer of the same format.
        text: The file itself, if it is text.
        header_row: The number of the row that has the headings, or 0.
        places: Each column's position in the file's rows, where empty ones were left out.
        empty_rows: The numbers of those that were left out.
        empty_records: Those of them, and of later ones, that are more than a blank line.
        gaps: For a column whose gaps the caller has settled, such as a target, their texts.
        index: The headings of the columns that the file marks as its index.
        weights: The rows' weights, if the file gives any.
        whole: Whether it ends where the user's table does, unlike a batch.
    """

    headings: list[str]
    columns: list[Cells]
    rows: "pd.Index[int]"
    options: ReadOptions
    source: "TextFile | Sheet | pa.Schema"
    text: Text | None = None
    header_row: int = 0
    places: Sequence[int] = ()
    empty_rows: Sequence[int] = ()
    empty_records: Sequence[int] = ()
    gaps: Mapping[str, Collection[str]] = field(default_factory=dict)
    index: Sequence[str] = ()
    weights: Sequence[float] | None = None
    whole: bool = True

    @cached_property
    def cells(self) -> dict[str, Cells]:
        """Each column under a distinct, tidy name."""
        return dict(zip(distinct_names(map(tidy, self.headings)), self.columns, strict=True))

    @cached_property
    def data_rows(self) -> "pd.Index[int]":
        """The rows but for those that the user skips, and those that are not data."""
        if absent := [number for number in self.options.skip_rows if number not in self.rows]:
            raise InputError(f"`skip_rows` is {absent[0]}, which is not a row of the table.")
        kept = np.flatnonzero(~self.rows.isin(self.options.skip_rows))
        if self.header_row:
            kept = np.setdiff1d(kept, repeated_headers(self.headings, self.columns, self.rows))
            if len(kept) > 2 and not kept[0] and has_units(self.columns, kept):
                warn(f"Row {self.rows[0]} looks like a row of units, and was not used.")
                kept = kept[1:]
        footer = self.whole and count_footer(self.columns, self.rows, kept, self.empty_rows)
        return self.rows[kept[: len(kept) - footer]]

    @cached_property
    def data(self) -> dict[str, Cells]:
        """Those rows' cells, without a saved index or notes in the margin."""
        kept, data = np.flatnonzero(self.rows.isin(self.data_rows)), {}
        for place, (name, cells) in enumerate(self.cells.items()):
            cells = cells if len(kept) == len(cells) else cells.take(kept)
            if _NO_NAME.fullmatch(name):  # at the start it names the rows, and elsewhere has notes
                if place and 2 * sum(map(is_blank, as_objects(cells))) < len(kept):
                    data[name] = cells
                elif place:
                    warn(f"Column {place + 1} has no name and few values, and was not used.")
            elif not SAVED_INDEX.fullmatch(name) and self.headings[place] not in self.index:
                data[name] = cells
        return data

    def match(self, name: str) -> str | None:
        """Return the column of a name, in any letter case if only one fits."""
        found = self._by_fold.get(fold(name), {})
        names = [own for own, given in found.items() if given == tidy(name)] or list(found)
        if len(names) > 1:
            raise InputError(f"{len(names)} columns are named {name!r}. Rename all but one.")
        return tidy(name) if tidy(name) in self.data else next(iter(names), None)

    def find(self, name: str) -> str:
        """Return the column of a name, or say what the columns are."""
        if (found := self.match(name)) is not None:
            return found
        unsplit = isinstance(self.source, TextFile) and len(self.columns) == 1
        raise InputError(
            f"There is no column {name!r}. {suggest(name, self.data)} If those are not the file's "
            f"columns, pass {'`sep`' if unsplit else '`header_row` (0 if it has none)'}."
        )

    @cached_property
    def _by_fold(self) -> dict[str, dict[str, str]]:
        groups: dict[str, dict[str, str]] = {}
        for name, heading in zip(self.cells, self.headings, strict=True):
            if name in self.data:
                groups.setdefault(fold(heading), {})[name] = tidy(heading)
        return groups


def distinct_names(names: Iterable[str]) -> list[str]:
    """Name the unnamed and number the repeated, as pandas does."""
    given = [name or f"Unnamed: {position}" for position, name in enumerate(names)]
    taken, copies, distinct = set(given), dict.fromkeys(given, 0), []
    for name in given:
        candidate = name
        while copies[name] and candidate in taken:
            candidate = f"{name}.{copies[name]}"
            copies[name] += candidate in taken
        copies[name] += 1
        taken.add(candidate)
        distinct.append(candidate)
    return distinct


def has_units(columns: Sequence[Cells], rows: Ints) -> bool:
    """Say whether the first of some rows has words above the numbers, and nothing that recurs."""
    numeric = []
    for cells in columns[:_FIRST_COLUMNS]:
        first, *below = _texts(cells, rows[:_LAST_ROWS])
        if not may_be_missing(first) and first != "1":  # the unit of a count
            if Amounts([first]).counts[0] or first in _texts(cells, rows[1:]):
                return False
            counts = Amounts(text for text in below if not may_be_missing(text)).counts
            numeric.append(2 * sum(map(bool, counts)) > len(counts))
    dashes = {_texts(cells, rows[:1])[0] for cells in columns[:_FIRST_COLUMNS]} <= {"", "-"}
    return dashes or sum(numeric) > (not all(numeric))


def repeated_headers(
    headings: Sequence[str], columns: Sequence[Cells], numbers: "pd.Index[int]"
) -> list[int]:
    """Return the rows that have the header again, as in files that were joined."""
    found, numeric = [], all(Amounts(filter(None, headings[:_FIRST_COLUMNS])).counts)
    named = [] if numeric else headings  # numbers could be data
    for row in np.flatnonzero(pd.Series(as_array(columns[-1]), dtype=object).isin(named)).tolist():
        own = [fold(as_objects(cells[row : row + 1])[0]).strip('"') for cells in columns]
        if own != (names := [*map(fold, headings)]) and sorted(own) == sorted(names):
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
    full, end = max(map(len, filled)), 0
    for row, cells in zip(numbers[last], filled, strict=True):
        if 2 * len(cells) > full and not any(p.match(fold(cells[0][1])) for p in (_TOTAL, _NOTE)):
            end = row
    # Empty rows set nothing apart where they are common, or have rows of data below them.
    breaks = [] if len(empty_rows) > len(numbers) / 4 + 1 else [e for e in empty_rows if e > end]
    for row, cells in zip(numbers[last[:1:-1]], filled[:1:-1], strict=True):
        place, text = cells[0] if cells else (0, "")
        apart = any(row - _LAST_ROWS / 3 < empty < row for empty in breaks)
        total = _TOTAL.fullmatch(fold(text))
        if not (total or _is_note(text, len(cells), full, apart)):
            break
        if (names := _texts(columns[place], rows)).count(text) > 1:
            break
        # In a narrow table of texts, a lone text may as well be a row that waits for its label.
        among_texts = full <= 3 and 2 * sum(map(bool, map(_PHRASE.search, names))) > len(names)
        if among_texts and not (total or _NOTE.match(fold(text))):
            if apart:
                raise InputError(
                    f"Row {row} could be a note or a row of data. Pass `skip_rows={row}` if it is "
                    "a note, or else delete the empty row above it."
                )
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
    misses = ((own[1:].dropna().agg(summary) - own[0], own[0]) for own in readings)
    return any(abs(miss) < _ROUNDING * abs(total) for miss, total in misses)


def _is_note(text: str, filled: int, full: int, apart: bool) -> bool:
    words = bool(_PHRASE.search(text))
    if apart and 2 * filled <= full:
        return words or full > 2
    is_note = bool(_NOTE.match(fold(text)) and filled <= max(2, full - 2))
    return is_note or (words and filled == 1 and full > 2)

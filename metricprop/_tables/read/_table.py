"""A table as its file holds it: its cells, their names, and which of them are data."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from metricprop._runtime.errors import InputError, suggest, warn
from metricprop._tables.encode import fold, tidy
from metricprop._tables.read._cells import Cells, as_objects, is_blank
from metricprop._tables.read._options import ReadOptions
from metricprop._tables.read._strays import count_footer, has_units, repeated_headers
from metricprop._tables.read._text import Text

SAVED_INDEX = re.compile(r"__(index_level_\d+|null_dask_index)__")
_NO_NAME = re.compile(r"Unnamed: \d+(\.\d+)?")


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
            if len(kept) and not kept[0] and has_units(self.columns, kept):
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

"""A table as its file holds it, and the values that its cells stand for."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from metricprop._errors import InputError, suggest
from metricprop._io._columns import MISSING, Column, as_text, decimal_mark, interpret, text_of
from metricprop._io._options import ReadOptions
from metricprop._io._text import fold, note, tidy

_SAVED_INDEX = re.compile(r"__(index_level_\d+|null_dask_index)__")
_NO_NAME = re.compile(rf"|Unnamed: \d+(\.\d+)?|{_SAVED_INDEX.pattern}")
_TOTAL = re.compile(r"(grand )?(totals?|sum|average):?")


@dataclass(frozen=True, kw_only=True)
class Table:
    """A file's cells, unchanged so that they can be written again.

    Attributes:
        cells: Indexed by row number and named as in the file, where names may repeat or be empty.
        options: What the user said about the file.
        sep: The separator of a delimited file.
        encoding: The encoding of a delimited file.
    """

    cells: pd.DataFrame
    options: ReadOptions
    sep: str | None = None
    encoding: str | None = None

    @cached_property
    def names(self) -> list[str]:
        """A distinct, tidy name for each column."""
        return distinct_names(tidy(name) for name in self.cells.columns)

    @cached_property
    def data(self) -> pd.DataFrame:
        """The cells that are data, by `names`: no saved index, skipped row or row of totals."""
        cells = self.cells.set_axis(self.names, axis=1)
        for number in self.options.skip_rows:
            if number not in cells.index:
                raise InputError(f"--skip-row is {number}, which is not a row of the table.")
        cells = cells.drop(index=list(self.options.skip_rows))
        if _ends_in_totals(cells):
            note(f"Row {cells.index[-1]} looks like a row of totals, and was not used.")
            cells = cells.iloc[:-1]
        unnamed = [name for name in self.names if _NO_NAME.fullmatch(name)]
        for name in unnamed:
            row_names = name == self.names[0] and as_text(cells[name], ()).is_unique
            if not (row_names or is_saved_index(name)):
                note(f"Column {self.names.index(name) + 1} has no name, and was not used.")
        return cells.drop(columns=unnamed)

    @cached_property
    def decimal(self) -> str | None:
        """The file's decimal mark, where the user gave it or the numbers prove it."""
        return self.options.decimal or decimal_mark(self.data)

    def match(self, name: str) -> str | None:
        """Return the column of a name, in any letter case if only one fits."""
        exact = tidy(name) in self.data.columns
        found = self._by_fold.get(fold(name), [])
        found = [c for c in found if self._given[c] == tidy(name)] if exact else found
        if len(found) > 1:
            raise InputError(f"{len(found)} columns are named {name!r}. Rename all but one.")
        return tidy(name) if exact else found[0] if found else None

    def find(self, name: str) -> str:
        """Return the column of a name, or say what the columns are."""
        if (found := self.match(name)) is not None:
            return found
        flag = "--sep" if self.sep and len(self.names) == 1 else "--header-row (0 if it has none)"
        raise InputError(
            f"There is no column {name!r}. {suggest(name, self.data.columns)} "
            f"If those are not the file's columns, pass {flag}."
        )

    def values(
        self, names: Sequence[str] | None = None, *, categorical: Iterable[str] = ()
    ) -> pd.DataFrame:
        """Return some columns, or all, as numbers, dates, truth values and text."""
        forced = {*map(self.find, self.options.categorical), *categorical}
        missing = MISSING.union(self.options.missing)

        def read(cells: Column) -> Column:
            if cells.name in forced and not isinstance(cells.dtype, pd.CategoricalDtype):
                return as_text(cells, missing).astype("category")
            # Without other evidence, 1.234 has a decimal point unless a comma could be expected.
            plain = self.sep != ";" and not any("," in text_of(c) for c in cells.head(1000))
            return interpret(cells, self.options, self.decimal or ("." if plain else None))

        chosen = self.data.columns if names is None else names
        return pd.DataFrame({name: read(self.data[name]) for name in chosen}, self.data.index)

    @cached_property
    def _given(self) -> dict[str, str]:
        return dict(zip(self.names, map(tidy, self.cells.columns), strict=True))

    @cached_property
    def _by_fold(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for name in self.data.columns:
            groups.setdefault(fold(self._given[name]), []).append(name)
        return groups


def is_saved_index(name: str) -> bool:
    """Say whether a column is the unnamed index of a pandas or Dask frame."""
    return bool(_SAVED_INDEX.fullmatch(name))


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


def _ends_in_totals(cells: pd.DataFrame) -> bool:
    if len(cells) < 3:
        return False
    for position, cell in enumerate(cells.iloc[-1]):
        if text := fold(text_of(cell)):
            column = cells.iloc[:, position]
            return bool(_TOTAL.fullmatch(text)) and bool((column == cell).sum() == 1)
    return False

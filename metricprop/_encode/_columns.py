"""How each kind of column becomes features, by what its fit decided."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from metricprop._encode._amounts import PLAIN, Amounts
from metricprop._encode._cells import (
    Distinct,
    Notation,
    Values,
    fold,
    is_missing,
    may_be_missing,
    tidy,
)
from metricprop._encode._dates import STORED, Dates, Times
from metricprop._runtime.arrays import Floats, Ints
from metricprop._runtime.errors import InputError
from metricprop.interfaces import ColumnKind

Kind = Literal["number", "date", "category", "ordered", "text", "embedding", "ignored"]

CLOCK = "hour", "weekday", "day of year"
NUMERIC = "integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"
_WHOLE = re.compile(r"(-?)0*(\d+)([.,]0+)?")
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


class Group(NamedTuple):
    """Features that matter together. Those of a `vector` keep their proportions."""

    form: Literal["number", "mark", "category", "vector"]
    names: list[str]


@dataclass(frozen=True, kw_only=True)
class Column:
    """One of the user's columns.

    Attributes:
        reason: Why it is of its kind, where that is not plain.
        categories: In the order of their features, or of an ordered column's values. For numbers
            and dates, the patterns of the cells, if any has other text.
        empty: Whether it had no value in the fit.
        folds: Whether spellings that differ only in case or in spaces are one.
        compact: Whether its many categories are points on a sphere, and not a feature each.
        marks_gaps: Whether a last feature says where it has no value.
        decimal: Its decimal mark; `day_first` and `last_year` are as in `read_table`.
        unit: That of its numbers, into which others are converted. None drops any.
        clock: The parts of a date that are features too.
        zone: That of a time without one. If it `converts`, the clock of all times is read there.
        size: The length of an embedding, or how many numbers a cell has.
        part: What reads a column of a registered kind, with the `state` of its fit.
    """

    name: str
    kind: str = "number"
    reason: str = ""
    categories: tuple[str, ...] = ()
    empty: bool = False
    folds: bool = False
    compact: bool = False
    marks_gaps: bool = False
    decimal: str | None = None
    unit: str | None = None
    day_first: bool | None = None
    last_year: int = 2068
    clock: tuple[str, ...] = ()
    zone: str = "UTC"
    converts: bool = True
    size: int = 0
    part: ColumnKind | None = None
    state: Any = None

    @property
    def groups(self) -> list[Group]:
        """Its features, in order."""

        def numbered(word: str, count: int) -> list[str]:
            return [f"{self.name}: {word} {number}" for number in range(count)]

        own = []
        if self.part:
            sizes = self.part.sections(self.state, self.size)
            own = [Group("vector", numbered(*each)) for each in sizes.items()]
        elif self.kind == "embedding":
            own = [Group("vector", numbered("number", self.size))]
        elif self.kind not in ("category", "ignored"):
            more = [*(f"{self.name}: {p}" for p in self.clock), *numbered("number", self.size)[1:]]
            own = [Group("number", [name]) for name in (self.name, *more)]
        if self.kind != "ordered":
            hot = [] if self.compact else [f"{self.name} = {each}" for each in self.categories]
            own += [Group("category", numbered("place", 3) if self.compact else hot)]
        own += [Group("mark", [f"{self.name}: missing"])] * self.marks_gaps
        return [group for group in own if group.names]

    @property
    def is_plain(self) -> bool:
        """Whether it is one number, as are most columns of a wide table."""
        return self.kind == "number" and self.size < 2 and not (self.categories or self.marks_gaps)

    @property
    def width(self) -> int:
        """How many features it has."""
        return 1 if self.is_plain else sum(len(group.names) for group in self.groups)

    def read(self, cells: Values, notation: Notation) -> Floats:
        """Return the features, with NaN for missing values."""
        if self.kind == "ignored" or cells.isna().all():
            found = np.full((len(cells), self.width - self.marks_gaps), np.nan)
        else:
            found = self._read(cells, notation)
        return np.c_[found, np.isnan(found).all(axis=1)] if self.marks_gaps else found

    def places(self, cells: Values) -> Ints:
        """Return each cell's position among the categories: -1 if it is unseen, -2 if missing."""
        own, spell = Distinct.of(self.name, cells), fold if self.folds else tidy
        places = {spell(category): place for place, category in enumerate(self.categories)}
        # A code may have become a float on the way, or have lost its leading zeros.
        wholes = Counter(map(_code, places))
        by_code = {_code(c): place for c, place in places.items() if wholes[_code(c)] == 1}
        unseen = [by_code.get(_code(text), -1 - is_missing(text)) for text in own.texts]
        found = [*map(places.get, map(spell, own.texts), unseen)]
        return np.asarray(own.spread(np.array(found, np.intp), -2))

    def points(self, places: Ints) -> Floats:
        """Return the features of some categories. An unseen one is none of the known."""
        points = np.asarray(places[:, None] == np.arange(len(self.categories) * (not self.compact)))
        if self.compact:  # Fibonacci's lattice spreads any number of points evenly.
            heights, angles = 1 - (2 * places + 1) / len(self.categories), _GOLDEN_ANGLE * places
            radii = np.sqrt(np.maximum(1 - heights**2, 0.0))
            points = np.c_[radii * np.cos(angles), radii * np.sin(angles), heights] / 2
            # Rounded, since equal categories must be equal whichever processor takes the sines.
            points = points.round(9) * (places >= 0)[:, None]
        return np.where(places[:, None] == -2, np.nan, points)

    def numbers(self, own: Distinct, notation: Notation) -> tuple[Floats, list[str]]:
        """Return the numbers and the pattern of each distinct value."""
        amounts = Amounts(own.values)
        mark = amounts.mark(own, notation, self.decimal) or "."
        return amounts.read(mark, self.unit, max(self.size, 1))

    def times(self, own: Distinct, notation: Notation) -> tuple[Times, list[str]]:
        """Return the time and the pattern of each distinct value."""
        dates, last_year = Dates(own.texts), notation.get("last_year") or self.last_year
        times = dates.read(dates.day_first(own, notation, self.day_first), last_year)
        return times, np.where(times.local.isna(), own.texts, PLAIN).tolist()

    def clocked(self, times: Times) -> Floats:
        """Return the seconds since 1970, and the parts of the clock."""
        utc, local = times.in_utc(self.zone), times.local
        if self.converts:
            there = utc.tz_localize("UTC").tz_convert(self.zone).tz_localize(None)
            local = local.where(times.zones == "", there)
        parts = local.hour + local.minute / 60, local.day_of_week, local.day_of_year
        seconds = (utc - pd.Timestamp(0, unit="s")).total_seconds()
        return np.column_stack([seconds, *(parts[CLOCK.index(part)] for part in self.clock)])

    def _read(self, cells: Values, notation: Notation) -> Floats:
        if self.kind in ("category", "ordered"):
            places = self.places(cells)
            ranks = np.where(places < 0, np.nan, places)[:, None]
            return ranks if self.kind == "ordered" else self.points(places)
        if self.kind == "embedding":
            if (found := vectors(self.name, cells)) is None or found.shape[1] != self.size:
                raise self._refusal(f"each has {self.size} numbers")
            return found
        if self.part:
            own = Distinct.of(self.name, cells).without(lambda t: self.folds and is_missing(t))
            none = np.empty((0, self.width - self.marks_gaps))
            found = self.part.transform(own.cells(), self.state) if own.values else none
            return np.asarray(own.spread(np.asarray(found, np.float64)))
        stored = stored_as(cells)
        if stored not in (self.kind, None) and not (self.kind == "date" and cells.dtype == object):
            raise self._refusal(f"it has {stored}s")
        if stored == "date" == self.kind and not self.categories:
            return self.clocked(Times.stored(cells))
        if stored == "number" == self.kind and self.size < 2 and not self.categories:
            return as_numbers(cells)[:, None]
        return self._written(Distinct.of(self.name, cells).without(may_be_missing), notation)

    def _written(self, own: Distinct, notation: Notation) -> Floats:
        """Read numbers or dates, with any other text as a category."""
        read: Any = self.times if self.kind == "date" else self.numbers
        found, patterns = read(own, notation)
        found = self.clocked(found) if self.kind == "date" else found
        known = {pattern: place for place, pattern in enumerate(self.categories)}
        for place, pattern in enumerate(patterns):
            # A new word could be a unit, but a new sign leaves the number as it is.
            if pattern not in known and (re.search(r"[\w$€£¥₹%]", pattern) or PLAIN not in pattern):
                if not known:
                    raise self._refusal(f"{own.locate(place)} is none. Correct it, or clear it")
                found[place] = np.nan
        places = np.array([known.get(pattern, -1) for pattern in patterns], np.intp)
        return np.asarray(own.spread(np.c_[found, self.points(places)]))

    def _refusal(self, cause: str) -> InputError:
        kind = f"{self.kind}s" + f" in {self.unit}" * bool(self.unit)
        return InputError(f"The column {self.name!r} must hold {kind}, as in the fit: {cause}.")


def stored_as(cells: Values) -> Kind | None:
    """Say whether a column's type makes it one of numbers or of dates."""
    inferred = pd.api.types.infer_dtype(cells)
    return "number" if inferred in NUMERIC else "date" if inferred in STORED else None


def as_numbers(cells: Values) -> Floats:
    """Return a column that is stored as numbers."""
    cells = cells if cells.dtype.kind in "biuf" else cells.astype(object)
    return cells.to_numpy(np.float64, na_value=np.nan)


def vectors(name: str, cells: Values) -> Floats | None:
    """Return lists of equally many numbers, or their texts, as rows; or None for anything else."""
    rows: dict[int, Any] = {}
    for place, cell in enumerate(cells.to_numpy(object)):
        if isinstance(cell, str):
            text = "" if may_be_missing(cell.strip()) else cell.strip()
            cell = text.strip("[](){}").replace(",", " ").replace(";", " ").split()
            if "..." in cell[1:-1] and text.startswith("[") and re.search(r"\d", cell[0]):
                raise InputError(f"The vectors in {name!r} were saved cut short. Save them whole.")
            if 0 < len(cell) < (2 if text.startswith((*"[({",)) else 5):  # or 1,234,567 were one
                return None
        try:
            if np.ndim(cell) and len(cell):
                rows[place] = np.array(cell, np.float64)
            elif not np.ndim(cell) and not pd.isna(cell):
                return None
        except (TypeError, ValueError):
            return None
    if len(shapes := {row.shape for row in rows.values()}) != 1 or len(shape := shapes.pop()) > 1:
        return None
    found = np.full((len(cells), *shape), np.nan)
    found[[*rows]] = [*rows.values()]
    return found


def _code(text: str) -> str:
    return match[1] + match[2] if (match := _WHOLE.fullmatch(text)) else text

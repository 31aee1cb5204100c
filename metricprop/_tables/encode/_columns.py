"""How each kind of column becomes features."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from metricprop._runtime.arrays import Floats, Ints
from metricprop._runtime.errors import InputError
from metricprop._tables.encode._text import Text
from metricprop._tables.encode._values import distinct, numbers, times, vectors
from metricprop._tables.read import Column as Values
from metricprop._tables.read import fold

Kind = Literal["number", "date", "category", "ordered", "text", "embedding", "ignored"]

CLOCK = "hour", "weekday", "day of year"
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
        categories: In the order of their features, or of an ordered column's values.
        empty: Whether it had no value in the fit.
        folds: Whether spellings that differ only in case or in spaces are one category.
        compact: Whether its many categories are points on a sphere, and not a feature each.
        marks_gaps: Whether a last feature says where it has no value.
        clock: The parts of a date that are features too, as they are in the time `zone`.
        size: The length of an embedding.
    """

    name: str
    kind: Kind = "number"
    reason: str = ""
    categories: tuple[str, ...] = ()
    empty: bool = False
    folds: bool = False
    compact: bool = False
    marks_gaps: bool = False
    decimal: str = "."
    day_first: bool | None = None
    clock: tuple[str, ...] = ()
    zone: str = "UTC"
    size: int = 0
    text: Text | None = None

    @property
    def groups(self) -> list[Group]:
        """Its features, in order."""

        def numbered(word: str, count: int) -> list[str]:
            return [f"{self.name}: {word} {number}" for number in range(count)]

        if self.kind == "category":
            hot = [] if self.compact else [f"{self.name} = {each}" for each in self.categories]
            own = [Group("category", numbered("place", 3) if self.compact else hot)]
        elif self.text:
            sizes = {"score": self.text.slopes.shape[1], "topic": self.text.axes.shape[1]}
            own = [Group("vector", numbered(*each)) for each in sizes.items()]
        elif self.kind == "embedding":
            own = [Group("vector", numbered("number", self.size))]
        else:
            names = [self.name, *(f"{self.name}: {part}" for part in self.clock)]
            own = [Group("number", [name]) for name in names if self.kind != "ignored"]
        own += [Group("mark", [f"{self.name}: missing"])] * self.marks_gaps
        return [group for group in own if group.names]

    @property
    def width(self) -> int:
        """How many features it has."""
        if self.kind == "number":  # a wide table has very many
            return 1 + self.marks_gaps
        return sum(len(group.names) for group in self.groups)

    def read(self, values: Values) -> Floats:
        """Return the features, with NaN for gaps. An unseen category is none of the known."""
        if self.kind == "ignored" or values.isna().all():
            found = np.full((len(values), self.width - self.marks_gaps), np.nan)
        else:
            found = self._read(values)
        return np.c_[found, np.isnan(found).all(axis=1)] if self.marks_gaps else found

    def places(self, values: Values) -> Ints:
        """Return each cell's position among the categories: -1 if it is unseen, -2 for a gap."""
        codes, texts = distinct(self.name, values)
        spell = fold if self.folds else str
        places = {spell(category): place for place, category in enumerate(self.categories)}
        if unknown := {*map(spell, texts)} - places.keys():
            # A code may have become a float on the way, or have lost its leading zeros.
            wholes = Counter(map(_code, places))
            by_code = {_code(c): place for c, place in places.items() if wholes[_code(c)] == 1}
            places |= {text: by_code.get(_code(text), -1) for text in unknown}
        return np.array([*(places[spell(text)] for text in texts), -2])[codes]

    def points(self, places: Ints) -> Floats:
        """Return the features of some categories."""
        if not self.compact:
            return np.asarray(places[:, None] == np.arange(len(self.categories)), np.float64)
        # Fibonacci's lattice spreads any number of points evenly.
        heights, angles = 1 - (2 * places + 1) / len(self.categories), _GOLDEN_ANGLE * places
        radii = np.sqrt(np.maximum(1 - heights**2, 0.0))
        points = np.c_[radii * np.cos(angles), radii * np.sin(angles), heights] / 2
        # Rounded, since equal categories must be equal whichever processor takes the sines.
        return np.asarray(points.round(9) * (places >= 0)[:, None])

    def _read(self, values: Values) -> Floats:
        if self.kind == "category":
            places = self.places(values)
            return np.where(places[:, None] == -2, np.nan, self.points(places))
        if self.kind == "ordered":
            places = self.places(values)
            return np.where(places < 0, np.nan, places)[:, None]
        if self.text:
            codes, texts = distinct(self.name, values)
            return np.pad(self.text(texts), ((0, 1), (0, 0)), constant_values=np.nan)[codes]
        try:
            if self.kind == "number":
                return numbers(values, self.decimal)[:, None]
            if self.kind == "date":
                return self._dates(values)
            if (found := vectors(values)).shape[1] != self.size:
                raise ValueError(f"its lists have {found.shape[1]} numbers, not {self.size}")
        except (TypeError, ValueError) as error:
            cause = str(error).partition(". ")[0]
            raise InputError(
                f"The column {self.name!r} must hold {self.kind}s, as in the fit: {cause}. "
                "Convert it, with NaN for gaps."
            ) from None
        return found

    def _dates(self, values: Values) -> Floats:
        moments = times(values, self.day_first)
        seconds = (moments - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds()
        local = moments.dt.tz_convert(self.zone).dt
        parts = local.hour + local.minute / 60, local.day_of_week, local.day_of_year
        own = (parts[CLOCK.index(part)] for part in self.clock)
        return np.column_stack([part.to_numpy(float, na_value=np.nan) for part in (seconds, *own)])


def _code(text: str) -> str:
    return match[1] + match[2] if (match := _WHOLE.fullmatch(text)) else text

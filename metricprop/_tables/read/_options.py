"""What settles a file that could be read in two ways."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from metricprop._runtime.arrays import Floats
from metricprop._runtime.errors import InputError
from metricprop._tables.encode import plain_amounts, text_of
from metricprop._tables.read._cells import without_point_zero


@dataclass(frozen=True, kw_only=True)
class Habits:
    """The `decimal` and the `missing` that the user named for a fit, which hold for later files."""

    decimal: str | None = None
    missing: Sequence[str] = ()

    @classmethod
    def restored(cls, saved: Any) -> Self:
        """Return the habits from a model file, which holds them as a plain dictionary."""
        with suppress(TypeError):
            habits = cls(**saved)
            texts = all(isinstance(text, str) for text in habits.missing)
            if texts and habits.decimal in (None, ".", ","):
                return habits
        raise InputError("The model file is damaged where it says how to read a table. Fit again.")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The parameters of `read_table`, and a model's habits."""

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
    habits: Habits = field(default_factory=Habits)

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"`decimal` must be . or , and not {self.decimal!r}.")
        if self.last_year is not None and not 1800 <= self.last_year <= 2200:
            raise InputError(f"`last_year` must be from 1800 to 2200, not {self.last_year}.")

    @cached_property
    def gaps(self) -> frozenset[str]:
        """The texts that were named as gaps."""
        return frozenset([*self.missing, *self.habits.missing])

    @cached_property
    def gap_numbers(self) -> Floats:
        """Those that are numbers, which are gaps however they are written."""
        mark = self.decimal or self.habits.decimal or "."
        numbers = plain_amounts([text for text in self.gaps if text[-1:].isdigit()], mark)
        return numbers[~np.isnan(numbers)]

    def names_as_gap(self, text: str) -> bool:
        """Say whether a category's text was named as a gap."""
        return text in self.gaps or without_point_zero(text.replace(",", ".")) in self._gap_codes

    @cached_property
    def _gap_codes(self) -> frozenset[str]:
        return frozenset(map(text_of, self.gap_numbers))


def listed(given: Any) -> list[str]:
    """Return one value, or several, as a list of texts."""
    return [str(value) for value in ([given] if np.isscalar(given) else given)]

"""A column's distinct cells, whose text is the same whichever file or frame held them."""

import datetime
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from metricprop._runtime.arrays import Ints
from metricprop._runtime.errors import InputError

Values: TypeAlias = "pd.Series[Any]"
Notation: TypeAlias = Mapping[Any, Any]
"""A frame's `attrs`, which may give the `decimal`, `day_first` and `last_year` of its text."""
Choice = TypeVar("Choice")

MISSING = frozenset(
    {"", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "NaT", "\\N"}
)
_DOUBTFUL = frozenset(
    {"-", "--", "\u2013", "\u2014", ".", "none", "nil", "missing", "unknown", "n.a.", "n.d."}
    | {spelling.lower() for spelling in MISSING}
)
# Spreadsheets keep adding errors, and translate them.
_ERROR = re.compile(r"#[¡¿]?[A-ZА-Я/0_]{3,}[!?]|#(N/[ABD]|NV|Н/Д|GETTING_DATA)|Err:\d{3}")  # noqa: RUF001
_INVISIBLE = re.compile("[\x00\u200b\ufeff]")
_SAMPLE = 1_000


class _CellError(InputError, TypeError):
    """A cell that holds a dict or the like; scikit-learn expects a TypeError."""


@dataclass(frozen=True)
class Distinct:
    """A column's distinct values, and each row's position among them, or -1 if it has none."""

    name: str
    rows: "pd.Index[Any]"
    codes: Ints
    values: list[Any]

    @classmethod
    def of(cls, name: str, cells: Values) -> Self:
        """Take a column. A blank text is no value."""
        try:
            codes, values = pd.factorize(cells)
        except (TypeError, NotImplementedError):
            raise _CellError(
                f"The column {name!r} has a list, a dict or the like in a cell, where the argument "
                "must be a string or a number, or a list of equally many numbers in every row. "
                "Spread it over several columns, join it into text, or drop it."
            ) from None
        return cls(name, cells.index, codes, values.tolist()).without(lambda text: not text)

    @cached_property
    def texts(self) -> list[str]:
        """The values' tidied texts."""
        return [tidy(text_of(value)) for value in self.values]

    @property
    def sizes(self) -> Ints:
        """How many rows have each value."""
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.values))

    def without(self, is_missing: Callable[[str], bool]) -> Self:
        """Return the column in which some texts are missing values."""
        kept = [place for place, text in enumerate(self.texts) if not is_missing(text)]
        return self if len(kept) == len(self.values) else self._only(kept)

    def sample(self) -> Self:
        """Return enough values to show what the column is, whatever the order of its rows."""
        order = sorted(range(len(self.values)), key=self.texts.__getitem__)
        return self._only(order[:: 1 + len(order) // _SAMPLE])

    def spread(self, found: Any, missing: Any = np.nan) -> Any:
        """Return for each row what was found for its value."""
        return np.concatenate([found, np.full((1, *np.shape(found)[1:]), missing)])[self.codes]

    def cells(self) -> Values:
        """Return the values, each under the index of its first row."""
        codes, firsts = np.unique(self.codes, return_index=True)
        return pd.Series(self.values, self.rows[firsts[codes >= 0]], name=self.name)

    def locate(self, place: int) -> str:
        """Say where a value first occurs."""
        row = self.rows[int(np.argmax(self.codes == place))]
        return f"Row {row}, column {self.name!r}: {self.texts[place][:40]!r}"

    def _only(self, kept: list[int]) -> Self:
        places = np.full(len(self.values) + 1, -1)
        places[kept] = np.arange(len(kept))
        return replace(self, codes=places[self.codes], values=[self.values[k] for k in kept])


def settled(
    proofs: Iterable[Choice], given: Choice | None, fitted: Choice | None, usual: Choice | None
) -> Choice | None:
    """Choose between two notations, for the cells that fit both. None is no choice.

    The other cells are the `proofs`. They never overrule the fit, or a row would be read in one
    way alone and in another beside them.
    """
    proven = {*proofs}
    if given is not None:
        return proven.pop() if len(proven) == 1 else given
    proven |= {fitted} if fitted is not None else set()
    return proven.pop() if len(proven) == 1 else None if proven else usual


def ambiguous(cause: str, remedy: str, notation: Notation) -> InputError:
    """Return the error for a cell that fits two notations. A file's reader always gives one."""
    return InputError(f"{cause}. Pass {remedy}{'' if notation else ' as an entry of X.attrs'}.")


def text_of(cell: object) -> str:
    """Return a cell's text, the same whichever format stored it."""
    if cell is None or cell is pd.NA or cell is pd.NaT:
        return ""
    if isinstance(cell, float | np.floating):
        return "" if np.isnan(cell) else str(cell).removesuffix(".0")
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(cell, bytes):  # as in a batch of the same column that is all UTF-8
        return cell.decode(errors="backslashreplace")
    # NumPy would abbreviate a long list.
    return str(cell.tolist() if isinstance(cell, np.ndarray) else cell)


def tidy(text: str) -> str:
    """Remove the differences that nobody can see: padding, odd spaces, decomposed accents."""
    return unicodedata.normalize("NFC", " ".join(_INVISIBLE.sub("", text).split()))


def fold(name: object) -> str:
    """Return the form in which names that differ only in case or width are equal."""
    return unicodedata.normalize("NFKC", tidy(str(name))).casefold()


def is_error(text: str) -> bool:
    """Say whether a text is a spreadsheet's error value, such as #SPILL!."""
    return bool(_ERROR.fullmatch(text))


def is_missing(text: str) -> bool:
    """Say whether a text stands for a missing value in any column."""
    return text in MISSING or is_error(text)


def may_be_missing(text: str) -> bool:
    """Say whether it does among numbers or dates, though elsewhere it could be a category."""
    return text.lower().removeprefix("'") in _DOUBTFUL or is_error(text)

"""Decides what a column of cells holds: numbers, dates, truth values or text."""

import re
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from metricprop._runtime.arrays import Floats, Mask
from metricprop._runtime.errors import InputError, warn
from metricprop._tables.read._cells import Cells, as_objects, as_text, distinct_texts, is_text
from metricprop._tables.read._dates import Dates, DateStyle
from metricprop._tables.read._gaps import is_gap, may_be_gap
from metricprop._tables.read._numbers import read_numbers
from metricprop._tables.read._options import ReadOptions
from metricprop._tables.read._text import fold

_FEW = 10
_CLOCK = re.compile(r"\d\d?:[0-5]\d(:[0-5]\d(\.\d{1,6})?)?", re.ASCII)


class ColumnReader:
    """A column as its distinct texts, so that each is read only once."""

    def __init__(
        self, cells: Cells, name: str, rows: "pd.Index[int]", options: ReadOptions
    ) -> None:
        self.cells, self.name, self.rows, self.options = cells, name, rows, options
        codes, texts = distinct_texts(cells)
        gaps = [may_be_gap(text) or text in options.gaps for text in texts]
        self.has_na = "NA" in texts and "NA" not in options.gaps
        self.texts = [text for text, gap in zip(texts, gaps, strict=True) if not gap]
        self.codes = np.where(gaps, -1, np.cumsum(np.logical_not(gaps)) - 1)[codes]
        self.counts = np.bincount(self.codes[self.codes >= 0], minlength=len(self.texts))

    def read(self, decimal: str | None) -> Any:
        """Return the values. `decimal` is the mark that settles a number such as 1,234."""
        if not self.texts:
            return np.full(len(self.rows), np.nan)
        if all(text.lower() in ("true", "false") for text in self.texts):
            return self._spread(pd.array([text.lower() == "true" for text in self.texts]))
        numbers, unit = self._numbers(decimal)
        if self._holds("a number", self._each_text(~np.isnan(numbers))):
            if unit.isalpha():
                warn(f"Column {self.name!r} was read as numbers, without the unit {unit!r}.")
            return numbers
        if all(map(_CLOCK.fullmatch, self.texts)):
            full = [text if text.count(":") == 2 else f"{text}:00" for text in self.texts]
            return self._spread(pd.to_timedelta(full).array)
        if (written := Dates(self.texts, self._locate)).matches:
            dates = written.read(style := self.date_style(written))
            if self._holds("a date", np.asarray(dates.notna())):
                if self.options.last_year is None and (code := written.open_century()) is not None:
                    warn(
                        f"{self._locate(code)} was read as in {dates[code].year}, and no year of "
                        f"two digits as after {style[1]}. `last_year` names another end."
                    )
                return self._spread(dates.array)
        return as_text(self.cells, lambda text: is_gap(text) or self.options.names_as_gap(text))

    def date_style(self, written: Dates | None = None) -> DateStyle:
        """Return the order and the century in which the column's dates are read."""
        options = self.options
        usual = options.habits.dates.get(fold(self.name), (None, None))
        written = written or Dates(self.texts, self._locate)
        return written.style((options.day_first, options.last_year), usual)

    def _numbers(self, decimal: str | None) -> tuple[Floats, str]:
        """Return each cell's number, or NaN, and their unit."""
        # No decimal mark affects a number that the file stores as a number.
        stored = np.full(len(self.rows), np.nan)
        if not is_text(self.cells):
            stored[:] = [_stored_number(cell) for cell in as_objects(self.cells)]
        written = self._each_text(np.isnan(stored))
        texts = [text if keep else "0" for text, keep in zip(self.texts, written, strict=True)]
        best = first = read_numbers(texts, decimal or ".")
        if not self.options.decimal and not (decimal and first.found == len(texts)):
            second = read_numbers(texts, "." if decimal == "," else ",")
            best = second if second.found > first.found else first
            differs = first.values != second.values
            if first.found == second.found == len(texts) and differs.any():
                raise InputError(
                    f"{self._locate(int(np.argmax(differs)))} could have a decimal mark or a "
                    "thousands separator. Name the decimal mark: `decimal='.'` or `decimal=','`"
                )
        read = np.append(best.values, np.nan)[self.codes]
        return np.where(np.isnan(stored) | (self.codes < 0), read, stored), best.unit

    def _each_text(self, cells: Mask) -> Mask:
        """Say for each text whether any of the marked cells has it."""
        return np.bincount(self.codes[cells & (self.codes >= 0)], minlength=len(self.texts)) > 0

    def _holds(self, kind: str, fits: Mask) -> bool:
        """Say whether all cells are of a kind. Stop if the few others look like slips."""
        if fits.all():
            return True
        misfits, total = self.counts[~fits].sum(), self.counts.sum()
        if 2 * misfits >= total:
            return False
        code = int(np.argmin(fits))
        cause = f"{self._locate(code)} is not {kind} like most of that column"
        unit = misfits == 1 and self.codes[0] == code  # as a second row of the header has
        if (fits.sum() <= _FEW and not unit) or misfits > max(1, total // 10):
            warn(f"{cause}, which was therefore read as text. `missing` names a gap's text.")
            return False
        raise InputError(
            f"{cause}. Correct it, or pass `missing={self.texts[code][:40]!r}` if it is a gap, "
            f"`skip_rows={self._row(code)}` if it is no data, or `categorical={self.name!r}`."
        )

    def _row(self, code: int) -> object:
        return self.rows[int(np.argmax(self.codes == code))]

    def _locate(self, code: int) -> str:
        return f"Row {self._row(code)}, column {self.name!r}: {self.texts[code][:40]!r}"

    def _spread(self, values: Any) -> Any:
        return values.take(self.codes, allow_fill=True)


def _stored_number(cell: object) -> float:
    is_number = isinstance(cell, Real | Decimal) and not isinstance(cell, bool)
    return float(str(cell)) if is_number else np.nan

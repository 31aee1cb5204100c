"""Dates as people write them: 2024-01-31, 31.01.2024, 1/31/24, 31 Jan 2024."""

import datetime
import re
import warnings
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from metricprop._runtime.errors import InputError

DateStyle: TypeAlias = tuple[bool | None, int | None]
"""Whether the day comes first, and the last year that two digits can mean. None is unknown."""

_TIME = r"(?P<time>[T ,]+\d{1,2}:\d\d.*)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_CLEAR = re.compile(
    rf"(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|(?:[a-z]{{3,9}},? )?"
    rf"(?:\d\d?\.?[ -]?{_MONTH}[ -]?|{_MONTH} \d\d?,? ){_YEAR}){_TIME}",
    re.IGNORECASE,
)
# With points and a short year, only two digits in each field tell a date from a version number.
_YEAR_LAST = re.compile(
    rf"(?!\d\.\d\d?\.\d\d$|\d\d\.\d\.\d\d$)"
    rf"(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?P=mark){_YEAR}{_TIME}"
)
_POSIX_LAST_YEAR = 2068


class Dates:
    """Texts, some of which may be dates. `locate` words where one is, by its position."""

    def __init__(self, texts: Sequence[str], locate: Callable[[int], str]) -> None:
        self._locate = locate
        found = (_CLEAR.fullmatch(text) or _YEAR_LAST.fullmatch(text) for text in texts)
        self.count, self.matches = len(texts), {i: m for i, m in enumerate(found) if m}
        self._unordered = {i: m for i, m in self.matches.items() if m.re is _YEAR_LAST}
        self._short = {i: int(y) for i, m in self.matches.items() if len(y := m["year"] or "") == 2}

    def style(self, given: DateStyle, usual: DateStyle) -> DateStyle:
        """Return the style that is given, or that the texts prove, or else the usual one."""
        day_first, last_year = given[0], given[1] or usual[1]
        if day_first is None and len(self._unordered) > self.count - len(self.matches):
            day_first = self._find_order(usual[0])
        if last_year is None and self._short:
            # Of two conventions, the one that does not tear the years apart.
            ends, years = (_POSIX_LAST_YEAR, _this_year()), self._short.values()
            last_year = min(ends, key=lambda end: np.ptp([_full(year, end) for year in years]))
        return day_first, last_year

    def open_century(self) -> int | None:
        """Return the position of a year that could well be past or to come."""
        late = (i for i, y in self._short.items() if _full(y, _POSIX_LAST_YEAR) > _this_year())
        return next(late, None)

    def read(self, style: DateStyle) -> pd.DatetimeIndex:
        """Return times in UTC, NaT where a text is none."""
        clear: list[str | None] = [None] * self.count
        for i, match in self.matches.items():
            text, year = match[0], match["year"]
            if i in self._short:
                year = str(_full(self._short[i], style[1] or _POSIX_LAST_YEAR))
                text = text[: match.start("year")] + year + text[match.end("year") :]
            if i in self._unordered:
                day, month = match.group("first", "second")[:: 1 if style[0] else -1]
                text = f"{year}-{month:0>2}-{day:0>2}{match['time'] or ''}" * (int(month) <= 12)
            clear[i] = text
        with warnings.catch_warnings(action="ignore"):  # an unknown zone gives NaT, reported later
            dates = pd.to_datetime(pd.Index(clear), format="mixed", errors="coerce", utc=True)
        return pd.DatetimeIndex(dates).tz_localize(None)

    def _find_order(self, usual: bool | None) -> bool | None:
        pairs = {i: (int(m["first"]), int(m["second"])) for i, m in self._unordered.items()}
        days_first, days_second = (np.array([*pairs.values()]) > 12).sum(axis=0)
        if days_first or days_second:
            return bool(days_first >= days_second)
        unclear = [i for i, (first, second) in pairs.items() if first != second]
        if usual is not None or not unclear:
            return usual
        for i in unclear:
            if self._unordered[i]["mark"] != ".":
                raise InputError(
                    f"{self._locate(i)} could have the day or the month first. "
                    "Pass `day_first=True` or `day_first=False`."
                )
        return True


def _full(year: int, last_year: int) -> int:
    return last_year - (last_year - year) % 100


def _this_year() -> int:
    return datetime.date.today().year

"""Times as people write them: 2024-01-31, 31.01.2024, 1/31/24 9:00 PM EST, 31 Jan 2024."""

import re
import zoneinfo
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from metricprop._encode._cells import Distinct, Notation, Values, ambiguous, settled

STORED = "datetime64", "date", "period"
"""What pandas calls a column of times that share a zone. Others are read by their text."""

_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?"
_ZONE = re.compile(
    rf"({_CLOCK})(?![:\d])(?: ?(?:GMT|UTC)?(?P<offset>[-+]\d\d?(?::?\d\d)?)(?!\d))?"
    r"(?: ?[\[(]?(?P<name>Z\b|[A-Z]{3,5}\b|\w+/[\w/+-]+|(?<=\()[\w ]+)[\])]?)?"
)
_TIME = rf"(?P<time>[T ,]+{_CLOCK})?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_CLEAR = re.compile(
    rf"(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|(?:19|20)\d\d-(?:0\d|1[0-2])|{_MONTH} \d{{4}}|"
    rf"(?:[a-z]{{3,9}},? )?(?:\d\d?\.?[ -]?{_MONTH}[ -]?|{_MONTH} \d\d?,? (?:{_CLOCK} )?){_YEAR})"
    + _TIME,
    re.IGNORECASE,
)
# With points and a short year, only two digits in each field tell a date from a version number.
_YEAR_LAST = re.compile(
    rf"(?!\d\.\d\d?\.\d\d$|\d\d\.\d\.\d\d$)(?=(?:0?\d|1[0-2])\D|\d\d\D(?:0?\d|1[0-2])\D)"
    rf"(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?P=mark){_YEAR}{_TIME}"
)
_SERIAL, _SERIAL_ZERO = re.compile(r"\d{1,5}([.,]\d+)?"), np.datetime64("1899-12-30", "us")
_UNIT = "datetime64[us]"


class Times(NamedTuple):
    """Times as they were written, their zones or "", and the instants of those that have one."""

    local: pd.DatetimeIndex
    zones: Any
    utc: pd.DatetimeIndex | None = None

    @classmethod
    def stored(cls, cells: Values) -> "Times":
        """Take a column of a type in `STORED`."""
        if isinstance(cells.dtype, pd.PeriodDtype):
            cells = pd.Series(cells.dt.to_timestamp())
        if pd.api.types.infer_dtype(cells) == "date":  # pandas 2 would stop at the year 1677
            cells = pd.Series(np.array(cells.astype(object).where(cells.notna(), None), _UNIT))
        times = pd.DatetimeIndex(cells).as_unit("us")
        if times.tz is None:
            return cls(times, np.full(len(times), ""))
        zone = _zone_name(None, str(times.tz)) or "+00:00"
        return cls(times.tz_localize(None), np.full(len(times), zone), times.tz_convert(None))

    def in_utc(self, usual: str) -> pd.DatetimeIndex:
        """Return the instants. A time without a zone is in the `usual` one."""
        if self.utc is not None:
            return self.utc
        found = self.local.to_numpy(_UNIT, copy=True)
        for zone in {*self.zones.tolist()}:
            own = self.local[rows := self.zones == zone]
            own = own.tz_localize(zone or usual, np.zeros(len(own), bool), "shift_forward")
            found[rows] = own.tz_convert(None).to_numpy(_UNIT)
        return pd.DatetimeIndex(found)


class Dates:
    """Texts, some of which may be dates."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts, self._zones, self.matches = texts, [""] * len(texts), {}
        for i, text in enumerate(texts):
            if (zone := _ZONE.search(text)) and zone.end() > zone.end(1):
                self._zones[i] = _zone_name(zone["offset"], zone["name"])
                text = text[: zone.end(1)] + text[zone.end() :]
            if match := _CLEAR.fullmatch(text) or _YEAR_LAST.fullmatch(text):
                self.matches[i] = match
        unordered = ((i, m) for i, m in self.matches.items() if m.re is _YEAR_LAST)
        self._pairs = {i: (int(m["first"]), int(m["second"])) for i, m in unordered}
        self.short = {i: int(y) for i, m in self.matches.items() if len(y := m["year"] or "") == 2}

    def day_first(self, own: Distinct, notation: Notation, fitted: bool | None) -> bool | None:
        """Return whether the day comes first in the column, or None if it does not matter."""
        proofs = (first > 12 for first, second in self._pairs.values() if max(first, second) > 12)
        doubtful = [i for i, pair in self._pairs.items() if min(pair) < max(pair) <= 12]
        dotted = doubtful and all(self.matches[place]["mark"] == "." for place in doubtful)
        order = settled(proofs, notation.get("day_first"), fitted, True if dotted else None)
        if order is None and doubtful:
            cause = f"{own.locate(doubtful[0])} could have the day or the month first"
            raise ambiguous(cause, "`day_first=True` or `day_first=False`", notation)
        return order

    def last_year(self) -> int | None:
        """Return the end of the century that holds the years, unless that is in doubt.

        Years of two digits lie on a circle, which is cut where they leave by far the most room.
        """
        if not self.short:
            return middle_of_century(self.read(True, 0).local)
        years = np.unique([*self.short.values()])
        room = np.diff(years, append=years[0] + 100)
        clear = len(years) == 1 or room.max() >= 2 * np.sort(room)[-2]
        return int(2000 + (years + room // 2)[room.argmax()] % 100) if clear else None

    def read(self, day_first: bool | None, last_year: int) -> Times:
        """Return NaT for a text that is no date. A spreadsheet's serial in that century is one."""
        clear: list[str | None] = [None] * len(self._texts)
        for i, match in self.matches.items():
            text, year = match[0], match["year"]
            if i in self.short:
                year = str(last_year - (last_year - self.short[i]) % 100)
                text = text[: match.start("year")] + year + text[match.end("year") :]
            if pair := self._pairs.get(i):
                day, month = pair[:: 1 if pair[0] > 12 or (day_first and pair[1] <= 12) else -1]
                text = f"{year}-{month:02}-{day:02}{match['time'] or ''}"
            clear[i] = text
        found = pd.to_datetime(pd.Index(clear), format="mixed", errors="coerce").to_numpy(_UNIT)
        found = found.copy()
        for i in np.flatnonzero(np.isnat(found)).tolist():
            if _SERIAL.fullmatch(text := self._texts[i]):
                seconds = np.timedelta64(round(86_400 * float(text.replace(",", "."))), "s")
                if 0 <= last_year - pd.Timestamp(_SERIAL_ZERO + seconds).year < 100:
                    found[i] = _SERIAL_ZERO + seconds
        return Times(pd.DatetimeIndex(found), np.array(self._zones))


def middle_of_century(times: pd.DatetimeIndex) -> int:
    """Return the last year of the century that has some times in its middle."""
    return int(np.median(years)) + 50 if len(years := times.dropna().year) else 2068


@cache
def _zone_name(offset: str | None, name: str | None) -> str:
    """Return a zone as pandas takes it, or "" for an abbreviation that several zones share."""
    if offset:
        hours, minutes = re.findall(r"(\d\d?):?(\d\d)?$", offset)[0]
        return f"{offset[0]}{hours:0>2}:{minutes or '00'}" if int(hours) < 24 else ""
    with suppress(KeyError, ValueError, OSError):
        return zoneinfo.ZoneInfo("UTC" if name == "Z" else name or "").key
    return ""

"""Amounts as people write them: 1.234,5, (12), $1.2M, 3 kg, 2h 50m, <0.5, 120/80.

A cell is split into its numbers and its *pattern*, which is its text with # for each number. The
pattern of a plain amount is "#".
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from datetime import timedelta
from decimal import Decimal
from functools import cache
from itertools import product
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from metricprop._encode._cells import Distinct, Notation, ambiguous, settled, tidy
from metricprop._runtime.arrays import Floats

PLAIN, SECONDS, MINUTES = "#", "seconds", "minutes"
"""In a column of `MINUTES`, 59:30 has minutes and seconds, and elsewhere hours and minutes."""

_CURRENCY = "[$€£¥₹]"
_NUMBER = re.compile(
    r"(?P<sign>(?<![\w.,])[-+])?(?:(?P<clock>\d+:[0-5]\d(?::[0-5]\d)?(?:\.\d+)?)(?P<half> ?[ap]m)?|"
    rf"(?:(?P<currency>{_CURRENCY}) ?(?P<inner>-)?)?(?P<digits>(?<![\w.])[.,]\d+|"
    r"(?:[1-9]\d{0,2}(?:[ '\u2019]\d{3})+(?!\d)|\d+)(?:[.,]\d+)*(?:\.$)?)(?P<power>e[-+]?\d+)?"
    rf"(?: ?(?P<unit>{_CURRENCY}|%|°|°?[^\W\d_]+(?:/[^\W\d_]+)?(?:[23](?![\w.,]))?)(?![^\W\d]))?)",
    re.IGNORECASE,
)
_NEGATIVE = re.compile(r"\(([^()a-z]*\d[^()a-z]*)\)|([^-a-z]*\d)-|'-(.*)", re.IGNORECASE)
_GROUPED = {
    mark: re.compile(rf"([1-9]\d{{0,2}}([{other}]\d{{2,3}})*[{other}]\d{{3}}|\d*)([{mark}]\d*)?")
    for mark, other in ((".", ", '\u2019"), (",", ". '\u2019"))
}
_WORDS = {"true": 1.0, "false": 0.0, "inf": np.inf, "-inf": -np.inf, "infinity": np.inf}
_MULTIPLES = {"k": 1e3, "K": 1e3, "m": 1e6, "M": 1e6, "mn": 1e6, "B": 1e9, "bn": 1e9}


class _Number(NamedTuple):
    values: dict[str, float]  # by each decimal mark that it fits
    currency: str = ""
    unit: str = ""
    clock: int = 0  # its number of colons


class Amounts:
    """Cells that may hold numbers. One that is stored as a number fits both decimal marks."""

    def __init__(self, cells: Iterable[Any]) -> None:
        self._cells = [*map(_split, cells)]
        self._numbers = [number for _, numbers in self._cells for number in numbers]

    def mark(self, own: Distinct, notation: Notation, fitted: str | None = None) -> str | None:
        """Return the column's decimal mark, or None if it does not matter."""
        proofs = (mark for n in self._numbers if len(n.values) == 1 for mark in n.values)
        readings = ([len({*n.values.values()}) for n in numbers] for _, numbers in self._cells)
        doubtful = [place for place, counts in enumerate(readings) if 2 in counts]
        given = notation.get("decimal")  # "" says that a comma could be expected
        pointed = doubtful and given is None and "," not in "".join(own.texts)
        mark = settled(proofs, given or None, fitted, "." if pointed else None)
        if mark is None and doubtful:
            cause = f"{own.locate(doubtful[0])} could have a decimal mark or a thousands separator"
            raise ambiguous(cause, "`decimal='.'` or `decimal=','`", notation)
        return mark

    @property
    def counts(self) -> list[int]:
        """How many numbers each cell has, if it starts with one and is no address or key."""
        return [
            0 if re.search(r"\w", between[0]) or {*"@_"} & {*"".join(between)} else len(numbers)
            for between, numbers in self._cells
        ]

    def unit(self, mark: str) -> str:
        """Return the unit in which most cells are plain amounts."""
        if clocks := [number for number in self._numbers if number.clock]:
            late = any(own.clock == 1 and own.values["."] > 24 * 3_600 for own in clocks)
            return MINUTES if late and any(own.clock == 2 for own in clocks) else SECONDS
        units = Counter(n.currency or n.unit for n in self._numbers if n.currency or n.unit)
        usual = [unit for unit, _ in sorted(units.items(), key=lambda pair: (-pair[1], pair[0]))]
        if not usual or 10 * units.total() < len(self._numbers):  # a slip is no unit
            return ""
        candidates = [usual[0], ""][:: -1 if usual[0] in _MULTIPLES and usual[0] != "m" else 1]
        return max(candidates, key=lambda unit: self.read(mark, unit, 1)[1].count(PLAIN))

    def read(self, mark: str, unit: str | None, size: int) -> tuple[Floats, list[str]]:
        """Return each cell's first numbers in a unit, and its pattern. None drops any unit."""
        found, patterns = np.full((len(self._cells), size), np.nan), []
        for row, (between, numbers) in zip(found, self._cells, strict=True):
            parts = [_in_unit(number, mark, unit) for number in numbers]
            values, signs = [value for value, _ in parts], [sign for _, sign in parts]
            pattern = "".join(map(str.__add__, between, [*signs, ""]))
            units = {number.unit for number in numbers} - {""}
            if len(units) == len(numbers) > 1 and not pattern.strip("#, "):  # as in 5 ft 11 in
                values, pattern = [sum(values)], PLAIN
            row[: len(values)] = values[:size]
            patterns.append(pattern)
        return found, patterns


def plain_amounts(texts: Iterable[str], mark: str) -> Floats:
    """Return the number that each text is with a decimal mark, in whatever unit, or else NaN."""
    cells = map(_split, texts)
    alone = (own[0].values if between == ["", ""] else {} for between, own in cells)
    return np.array([values.get(mark, np.nan) for values in alone], np.float64)


def _split(cell: Any) -> tuple[list[str], list[_Number]]:
    """Return the texts around a cell's numbers, and those."""
    if isinstance(cell, timedelta):
        return ["", ""], [_Number(dict.fromkeys(".,", cell.total_seconds()), "", SECONDS, 2)]
    if isinstance(cell, Real | Decimal) or (text := tidy(str(cell))).lower() in _WORDS:
        value = _WORDS[text.lower()] if isinstance(cell, str) else float(cell)
        return ["", ""], [_Number(dict.fromkeys(".,", value))]
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").replace("\u2013", "-")
    if negative := _NEGATIVE.fullmatch(text):
        text = "-" + "".join(negative.groups(""))
    between, numbers, start = [], [], 0
    for match in _NUMBER.finditer(text):
        if (number := _number(match)).values:
            between.append(text[start : match.start()])
            numbers.append(number)
            start = match.end()
    return [*between, text[start:]], numbers


def _number(match: re.Match[str]) -> _Number:
    sign = -1 if match["sign"] == "-" or match["inner"] else 1
    if match["clock"]:
        hours, *rest = map(float, match["clock"].split(":"))
        hours = hours % 12 + 12 * ("p" in match["half"].lower()) if match["half"] else hours
        seconds = sign * float(np.dot([hours, *rest], [3_600, 60, 1][: 1 + len(rest)]))
        return _Number(dict.fromkeys(".,", seconds), unit=SECONDS, clock=len(rest))
    digits, power = match["digits"], match["power"] or ""
    marks = "." if match["currency"] in ("$", "£") and re.search(r",\d{3}$", digits) else ".,"
    values = {
        mark: sign * float(re.sub(rf"[^\d{mark}]", "", digits).replace(",", ".") + power)
        for mark in marks if _GROUPED[mark].fullmatch(digits)
    }  # fmt: skip
    return _Number(values, match["currency"] or "", match["unit"] or "")


def _in_unit(number: _Number, mark: str, unit: str | None) -> tuple[float, str]:
    """Return a number's value, and its pattern, which keeps a unit that cannot be converted."""
    value = number.values.get(mark, next(iter(number.values.values())))
    if unit is None or number.currency + number.unit in (unit, ""):
        return value, PLAIN
    if unit == MINUTES and number.clock:
        return value / 60 ** (3 - number.clock), PLAIN
    physical = unit and not (number.currency or re.fullmatch(_CURRENCY, unit))
    if physical and (line := _conversion(number.unit, unit)):
        return line[0] + value * line[1], PLAIN
    if number.unit in _MULTIPLES and not physical:
        return value * _MULTIPLES[number.unit], f"{number.currency * (number.currency != unit)}#"
    return value, f"{number.currency}#{number.unit}"


@cache
def _conversion(source: str, target: str) -> tuple[float, float] | None:
    """Return the offset and the factor between two units, such as °F and °C."""
    import pint  # slow, and few columns mix units

    def spellings(unit: str) -> list[str]:
        unit = re.sub("([23])$", r"**\1", unit)
        return [unit, unit[:1].lower() + unit[1:], unit.lower(), *["min"] * (unit == "m")]

    for old, new in product(spellings(source), spellings(target)):
        try:
            zero, one = pint.Quantity(np.array([0.0, 1.0]), old).to(new).magnitude
        except (pint.PintError, ValueError, TypeError, AssertionError):
            continue
        return float(zero), float(one - zero)
    return None

"""Numbers as people write them: 1,234.5, 1.234,5, (12), 12 kg."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from metricprop._runtime.arrays import Floats
from metricprop._tables.read._gaps import MISSING

_CELLS_AT_ONCE = 50_000
_CURRENCY = "[$€£¥₹]"


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{thousands} '\u2019]\d{{2,3}})*[{thousands} '\u2019]\d{{3}}|\d+"
    return re.compile(
        rf"(?P<open>\()?(?:'?(?P<sign>[-+]))?(?P<currency>{_CURRENCY})? ?(?P<inner>-)?"
        rf"(?P<digits>(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?P<exponent>[eE][-+]?\d+)?"
        rf"(?(open)\)|(?P<after>-)?) ?(?P<unit>{_CURRENCY}|%|°?[^\W\d_][^\s,;]{{0,9}}|°)?"
    )


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_DIGITS = {
    ".": str.maketrans("", "", ", '\u2019"),
    ",": str.maketrans(",", ".", ". '\u2019"),
}
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)


class Reading(NamedTuple):
    """Texts as numbers, NaN where they are none, and the unit that they share."""

    values: Floats
    unit: str

    @property
    def found(self) -> int:
        """How many of the texts are numbers."""
        return int(np.count_nonzero(~np.isnan(self.values)))


def read_numbers(texts: Sequence[str], decimal: str) -> Reading:
    """Read texts with one decimal mark. A number in another unit than most is not read."""
    parsed = [_parse(text, decimal) for text in texts]
    units = Counter(unit for value, unit in parsed if not np.isnan(value))
    shared = units.most_common(1)[0][0] if units else ""
    values = [value if unit in (shared, "") else np.nan for value, unit in parsed]
    return Reading(np.array(values, dtype=np.float64), shared)


def plain_numbers(
    columns: Sequence[pa.ChunkedArray], decimal: str | None, gaps: Collection[str]
) -> list[Floats | None]:
    """Read columns of text in bulk, with None for one that has more than plain numbers and gaps."""
    if len(columns) == 1 or (columns and len(columns) * len(columns[0]) <= _CELLS_AT_ONCE):
        texts = pa.chunked_array([c.cast(pa.large_string()).combine_chunks() for c in columns])
        texts = pc.ascii_trim_whitespace(texts.combine_chunks())
        texts = pc.if_else(pc.is_in(texts, pa.array([*MISSING, *gaps], texts.type)), None, texts)
        if decimal != ".":
            texts = pc.replace_substring(texts, ".", "?")
            texts = pc.replace_substring(texts, ",", ".") if decimal else texts
        try:
            numbers = texts.cast(pa.float64()).to_numpy(zero_copy_only=False)
            return list(numbers.reshape(len(columns), -1))
        except pa.ArrowInvalid:
            if len(columns) == 1:
                return [None]
    halves = filter(None, (columns[: len(columns) // 2], columns[len(columns) // 2 :]))
    return [found for half in halves for found in plain_numbers(half, decimal, gaps)]


def proven_mark(columns: Iterable[Sequence[str]]) -> str | None:
    """Return the decimal mark that some columns need, unless others need the opposite."""
    needed = set()
    for texts in columns:
        point, comma = (read_numbers(texts, mark).found for mark in ".,")
        if point != comma and max(point, comma) > 0.9 * len(texts):
            needed.add("." if point > comma else ",")
    return needed.pop() if len(needed) == 1 else None


def _parse(text: str, decimal: str) -> tuple[float, str]:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").replace("\u2013", "-")
    if not (match := _PATTERNS[decimal].fullmatch(text)):
        return (float(text) if _INFINITY.fullmatch(text) else np.nan), ""
    value = float(match["digits"].translate(_DIGITS[decimal]) + (match["exponent"] or ""))
    negative = match["open"] or match["inner"] or match["after"] or match["sign"] == "-"
    return -value if negative else value, match["currency"] or match["unit"] or ""

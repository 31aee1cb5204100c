"""CSV and its kin."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice, tee

from metricprop import _limits
from metricprop._errors import InputError
from metricprop._io._layout import Row, tabulate
from metricprop._io._options import ReadOptions
from metricprop._io._table import Table, TextFile
from metricprop._io._text import lines, note

# In a tie the comma loses, since it is also a decimal mark and common in text.
_SEPARATORS = ("\t", ";", "|", ",")
_NAMED = {"tab": "\t", "\\t": "\t", "space": " "}
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 100, 2**20
_FENCE = re.compile(r"```\w*\s*")
_END = "\x04end of file"
_REMEDY = 'Close the quote; inside quotes, write " as "".'


def read_delimited(
    data: bytes, encoding: str, options: ReadOptions, expected: Collection[str]
) -> Table:
    """Return a text file's table. A row's number is that of the line on which it starts."""
    sep, rest = options.sep, lines(data, encoding)
    first = list(islice(rest, _SAMPLE_LINES))
    if first and (declared := re.fullmatch(r'"?sep=(.)"?[,;\t]*\s*', first[0], re.IGNORECASE)):
        sep, first[0] = sep or declared[1], "\n"
    sample = first[: max(5, _SAMPLE_CHARACTERS // max(map(len, first), default=1))]
    sep = _NAMED.get(sep, sep) if sep else max(_SEPARATORS, key=lambda s: _regularity(sample, s))
    if len(sep) != 1 or sep in '"\r\n':
        raise InputError(f"`sep` must be one character, 'tab' or 'space', not {sep!r}.")
    rows = _rows(chain(first, rest), sep, _is_spaced(sample, sep))
    count = max(data.count(b"\n"), data.count(b"\r")) - 1
    source = TextFile(sep, encoding != "utf-8" or data.startswith(codecs.BOM_UTF8))
    return tabulate(rows, count, source, options, expected)


def _is_spaced(sample: list[str], sep: str) -> bool:
    """Say whether spaces after a separator must be skipped to find the fields."""
    spaced_quote = re.compile(re.escape(sep) + ' +"[^"]')
    return sep == " " or any(map(spaced_quote.search, sample))


def _regularity(sample: list[str], sep: str) -> tuple[int, bool]:
    """Count the rows that a separator splits into its commonest number of fields."""
    widths: Counter[int] = Counter()
    with suppress(csv.Error):
        rows = csv.reader(sample, delimiter=sep, skipinitialspace=_is_spaced(sample, sep))
        widths.update(len(row) for row in rows if len(row) > 1)
    # Rows that stop before an empty last cell are as regular as those that don't.
    count = max((n + widths[width - 1] for width, n in list(widths.items())), default=0)
    return count, count == 0 and sep == ","


def _rows(lines: Iterable[str], sep: str, spaced: bool) -> Iterator[Row]:
    # The reader swallows the rest of the file after an open quote; then it swallows _END too.
    lines, again = tee(chain(lines, [_END]))
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=spaced)
    end, start, width = next(csv.reader([_END], delimiter=sep)), 1, 0
    try:
        for row in reader:
            if row == end:
                return
            if row and row[-1].endswith(_END):
                raise InputError(f"Row {start} opens a quote that never closes. {_REMEDY}")
            if len(row) > width:
                _limits.check_shape(1, width := len(row))
            if len(own := list(islice(again, reader.line_num + 1 - start))) > 1:
                _check_quote(own, start, sep, width)
            yield start, [] if _FENCE.fullmatch(own[0]) else row
            start += len(own)
    except csv.Error:
        raise InputError(
            f"Row {start} opens a quote that never closes, or has a cell longer than the limit of "
            f"{csv.field_size_limit():,} characters. {_REMEDY}"
        ) from None


def _check_quote(own: list[str], start: int, sep: str, width: int) -> None:
    """Report a row whose lines look like rows of their own, between two stray quotes."""
    if width < 2 or 2 * sum(line.count(sep) >= width - 1 for line in own) <= len(own):
        return
    cause = f"Row {start} opens a quote that joins the rows up to {start + len(own) - 1} into one"
    try:
        next(csv.reader(own, delimiter=sep, skipinitialspace=True, strict=True))
    except csv.Error:
        raise InputError(f"{cause}. {_REMEDY}") from None
    note(f"{cause}. If they are not one cell's lines, remove or close the quote.")

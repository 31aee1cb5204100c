"""CSV and its kin."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from metricprop import _limits
from metricprop._errors import InputError
from metricprop._io._layout import Row

# In a tie the comma loses, since it is also a decimal mark and common in text.
_SEPARATORS = ("\t", ";", "|", ",")
_NAMED = {"tab": "\t", "\\t": "\t", "space": " "}
_SAMPLE_LINES = 100
_END = "\x04end of file"


def read_delimited(lines: Iterator[str], sep: str | None) -> tuple[Iterator[Row], str]:
    """Return a text file's rows, each with the line on which it starts, and its separator."""
    sample = list(islice(lines, _SAMPLE_LINES))
    if sample and (declared := re.fullmatch(r'"?sep=(.)"?[,;\t]*\s*', sample[0], re.IGNORECASE)):
        sep, sample[0] = sep or declared[1], "\n"
    # A blank line keeps the numbers of the lines after it.
    sample = ["\n" if line.startswith("```") else line for line in sample]
    sep = _NAMED.get(sep, sep) if sep else max(_SEPARATORS, key=lambda s: _regularity(sample, s))
    if len(sep) != 1 or sep in '"\r\n':
        raise InputError(f"--sep must be one character, 'tab' or 'space', not {sep!r}.")
    return _rows(chain(sample, lines), sep, _is_spaced(sample, sep)), sep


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
    reader = csv.reader(chain(lines, [_END]), delimiter=sep, skipinitialspace=spaced)
    end = next(csv.reader([_END], delimiter=sep))
    start = 1
    remedy = 'Close the quote; inside quotes, write " as "".'
    try:
        for row in reader:
            if row == end:
                return
            if row and row[-1].endswith(_END):
                raise InputError(f"Row {start} opens a quote that never closes. {remedy}")
            if len(row) > _limits.COLUMNS:
                _limits.check_shape(1, len(row))
            yield start, row
            start = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"Row {start} opens a quote that never closes, or has a cell longer than the limit of "
            f"{csv.field_size_limit():,} characters. {remedy}"
        ) from None

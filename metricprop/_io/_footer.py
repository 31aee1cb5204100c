"""Tells totals and notes under a table from its last rows."""

import re
from collections.abc import Sequence

import pandas as pd

from metricprop._io._cells import Cells, as_objects, text_of
from metricprop._io._text import fold, note
from metricprop._typing import Ints

_TOTAL = re.compile(r"(grand )?(totals?|sum|average|mean|median):?")
_NOTE = re.compile(r"(sources?|notes?):|[*†©#]+ ?[^\W\d]+ ")
_LAST_ROWS, _FIRST_COLUMNS = 30, 100


def count_footer(
    columns: Sequence[Cells], numbers: "pd.Index[int]", rows: Ints, empty_rows: Sequence[int]
) -> int:
    """Count the last of some rows, given by position, that are not data, and report them."""
    rows, count = rows[-_LAST_ROWS:], 0
    if len(rows) < 3:
        return 0
    tails = (as_objects(cells[rows[0] :]) for cells in columns[:_FIRST_COLUMNS])
    ends = [[text_of(tail[row - rows[0]]).strip() for row in rows] for tail in tails]
    filled = [[(f, text) for f, text in enumerate(row) if text] for row in zip(*ends, strict=True)]
    # Where empty rows are common, they set nothing apart.
    breaks = [] if len(empty_rows) > len(numbers) / 4 + 1 else empty_rows
    for row, cells in zip(numbers[rows[:1:-1]], filled[:1:-1], strict=True):
        place, text = cells[0] if cells else (0, "")
        apart = any(row - _LAST_ROWS / 3 < empty < row for empty in breaks)
        total = _TOTAL.fullmatch(fold(text))
        if not (total or _is_note(text, len(cells), max(map(len, filled)), apart)):
            break
        if [text_of(cell).strip() for cell in as_objects(columns[place])].count(text) > 1:
            break
        note(f"Row {row} looks like {'a row of totals' if total else 'a note'}, and was not used.")
        count += 1
    return count


def _is_note(text: str, filled: int, full: int, apart: bool) -> bool:
    words = bool(re.search(r"[^\W\d] +\S", text))
    if apart and 2 * filled <= full:
        return words or full > 2
    return bool(_NOTE.match(fold(text)) and filled <= max(2, full - 2)) or (
        words and filled == 1 and full > 2
    )

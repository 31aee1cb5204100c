"""Excel workbooks."""

import datetime
import io
import math
import re
import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from numbers import Number
from typing import IO, Any

import openpyxl
import pandas as pd
from openpyxl.cell import WriteOnlyCell
from openpyxl.utils.escape import unescape

from metricprop import _limits
from metricprop._errors import InputError, suggest
from metricprop._io._columns import text_of
from metricprop._io._layout import Row, is_blank
from metricprop._io._text import fold, note

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS, _EXACT_INTEGER = 1_048_576, 16_384, 32_767, 10**15
_NEEDS_ESCAPE = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]")
_SAMPLE_ROWS = 50


def read_xlsx(data: bytes, sheet: str | None, expected: Collection[str]) -> list[Row]:
    """Return the rows of the named sheet, or of the first that holds the table."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            _limits.check_file(sum(m.file_size for m in archive.infolist()), "Unpacked, the file")
        with warnings.catch_warnings():
            # openpyxl reports the styles and extensions that it skips; only values matter here.
            warnings.filterwarnings("ignore", module="openpyxl")
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            with closing(book):
                rows = list(_rows(_choose(book.worksheets, sheet, expected)))
    except (InputError, MemoryError):
        raise
    except Exception as error:  # A damaged workbook can fail anywhere in the zip or XML layers.
        raise InputError(
            f"The file is not an xlsx workbook, or is damaged ({type(error).__name__}). "
            "Save it again as .xlsx or .csv."
        ) from error
    width = max((len(cells) for _, cells in rows), default=0)
    _limits.check_shape(len(rows), width)
    return [(number, cells + [""] * (width - len(cells))) for number, cells in rows]


def write_xlsx(frame: pd.DataFrame, stream: IO[bytes]) -> None:
    """Write a workbook of one sheet, in which no text becomes a formula."""
    if len(frame) >= _SHEET_ROWS or frame.shape[1] > _SHEET_COLUMNS:
        raise InputError(
            f"A sheet holds {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns, too few for this "
            "table. Write .csv or .parquet."
        )
    values = frame.astype(object).where(frame.notna(), None).itertuples(index=False)
    rows = [[_storable(value) for value in row] for row in (tuple(frame.columns), *values)]
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Table")
    for row in rows:
        sheet.append([_text_cell(sheet, v) if isinstance(v, str) else v for v in row])
    # Saved in memory first: openpyxl leaves its archive open if a write fails.
    buffer = io.BytesIO()
    book.save(buffer)
    stream.write(buffer.getbuffer())


def _choose(sheets: list[Any], name: str | None, expected: Collection[str]) -> Any:
    if name is not None:
        for sheet in sheets:
            if fold(sheet.title) == fold(name):
                return sheet
        raise InputError(f"There is no sheet {name!r}. {suggest(name, [s.title for s in sheets])}")
    wanted = {fold(name) for name in expected}
    ranks = [_rank(sheet, wanted) for sheet in sheets]
    chosen = sheets[ranks.index(max(ranks))]
    if chosen is not sheets[0] or ranks.count(max(ranks)) > 1:
        note(f"The sheet {chosen.title!r} was read. --sheet names another.")
    return chosen


def _rank(sheet: Any, wanted: set[str]) -> tuple[bool, bool, bool]:
    rows = [cells for _, cells in _rows(sheet, _SAMPLE_ROWS) if len(cells) > 1]
    named = any(fold(cell) in wanted for cells in rows for cell in cells)
    return len(rows) > 2, named, sheet.sheet_state == "visible"


def _rows(sheet: Any, last: int | None = None) -> Iterator[Row]:
    sheet.reset_dimensions()  # Many programs record a wrong size.
    count = 0
    source: Iterable[Any] = sheet.iter_rows(max_row=last, values_only=True)
    for number, values in enumerate(source, 1):
        if number > _SHEET_ROWS:
            raise ValueError("more rows than a sheet can hold")
        cells = ["" if v is None else unescape(v) if isinstance(v, str) else v for v in values]
        while cells and is_blank(cells[-1]):
            cells.pop()
        if cells:
            count += 1
            _limits.check_shape(count, len(cells))
            yield number, cells


def _storable(value: Any) -> Any:
    """Return a value that a cell can hold without loss, which may be its text."""
    if value is None or isinstance(value, bool | datetime.timedelta):
        return value
    if isinstance(value, datetime.date | datetime.time):
        fits = getattr(value, "tzinfo", None) is None and getattr(value, "year", 1900) >= 1900
        return value if fits else value.isoformat()
    if isinstance(value, int | float):
        fits = abs(value) < _EXACT_INTEGER if isinstance(value, int) else math.isfinite(value)
        return value if fits else str(value)
    if isinstance(value, Number):
        return value
    text = _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text_of(value))
    if len(text) > _CELL_CHARACTERS:
        raise InputError(
            f"A cell holds {_CELL_CHARACTERS:,} characters, too few for {text[:20]!r}... "
            "Write .csv or .parquet."
        )
    return text or None


def _text_cell(sheet: Any, text: str) -> Any:
    cell = WriteOnlyCell(sheet, text)
    cell.data_type = "s"
    if text.startswith(("=", "+", "-", "@")):
        cell.quotePrefix = True  # It then stays text when it is edited, too.
    return cell

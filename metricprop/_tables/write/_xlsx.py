"""A new workbook of one sheet, in which no text becomes a formula."""

import datetime
import io
import math
import re
from contextlib import closing
from decimal import Decimal
from itertools import chain
from tempfile import gettempdir
from typing import Any

import openpyxl
from lxml.etree import SerialisationError
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.rich_text import CellRichText
from openpyxl.utils import get_column_letter

from metricprop._runtime.errors import InputError
from metricprop._runtime.limits import SHEET_CHARACTERS, SHEET_COLUMNS, SHEET_ROWS
from metricprop._tables.encode import text_of
from metricprop._tables.read import Table, as_objects
from metricprop._tables.write._changes import without_gaps
from metricprop._tables.write._types import typed_columns

_EXACT_INTEGER = 10**15
_SAMPLE_ROWS, _MARGIN, _WIDEST = 1000, 4, 60  # the margin makes room for the filter's button
_NOT_IN_XML = "[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
_SEAMS = re.compile(f"({_NOT_IN_XML})|(?<=_)(?=x[0-9A-Fa-f]{{4}})")


def check_sheet(table: Table, added: int) -> None:
    """Refuse a table that no sheet can hold with so many more columns."""
    rows = len(table.rows) + len(table.empty_records)
    if rows >= SHEET_ROWS or len(table.columns) + added > SHEET_COLUMNS:
        raise InputError(
            f"A sheet holds {SHEET_ROWS:,} rows and {SHEET_COLUMNS:,} columns, too few for this "
            "table. Write .csv or .parquet."
        )
    for name, cells in table.cells.items():
        for row, cell in zip(table.rows, as_objects(cells), strict=True):
            if hasattr(cell, "__len__") and len(text_of(cell)) > SHEET_CHARACTERS:
                raise InputError(
                    f"A cell holds {SHEET_CHARACTERS:,} characters, too few for row {row} of "
                    f"{name!r}. Write .csv or .parquet."
                )


def new_workbook(table: Table) -> bytes:
    """Return a workbook of a table's values, under a frozen header with a filter."""
    # A gap keeps its spelling, but does not make text of the numbers around it.
    columns = [
        [own if value is None else value for own, value in zip(*map(as_objects, pair), strict=True)]
        for pair in zip(table.columns, typed_columns(without_gaps(table)), strict=True)
    ]
    book = openpyxl.Workbook(write_only=True)
    (sheet := book.create_sheet("Table")).freeze_panes = "A2"
    sheet.auto_filter.ref = f"A1:{get_column_letter(len(columns))}{len(table.rows) + 1}"
    for place, (heading, cells) in enumerate(zip(table.headings, columns, strict=True), 1):
        longest = max(len(text_of(cell)) for cell in [heading, *cells[:_SAMPLE_ROWS]])
        sheet.column_dimensions[get_column_letter(place)].width = min(longest + _MARGIN, _WIDEST)
    try:
        with closing(sheet):
            for row in chain([table.headings], zip(*columns, strict=True)):
                sheet.append([_cell(sheet, storable(value)) for value in row])
    except (SerialisationError, StopIteration) as error:  # openpyxl drafts each sheet on disk
        raise OSError(f"there is no room for a draft in {gettempdir()}") from error
    book.save(buffer := io.BytesIO())  # openpyxl leaves its archive open if a write fails
    return buffer.getvalue()


def storable(value: Any) -> Any:
    """Return a value that a cell can hold without loss, which may be its text."""
    if not (text := text_of(value)):
        return None
    if isinstance(value, bool | datetime.timedelta):
        return value
    if isinstance(value, datetime.date | datetime.time):
        fits = getattr(value, "tzinfo", None) is None and getattr(value, "year", 1900) >= 1900
        return value if fits else value.isoformat()
    if isinstance(value, float):
        return value if math.isfinite(value) else text
    if isinstance(value, int | Decimal) and abs(float(value)) < _EXACT_INTEGER:
        exact = Decimal(repr(float(value))) == value
        return value if isinstance(value, int) else float(value) if exact else text
    return text


def runs(text: str) -> list[str]:
    """Cut a text so that no piece looks like an escape, and escape what XML cannot hold."""
    pieces = filter(None, _SEAMS.split(text))
    return [f"_x{ord(p):04X}_" if re.fullmatch(_NOT_IN_XML, p) else p for p in pieces]


def _cell(sheet: Any, value: Any) -> Any:
    if isinstance(value, str):
        cell = WriteOnlyCell(sheet, CellRichText(runs(value)) if _SEAMS.search(value) else value)
        cell.data_type = "s"
        if value.startswith(("=", "+", "-", "@")):
            cell.quotePrefix = True  # It then stays text when it is edited, too.
        return cell
    if isinstance(value, float) and float(f"{value:.16g}") != value:  # as openpyxl would write it
        cell = WriteOnlyCell(sheet, repr(value))
        cell.data_type = "n"
        return cell
    return value

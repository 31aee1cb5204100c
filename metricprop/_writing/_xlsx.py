"""A new workbook of one sheet, in which no text becomes a formula."""

import datetime
import io
import math
import re
from decimal import Decimal
from itertools import chain
from typing import Any

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.rich_text import CellRichText

from metricprop._errors import InputError
from metricprop._io import Table, as_objects, text_of
from metricprop._limits import SHEET_CHARACTERS, SHEET_COLUMNS, SHEET_ROWS
from metricprop._writing._types import typed_columns

_EXACT_INTEGER = 10**15
_NOT_IN_XML = "[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
_SEAMS = re.compile(f"({_NOT_IN_XML})|(?<=_)(?=x[0-9A-Fa-f]{{4}})")


def check_sheet(table: Table, added: int) -> None:
    """Refuse a table that no sheet can hold with so many more columns."""
    if len(table.rows) >= SHEET_ROWS or len(table.columns) + added > SHEET_COLUMNS:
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
    """Return a workbook of a table's values."""
    check_sheet(table, 0)
    book = openpyxl.Workbook(write_only=True)
    sheet, columns = book.create_sheet("Table"), map(as_objects, typed_columns(table))
    for row in chain([table.headings], zip(*columns, strict=True)):
        sheet.append([_cell(sheet, storable(value)) for value in row])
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

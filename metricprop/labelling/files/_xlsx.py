"""Reads a workbook's sheet, and writes a new workbook in which no text becomes a formula."""

import datetime
import io
import math
import re
import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from decimal import Decimal
from itertools import chain
from tempfile import gettempdir
from typing import IO, Any

import openpyxl
from lxml import etree
from lxml.etree import SerialisationError
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.rich_text import CellRichText
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import column_index_from_string, get_column_letter, range_boundaries
from openpyxl.utils.escape import unescape

from metricprop._encode import fold, text_of
from metricprop._runtime import limits
from metricprop._runtime.errors import InputError, suggest, warn
from metricprop._runtime.limits import SHEET_CHARACTERS, SHEET_COLUMNS, SHEET_ROWS
from metricprop.labelling.files._cells import Uncomputed, as_objects
from metricprop.labelling.files._layout import Row, tabulate
from metricprop.labelling.files._table import ReadOptions, Sheet, Table
from metricprop.labelling.files._values import typed_columns, without_gaps

_SAMPLE_ROWS = 50
# openpyxl drops what marks text such as tile_x0100_ as no escape, so only these are taken for one.
_ESCAPE = re.compile("_x(00[01][A-F]|005F)_")
_EXACT_INTEGER = 10**15
_MEASURED_ROWS, _MARGIN, _WIDEST = 1000, 4, 60  # the margin makes room for the filter's button
_NOT_IN_XML = "[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
_SEAMS = re.compile(f"({_NOT_IN_XML})|(?<=_)(?=x[0-9A-Fa-f]{{4}})")


def read_xlsx(data: bytes, options: ReadOptions, expected: Collection[str]) -> Table:
    """Return the table of the named sheet, or of the first that holds one."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            limits.check_file(sum(m.file_size for m in archive.infolist()), "Unpacked, the file")
        with warnings.catch_warnings():
            # openpyxl reports the styles and extensions that it skips; only values matter here.
            warnings.filterwarnings("ignore", module="openpyxl")
            (reader := ExcelReader(io.BytesIO(data), read_only=True, data_only=True)).read()
            with closing(reader.wb):
                sheet = _choose(reader.wb.worksheets, options.sheet, expected)
                parts = {s.name: link.target for s, link in reader.parser.find_sheets()}
                _complete(rows := dict(_rows(sheet)), reader.archive.open(parts[sheet.title]))
    except (InputError, MemoryError):
        raise
    except Exception as error:  # A damaged workbook can fail anywhere in the zip or XML layers.
        raise InputError(
            f"The file is not an xlsx workbook, or is damaged ({type(error).__name__}). "
            "Save it again as .xlsx or .csv."
        ) from error
    width = max(map(len, rows.values()), default=0)
    limits.check_shape(len(rows), width)
    numbers = range(1, max(rows, default=0) + 1)
    padded = ((n, rows[n] + [""] * (width - len(rows[n])) if n in rows else [""]) for n in numbers)
    source = Sheet(data, reader.parser.workbook_part_name, parts, sheet.title)
    return tabulate(padded, len(rows), source, options, expected)


def numbered(elements: Iterable[Any]) -> Iterator[tuple[int, Any]]:
    """Number a sheet's rows, or a row's cells, from 1. One without an address follows the last."""
    number = 0
    for element in elements:
        letters = (address := element.get("r", str(number + 1))).rstrip("0123456789")
        number = column_index_from_string(letters) if letters else int(address)
        yield number, element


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
        warn(f"The sheet {chosen.title!r} was read. `sheet` names another.")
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
        if number > limits.SHEET_ROWS:
            raise ValueError("more rows than a sheet can hold")
        cells = ["" if v is None else _unescaped(v) if isinstance(v, str) else v for v in values]
        while cells and cells[-1] == "":
            cells.pop()
        if cells:
            count += 1
            limits.check_shape(count, len(cells))
            yield number, cells


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text)


def _complete(rows: dict[int, list[Any]], xml: IO[bytes]) -> None:
    """Add to the values what openpyxl does not tell: merged, hidden and uncomputed cells."""
    hidden, merged = [], []

    def put(row: int, column: int, cell: object) -> None:
        cells = rows.setdefault(row, [])
        cells += [""] * (column - len(cells))
        cells[column - 1] = cell

    parsing = etree.iterparse(xml, tag="{*}row", resolve_entities=False)
    for number, row in numbered(element for _, element in parsing):
        hidden += [number] * (row.get("hidden") in ("1", "true") and number in rows)
        special = row.find(".//{*}f") is not None or row.find(".//{*}r") is not None
        for column, cell in numbered(row.iterfind("{*}c") if special else ()):
            stored = cell.findtext("{*}v")
            if runs := cell.findall("{*}is/{*}r/{*}t"):  # each is escaped on its own
                put(number, column, "".join(unescape(run.text or "") for run in runs))
            elif cell.find("{*}f") is not None and not (
                stored or (stored, cell.get("t")) == ("", "str")
            ):
                put(number, column, Uncomputed())
        row.clear()
    for address in (element.get("ref") for element in parsing.root.iterfind("*/{*}mergeCell")):
        column, top, _, bottom = range_boundaries(address)
        if (value := rows.get(top, [])[column - 1 : column]) not in ([], [""]):
            for number in filter(rows.__contains__, range(top + 1, bottom + 1)):
                put(number, column, value[0])
                merged.append(address)
    if merged:
        warn(f"Merged cells, such as {merged[0]}, count for each of their rows.")
    if hidden:
        warn(
            f"Hidden rows were read like the others: {len(hidden):,}, first row {hidden[0]}. "
            "`skip_rows` leaves one out."
        )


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
        longest = max(len(text_of(cell)) for cell in [heading, *cells[:_MEASURED_ROWS]])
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

"""Changes some cells of a workbook, and leaves all else as it is.

openpyxl would save the workbook without its charts and its formulas' values, so the sheet's XML is
edited in place.
"""

import io
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np
from lxml import etree
from openpyxl.utils import get_column_letter, range_boundaries

from metricprop._io import Cells, Sheet, Table, as_objects, note, numbered, text_of
from metricprop._writing._xlsx import runs, storable

Edits = dict[int, dict[int, Any]]
"""New values, by row and column."""

_LARGEST_SHEET = 200 * 2**20  # its tree takes about ten times as much
_PLAIN_WORKBOOK = b"spreadsheetml.sheet.main+xml"  # neither a template, nor with macros
_SPACE = {"{http://www.w3.org/XML/1998/namespace}space": "preserve"}


def can_edit(table: Table) -> bool:
    """Say whether a table's own workbook can take new columns and be saved as .xlsx."""
    if not isinstance(table.source, Sheet) or not table.header_row:
        return False
    with zipfile.ZipFile(io.BytesIO(table.source.workbook)) as archive:
        small = archive.getinfo(table.source.part).file_size <= _LARGEST_SHEET
        return small and _PLAIN_WORKBOOK in archive.read("[Content_Types].xml")


def edited_workbook(table: Table, columns: Mapping[str, Cells]) -> bytes:
    """Return the workbook with each column in the place of its namesake, or after the last."""
    source = table.source
    assert isinstance(source, Sheet)
    with (
        zipfile.ZipFile(io.BytesIO(source.workbook)) as old,
        zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for name in old.namelist():
            content = old.read(name)
            if name in (source.part, source.main_part) or b"calcChain.xml" in content:
                root = etree.fromstring(content, etree.XMLParser(resolve_entities=False))
                _edit_sheet(root, table, columns) if name == source.part else _recalculate(root)
                content = etree.tostring(root, encoding="UTF-8", standalone=True)
            if not name.endswith("calcChain.xml"):
                new.writestr(name, content)
    return buffer.getvalue()


def _recalculate(root: Any) -> None:
    """Have formulas computed anew on opening, without the old order, which may name a lost one."""
    for element in list(root):
        if any(value.endswith("calcChain.xml") for value in element.values()):
            root.remove(element)
    for settings in root.iterfind("{*}calcPr"):
        settings.set("fullCalcOnLoad", "1")


def _edit_sheet(root: Any, table: Table, columns: Mapping[str, Cells]) -> None:
    rows = dict(numbered(root.iterfind("{*}sheetData/{*}row")))
    merges = {e: range_boundaries(e.get("ref")) for e in root.iterfind("*/{*}mergeCell")}
    last = max([table.places[-1] + 1, *(right for _, _, right, _ in merges.values())])
    edits, places = Edits(), dict(zip(table.cells, np.add(table.places, 1).tolist(), strict=True))
    for name, cells in columns.items():
        if name not in places:
            last = places[name] = max(last, _width_above(rows, table.header_row)) + 1
            edits.setdefault(table.header_row, {})[last] = name
        old = table.cells.get(name, [None] * len(cells))
        for row, before, after in zip(table.rows, old, as_objects(cells), strict=True):
            if text_of(before) != text_of(after):
                edits.setdefault(row, {})[places[name]] = storable(after)
    dated = _dated_cells(
        rows, table, {name: places[name] for name in columns if name in table.cells}
    )
    formulas = [
        f for row, values in edits.items() for f in _edit_row(rows[row], row, values, dated)
    ]
    _forget_formulas(root, formulas)
    for element, (left, top, right, bottom) in merges.items():
        if any(left <= c <= right for row in range(top, bottom + 1) for c in edits.get(row, ())):
            (listing := element.getparent()).remove(element)
            listing.attrib.pop("count", None)
            if not len(listing):
                root.remove(listing)
    for dimension in root.iterfind("{*}dimension"):
        dimension.set("ref", f"A1:{get_column_letter(last)}{max(rows)}")


def _width_above(rows: dict[int, Any], header_row: int) -> int:
    above = (row for number, row in rows.items() if number < header_row)
    return max(
        (c for row in above for c, cell in numbered(row.iterfind("{*}c")) if len(cell)), default=0
    )


def _dated_cells(rows: dict[int, Any], table: Table, places: dict[str, int]) -> dict[Any, Any]:
    """Return a cell for each date or time in some columns: only its format makes it one."""
    found = {}
    for name, place in places.items():
        for row, value in zip(table.rows, table.cells[name], strict=True):
            if not isinstance(value, str | int | float) and value not in found:
                found[value] = dict(numbered(rows[row].iterfind("{*}c")))[place]
    return found


def _edit_row(row: Any, number: int, values: dict[int, Any], dated: dict[Any, Any]) -> list[Any]:
    """Set some cells, and return the formulas that they had."""
    cells, formulas = dict(numbered(row.iterfind("{*}c"))), []
    for column, value in values.items():
        if column not in cells:
            cells[column] = _child(row, "c")
        formulas += cells[column].findall("{*}f")
        _set(cells[column], value, dated.get(value))
    for column, cell in cells.items():
        cell.set("r", f"{get_column_letter(column)}{number}")
    row[:] = [*(cells[column] for column in sorted(cells)), *row.iterfind("{*}extLst")]
    row.attrib.pop("spans", None)
    return formulas


def _set(cell: Any, value: Any, example: Any) -> None:
    style = (cell if example is None else example).get("s")
    cell.clear()
    if style is not None:
        cell.set("s", style)
    if example is not None:
        cell.set("t", example.get("t", "n"))
        _child(cell, "v").text = example.findtext("{*}v")
    elif isinstance(value, int | float):
        cell.set("t", "b" if isinstance(value, bool) else "n")
        _child(cell, "v").text = repr(value + 0)
    elif value is not None:
        cell.set("t", "inlineStr")
        whole, pieces = _child(cell, "is"), runs(text := text_of(value))
        for piece in pieces:
            _child(whole if piece == text else _child(whole, "r"), "t", _SPACE).text = piece


def _forget_formulas(root: Any, formulas: list[Any]) -> None:
    """Remove the formulas that only referred to one that is gone. Their values stay."""
    shared = {formula.get("si") for formula in formulas if formula.get("ref")} - {None}
    orphans = [formula for formula in root.iterfind(".//{*}c/{*}f") if formula.get("si") in shared]
    for formula in orphans:
        formula.getparent().remove(formula)
    if formulas:
        note(f"{len(formulas) + len(orphans):,} formulas gave way to values in the filled cells.")


def _child(parent: Any, name: str, attributes: dict[str, str] | None = None) -> Any:
    return etree.SubElement(parent, etree.QName(etree.QName(parent).namespace, name), attributes)

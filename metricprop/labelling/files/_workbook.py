"""Changes some cells of a workbook, and leaves all else as it is.

openpyxl would save the workbook without its charts and its formulas' values, so the sheet's XML is
edited in place.
"""

import io
import re
import zipfile
from bisect import bisect_left, insort
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import product
from typing import Any

from lxml import etree
from openpyxl.formula.tokenizer import Tokenizer, TokenizerError
from openpyxl.formula.translate import Translator, TranslatorError
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.utils import absolute_coordinate, get_column_letter, range_boundaries

from metricprop._encode import text_of
from metricprop._runtime.errors import InputError
from metricprop._runtime.limits import SHEET_COLUMNS, SHEET_ROWS
from metricprop.labelling.files._cells import Cells
from metricprop.labelling.files._table import Sheet, Table
from metricprop.labelling.files._values import edits, places
from metricprop.labelling.files._xlsx import numbered, runs, storable

_LARGEST_SHEET = 200 * 2**20  # its tree takes about ten times as much
_PLAIN_WORKBOOK = b"spreadsheetml.sheet.main+xml"  # neither a template, nor with macros
_ORDER = "calcChain.xml"
_SPACE = {"{http://www.w3.org/XML/1998/namespace}space": "preserve"}
Address = tuple[str, int, int]
"""A cell's sheet, column and row."""
_Area = tuple[Any, ...]  # the sheet, left, top, right and bottom
_EVERYWHERE = ":", 1, 1, SHEET_COLUMNS, SHEET_ROWS  # a colon makes a range of sheets


def check_editable(table: Table) -> None:
    """Refuse a table whose own workbook cannot take new columns and be saved whole as .xlsx."""
    if not isinstance(source := table.source, Sheet):
        return
    with zipfile.ZipFile(io.BytesIO(source.workbook)) as archive:
        if not table.header_row:
            cause = "has no row for the added columns' names. Give it a header"
        elif _PLAIN_WORKBOOK not in archive.read("[Content_Types].xml"):
            cause = "has macros or is a template, which .xlsx cannot keep. Save it as .xlsx"
        elif archive.getinfo(source.parts[source.title]).file_size > _LARGEST_SHEET:
            cause = "has a sheet of over 200 MiB, too large to edit. Split it"
        else:
            return
    raise InputError(f"The workbook {cause}, or write the table alone to .csv or .parquet.")


def computed_from(table: Table, name: str) -> list[str]:
    """Return the columns in which a formula may read a column of the same table."""
    if not isinstance(source := table.source, Sheet):
        return []
    _, trees, tables, sheets = _unpacked(source, [])
    at = {place + 1: own for own, place in places(table, table.data).items()}
    cells = [(source.title, c, row) for c in at if at[c] == name for row in table.data_rows]
    found = dependents(trees[source.main_part], sheets, tables, cells)
    columns = {c for title, c, row in found if title == source.title and row in table.data_rows}
    return [own for column, own in at.items() if column in columns and own != name]


def edited_workbook(table: Table, columns: Mapping[str, Cells]) -> bytes:
    """Return the workbook with each column in the place of its namesake, or after the last."""
    assert isinstance(table.source, Sheet)
    _, main, parts, title = table.source
    content, trees, tables, sheets = _unpacked(table.source, [parts[title]])
    cells = _edit_sheet(sheets[title], table, columns)
    added = {p + 1: name for name, p in places(table, columns).items() if name not in table.cells}
    for root in (edited := [sheets[title], *(t for t, own in tables.items() if own == title)]):
        _widen(root, table.header_row, added)
    _name_filter(trees[main], sheets[title], [*parts].index(title))
    stale = dependents(trees[main], sheets, tables, cells)
    for cell in stale.values():
        cell[:] = cell.findall("{*}f")
        cell.attrib.pop("t", None)
    edited += [trees[main], *(sheets[own] for own in {own for own, *_ in stale})]
    # The formulas are computed anew on opening, without the old order, which may name a lost one.
    for settings in trees[main].iterfind("{*}calcPr"):
        settings.set("fullCalcOnLoad", "1")
    for root in trees.values():
        for link in [e for e in root if any(value.endswith(_ORDER) for value in e.values())]:
            root.remove(link)
            edited.append(root)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as new:
        for name, xml in content.items():
            if trees.get(name) in edited:
                xml = etree.tostring(trees[name], encoding="UTF-8", standalone=True)
            if not name.endswith(_ORDER):
                new.writestr(name, xml)
    return buffer.getvalue()


def _unpacked(source: Sheet, wanted: list[str]) -> tuple[dict[str, bytes], Any, Any, Any]:
    """Return the parts, the trees of those that matter, each table's sheet, and those sheets."""
    parts = source.parts
    with zipfile.ZipFile(io.BytesIO(source.workbook)) as old:
        content = {name: old.read(name) for name in old.namelist()}
        links = {own: get_rels_path(part) for own, part in parts.items()}
        listed = {
            link.target: own for own in parts if links[own] in content
            for link in get_dependents(old, links[own]) if link.Type.endswith("/table")
        }  # fmt: skip
    names = {source.main_part, *wanted, *listed}
    names |= {name for name in content if _ORDER.encode() in content[name]}
    names |= {part for part in parts.values() if b"f>" in content.get(part, b"")}
    parser = etree.XMLParser(resolve_entities=False)
    trees = {name: etree.fromstring(content[name], parser) for name in names}
    sheets = {own: trees[part] for own, part in parts.items() if part in trees}
    return content, trees, {trees[part]: own for part, own in listed.items()}, sheets


def _widen(root: Any, header_row: int, added: dict[int, str]) -> None:
    """Extend a sheet's filter, or a table, to the added columns, so that they sort with it."""
    listing = root.find("{*}tableColumns")
    for element in root.iter("{*}table", "{*}autoFilter", "{*}sortState") if added else ():
        left, top, right, bottom = range_boundaries(element.get("ref", "A1:A1"))
        if not (top or 1) - 1 <= header_row <= (bottom or header_row):
            continue
        if element is root:
            if (top, right + 1) != (header_row, min(added)) or root.get("tableType"):
                raise InputError(
                    f"The sheet's table {root.get('displayName')!r} cannot grow to hold the added "
                    "columns. Convert it to a range, or write another format."
                )
            for name in added.values():
                number = max(int(column.get("id")) for column in listing) + 1
                _child(listing, "tableColumn", {"id": str(number), "name": name})
            listing.set("count", str(len(listing)))
        last = get_column_letter(max(right or 0, *added))
        element.set("ref", f"{get_column_letter(left or 1)}{top or ''}:{last}{bottom or ''}")


def _name_filter(book: Any, sheet: Any, position: int) -> None:
    """Update the hidden name by which some programs find a sheet's filter."""
    names = f"*/{{*}}definedName[@name='_xlnm._FilterDatabase'][@localSheetId='{position}']"
    for name, own in zip(book.iterfind(names), sheet.iterfind("{*}autoFilter"), strict=False):
        name.text = f"{name.text.rpartition('!')[0]}!{absolute_coordinate(own.get('ref'))}"


def _edit_sheet(root: Any, table: Table, columns: Mapping[str, Cells]) -> list[Address]:
    """Write the cells that differ, and return where they are."""
    assert isinstance(table.source, Sheet)
    rows = dict(numbered(root.iterfind("{*}sheetData/{*}row")))
    new = {row: {p + 1: v for p, v in values.items()} for row, values in edits(table, columns)}
    at = {name: place + 1 for name, place in places(table, columns).items()}
    dated = _dated_cells(rows, table, {name: at[name] for name in at if name in table.cells})
    unshare(root, at.values())
    for element in root.xpath("*/*[local-name()='mergeCell']|*/*/*/*[@t='array']"):
        left, top, right, bottom = range_boundaries(element.get("ref"))
        inside = [left <= c <= right for row in range(top, bottom + 1) for c in new.get(row, ())]
        if any(inside) and element.get("t") and (left, top) != (right, bottom):
            raise InputError(f"One formula gives all of {element.get('ref')}. Paste its values.")
        if any(inside) and not element.get("t"):
            (listing := element.getparent()).remove(element)
            listing.attrib.pop("count", None)
            if not len(listing):
                root.remove(listing)
    for row, values in new.items():
        _edit_row(rows[row], row, values, dated)
    for dimension in root.iterfind("{*}dimension"):
        last = max([range_boundaries(dimension.get("ref"))[2], table.places[-1] + 1, *at.values()])
        dimension.set("ref", f"A1:{get_column_letter(last)}{max(rows)}")
    return [(table.source.title, column, row) for row in new for column in new[row]]


def _dated_cells(rows: dict[int, Any], table: Table, places: dict[str, int]) -> dict[Any, Any]:
    """Return a cell for each date or time in some columns: only its format makes it one."""
    found = {}
    for name, place in places.items():
        for row, value in zip(table.rows, table.cells[name], strict=True):
            if not isinstance(value, str | int | float) and value not in found:
                found[value] = dict(numbered(rows[row].iterfind("{*}c")))[place]
    return found


def _edit_row(row: Any, number: int, values: dict[int, Any], dated: dict[Any, Any]) -> None:
    cells = dict(numbered(row.iterfind("{*}c")))
    for column, value in values.items():
        if column not in cells:
            cells[column] = _child(row, "c")
        _set(cells[column], storable(value), dated.get(value))
    for column, cell in cells.items():
        cell.set("r", f"{get_column_letter(column)}{number}")
    row[:] = [*(cells[column] for column in sorted(cells)), *row.iterfind("{*}extLst")]
    row.attrib.pop("spans", None)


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


def _child(parent: Any, name: str, attributes: dict[str, str] | None = None) -> Any:
    return etree.SubElement(parent, etree.QName(etree.QName(parent).namespace, name), attributes)


def unshare(sheet: Any, columns: Collection[int]) -> None:
    """Give cells their own formula if they borrow it from one of some columns, which may change."""
    lent = set()
    for column, _, formula, text in _formulas(sheet):
        if column in columns and formula.text:
            lent.add(formula.get("si"))
        if formula.get("t") == "shared" and formula.get("si") in lent and text:
            formula.clear()
            formula.text = text


def dependents(
    book: Any, sheets: Mapping[str, Any], tables: Mapping[Any, str], sources: list[Address]
) -> dict[Address, Any]:
    """Return each cell whose value may depend on some others, however indirectly."""
    names = {table.get("displayName").lower(): (table, title) for table, title in tables.items()}
    defined = [(e.get("name").lower(), e.text or "") for e in book.iterfind("*/{*}definedName")]
    changes: dict[tuple[str, int], list[int]] = {}
    for title, column, row in sources:
        insort(changes.setdefault((title.lower(), column), []), row)
    fresh = {
        formula: (title, column, row, _areas(text, title, names, defined))
        for title, sheet in sheets.items() for column, row, formula, text in _formulas(sheet)
    }  # fmt: skip
    cells = {(own, c, r): cell for own in sheets if fresh for c, r, cell in _cells(sheets[own])}
    found, count = {}, None
    while count != (count := len(fresh)):
        fresh = dict(reversed(fresh.items()))  # a chain of formulas may run either way
        for formula, (title, column, row, areas) in list(fresh.items()):
            if any(_has_changed(area, changes) for area in areas):
                del fresh[formula]
                array = formula.get("t") == "array" and range_boundaries(formula.get("ref"))
                right, bottom = array[2:] if array else (column, row)
                for c, r in product(range(column, right + 1), range(row, bottom + 1)):
                    insort(changes.setdefault((title.lower(), c), []), r)
                    found[title, c, r] = cells.get((title, c, r))
    return {address: cell for address, cell in found.items() if cell is not None}


def _cells(sheet: Any) -> Iterator[tuple[int, int, Any]]:
    for row, cells in numbered(sheet.iterfind("{*}sheetData/{*}row")):
        yield from ((column, row, cell) for column, cell in numbered(cells.iterfind("{*}c")))


def _formulas(sheet: Any) -> Iterator[tuple[int, int, Any, str]]:
    """Yield each formula's column, row and element, and its text even if it borrows that."""
    lenders = {}
    for column, row, cell in _cells(sheet) if sheet.find(".//{*}f") is not None else ():
        if (formula := cell.find("{*}f")) is not None:
            text, address = f"={formula.text or ''}", f"{get_column_letter(column)}{row}"
            with suppress(KeyError, TokenizerError, TranslatorError):
                if formula.get("t") == "shared" and formula.text:
                    lenders[formula.get("si")] = Translator(text, address)
                elif formula.get("t") == "shared":
                    text = lenders[formula.get("si")].translate_formula(address)
            yield column, row, formula, text[1:]


def _areas(
    formula: str, title: str, tables: Mapping[str, Any], defined: list[tuple[str, str]]
) -> list[_Area]:
    """Return the areas that a formula reads: every sheet, if it does not name them plainly."""
    areas: list[_Area] = [] if formula else [_EVERYWHERE]
    try:
        for token in Tokenizer(f"={formula}").items:
            sheet, _, address = token.value.lower().rpartition("!")
            name, *columns = re.split(r"[\[\]]+", address)
            if token.type == "FUNC" and re.search(r"(?i)^(indirect|offset)\(|:", token.value):
                return [_EVERYWHERE]
            if token.subtype != "RANGE" or name.startswith("_xlpm."):
                continue
            if meanings := [text for own, text in defined if own == name]:
                others = [pair for pair in defined if pair[0] != name]
                areas += _areas("+".join(meanings), title, tables, others)
            elif name in tables:
                table, sheet = tables[name]
                left, top, right, bottom = range_boundaries(table.get("ref"))
                own = enumerate(table.find("{*}tableColumns"), left)
                ends = [c for c, e in own if e.get("name").lower() in columns] or [left, right]
                areas.append((sheet.lower(), ends[0], top, ends[-1], bottom))
            else:
                bounds = zip(range_boundaries(address), _EVERYWHERE[1:], strict=True)
                sheet = sheet.strip("'").replace("''", "'") or title.lower()
                areas.append((sheet, *(given or widest for given, widest in bounds)))
    except (TokenizerError, ValueError, IndexError):
        return [_EVERYWHERE]
    return areas


def _has_changed(area: _Area, changes: Mapping[tuple[str, int], list[int]]) -> bool:
    sheet, left, top, right, bottom = area
    return any(
        (sheet == title or ":" in sheet) and left <= column <= right
        and bisect_left(rows, top) < bisect_left(rows, bottom + 1)
        for (title, column), rows in changes.items()
    )  # fmt: skip

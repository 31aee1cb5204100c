"""A workbook's formulas, and which cells depend on which."""

import re
from bisect import bisect_left, insort
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import product
from typing import Any

from openpyxl.formula.tokenizer import Tokenizer, TokenizerError
from openpyxl.formula.translate import Translator, TranslatorError
from openpyxl.utils import get_column_letter, range_boundaries

from metricprop._runtime.limits import SHEET_COLUMNS, SHEET_ROWS
from metricprop._tables.read import numbered

Address = tuple[str, int, int]
"""A cell's sheet, column and row."""
_Area = tuple[Any, ...]  # the sheet, left, top, right and bottom
_EVERYWHERE = ":", 1, 1, SHEET_COLUMNS, SHEET_ROWS  # a colon makes a range of sheets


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
    for column, row, cell in _cells(sheet):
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

"""ARFF."""

import re
from collections.abc import Iterator, Mapping

import pyarrow as pa

from metricprop._tables.encode import text_of
from metricprop._tables.read import Cells, Table, as_objects, distinct_names, parse_arff, quote
from metricprop._tables.write._changes import places, without_gaps
from metricprop._tables.write._types import of_one_type, typed_columns

_NOMINAL_ROWS = 8
_NUMERIC = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal


def new_arff(table: Table, relation: str) -> Iterator[str]:
    """Yield the lines of a dense file."""
    kinds, columns = zip(*map(_attribute, typed_columns(without_gaps(table))), strict=True)
    yield f"@relation {quote(relation)}\n\n"
    for name, kind in zip(distinct_names(table.headings), kinds, strict=True):
        yield f"@attribute {quote(name)} {kind}\n"
    yield "\n@data\n"
    yield from (",".join(row) + "\n" for row in zip(*columns, strict=True))


def edited_arff(table: Table, columns: Mapping[str, Cells]) -> list[str]:
    """Return the lines of the table's own file, with some values changed or added."""
    assert table.text is not None
    lines = ["", *table.text.lines()]  # they are numbered from 1
    attributes, parsed = parse_arff(lines[1:])
    rows, omitted = list(parsed), dict(enumerate(attribute.omitted for attribute in attributes))
    added, end = "", lines[1][len(lines[1].rstrip("\r\n")) :]
    for name, place in places(table, columns).items():
        kind, tokens = _attribute(columns[name])
        if name in table.cells:
            old, new = as_objects(table.cells[name]), as_objects(columns[name])
            spelled = {value: row[1][place] for value, row in zip(old, rows, strict=True)}
            own, more = attributes[place], [v for v in new if v is not None and v not in spelled]
            if classes := own.categories:
                classes = tuple(dict.fromkeys([*classes, *map(text_of, more)]))
                kind = "{" + ",".join(map(quote, classes)) + "}"
            if classes != own.categories or (more and own.kind == "numeric" != kind):
                lines[own.lines[0] : own.lines[-1] + 1] = [""] * len(own.lines)
                lines[own.lines[0]] = f"@attribute {quote(name)} {kind}{end}"
            cells = zip(rows, old, new, tokens, strict=True)
            tokens = [r[1][place] if a == b else spelled.get(b, t) for r, a, b, t in cells]
        else:
            added += f"@attribute {quote(name)} {kind}{end}"
        for (_, row, _), token in zip(rows, tokens, strict=True):
            row[place : place + 1] = [token]
    lines[attributes[-1].lines[-1]] += added
    for number, row, tail in rows:
        if sparse := lines[number].lstrip().startswith("{"):
            listed = {*map(int, re.findall(r"[{,]\s*(\d+)\s", lines[number]))}
            row = [f"{i} {t}" for i, t in enumerate(row) if i in listed or t != omitted.get(i)]
        text = (", " if lines[number].count(", ") >= len(attributes) - 1 else ",").join(row)
        lines[number] = (f"{{{text}}}" if sparse else text) + tail + end
    return lines


def _attribute(column: Cells) -> tuple[str, list[str]]:
    """Return a column's type as it is declared, and its tokens."""
    values = as_objects(cells := of_one_type(column))
    if any(is_numeric(cells.type) for is_numeric in _NUMERIC):
        return "numeric", [text_of(value) or "?" for value in values]
    if pa.types.is_timestamp(cells.type):
        return "date", [value.isoformat() if value else "?" for value in values]
    tokens = ["?" if value is None else quote(text_of(value)) for value in values]
    classes = sorted(set(given := [token for token in tokens if token != "?"]))
    if pa.types.is_dictionary(cells.type):
        classes = [quote(text_of(v)) for part in cells.chunks for v in as_objects(part.dictionary)]
    # Most of Weka cannot learn from strings, so text that repeats is nominal.
    elif cells.type != pa.bool_() and len(given) < max(_NOMINAL_ROWS, 2 * len(classes)):
        return "string", tokens
    return "{" + ",".join(dict.fromkeys(classes)) + "}", tokens

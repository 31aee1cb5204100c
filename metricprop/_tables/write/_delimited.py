"""CSV and TSV."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from metricprop._tables.encode import text_of
from metricprop._tables.read import Cells, Table, as_objects, records, unquoted
from metricprop._tables.write._changes import edits

_FORMULA = re.compile(r"\s*+(?![-+][.,]?\d[\d.,]*([eE][-+]?\d+)?%?\s*\Z)[-+=@]")
_CELLS_AT_ONCE, _FEWEST_ROWS = 500_000, 100


class Dialect(NamedTuple):
    """How values are spelled. With `escape`, an apostrophe goes before a possible formula."""

    sep: str
    decimal: str
    escape: bool
    quotes: bool = True

    def field(self, cell: object) -> str:
        """Return a cell as it is written."""
        text = text_of(cell).replace(".", self.decimal if isinstance(cell, float) else ".")
        if self.escape and isinstance(cell, str) and _FORMULA.match(text):
            text = "'" + text
        special = self.sep in text or '"' in text or "\n" in text or "\r" in text
        enclosed = self.quotes and (special or (self.sep == " " and not text))
        return '"' + text.replace('"', '""') + '"' if enclosed else text


def new_lines(table: Table, dialect: Dialect) -> Iterator[str]:
    """Yield the lines of a file that has just the table."""
    yield dialect.sep.join(map(dialect.field, table.headings)) + "\n"
    size = max(_FEWEST_ROWS, _CELLS_AT_ONCE // len(table.columns))
    for start in range(0, len(table.rows), size):
        for row in zip(*(as_objects(c[start : start + size]) for c in table.columns), strict=True):
            yield (dialect.sep.join(map(dialect.field, row)) or '""') + "\n"


def edited_lines(table: Table, columns: Mapping[str, Cells], dialect: Dialect) -> Iterator[str]:
    """Yield the table's own file, in which only the changed and the added fields differ."""
    assert table.text is not None
    sep, empty, width = dialect.sep, dialect.field(""), table.places[-1] + 1
    added = [empty for name in columns if name not in table.cells]
    changes, blank = edits(table, columns), set(table.empty_records)
    row, values = next(changes)
    for number, fields, end in records(table.text, sep, table.options.quotes):
        if not row and number == table.rows[0]:  # a later run finds our columns by their names
            names = dict(zip(table.places, table.headings, strict=True)) | values
            yield sep.join(dialect.field(names.get(p)) for p in range(max(names) + 1))
            yield end or "\n"
            row, values = next(changes)
        for place, field in enumerate(fields if dialect.escape else ()):
            fields[place] = dialect.field(t) if _FORMULA.match(t := unquoted(field)) else field
        upper = number + 1 == table.header_row and len(fields) >= width and any(fields[1:])
        fits = not "".join(fields[width:]).strip('" \t')  # a skipped row may be too long
        if fits and (number == row or number in blank or upper):
            short = width - len(fields)
            shift = max(short, 0) * (number == table.header_row)  # as when R names its rows
            fields += [empty] * short
            fields[width:width] = added
            for place, value in values.items() if number == row else ():
                fields[place] = dialect.field(value)
            del fields[width - shift : width]
        if number == row:
            row, values = next(changes, (-1, {}))
        yield sep.join(fields) + end

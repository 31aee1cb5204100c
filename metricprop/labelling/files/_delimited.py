"""CSV and its kin. The `csv` module would drop stray quotes, and hide how a field was written."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from metricprop._encode import text_of
from metricprop._runtime import limits
from metricprop._runtime.errors import InputError
from metricprop.labelling.files._bytes import Text
from metricprop.labelling.files._cells import Cells, as_objects
from metricprop.labelling.files._layout import Row, tabulate
from metricprop.labelling.files._table import ReadOptions, Table, TextFile
from metricprop.labelling.files._values import edits

# In a tie the comma loses, since it is also a decimal mark and common in text.
_SEPARATORS = ("\t", ";", "|", ",")
_NAMED = {"tab": "\t", "\\t": "\t", "space": " "}
_SAMPLE_LINES = 100
_FENCE = re.compile(r"```\w*\s*")
_INSIDE = r'(?:[^"]++|"")*+'
_OPEN, _QUOTED = re.compile(f' *"{_INSIDE}'), re.compile(f' *"({_INSIDE})" *')
_FORMULA = re.compile(r"\s*+(?![-+][.,]?\d[\d.,]*([eE][-+]?\d+)?%?\s*\Z)[-+=@]")
_CELLS_AT_ONCE, _FEWEST_ROWS = 500_000, 100


def read_delimited(text: Text, options: ReadOptions, expected: Collection[str]) -> Table:
    """Return a text file's table. A row's number is that of the line on which it starts."""
    sample = "".join(islice(text.lines(), _SAMPLE_LINES))
    declared = re.match(r'"?sep=(.)"?[,;\t ]*[\r\n]', sample, re.IGNORECASE)
    sep = options.sep or (declared[1] if declared else _find_separator(sample))
    if len(sep := _NAMED.get(sep, sep)) != 1 or sep in '"\r\n':
        raise InputError(f"`sep` must be one character, 'tab' or 'space', not {sep!r}.")
    source = TextFile(sep, declared=bool(declared))
    count = max(text.data.count(b"\n"), text.data.count(b"\r")) - 1
    return tabulate(_rows(text, source, options.quotes), count, source, options, expected, text)


def records(text: Text, sep: str, quotes: bool | None) -> Iterator[tuple[int, list[str], str]]:
    """Yield each record's first line number, its fields as they are written, and its line end."""
    mark, padding = re.escape(sep), " *" * (sep != " ")
    quoted = rf'{_OPEN.pattern}(?:"{padding}(?={mark}|\Z)|\Z)|' * (quotes is not False)
    split, width = re.compile(f"{mark}({quoted} *[^{mark}]*)").findall, 0
    for number, line in (lines := enumerate(text.lines(), 1)):
        own, body = [line], line.rstrip("\r\n")
        fields = split(sep + body) if '"' in body or sep == " " else body.split(sep)
        while quotes is not False and _OPEN.fullmatch(fields[-1]):
            for _, line in lines:
                own.append(line)
                if '"' in line.replace('""', ""):
                    break
            else:
                raise _stray_quote(number, "never closes")
            fields = split(sep + (body := "".join(own).rstrip("\r\n")))
        if len(own) > 1:
            broken = any(re.search("[\r\n]", f) and not _QUOTED.fullmatch(f) for f in fields)
            whole = sum(part.count(sep) == width - 1 for part in own)  # lines like the row before
            if broken or (not quotes and 2 * whole > len(own) and whole * (width - 1) > 2):
                cause = f"joins the rows up to {number + len(own) - 1} into one"
                raise _stray_quote(number, cause, " If they are one, `quotes=True`." * (not broken))
        limits.check_shape(1, width := len(fields) if body else width)
        yield number, fields, line[len(line.rstrip("\r\n")) :]


def unquoted(field: str) -> str:
    """Return a field's text. Quotes that do not enclose all of it are part of it."""
    return match[1].replace('""', '"') if (match := _QUOTED.fullmatch(field)) else field


def _stray_quote(row: int, cause: str, more: str = "") -> InputError:
    remedy = "Close it, or pass `quotes=False` if quotes are ordinary text."
    return InputError(f"Row {row} opens a quote that {cause}. {remedy}{more}")


def _rows(text: Text, source: TextFile, quotes: bool | None) -> Iterator[Row]:
    for number, fields, _ in islice(records(text, source.sep, quotes), source.declared, None):
        if len(fields) == 1 and (not fields[0].strip() or _FENCE.fullmatch(fields[0])):
            fields = []
        elif source.sep == " ":
            fields = [field.lstrip(" ") for field in fields]
        yield number, [unquoted(f) if '"' in f and quotes is not False else f for f in fields]


def _find_separator(sample: str) -> str:
    """Return the one that splits the most rows into its commonest number of fields."""
    rows = re.split("[\r\n]", re.sub(rf'(?<![^\s,;|])"{_INSIDE}"(?![^\s,;|])', "", sample))

    def regularity(sep: str) -> tuple[int, bool]:
        widths = Counter(row.count(sep) for row in rows if sep in row)
        # Rows that stop before an empty last cell are as regular as those that don't.
        count = max((n + widths[width - 1] for width, n in widths.items()), default=0)
        return count, count == 0 and sep == ","

    return max(_SEPARATORS, key=regularity)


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

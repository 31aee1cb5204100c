"""Weka's ARFF format, dense and sparse."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from metricprop._encode import text_of
from metricprop._runtime import limits
from metricprop._runtime.errors import InputError, suggest
from metricprop.labelling.files._cells import Cells, as_array, as_objects
from metricprop.labelling.files._layout import Row, as_columns
from metricprop.labelling.files._table import Table, distinct_names
from metricprop.labelling.files._values import of_one_type, places, typed_columns, without_gaps

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_BARE = r"""[^\s,'"{}%][^\s,{}%]*+"""
_TOKEN = re.compile(rf"{_QUOTED}|{_BARE}|%.*|\S")
_PLAIN_ROW = re.compile(r"""(?:[^\s'"{}%,]*+, *+)*+[^\s'"{}%,]*+""")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}
_JAVA_DATE = re.compile(r"'[^']*'|([A-Za-z])\1*|%")
_DATE_FIELDS = {
    "yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d",
    "d": "%d", "EEE": "%a", "HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "a": "%p", "mm": "%M",
    "ss": "%S", "SSS": "%f", "Z": "%z", "XXX": "%z", "%": "%%",
}  # fmt: skip
_MISSING = "?"
ARFF = {b"format": b"ARFF"}
_LONG_WHOLE = re.compile(r"-?\d{16,}")
_Row = tuple[int, list[str], str]  # the line's number, its tokens, and its weight and comment
_NOMINAL_ROWS = 8
_NUMERIC = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal


@dataclass(frozen=True, kw_only=True)
class _Attribute:
    name: str
    kind: Literal["numeric", "nominal", "string", "date"]
    categories: tuple[str, ...] = ()
    date_format: str = "ISO8601"
    lines: range = range(0)

    @property
    def omitted(self) -> str:
        """The token that a sparse row stands for by leaving this attribute out."""
        if self.kind == "numeric":
            return "0"
        return quote(self.categories[0]) if self.categories else _MISSING


def read_arff(text: Iterable[str]) -> tuple[pa.Table, list[float] | None]:
    """Return a file's values, with nominal attributes as categoricals, and any rows' weights."""
    attributes, rows = parse_arff(text)
    if (first := next(rows, None)) is None:
        raise InputError("There are no rows after @data.")
    weights: list[float] = []

    def records() -> Iterator[Row]:
        for number, tokens, tail in chain([first], rows):
            weights.append(_number(tail[2 : tail.index("}")]) if tail.startswith(",") else 1.0)
            if not 0 <= weights[-1] < np.inf:
                raise InputError(f"Line {number}: a row's weight must be a number from 0.")
            yield number, tokens

    numbers, columns = as_columns(records(), len(attributes), text=True)
    typed = [_column(a, tokens, numbers) for a, tokens in zip(attributes, columns, strict=True)]
    table = pa.table(typed, [a.name for a in attributes], metadata=ARFF)
    return table, None if {*weights} == {1} else weights


def parse_arff(text: Iterable[str]) -> tuple[list[_Attribute], Iterator[_Row]]:
    """Return a file's attributes and its rows."""
    lines = ((n, line) for n, line in enumerate(map(str.strip, text), 1) if line[:1] not in "%")
    attributes = _header(lines)
    return attributes, _rows(lines, attributes)


def _header(lines: Iterator[tuple[int, str]]) -> list[_Attribute]:
    attributes: list[_Attribute] = []
    for number, line in lines:
        keyword, *rest = _tokenize(line, number)
        match keyword.lower():
            case "@attribute":
                last = number
                while "{" in rest and "}" not in rest and (more := next(lines, None)):
                    rest += _tokenize(more[1], last := more[0])
                attributes.append(replace(_attribute(rest, number), lines=range(number, last + 1)))
                limits.check_shape(0, len(attributes))
            case "@data" if attributes:
                for name, count in Counter(a.name for a in attributes).items():
                    if count > 1:
                        raise InputError(f"{count} attributes are named {name!r}. Rename them.")
                return attributes
            case "@relation":
                pass
            case _:
                expected = "@attribute or @data" if attributes else "@relation or @attribute"
                raise InputError(f"Line {number} should start with {expected}: {line[:40]!r}.")
    raise InputError("There is no @data line. Is this a whole ARFF file?")


def _attribute(tokens: list[str], number: int) -> _Attribute:
    if len(tokens) < 2:
        raise InputError(f"Line {number}: @attribute needs a name and a type.")
    name, kind, rest = _unquote(tokens[0]), tokens[1].lower().partition("[")[0], tokens[2:]
    if kind == "{" and rest[-1:] == ["}"]:
        names = (_unquote(token) for token in _values(rest[:-1]) if token != _MISSING)
        return _Attribute(name=name, kind="nominal", categories=tuple(dict.fromkeys(names)))
    if kind in ("numeric", "real", "integer"):
        return _Attribute(name=name, kind="numeric")
    if kind == "string":
        return _Attribute(name=name, kind="string")
    if kind == "date":
        pattern = _strptime(" ".join(map(_unquote, rest)), number) if rest else "ISO8601"
        return _Attribute(name=name, kind="date", date_format=pattern)
    if kind == "relational":
        raise InputError(
            f"Line {number}: {name!r} is relational, so a row holds a table of its own. "
            "Flatten it first, for example with Weka's MultiInstanceToPropositional filter."
        )
    raise InputError(
        f"Line {number}: the type of {name!r} should be numeric, string, date or a list of values "
        f"in braces, not {tokens[1][:40]!r}. Quote a name that has spaces."
    )


def _strptime(java: str, number: int) -> str:
    def translate(match: re.Match[str]) -> str:
        if match[0].startswith("'"):
            return match[0][1:-1].replace("%", "%%")
        if match[0] not in _DATE_FIELDS:
            raise InputError(
                f"Line {number}: the date field {match[0]!r} is not supported. "
                "Write the dates as yyyy-MM-dd HH:mm:ss."
            )
        return _DATE_FIELDS[match[0]]

    return _JAVA_DATE.sub(translate, java)


def _rows(lines: Iterator[tuple[int, str]], attributes: list[_Attribute]) -> Iterator[_Row]:
    # A few bytes of sparse rows can stand for a huge table, so count before expanding any.
    pending = list(lines)
    limits.check_shape(len(pending), len(attributes))
    omitted = [attribute.omitted for attribute in attributes]
    for number, line in pending:
        if _PLAIN_ROW.fullmatch(line):
            row, tail = line.replace(" ", "").split(","), ""
        else:
            tokens, last = _tokenize(line, number), _TOKEN.findall(line)[-1]
            tail = f" {last}" * last.startswith("%")
            if len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}":
                tail = f",{{{tokens[-2]}}}{tail}"
                tokens = tokens[: -4 if tokens[-4] == "," else -3]
            sparse = tokens[:1] == ["{"]
            row = _expand(tokens, omitted, number) if sparse else _values(tokens, len(attributes))
        if len(row) == len(attributes) + 1 and not row[-1]:
            row.pop()
        if len(row) != len(attributes):
            raise InputError(
                f"Line {number} has {len(row)} values, but there are {len(attributes)} attributes. "
                "Write ? for a missing value, and quote a value that has a comma."
            )
        yield number, row, tail


def _tokenize(line: str, number: int) -> list[str]:
    tokens = []
    for match in _TOKEN.finditer(line):
        if match[0] in ("'", '"'):
            raise InputError(f"Line {number} opens a quote that it does not close.")
        if not match[0].startswith("%"):
            tokens.append(match[0])
    return tokens


def _values(tokens: list[str], expected: int | None = None) -> list[str]:
    """Group tokens into values: by commas if there are any, and otherwise by white space."""
    if "," not in tokens and expected != 1:
        return tokens
    groups: list[list[str]] = [[]]
    for token in tokens:
        if token == ",":
            groups.append([])
        else:
            groups[-1].append(token)
    if len(groups) != expected == sum(map(len, groups)):
        return [token for group in groups for token in group]
    values = [quote(" ".join(map(_unquote, g))) if g[1:] else "".join(g) for g in groups]
    return values if expected else [value for value in values if value]


def _expand(tokens: list[str], omitted: list[str], number: int) -> list[str]:
    entries = [token for token in tokens[1:-1] if token != ","]
    if tokens[-1] != "}" or len(entries) % 2:
        raise InputError(f"Line {number} is not a sparse row of the form {{index value, ...}}.")
    row = omitted.copy()
    for index, value in zip(entries[::2], entries[1::2], strict=True):
        if not (index.isdecimal() and len(index) < 10 and int(index) < len(row)):
            raise InputError(
                f"Line {number} has the index {index[:20]!r}; it must be from 0 to {len(row) - 1}."
            )
        row[int(index)] = value
    return row


def _column(attribute: _Attribute, tokens: Cells, numbers: Sequence[int]) -> Any:
    codes, distinct = pd.factorize(as_array(tokens))
    texts = [None if token in (_MISSING, "") else _unquote(token) for token in distinct]
    values, remedy = _convert(attribute, texts)
    for code in np.flatnonzero(pd.isna(values)):
        if (text := texts[code]) is not None and text.lower() not in ("nan", _MISSING):
            number = numbers[int(np.argmax(codes == code))]
            raise InputError(
                f"Line {number}: {text[:40]!r} is not a value of the "
                f"{attribute.kind} attribute {attribute.name!r}. "
                f"{remedy or suggest(text, attribute.categories)}"
            )
    if attribute.kind == "numeric" and any(_LONG_WHOLE.fullmatch(text or "") for text in texts):
        return pa.array(texts, pa.string()).take(codes)  # a float would round it
    return pa.array(values, from_pandas=True).take(codes)


def _convert(attribute: _Attribute, texts: list[str | None]) -> tuple[Any, str]:
    """Return the texts as values, missing where they are none, and what to do about those."""
    if attribute.kind == "numeric":
        return np.array([_number(text) for text in texts]), "Write a number, or ? if it is missing."
    if attribute.kind == "nominal":
        categories = pd.Index(attribute.categories, dtype=object)
        codes = categories.get_indexer(pd.Index(texts, dtype=object))
        return pd.Categorical.from_codes(codes, pd.Index(attribute.categories)), ""
    if attribute.kind == "string":
        return pd.array(texts, dtype="string"), ""
    try:
        form = attribute.date_format
        dates = pd.to_datetime(pd.Index(texts), format=form, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise InputError(f"The date format of {attribute.name!r} is unusable: {error}") from None
    return dates.tz_localize(None), "Write it in the format that the attribute declares."


def _number(text: str | None) -> float:
    try:
        return float(text or "nan")
    except ValueError:
        return np.nan


def _unquote(token: str) -> str:
    if not token.startswith(("'", '"')):
        return token
    text = _ESCAPE.sub(
        lambda m: chr(int(m[1][1:], 16)) if m[1][1:] else _ESCAPED.get(m[1], m[1]), token[1:-1]
    )
    # Java escapes a character beyond U+FFFF as two halves.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def quote(text: str) -> str:
    if re.fullmatch(r"[\w.+-]+", text):
        return text
    escaped = text.replace("\\", "\\\\").replace("'", "\\'")
    for letter, character in _ESCAPED.items():
        escaped = escaped.replace(character, "\\" + letter)
    return f"'{escaped}'"


def new_arff(table: Table, relation: str) -> Iterator[str]:
    """Yield the lines of a dense file."""
    kinds, columns = zip(*map(_declared, typed_columns(without_gaps(table))), strict=True)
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
        kind, tokens = _declared(columns[name])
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


def _declared(column: Cells) -> tuple[str, list[str]]:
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

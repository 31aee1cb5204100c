"""Writes a table in the format that a file's extension names."""

import codecs
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow.parquet as pq

from metricprop._runtime.atomic import PathLike, atomic_write
from metricprop._runtime.errors import InputError
from metricprop._tables.read import (
    Cells,
    Sheet,
    Table,
    TextFile,
    decimal_mark,
    holds_bytes,
    records,
)
from metricprop._tables.write._arff import edited_arff, new_arff
from metricprop._tables.write._arrow import as_arrow
from metricprop._tables.write._changes import changed, with_empty_records
from metricprop._tables.write._delimited import Dialect, edited_lines, new_lines
from metricprop._tables.write._workbook import check_editable, edited_workbook
from metricprop._tables.write._xlsx import check_sheet, new_workbook

_SUFFIXES = ("", ".csv", ".txt", ".tsv", ".arff", ".xlsx", ".parquet")


def check_format(path: PathLike) -> str:
    """Return a path's extension, if a table can be written to it."""
    suffix = Path(path).suffix.lower()
    if suffix not in _SUFFIXES:
        raise InputError(f"Cannot write a {suffix} table. Use one of {', '.join(_SUFFIXES[1:])}.")
    return suffix


def check_capacity(table: Table, output: PathLike | IO[bytes], added: int) -> None:
    """Refuse a table that the format cannot hold with so many more columns."""
    suffix = _suffix(output)
    for name, cells in table.cells.items():
        if suffix != ".parquet" and holds_bytes(cells):
            raise InputError(f"Column {name!r} holds bytes, not text. Write .parquet to keep them.")
    guessed = table.text and not table.options.encoding and not _keeps_text(table, suffix)
    if guessed and table.text and (word := table.text.doubtful_word()):
        raise InputError(
            f"The file does not say its code page, and a wrong one would garble the output. If "
            f"{word!r} is right, pass `encoding='cp1252'`, or else another, such as cp1250."
        )
    if suffix == ".xlsx":
        check_sheet(table, added)
        check_editable(table)


def output_rows(table: Table, output: PathLike | IO[bytes] | None) -> "pd.Series[int]":
    """Return, by each of a table's rows, the number that a spreadsheet shows for it there."""
    suffix = _suffix(output)
    if suffix == ".xlsx" and isinstance(table.source, Sheet):
        return table.rows.to_series()
    rows, first = table.rows.union(pd.Index(table.empty_records, dtype=int)), 2
    if table.text and isinstance(table.source, TextFile) and _keeps_text(table, suffix):
        own = records(table.text, table.source.sep, table.options.quotes)
        rows = pd.Index([number for number, _, _ in own])
        first = 1 + (not table.header_row) - table.source.declared
    return pd.Series(rows.get_indexer(table.rows) + first, table.rows)


def write_table(
    table: Table, columns: Mapping[str, Cells], output: PathLike | IO[bytes], *,
    escape: bool | None = None, check: Callable[[], None] = lambda: None,
) -> None:  # fmt: skip
    """Write a `changed` table to a file, atomically, or to a stream as plain CSV.

    `escape` marks text that looks like a formula in CSV and TSV. None does unless it came as such.
    `check` may raise an error just before the file takes the place of an older one.
    """
    escape = not isinstance(table.source, TextFile) if escape is None else escape
    new = with_empty_records(changed(table, columns))
    check_capacity(new, output, 0)
    if not isinstance(output, str | os.PathLike):
        output.writelines(map(str.encode, new_lines(new, Dialect(",", ".", escape))))
        return
    suffix = check_format(output)
    with atomic_write(output) as stream:
        if _keeps_text(table, suffix):
            stream.writelines(_edited_text(table, columns, escape=escape))
        elif suffix == ".xlsx" and isinstance(table.source, Sheet):
            stream.write(edited_workbook(table, columns))
        elif suffix == ".xlsx":
            stream.write(new_workbook(new))
        elif suffix == ".parquet":
            pq.write_table(as_arrow(new), stream)
        elif suffix == ".arff":
            stream.writelines(map(str.encode, new_arff(new, Path(output).stem)))
        else:  # The program that saved the input should open the output as easily.
            if table.text and (table.text.mark or table.text.encoding != "utf-8"):
                stream.write(codecs.BOM_UTF8)
            dialect = Dialect("\t" if suffix == ".tsv" else ",", ".", escape)
            stream.writelines(map(str.encode, new_lines(new, dialect)))
        check()


def _suffix(output: PathLike | IO[bytes] | None) -> str | None:
    return check_format(output) if isinstance(output, str | os.PathLike) else None


def _keeps_text(table: Table, suffix: str | None) -> bool:
    """Say whether an extension names the format of the table's own text file."""
    if table.text is None or not isinstance(table.source, TextFile):
        return table.text is not None and suffix == ".arff"
    usual = {",": ".csv", ";": ".csv", "\t": ".tsv"}.get(table.source.sep, "")
    return suffix in _SUFFIXES[:4] and suffix in ("", ".txt", usual, table.text.suffix)


def _edited_text(table: Table, columns: Mapping[str, Cells], *, escape: bool) -> Iterator[bytes]:
    text = table.text
    assert text is not None
    if isinstance(source := table.source, TextFile):
        decimal = (source.sep != "," and decimal_mark(table)) or "."
        dialect = Dialect(source.sep, decimal, escape, table.options.quotes is not False)
        lines = edited_lines(table, columns, dialect)
    else:
        lines = iter(edited_arff(table, columns))
    try:
        yield text.mark
        yield from codecs.iterencode(lines, text.encoding)
    except UnicodeEncodeError as error:
        raise InputError(
            f"The input's encoding, {text.encoding}, has no {error.object[error.start]!r}. "
            "Save the input as UTF-8, or write .xlsx."
        ) from None

"""Reads a table in the format that its content shows, and writes that which an extension names."""

import codecs
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from metricprop._runtime.atomic import PathLike, atomic_write
from metricprop._runtime.errors import InputError, warn
from metricprop.labelling.files._arff import edited_arff, new_arff, read_arff
from metricprop.labelling.files._bytes import Text, find_encoding, read_content
from metricprop.labelling.files._cells import Cells, holds_bytes
from metricprop.labelling.files._delimited import (
    Dialect,
    edited_lines,
    new_lines,
    read_delimited,
    records,
)
from metricprop.labelling.files._parquet import as_arrow, from_arrow, read_parquet
from metricprop.labelling.files._table import ReadOptions, Sheet, Table, TextFile, listed
from metricprop.labelling.files._values import changed, decimal_mark, values, with_empty_records
from metricprop.labelling.files._workbook import check_editable, edited_workbook
from metricprop.labelling.files._xlsx import check_sheet, new_workbook, read_xlsx

_ARFF_START = re.compile(r"\s*@(relation|attribute)\s", re.IGNORECASE)
_SUFFIXES = ("", ".csv", ".txt", ".tsv", ".arff", ".xlsx", ".parquet")


def read_table(
    path: PathLike,
    *,
    sep: str | None = None,
    quotes: bool | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    last_year: int | None = None,
    sheet: str | None = None,
    header_row: int | None = None,
    skip_rows: Sequence[int] = (),
    missing: Sequence[str] = (),
    categorical: Sequence[str] = (),
) -> pd.DataFrame:
    """Read a CSV, TSV, ARFF, xlsx or Parquet file as the command line does.

    Whatever is None is found from the file. Where that could be read in two ways, an `InputError`
    names the parameter that settles it.

    Parameters:
        path: The file, which may be compressed with gzip, bzip2, xz or zip.
        sep: The character between the fields of a text file.
        quotes: Whether its quotes can enclose a field, or are ordinary text.
        encoding: The encoding of a text file.
        decimal: The decimal mark, "." or ",".
        day_first: Whether 01/02/2024 is in February.
        last_year: The last year that two digits can mean.
        sheet: The name of a workbook's sheet.
        header_row: The row, counted from 1, that names the columns, or 0 if none does.
        skip_rows: Rows, counted from 1, that are not data.
        missing: More spellings of a missing value.
        categorical: Columns that hold categories, even if they look like numbers.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("trees.csv").write_text("height;kind\\n1,5;ash\\n2,25;?\\n")
        >>> table = mp.read_table("trees.csv")
        >>> table["height"].tolist(), int(table["kind"].count())
        ([1.5, 2.25], 1)
    """
    options = ReadOptions(
        sep=sep, encoding=encoding, decimal=decimal, day_first=day_first, last_year=last_year,
        sheet=sheet, header_row=header_row, skip_rows=np.ravel(skip_rows).tolist(),
        quotes=quotes, missing=listed(missing), categorical=listed(categorical),
    )  # fmt: skip
    if (table := open_table(path, options)).weights:
        warn("The rows have weights, which a frame does not hold. `labelling.read` returns them.")
    return values(table).reset_index(drop=True)


def open_table(path: PathLike, options: ReadOptions, *, expected: Collection[str] = ()) -> Table:
    """Return a file's cells. Column names in `expected` help to find its sheet and header."""
    if Path(path).is_dir():
        raise InputError(f"Cannot read {path}: only label, fit and predict take a folder.")
    data = read_content(path)
    if data.startswith(b"PK\x03\x04"):
        return read_xlsx(data, options, expected)
    if data.startswith(b"PAR1") and (data.endswith(b"PAR1") or b"\0" in data[:100]):
        return from_arrow(read_parquet(data), options)
    text = Text(data, find_encoding(data, options.encoding), Path(path).suffix.lower())
    start = (line for line in islice(text.lines(), 10_000) if line.strip()[:1] not in "%")
    if text.suffix == ".arff" or _ARFF_START.match(next(start, "")):
        stored, weights = read_arff(text.lines())
        return replace(from_arrow(stored, options), text=text, weights=weights)
    return read_delimited(text, options, expected)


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

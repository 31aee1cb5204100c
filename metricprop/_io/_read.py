"""Reads a table from a file of any supported format, which its content reveals."""

import re
import sys
from collections.abc import Collection
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from metricprop import _limits
from metricprop._atomic import PathLike
from metricprop._errors import InputError
from metricprop._io._arff import read_arff
from metricprop._io._delimited import read_delimited
from metricprop._io._layout import tabulate
from metricprop._io._options import ReadOptions
from metricprop._io._table import Table
from metricprop._io._text import find_encoding, lines

STANDARD_INPUT = "-"
_BLOCK_BYTES = 2**20
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected workbook. Save it as .xlsx or .csv",
    b"\x1f\x8b": "compressed with gzip. Unpack it first",
    b"%PDF": "a PDF document. Export the table as .csv or .xlsx",
}
_ARFF_START = re.compile(r"\s*@(relation|attribute)\s", re.IGNORECASE)


def read_table(path: PathLike, **options: Any) -> pd.DataFrame:
    """Return the values of a CSV, TSV, ARFF, xlsx or Parquet file; see `ReadOptions`."""
    return open_table(path, ReadOptions(**options)).values().reset_index(drop=True)


def open_table(path: PathLike, options: ReadOptions, *, expected: Collection[str] = ()) -> Table:
    """Return a file's cells. Column names in `expected` help to find its sheet and header."""
    if options.decimal not in (None, ".", ","):
        raise InputError(f"--decimal must be . or , and not {options.decimal!r}.")
    data = _read_bytes(path)
    for start, what in _UNSUPPORTED.items():
        if data.startswith(start):
            raise InputError(f"{path} is {what}.")
    if data.startswith(b"PK\x03\x04"):
        from metricprop._io._xlsx import read_xlsx

        sheet = read_xlsx(data, options.sheet, expected)
        cells = tabulate(sheet, options, expected=expected, count=len(sheet), text=False)
        return Table(cells=cells, options=options)
    if data.startswith(b"PAR1") and (data.endswith(b"PAR1") or b"\0" in data[:100]):
        from metricprop._io._parquet import read_parquet

        return _numbered(read_parquet(data), options)
    encoding = find_encoding(data, options.encoding)
    if Path(path).suffix.lower() == ".arff" or _starts_as_arff(data, encoding):
        return _numbered(read_arff(lines(data, encoding)), options)
    rows, sep = read_delimited(lines(data, encoding), options.sep)
    count = max(data.count(b"\n"), data.count(b"\r")) - 1
    cells = tabulate(rows, options, expected=expected, count=count, text=True)
    return Table(cells=cells, options=options, sep=sep, encoding=encoding)


def _read_bytes(path: PathLike) -> bytes:
    blocks, size = [], 0
    try:
        piped = str(path) == STANDARD_INPUT
        _limits.check_file(0 if piped else Path(path).stat().st_size)
        with nullcontext(sys.stdin.buffer) if piped else Path(path).open("rb") as stream:
            while block := stream.read(_BLOCK_BYTES):
                blocks.append(block)
                size += len(block)
                _limits.check_file(size)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    return b"".join(blocks)


def _starts_as_arff(data: bytes, encoding: str) -> bool:
    content = (
        line for line in islice(lines(data, encoding), 10_000) if line.strip()[:1] not in "%"
    )
    return bool(_ARFF_START.match(next(content, "")))


def _numbered(cells: pd.DataFrame, options: ReadOptions) -> Table:
    if cells.empty:
        raise InputError("The table is empty. Export it again.")
    return Table(cells=cells.set_axis(range(1, len(cells) + 1)), options=options)

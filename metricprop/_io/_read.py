"""Reads a table from a file of any supported format, which its content reveals."""

import re
import sys
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from metricprop import _limits
from metricprop._atomic import PathLike
from metricprop._errors import InputError
from metricprop._io._arff import read_arff
from metricprop._io._delimited import read_delimited
from metricprop._io._layout import tabulate
from metricprop._io._options import ReadOptions
from metricprop._io._parquet import read_parquet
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


def read_table(
    path: PathLike,
    *,
    sep: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    sheet: str | None = None,
    header_row: int | None = None,
    skip_rows: Sequence[int] = (),
    missing: Sequence[str] = (),
    categorical: Sequence[str] = (),
) -> pd.DataFrame:
    """Read a CSV, TSV, ARFF, xlsx or Parquet file as the command line does.

    Whatever is None is found from the file. Where that could be read in two ways, an `InputError`
    names the flag that settles it; each is a parameter here.

    Parameters:
        path: The file.
        sep: The character between the fields of a text file.
        encoding: The encoding of a text file.
        decimal: The decimal mark, "." or ",".
        day_first: Whether 01/02/2024 is in February.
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
        sep=sep, encoding=encoding, decimal=decimal, day_first=day_first, sheet=sheet,
        header_row=header_row, skip_rows=np.ravel(skip_rows).tolist(), missing=_texts(missing),
        categorical=_texts(categorical),
    )  # fmt: skip
    return open_table(path, options).values().reset_index(drop=True)


def _texts(given: Any) -> list[str]:
    return [str(value) for value in ([given] if np.isscalar(given) else given)]


def open_table(path: PathLike, options: ReadOptions, *, expected: Collection[str] = ()) -> Table:
    """Return a file's cells. Column names in `expected` help to find its sheet and header."""
    if options.decimal not in (None, ".", ","):
        raise InputError(f"--decimal must be . or , and not {options.decimal!r}.")
    if Path(path).is_dir():
        raise InputError(
            f"Cannot read {path}: it is a folder, which only label, fit and predict take."
        )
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

"""Reads a table from a file of any supported format, which its content reveals."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from metricprop._runtime.atomic import PathLike
from metricprop._runtime.errors import InputError, warn
from metricprop._tables.read._arff import read_arff
from metricprop._tables.read._content import read_content
from metricprop._tables.read._delimited import read_delimited
from metricprop._tables.read._options import ReadOptions, listed
from metricprop._tables.read._parquet import from_arrow, read_parquet
from metricprop._tables.read._table import Table
from metricprop._tables.read._text import Text, find_encoding
from metricprop._tables.read._values import values
from metricprop._tables.read._xlsx import read_xlsx

_ARFF_START = re.compile(r"\s*@(relation|attribute)\s", re.IGNORECASE)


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

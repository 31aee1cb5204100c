"""Writes a table in the format that a file's extension names."""

import codecs
import csv
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import IO

import pandas as pd

from metricprop._atomic import PathLike, atomic_write
from metricprop._errors import InputError
from metricprop._io._arff import arff_lines
from metricprop._io._columns import Column, is_untyped, text_of
from metricprop._io._parquet import write_parquet
from metricprop._io._table import distinct_names
from metricprop._io._text import note

_SUFFIXES = ("", ".csv", ".txt", ".tsv", ".arff", ".xlsx", ".parquet")
_FORMULA = re.compile(r"\s*(=.|[-+@].*[(!|])", re.DOTALL)
# No leading zero, and no more digits than a float keeps: anything else may be a code.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d{1,17})?([eE][-+]\d\d?)?", re.ASCII)
_ROWS_AT_ONCE = 10_000


def check_format(path: PathLike) -> str:
    """Return a path's extension, if a table can be written to it."""
    suffix = Path(path).suffix.lower()
    if suffix not in _SUFFIXES:
        raise InputError(f"Cannot write a {suffix} table. Use one of {', '.join(_SUFFIXES[1:])}.")
    return suffix


def write_table(
    frame: pd.DataFrame, path: PathLike, *, sep: str = ",", bom: bool = False, escape: bool = False
) -> None:
    """Write a table atomically. The options are those of `write_delimited`."""
    suffix = check_format(path)
    with atomic_write(path) as stream:
        if suffix == ".xlsx":
            from metricprop._io._xlsx import write_xlsx

            write_xlsx(_typed(frame, mixed=True).set_axis(frame.columns, axis=1), stream)
        elif suffix == ".parquet":
            write_parquet(_typed(frame, mixed=False), stream)
        elif suffix == ".arff":
            text = arff_lines(_typed(frame, mixed=False), Path(path).stem)
            stream.writelines(line.encode(errors="replace") for line in text)
        else:
            sep = "\t" if suffix == ".tsv" else sep
            write_delimited(frame, stream, sep=sep, bom=bom, escape=escape)


def write_delimited(
    frame: pd.DataFrame,
    stream: IO[bytes],
    *,
    sep: str = ",",
    bom: bool = False,
    escape: bool = False,
) -> None:
    """Write UTF-8 text. With `escape`, an apostrophe goes before what could be a formula."""
    rows = chain([list(map(str, frame.columns))], _text_rows(frame))
    formula = None
    # The writer quotes a value only for the characters of its own line end, so it is given both.
    writer = csv.writer(_Lines(stream), delimiter=sep, lineterminator="\r\n")
    stream.write(codecs.BOM_UTF8 if bom else b"")
    for row in rows:
        if escape:
            row = ["'" + text if _FORMULA.match(text) else text for text in row]
        elif formula is None:
            formula = next(filter(_FORMULA.match, row), None)
        writer.writerow(row)
    if formula is not None:
        note(
            f"A spreadsheet would run the text {formula[:40]!r} in this output as a formula. "
            "To open it in one, write .xlsx or pass --escape-formulas."
        )


class _Lines:
    """Takes the CSV writer's rows and ends them with a line feed."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream = stream

    def write(self, row: str) -> None:
        self.stream.write(row[:-2].encode(errors="replace") + b"\n")


def _text_rows(frame: pd.DataFrame) -> Iterator[list[str]]:
    for start in range(0, len(frame), _ROWS_AT_ONCE):
        block = frame.iloc[start : start + _ROWS_AT_ONCE]
        yield from map(list, zip(*(map(text_of, _cells(c)) for _, c in block.items()), strict=True))


def _cells(column: Column) -> list[object]:
    # A float32 prints as it was typed only while it is one.
    return list(column.to_numpy()) if column.dtype == "float32" else column.tolist()


def _typed(frame: pd.DataFrame, *, mixed: bool) -> pd.DataFrame:
    """Give each column a distinct name and, unless `mixed` types are allowed, one type."""
    columns = [_typed_column(cells, mixed) for _, cells in frame.items()]
    return pd.DataFrame(dict(zip(distinct_names(map(str, frame.columns)), columns, strict=True)))


def _typed_column(cells: Column, mixed: bool) -> Column:
    if not is_untyped(cells):
        return cells
    values = [None if text_of(cell) == "" else cell for cell in cells.tolist()]
    given = [value for value in values if value is not None]
    from_text = cells.dtype == "string[pyarrow]"
    if from_text and all(_PLAIN_NUMBER.fullmatch(text) for text in given):
        whole = all(text.lstrip("-").isdecimal() for text in given)
        values = [text and (int(text) if whole else float(text)) for text in values]
    column = pd.Series(values, index=cells.index, dtype=object)
    kind = pd.api.types.infer_dtype(column)
    if mixed or (
        given and len(set(map(type, given))) == 1 and kind in ("mixed", "date", "decimal")
    ):
        return column
    if kind in ("mixed", "mixed-integer"):
        return column.map(text_of, na_action="ignore")
    return column.convert_dtypes()

"""Writes a table in the format that a file's extension names."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq

from metricprop._atomic import PathLike, atomic_write
from metricprop._errors import InputError
from metricprop._io import Cells, Sheet, Table, TextFile, decimal_mark, note
from metricprop._writing._arff import arff_lines
from metricprop._writing._arrow import as_arrow
from metricprop._writing._delimited import write_delimited
from metricprop._writing._workbook import can_edit, edited_workbook
from metricprop._writing._xlsx import check_sheet, new_workbook

_SUFFIXES = ("", ".csv", ".txt", ".tsv", ".arff", ".xlsx", ".parquet")


def check_format(path: PathLike) -> str:
    """Return a path's extension, if a table can be written to it."""
    suffix = Path(path).suffix.lower()
    if suffix not in _SUFFIXES:
        raise InputError(f"Cannot write a {suffix} table. Use one of {', '.join(_SUFFIXES[1:])}.")
    return suffix


def check_capacity(table: Table, path: PathLike, added: int) -> None:
    """Refuse a table that the format cannot hold with so many more columns."""
    if check_format(path) == ".xlsx":
        check_sheet(table, added)


def keeps_workbook(table: Table, path: PathLike | None) -> bool:
    """Say whether the output will be the table's own workbook, with every row in its place."""
    return path is not None and check_format(path) == ".xlsx" and can_edit(table)


def changed(table: Table, columns: Mapping[str, Cells]) -> Table:
    """Return a table in which each column takes the place of its namesake, or is added."""
    added = [name for name in columns if name not in table.cells]
    cells = {**table.cells, **columns}
    return replace(table, headings=[*table.headings, *added], columns=[*cells.values()])


def write_table(
    table: Table, columns: Mapping[str, Cells], path: PathLike, *, escape: bool = False
) -> None:
    """Write a `changed` table atomically. `escape` is as in `write_delimited`."""
    suffix, source, new = check_format(path), table.source, changed(table, columns)
    with atomic_write(path) as stream:
        if keeps_workbook(table, path):
            stream.write(edited_workbook(table, columns))
        elif suffix == ".xlsx":
            if isinstance(source, Sheet):
                note(f"{path} has only the table's values: no formulas, formats or other sheets.")
            stream.write(new_workbook(new))
        elif suffix == ".parquet":
            pq.write_table(as_arrow(new), stream)
        elif suffix == ".arff":
            stream.writelines(line.encode() for line in arff_lines(new, Path(path).stem))
        else:
            # The program that saved the input should open the output as easily.
            sep, marked = source if isinstance(source, TextFile) else (",", False)
            sep = "\t" if suffix == ".tsv" else ";" if (sep, suffix) == (";", ".csv") else ","
            decimal = (sep == ";" and decimal_mark(table)) or "."
            write_delimited(new, stream, sep=sep, decimal=decimal, bom=marked, escape=escape)

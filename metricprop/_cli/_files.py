"""Where a command's table goes."""

import os
import warnings
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from metricprop._atomic import check_writable
from metricprop._cli._console import say, standard_output
from metricprop._cli._flags import Force
from metricprop._errors import InputError

if TYPE_CHECKING:
    from metricprop._cli._answers import Added
    from metricprop._io import Cells, Table

FINISHED = "_SUCCESS", "Written by metricprop.\n"
"""The name and text of the file that marks a folder of ours, as Spark marks its own."""


def check_destination(
    path: Path, inputs: list[Path], is_ours: Callable[[Path], bool], *, force: bool,
    flag: str = "--output",
) -> None:  # fmt: skip
    """Refuse, before any work is done, a path that cannot or should not be written."""
    check_writable(path, flag)
    for source in inputs:
        if path.exists() and source.exists() and path.samefile(source):
            if path.suffix.lower() == ".xlsx":
                raise InputError(
                    f"--output would replace the workbook {source}, with its formulas and other "
                    "sheets. Name another file."
                )
            if not force:
                raise InputError(
                    f"{flag} would replace the input {source}. Name another, or pass --force."
                )
    if not force and path.is_file() and path.stat().st_size and not is_ours(path):
        message = f"{path} is not an output of metricprop, and will be replaced."
        say(message, kind="Warning", colour="yellow")


def is_our_model(path: Path) -> bool:
    """Say whether a file is a model."""
    return zipfile.is_zipfile(path) and zipfile.Path(path, "model.json").exists()


def _is_our_table(path: Path) -> bool:
    from metricprop._cli._earlier import is_answered
    from metricprop._io import ReadOptions, open_table

    with suppress(InputError), warnings.catch_warnings(action="ignore"):
        return is_answered(open_table(path, ReadOptions()))
    return False


@dataclass(frozen=True, kw_only=True)
class Output:
    """The flags of a command that writes a table."""

    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A .csv, .tsv, .arff, .xlsx or .parquet file to write; for a folder, a folder.",
            show_default="CSV on standard output",
        ),
    ] = None
    force: Force = False
    escape_formulas: Annotated[
        bool, typer.Option("--escape-formulas", help="In CSV and TSV, write =1+1 as '=1+1.")
    ] = False

    @property
    def path(self) -> Path | None:
        """The file to write, or None for standard output."""
        return None if self.output == Path("-") else self.output

    def check(self, *inputs: Path) -> None:
        """Refuse a destination that would fail after the work, or lose an input."""
        from metricprop._writing import check_format

        if self.path is not None:
            check_format(self.path)
            check_destination(self.path, list(inputs), _is_our_table, force=self.force)

    def check_capacity(self, table: "Table", added: int) -> None:
        """Refuse a table that the output's format cannot hold with so many more columns."""
        from metricprop._writing import check_capacity

        if self.path is not None:
            check_capacity(table, self.path, added)

    def folder(self, *inputs: Path) -> Path:
        """Return the folder to write, unless it cannot be written or would replace other work."""
        from metricprop._io import is_parquet

        if self.path is None or self.path.is_file():
            raise InputError("A folder's answers are written to a folder. Name one with --output.")
        path, marker = self.path.resolve(), self.path / FINISHED[0]
        if not os.access(path.parent, os.W_OK):
            raise InputError(f"There is no folder {path.parent} in which --output can be written.")
        for source in inputs:
            if path.is_relative_to(source.resolve()) or source.resolve().is_relative_to(path):
                raise InputError(f"--output and {source} lie within one another. Name another.")
        ours = marker.is_file() and marker.read_bytes() == FINISHED[1].encode()
        if path.is_dir() and any(path.iterdir()):
            files = (f for f in sorted(path.rglob("*")) if f.is_file() and f.name != FINISHED[0])
            if others := [file for file in files if not is_parquet(file)]:
                raise InputError(f"--output would replace {others[0]}. Name a new folder.")
            if not (ours or self.force):
                raise InputError(f"--output would replace {path}. Name another, or pass --force.")
        return self.path

    def write(
        self, table: "Table", added: "Added", filled: "Mapping[str, Cells] | None" = None
    ) -> None:
        """Write a table with these columns. One takes the place of another of its name."""
        import pyarrow as pa

        from metricprop._writing import changed, write_delimited, write_table

        columns = dict(filled or {})
        for name, column in added.items():
            whole = column.reindex(table.rows, fill_value=False if column.dtype == bool else None)
            mixed = column.dtype == object
            columns[name] = whole.to_numpy() if mixed else pa.chunked_array([pa.array(whole)])
        if self.path is None:
            with standard_output() as stream:
                write_delimited(changed(table, columns), stream, escape=self.escape_formulas)
        else:
            write_table(table, columns, self.path, escape=self.escape_formulas)

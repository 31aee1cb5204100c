"""Where a command's table goes."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from metricprop._cli._console import standard_output
from metricprop._cli._flags import Force
from metricprop._errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from metricprop._io import Table

FINISHED = "_SUCCESS", "Written by metricprop.\n"
"""The name and text of the file that marks a folder of ours, as Spark marks its own."""


def check_destination(
    path: Path, inputs: list[Path], *, force: bool, flag: str = "--output"
) -> None:
    """Refuse, before any work is done, a path that cannot or should not be written."""
    if path.is_dir():
        raise InputError(f"{flag} names the folder {path}. Name a file in it.")
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent} for {flag}. Create it first.")
    for source in inputs:
        if path.exists() and source.exists() and path.samefile(source):
            if path.suffix.lower() == ".xlsx":
                raise InputError(
                    f"--output would replace the workbook {source}, and lose its formulas, "
                    "formatting and other sheets. Name another file."
                )
            if not force:
                raise InputError(
                    f"{flag} would replace the input {source}. Name another, or pass --force."
                )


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
        from metricprop._io import check_format

        if self.path is not None:
            check_destination(self.path, list(inputs), force=self.force)
            check_format(self.path)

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
        self, table: "Table", cells: "pd.DataFrame", added: "dict[str, pd.Series[Any]]"
    ) -> None:
        """Write a table's cells, and new columns under names that it does not have yet."""
        import pandas as pd

        from metricprop._io import distinct_names, text_of, write_delimited, write_table

        names = distinct_names([*table.names, *added])[len(table.names) :]
        new = pd.DataFrame(dict(zip(names, added.values(), strict=True)), index=cells.index)
        if self.path is None:
            with standard_output() as stream:
                write_delimited(
                    pd.concat([cells, new], axis=1), stream, escape=self.escape_formulas
                )
            return
        # The program that saved the input should open the output as easily.
        semicolons = table.sep == ";" and self.path.suffix.lower() == ".csv"
        if semicolons and table.decimal == ",":
            for name in new.select_dtypes(float):
                new[name] = new[name].map(text_of).str.replace(".", ",")
        write_table(
            pd.concat([cells, new], axis=1),
            self.path,
            sep=";" if semicolons else ",",
            bom=table.encoding not in (None, "utf-8"),
            escape=self.escape_formulas,
        )

"""The `review` command."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import metricprop
from metricprop._cli._console import progress, say
from metricprop._cli._files import Output, check_destination
from metricprop._cli._flags import Columns, File, Method, Quiet, Reading, classes_only
from metricprop._errors import InputError
from metricprop._progress import begin


def review(
    file: File,
    columns: Columns,
    destination: Output,
    method: Method,
    reading: Reading,
    suggest: Annotated[int, typer.Option(min=0, help="How many rows to label next.")] = 20,
    html: Annotated[
        Path | None, typer.Option(metavar="PAGE", help="Also write a report as one .html file.")
    ] = None,
    quiet: Quiet = False,
) -> None:
    """Mark the rows to label next and the labels to check, each with its reason."""
    from metricprop._cli import _worksheet
    from metricprop._cli._page import is_our_page, write_page
    from metricprop._cli._training import read_training, skipped
    from metricprop._writing import keeps_workbook

    classes_only("review", True, columns.task)
    destination.check(file)
    if html is not None:
        if html.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"--html must name a .html file, not {html}.")
        check_destination(html, [file], is_our_page, force=False, flag="--html")
    with progress("Reading", file, quiet=quiet):
        model = method.model()
        assert isinstance(model, metricprop.MetricPropagation)
        data = read_training(file, columns, reading)
        data = replace(data, in_place=keeps_workbook(data.table, destination.path))
        destination.check_capacity(data.table, added=5)
        _worksheet.refuse_to_lose_labels(data, file, destination.path)
        begin(f"Fitting {data}")
        sheet = _worksheet.worksheet(model.fit(data.X, data.y), data, suggest)
        destination.write(data.table, _worksheet.columns(data, sheet))
        if html is not None:
            begin("Drawing the page")
            write_page(html, model, data, sheet, method.seed)
    if not quiet:
        say(f"Read {data}. {skipped(data.table)}\n{_worksheet.summary(sheet)}")
        say(
            f"Filter the output by {data.target + '_review'!r}, type labels into "
            f"{data.target!r}, and run this command on it."
        )

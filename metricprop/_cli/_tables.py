"""The commands that read a table. Each is one call of `metricprop.labelling`."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

import metricprop as mp
from metricprop._cli._console import progress, say, show, standard_output
from metricprop._cli._flags import (
    Columns,
    File,
    FileOrFolder,
    Force,
    Method,
    MinConfidence,
    Quiet,
    Reading,
    Scheduler,
    Task,
    Writing,
    arguments,
)


def label(
    file: FileOrFolder, columns: Columns, writing: Writing, method: Method, reading: Reading,
    min_confidence: MinConfidence = None, scheduler: Scheduler = None, quiet: Quiet = False,
) -> None:  # fmt: skip
    """Fill in a table's missing labels or values, and add how sure each one is."""
    flags = arguments(columns, writing, method, reading)
    _run(
        mp.labelling.label, file, quiet, min_confidence=min_confidence, scheduler=scheduler, **flags
    )


def review(
    file: File, columns: Columns, writing: Writing, method: Method, reading: Reading,
    suggest: Annotated[int, typer.Option(min=0, help="How many rows to label next.")] = 20,
    html: Annotated[
        Path | None, typer.Option(metavar="PAGE", help="Also write a report as one .html file.")
    ] = None,
    quiet: Quiet = False,
) -> None:  # fmt: skip
    """Mark the rows to label next and the labels to check, each with its reason."""
    flags = arguments(columns, writing, method, reading)
    _run(mp.labelling.review, file, quiet, suggest=suggest, html=html, **flags)


def evaluate(
    file: File, columns: Columns, method: Method, reading: Reading,
    folds: Annotated[int, typer.Option(min=2, help="How many parts to hide in turn.")] = 5,
    min_confidence: MinConfidence = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    quiet: Quiet = False,
) -> None:  # fmt: skip
    """Estimate the error of `label` by cross-validation, and test whether the estimate holds."""
    with progress("Reading", file, quiet=quiet):
        model = mp.labelling.make_model(columns.task, **arguments(method))
        data = mp.labelling.read(file, **arguments(columns, reading))
        found = mp.labelling.evaluate(
            model, data.X, data.y, folds=folds, seed=method.seed, min_confidence=min_confidence
        )
    if not quiet:
        say(f"Read {data}.")
    found = replace(found, recipe=method.recipe)
    show(json.dumps(found.to_dict()) if as_json else str(found))


def fit(
    file: FileOrFolder, columns: Columns,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")
    ],
    method: Method, reading: Reading, scheduler: Scheduler = None, force: Force = False,
    quiet: Quiet = False,
) -> None:  # fmt: skip
    """Learn from a table and save the model."""
    if output == Path("-"):
        raise mp.InputError("A model is not written to standard output. Give --output a file name.")
    flags = arguments(columns, method, reading)
    _run(mp.labelling.fit, file, quiet, output=output, scheduler=scheduler, force=force, **flags)


def predict(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `fit` wrote.")],
    file: FileOrFolder, writing: Writing, reading: Reading,
    task: Annotated[
        Task | None, typer.Option(help="Refuse a model of the other task.", show_default=False)
    ] = None,
    min_confidence: MinConfidence = None, scheduler: Scheduler = None, quiet: Quiet = False,
) -> None:  # fmt: skip
    """Label the rows of a table with a saved model."""
    flags = arguments(writing, reading) | {"task": task, "min_confidence": min_confidence}
    _run(mp.labelling.predict, file, quiet, model=model_file, scheduler=scheduler, **flags)


def _run(call: Callable[..., Any], file: Path, quiet: bool, **flags: Any) -> None:
    with ExitStack() as stack:
        if flags["output"] in (None, Path("-")):
            flags["output"] = stack.enter_context(standard_output())
        stack.enter_context(progress("Reading", file, quiet=quiet))
        outcome = call(path=file, **flags)
    if not quiet:
        say(outcome.summary)

"""The `fit` and `predict` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import metricprop
from metricprop._cli._console import progress, say
from metricprop._cli._files import Output, check_destination
from metricprop._cli._flags import (
    Columns,
    File,
    Force,
    Method,
    MinConfidence,
    Quiet,
    Reading,
    Task,
    classes_only,
)
from metricprop._errors import InputError, suggest

if TYPE_CHECKING:
    import pandas as pd

    from metricprop._io import Table
    from metricprop._preprocess import Encoder


def fit(
    file: File,
    columns: Columns,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")
    ],
    method: Method,
    reading: Reading,
    force: Force = False,
    quiet: Quiet = False,
) -> None:
    """Learn from a table and save the model."""
    from metricprop._cli._training import read_training, scaling_note

    if output == Path("-"):
        raise InputError("A model is not written to standard output. Give --output a file name.")
    check_destination(output, [file], force=force)
    with progress("Reading", quiet=quiet) as report:
        model = method.model(columns.task)
        data = read_training(file, columns, reading)
        report(f"Fitting {data}")
        model.fit(data.X, data.y).save(output)
    if not quiet:
        say(f"Read {data}.{scaling_note(model)}\nSolution: {model.certificate_}.\nSaved {output}.")


def predict(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `fit` wrote.")],
    file: File,
    destination: Output,
    reading: Reading,
    task: Annotated[
        Task | None, typer.Option(help="Refuse a model of the other task.", show_default=False)
    ] = None,
    min_confidence: MinConfidence = None,
    quiet: Quiet = False,
) -> None:
    """Label the rows of a table with a saved model."""
    from metricprop._cli._answers import predictions
    from metricprop._cli._training import refuse_infinity
    from metricprop._estimator import fitted
    from metricprop._io import open_table

    destination.check(model_file, file)
    with progress("Predicting", quiet=quiet):
        model = metricprop.load(model_file)
        own = Task.CLASSIFICATION if hasattr(model, "classes_") else Task.REGRESSION
        if task not in (None, own):
            raise InputError(f"{model_file} was fitted for {own}. Fit again with --task {task}.")
        classes_only("--min-confidence", min_confidence, own)
        encoder = fitted(model)[0]
        expected = [column.name for column in encoder.columns if column.width]
        table = open_table(file, reading.options(), expected=expected)
        X = refuse_infinity(_features(table, encoder))
        added = predictions(model, X, min_confidence or 0.0)
    destination.write(table, table.cells, added)
    if not quiet:
        say(f"Labelled {added['prediction'].count():,} rows.")


def _features(table: "Table", encoder: "Encoder") -> "pd.DataFrame":
    """Return the columns that a model uses, under its names for them and of its types."""
    from metricprop._io import note

    if not encoder.named:
        return table.values()
    used = {}
    for column in (column for column in encoder.columns if column.width):
        if (name := table.match(column.name)) is None:
            raise InputError(
                f"The table lacks the column {column.name!r}, which the model was fitted on. "
                f"{suggest(column.name, table.data.columns)}"
            )
        used[name] = column
    categorical = [name for name, column in used.items() if column.kind == "category"]
    X = table.values(list(used), categorical=categorical)
    for name in categorical:
        given = X[name].dropna()
        if len(unseen := given[used[name].read(given).sum(axis=1) == 0]):
            note(
                f"Column {name!r} has values that the model has not seen in {len(unseen):,} rows, "
                f"such as {unseen.iloc[0]!r}. They count as none of its categories."
            )
    return X.rename(columns={name: column.name for name, column in used.items()})

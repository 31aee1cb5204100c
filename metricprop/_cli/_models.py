"""The `fit` and `predict` commands."""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import metricprop
from metricprop._cli._console import progress, say
from metricprop._cli._files import Output, check_destination, is_our_model
from metricprop._cli._flags import (
    Columns,
    FileOrFolder,
    Force,
    Method,
    MinConfidence,
    Quiet,
    Reading,
    Scheduler,
    Task,
    classes_only,
    folders_only,
)
from metricprop._errors import InputError
from metricprop._progress import begin


def fit(
    file: FileOrFolder,
    columns: Columns,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")
    ],
    method: Method,
    reading: Reading,
    scheduler: Scheduler = None,
    force: Force = False,
    quiet: Quiet = False,
) -> None:
    """Learn from a table and save the model."""
    from metricprop._cli._folder_sample import sample_training
    from metricprop._cli._partitions import workers
    from metricprop._cli._training import fit_summary, read_training
    from metricprop._estimator import remember
    from metricprop._io import habits, open_folder

    if output == Path("-"):
        raise InputError("A model is not written to standard output. Give --output a file name.")
    check_destination(output, [file], is_our_model, force=force)
    folders_only(scheduler, file, reading)
    with progress("Reading", file, quiet=quiet):
        model = method.model(columns.task)
        if files := open_folder(file) if file.is_dir() else []:
            with workers(scheduler, model) as pool:
                data = sample_training(files, pool, columns, reading.options(), method.seed)
        else:
            data = read_training(file, columns, reading)
        begin(f"Fitting {data}")
        remember(model.fit(data.X, data.y), asdict(habits(data.table, data.X)))
        model.save(output)
    if not quiet:
        say(f"{fit_summary(model, data, files)}\nSaved {output}.")


def predict(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `fit` wrote.")],
    file: FileOrFolder,
    destination: Output,
    reading: Reading,
    task: Annotated[
        Task | None, typer.Option(help="Refuse a model of the other task.", show_default=False)
    ] = None,
    min_confidence: MinConfidence = None,
    scheduler: Scheduler = None,
    quiet: Quiet = False,
) -> None:
    """Label the rows of a table with a saved model."""
    from metricprop._cli._answers import predictions
    from metricprop._cli._earlier import named
    from metricprop._cli._features import features
    from metricprop._cli._folder_answers import predicted, write_folder
    from metricprop._cli._partitions import workers
    from metricprop._cli._training import skipped
    from metricprop._estimator import fitted
    from metricprop._io import Habits, open_folder, open_table

    folders_only(scheduler, file, reading)
    if not (folder := destination.folder(file, model_file) if file.is_dir() else None):
        destination.check(model_file, file)
    model, least = metricprop.load(model_file), min_confidence or 0.0
    options = replace(reading.options(), habits=Habits.restored(fitted(model)[0].reading))
    own = Task.CLASSIFICATION if hasattr(model, "classes_") else Task.REGRESSION
    if task not in (None, own):
        raise InputError(f"{model_file} was fitted for {own}. Fit again with --task {task}.")
    classes_only("--min-confidence", min_confidence, own)
    with progress("Reading", file, quiet=quiet):
        if folder:
            files, answer = open_folder(file), partial(predicted, least)
            with workers(scheduler, model) as pool:
                count = write_folder(model, answer, files, options, folder, pool)
        else:
            expected = [column.name for column in fitted(model)[0].columns if column.width]
            table = open_table(file, options, expected=expected)
            destination.check_capacity(table, added=3)
            begin("Predicting")
            added = predictions(model, features(table, model), least)
            count = added["prediction"].count()
    if not folder:
        destination.write(table, named(table, added, {}))
    if not quiet:
        read = "" if folder else f"Read {len(table.data_rows):,} rows. {skipped(table)}\n"
        say(f"{read}Labelled {count:,} rows.")

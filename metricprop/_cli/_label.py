"""The `label` command."""

from dataclasses import replace
from pathlib import Path

from metricprop._cli._console import progress, say
from metricprop._cli._files import Output
from metricprop._cli._flags import (
    Columns,
    FileOrFolder,
    Method,
    MinConfidence,
    Quiet,
    Reading,
    Scheduler,
    classes_only,
    folders_only,
)
from metricprop._progress import begin


def label(
    file: FileOrFolder,
    columns: Columns,
    destination: Output,
    method: Method,
    reading: Reading,
    min_confidence: MinConfidence = None,
    scheduler: Scheduler = None,
    quiet: Quiet = False,
) -> None:
    """Fill in a table's missing labels or values, and add how sure each one is."""
    classes_only("--min-confidence", min_confidence, columns.task)
    folders_only(scheduler, file, reading)
    given = file, columns, destination, method, reading, min_confidence or 0.0, quiet
    summary = _label_folder(*given, scheduler) if file.is_dir() else _label_file(*given)
    if not quiet:
        say(summary)


def _label_file(
    file: Path, columns: Columns, destination: Output, method: Method, reading: Reading,
    least: float, quiet: bool,
) -> str:  # fmt: skip
    from metricprop._cli._earlier import label_columns, named
    from metricprop._cli._filling import fill, fit_with_corrections
    from metricprop._cli._training import fit_summary, read_training

    destination.check(file)
    with progress("Reading", file, quiet=quiet):
        model = method.model(columns.task)
        data = read_training(file, columns, reading)
        table, target = data.table, data.target
        destination.check_capacity(table, added=3)
        begin(f"Fitting {data}")
        data = fit_with_corrections(model, data, columns)
    cells, added, summary = fill(model, data, least)
    added = named(table, added, label_columns(table, target), f"{target}_")
    destination.write(table, added, {target: cells})
    return f"{fit_summary(model, data)}\n{summary}\n`metricprop evaluate` estimates their error."


def _label_folder(
    folder: Path, columns: Columns, destination: Output, method: Method, reading: Reading,
    least: float, quiet: bool, scheduler: str | None,
) -> str:  # fmt: skip
    from metricprop._cli._folder_answers import Filled, refuse_target_in_names, write_folder
    from metricprop._cli._folder_sample import sample_training
    from metricprop._cli._partitions import workers
    from metricprop._cli._training import fit_summary
    from metricprop._io import habits, open_folder

    output = destination.folder(folder)
    model, options = method.model(columns.task), reading.options()
    files = open_folder(folder)
    with progress("Reading", folder, quiet=quiet), workers(scheduler, model) as pool:
        data = sample_training(files, pool, columns, options, method.seed)
        refuse_target_in_names(files, data.table, data.target)
        begin(f"Fitting {data}")
        model.fit(data.X, data.y)
        options = replace(options, habits=habits(data.table, data.X))
        answer = Filled.like(model, data, columns, least)
        count = write_folder(model, answer, files, options, output, pool)
    return f"{fit_summary(model, data, files)}\nFilled in {count:,} rows, in {output}."

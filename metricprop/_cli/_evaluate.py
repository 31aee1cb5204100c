"""The `evaluate` command."""

import json
from typing import Annotated, Any

import typer

from metricprop._cli._console import progress, say, show
from metricprop._cli._flags import (
    Columns,
    File,
    Method,
    MinConfidence,
    Quiet,
    Reading,
    classes_only,
)
from metricprop._cli._report import report_lines
from metricprop._progress import begin


def evaluate(
    file: File,
    columns: Columns,
    method: Method,
    reading: Reading,
    folds: Annotated[int, typer.Option(min=2, help="How many parts to hide in turn.")] = 5,
    min_confidence: MinConfidence = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    quiet: Quiet = False,
) -> None:
    """Estimate the error of `label` by cross-validation, and test whether the estimate holds."""
    from metricprop._cli import _held_out
    from metricprop._cli._training import read_training, skipped

    classes_only("--min-confidence", min_confidence, columns.task)
    with progress("Reading", file, quiet=quiet):
        model = method.model(columns.task)
        data = read_training(file, columns, reading)
        X, y, hidden = data.X, data.y, _held_out.folds(data.y, folds, method.seed)
        ours = _held_out.hold_out(model, X, y, hidden)
        baseline = _held_out.hold_out(_held_out.euclidean(model), X, y, hidden)
        begin("Comparing the labelled rows with the others")
        shift = ours.allowing_for_shift(model, X, y, method.seed)

    results: dict[str, Any] = {
        "recipe": method.recipe, "rows": len(y), "labeled": int(y.count()), "folds": folds,
        "model": ours.figures(), "euclidean": baseline.figures(), "shift": shift,
    }  # fmt: skip
    if not ours.numeric:
        results |= ours.details(*[min_confidence] if min_confidence else [])
    if not quiet:
        say(f"Read {data}. {skipped(data.table)}")
    show(*([json.dumps(results)] if as_json else report_lines(results)))

"""The commands that label a table. Each is one call of `metricprop.labelling`."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import metricprop as mp
from metricprop._cli._console import progress, say, show, standard_output
from metricprop._cli._flags import COLUMNS, METHOD, QUIET, READING, Task, flag, operand, takes

_FORMATS = "A CSV, TSV, ARFF, xlsx or Parquet file, or - for standard input."
_FILE = operand("path", "FILE", _FORMATS)
_FILE_OR_FOLDER = operand("path", "FILE", f"{_FORMATS} Or a Parquet folder.")
_SCHEDULER = flag("--scheduler ADDRESS", str, "A Dask scheduler, whose workers label a folder.")
_LEAST = "The least confidence at which a label is filled in."
_MIN_CONFIDENCE = flag("--min-confidence CHANCE", float, _LEAST, min=0, max=1)
_FORCE = flag("--force", bool, "Replace an output that may hold your work.", False)
_OUTPUTS = "A .csv, .tsv, .arff, .xlsx or .parquet file to write; for a folder, a folder."
_ESCAPE = "In CSV and TSV, write =1+1 as '=1+1."
_WRITING = (
    flag("--output -o FILE", Path, _OUTPUTS, show_default="CSV on standard output"),
    _FORCE,
    flag("--escape-formulas/--no-escape-formulas", bool, _ESCAPE, show_default="unless it was CSV"),
)
_SUGGEST = flag("--suggest", int, "How many rows to label next.", 20, min=0)
_HTML = flag("--html PAGE", Path, "Also write a report as one .html file.")
_FOLDS = flag("--folds", int, "How many parts to hide in turn.", 5, min=2)
_JSON = flag("--json", bool, "Print the result as JSON.", False, name="as_json")
_NEW_MODEL = flag("--output -o MODEL", Path, "The model file to write.", ...)
_MODEL = operand("model", "MODEL", "A file that `fit` wrote.")
_MODEL_TASK = flag("--task", Task, "Refuse a model of the other task.")


@takes(_FILE_OR_FOLDER, *COLUMNS, *_WRITING, *METHOD, *READING, _MIN_CONFIDENCE, _SCHEDULER, QUIET)
def label(**flags: Any) -> None:
    """Fill in a table's missing labels or values, and add how sure each one is."""
    _run(mp.labelling.label, **flags)


@takes(_FILE, *COLUMNS, *_WRITING, *METHOD, *READING, _SUGGEST, _HTML, QUIET)
def review(**flags: Any) -> None:
    """Mark the rows to label next and the labels to check, each with its reason."""
    _run(mp.labelling.review, **flags)


@takes(_FILE, *COLUMNS, *METHOD, *READING, _FOLDS, _MIN_CONFIDENCE, _JSON, QUIET)
def evaluate(
    folds: int, min_confidence: float | None, as_json: bool, quiet: bool, **flags: Any
) -> None:
    """Estimate the error of `label` by cross-validation, and test whether the estimate holds."""
    method = {each.name: flags.pop(each.name) for each in METHOD}
    with progress("Reading", flags["path"], quiet=quiet):
        model = mp.labelling.make_model(flags["task"], **method)
        data = mp.labelling.read(**flags, columns=method["columns"])
        found = mp.labelling.evaluate(
            model, data.X, data.y, folds=folds, seed=method["seed"], min_confidence=min_confidence,
            **data.arguments,
        )  # fmt: skip
    if not quiet:
        say(f"Read {data}.")
    found = replace(found, recipe=method["recipe"])
    show(json.dumps(found.to_dict()) if as_json else str(found))


@takes(_FILE_OR_FOLDER, *COLUMNS, _NEW_MODEL, *METHOD, *READING, _SCHEDULER, _FORCE, QUIET)
def fit(**flags: Any) -> None:
    """Learn from a table and save the model."""
    if flags["output"] == Path("-"):
        raise mp.InputError("A model is not written to standard output. Give --output a file name.")
    _run(mp.labelling.fit, **flags)


@takes(
    _MODEL, _FILE_OR_FOLDER, *_WRITING, *READING, _MODEL_TASK, _MIN_CONFIDENCE, _SCHEDULER, QUIET
)
def predict(**flags: Any) -> None:
    """Label the rows of a table with a saved model."""
    _run(mp.labelling.predict, **flags)


def _run(call: Callable[..., Any], quiet: bool, **flags: Any) -> None:
    with ExitStack() as stack:
        if flags["output"] in (None, Path("-")):
            flags["output"] = stack.enter_context(standard_output())
        stack.enter_context(progress("Reading", flags["path"], quiet=quiet))
        outcome = call(**flags)
    if not quiet:
        say(outcome.summary)


_LABELED = flag("--labeled", float, "The share of labels to keep.", 0.2, min=0.02, max=0.9)


@takes(*METHOD, _LABELED, QUIET)
def demo(labeled: float, quiet: bool, **method: Any) -> None:
    """Hide most labels of 1,797 handwritten digits, and find them again."""
    import numpy as np
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    model = mp.labelling.make_model(**method)
    X, y = load_digits(return_X_y=True)
    rows, seed = np.arange(len(y)), method["seed"]
    kept, hidden = train_test_split(rows, train_size=labeled, stratify=y, random_state=seed)
    with progress("Fitting", quiet=quiet):
        found = mp.labelling.evaluate(model, X, y, folds=[hidden])
    show(
        "Handwritten digits (UCI, by E. Alpaydin and C. Kaynak; comes with scikit-learn)",
        f"{len(y):,} images of 8 x 8 pixels: {len(kept):,} labels kept, {len(hidden):,} hidden",
        "",
        *str(replace(found, recipe=method["recipe"])).splitlines()[:3],
        "",
        f"Parts: {found.parts}.",
        *(f"Solution: {each}" for each in found.certificates if each.residuals),
    )

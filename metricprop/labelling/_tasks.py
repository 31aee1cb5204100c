"""The steps of each command that reads a table."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from metricprop._estimator import (
    MetricPropagation,
    Model,
    calibrate,
    fitted,
    in_words,
    load,
    recipe,
    remember,
)
from metricprop._plugins import registry
from metricprop._runtime.atomic import PathLike
from metricprop._runtime.errors import InputError
from metricprop._runtime.progress import begin
from metricprop.labelling import _filling, _worksheet
from metricprop.labelling._arguments import (
    Columns,
    classes_only,
    least_confidence,
    make_model,
    split,
)
from metricprop.labelling._earlier import Earlier
from metricprop.labelling._filling import Answered, Filler
from metricprop.labelling._output import Output
from metricprop.labelling._page import write_page
from metricprop.labelling._sources import Destination, File, Folder, destination, open_source
from metricprop.labelling._training import Training, as_training
from metricprop.labelling.files import changed, output_rows, values

_NAMED = 5  # columns of a kind
_EMBEDDED = "sentence-transformer"


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a task did.

    Attributes:
        model: The fitted model.
        summary: What the command prints.
    """

    model: Model
    summary: str
    _source: File | Folder
    _answered: Answered

    def table(self) -> pd.DataFrame:
        """Return a file's table with the filled and added columns, as `read_table` would."""
        if isinstance(self._source, Folder):
            raise InputError("A folder is not held in memory. Read the output with pandas or Dask.")
        return values(changed(self._source.table, self._answered.columns)).reset_index(drop=True)


def read(path: PathLike, *, target: str, **arguments: Any) -> Training:
    """Return the features and labels of a file as `label` takes them, without its own guesses.

    Examples:
        >>> _ = open("trees.csv", "w").write("height,kind\\n1,ash\\n2,-\\n9,oak\\n")
        >>> mp.labelling.read("trees.csv", target="kind", unlabeled="-").y.tolist()
        ['ash', None, 'oak']
    """
    columns, options = split({"target": target, **arguments}, Columns)
    return as_training(File(Path(path), options, [target]).table, columns)


def label(
    path: PathLike, *, target: str, output: Destination = None, min_confidence: float | None = None,
    force: bool = False, escape_formulas: bool | None = None, scheduler: str | None = None,
    **arguments: Any,
) -> Outcome:  # fmt: skip
    """Fill in the missing labels or values of a file or a folder, and add how sure each one is.

    The arguments are the command's [flags](cli.md#flags): here also `task`, `unlabeled`, `drop`,
    `groups`, and those of `make_model` and `read_table`.
    `output` may be a binary stream, which gets CSV.

    Examples:
        >>> _ = open("trees.csv", "w").write("height,kind\\n1,ash\\n2,ash\\n3,\\n8,oak\\n9,oak\\n")
        >>> print(mp.labelling.label("trees.csv", target="kind", output="filled.xlsx").summary)
        Read 5 rows, 4 labelled in 2 classes; ...
    """
    model, columns, options = split({"target": target, **arguments}, make_model, Columns)
    least = least_confidence(min_confidence, model)
    place = destination(output, [Path(path)], force)
    source = open_source(path, options, [target], scheduler, place, escape_formulas)
    summary = _fit(model, source, data := source.training(columns, model))
    worked_in = bool(Earlier(data.table, data.target).names)
    done = source.write(model, Filler(model, data, columns, least), worked_in=worked_in)
    counts = _filling.summary(model, done.answered, done.unsure, least)
    return Outcome(model, f"{summary}\nFilled in {counts}", source, done)


def review(
    path: PathLike, *, target: str, output: Destination = None, suggest: int = 20,
    html: PathLike | None = None, force: bool = False, escape_formulas: bool | None = None,
    **arguments: Any,
) -> Outcome:  # fmt: skip
    """Mark a file's rows to label next and its labels to check. Arguments are as for `label`.

    Examples:
        >>> _ = open("trees.csv", "w").write("height,kind\\n1,ash\\n2,ash\\n5,\\n8,oak\\n9,oak\\n")
        >>> mp.labelling.review("trees.csv", target="kind").table()["kind_review"][2]
        'label next'
    """
    model, columns, options = split({"target": target, **arguments}, make_model, Columns)
    classes_only("review", True, model)
    if html is not None and Path(html).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"`html` must name a .html file, not {html}.")
    page = None if html is None else Output(Path(html), [Path(path)], force, "html")
    place = destination(output, [Path(path)], force)
    source = File(Path(path), options, [target], place, escape_formulas)
    _worksheet.refuse_to_lose_labels(source, target)
    if (data := source.training(columns, model, starting=True)).y.nunique() < 2:
        kept = "preprocess", "encode", "columns", "unlabeled", "n_jobs", "random_state"
        model = recipe("euclidean", **{name: getattr(model, name) for name in kept})
    summary = _fit(model, source, data)
    numbers = output_rows(data.table, output).loc[data.y.index].to_numpy().astype(np.intp)
    sheet = _worksheet.worksheet(model, data, suggest, numbers)
    added, worked_in = _worksheet.columns(data, sheet), Earlier(data.table, data.target).names
    done = source.write(model, lambda *_: added, worked_in=bool(worked_in))
    summary += f"\n{_worksheet.summary(sheet)}\n{_worksheet.instructions(data)}"
    if page and len(model.classes_) < 2:
        summary += f"\n{html} was not written, since the page needs two classes."
    elif page:
        begin("Drawing the page")
        write_page(page, model, data, sheet.set_axis(numbers))
        summary += f"\n{html} holds some of the table's values and labels. Share it as the table."
    return Outcome(model, summary, source, done)


def fit(
    path: PathLike, *, target: str, output: PathLike | None = None, force: bool = False,
    scheduler: str | None = None, **arguments: Any,
) -> Outcome:  # fmt: skip
    """Fit a model that remembers how the table was read, and save it. Arguments are as for `label`.

    Examples:
        >>> _ = open("trees.csv", "w").write("height,kind\\n1,ash\\n2,ash\\n8,oak\\n9,oak\\n")
        >>> mp.labelling.fit("trees.csv", target="kind", output="m").model.classes_.tolist()
        ['ash', 'oak']
    """
    model, columns, options = split({"target": target, **arguments}, make_model, Columns)
    saved = None if output is None else Output(Path(output), [Path(path)], force)
    source = open_source(path, options, [target], scheduler)
    summary = _fit(model, source, source.training(columns, model))
    if saved:
        with saved.writing():
            model.save(saved.path)
        summary += f"\nSaved {output}. It holds the rows' values and labels: share it as the table."
    return Outcome(model, summary, source, Answered({}))


def predict(
    model: Model | PathLike, path: PathLike, *, output: Destination = None, task: str | None = None,
    min_confidence: float | None = None, force: bool = False, escape_formulas: bool | None = None,
    scheduler: str | None = None, **arguments: Any,
) -> Outcome:  # fmt: skip
    """Label all rows of a file or a folder by a fitted or saved model.

    Examples:
        >>> model = mp.MetricPropagation().fit([[1], [2], [8], [9]], ["ash", "ash", "oak", "oak"])
        >>> _ = open("new.csv", "w").write("height\\n1.5\\n8.5\\n")
        >>> mp.labelling.predict(model, "new.csv").table()["prediction"].tolist()
        ['ash', 'oak']
    """
    inputs = [path] if isinstance(model, Model) else [path, model]
    place = destination(output, [*map(Path, inputs)], force)
    own: Model = model if isinstance(model, Model) else load(model)
    kind = "classification" if isinstance(own, MetricPropagation) else "regression"
    if task not in (None, kind):
        raise InputError(f"The model was fitted for {kind}. Fit again with `task='{task}'`.")
    encoder, least = fitted(own)[0], least_confidence(min_confidence, own)
    (options,) = split(arguments)
    expected = [column.name for column in encoder.columns if column.width]
    options = options.as_fitted(encoder.reading)
    source = open_source(path, options, expected, scheduler, place, escape_formulas)
    begin("Predicting")
    if isinstance(own, MetricPropagation):
        calibrate(own)
    done = source.write(own, partial(_filling.predicted, least), worked_in=False)
    counts = _filling.summary(own, done.answered, done.unsure, least)
    return Outcome(own, f"{source.summary()}\nPredicted {counts}", source, done)


def _fit(model: Model, source: File | Folder, data: Training) -> str:
    """Fit, and say on what, by which parts, and how well any problem was solved."""
    begin(f"Fitting {data}")
    model.fit(data.X, data.y, **data.arguments)
    if isinstance(model, MetricPropagation) and len(model.classes_) > 1:
        calibrate(model)
    options = data.table.options
    remember(model, {"decimal": options.decimal, "missing": options.missing})
    summary, sample = source.summary(data), fitted(model)[1].sample
    for kind, own in model.columns_.query("kind != 'number'").groupby("kind"):
        more = f" and {len(own) - _NAMED:,} more" * (len(own) > _NAMED)
        summary += f" {str(kind).capitalize()}: {', '.join(map(repr, own.index[:_NAMED]))}{more}."
    if "text" in {*model.columns_["kind"]} and _EMBEDDED not in registry.available("column"):
        summary += (
            " Few labels go much further on free text with the plugin metricprop-pretrained, and "
            f"--column NAME={_EMBEDDED}."
        )
    if (model.preprocess, model.scaling_) == ("auto", "shared"):
        summary += (
            " They seem to share a unit, and were scaled together; if not, `set` preprocess=rank."
        )
    summary += f"\nParts: {in_words(model.parts_)}."
    if model.parts_["solver"]:
        solved = "" if sample is None else f", for a sample of {len(sample.points):,} rows"
        summary += f"\nSolution: {model.certificate_}{solved}."
    return summary

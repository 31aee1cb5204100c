"""The `evaluate` command."""

import json
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

import metricprop
from metricprop._cli._console import progress, say, show
from metricprop._cli._flags import Columns, File, Method, Quiet, Reading, Task
from metricprop._errors import InputError

if TYPE_CHECKING:
    from metricprop._estimator import Model
    from metricprop._typing import Ints


def evaluate(
    file: File,
    columns: Columns,
    method: Method,
    reading: Reading,
    folds: Annotated[int, typer.Option(min=2, help="How many parts to hide in turn.")] = 5,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    quiet: Quiet = False,
) -> None:
    """Estimate the error of `label` by cross-validation, beside Euclidean 5-NN's."""
    from metricprop._cli._training import read_training
    from metricprop.model_selection import LabeledKFold

    with progress("Reading", quiet=quiet) as report:
        model = method.model(columns.task)
        data = read_training(file, columns, reading)
        if data.y.count() < folds:
            raise InputError(f"--folds is {folds}, but only {data.y.count()} rows have a label.")
        splitter = LabeledKFold(folds, unlabeled=None, random_state=method.seed)
        hidden = [test for _, test in splitter.split(data.X, data.y)]
        left = (data.y.drop(data.y.index[rows]).nunique() for rows in hidden)
        if columns.task == Task.CLASSIFICATION and min(left) < 2:
            raise InputError("Hiding a fold would leave one class. Label more rows of the others.")
        results = compare(model, data.X, data.y, hidden, report)
    if not quiet:
        say(f"Read {data}.")
    if as_json:
        counts = {"rows": len(data.y), "labeled": int(data.y.count()), "folds": folds}
        show(json.dumps({"recipe": method.recipe, **counts, **results}))
    else:
        show(*table_lines(results, method.recipe))


def compare(
    model: "Model", X: Any, y: Any, hidden: Sequence["Ints"], report: Callable[[str], None]
) -> dict[str, dict[str, Any]]:
    """Measure a model and the baseline as each set of rows loses its labels in turn."""
    import numpy as np

    from metricprop._estimator import assemble

    shared = {"preprocess": model.preprocess, "unlabeled": None, "n_jobs": model.n_jobs}
    baseline = assemble(type(model)(), "euclidean", shared)
    truth, tested, results = np.asarray(y, dtype=object), np.concatenate(hidden), {}
    for name, candidate in {"model": model, "euclidean": baseline}.items():
        answers, ends, certified = [], [], 0
        for number, rows in enumerate(hidden, 1):
            report(f"Fit {number} of {len(hidden)}: {name}")
            labels = truth.copy()
            labels[rows] = None
            with warnings.catch_warnings():
                # That is the doing of the folds, not a fact about the user's labels.
                warnings.filterwarnings("ignore", ".* of the classes have one labelled row")
                candidate.fit(X, labels)
            answers.append(candidate.transduction_[rows])
            if isinstance(candidate, metricprop.MetricPropagationRegressor):
                ends.append(candidate.predict_interval()[rows])
            certified += candidate.certificate_.ok
        found = np.concatenate(answers), truth[tested]
        figures = _misses(*found, np.vstack(ends)) if ends else _mistakes(*found)
        results[name] = {**figures, "tested": len(tested), "certified": certified}
        results[name]["fits"] = len(hidden)
    return results


def _mistakes(labels: Any, truth: Any) -> dict[str, float]:
    error = (wrong := int((labels != truth).sum())) / len(truth)
    spread = (error * (1 - error) / len(truth)) ** 0.5
    return {"error": error, "standard_error": spread, "wrong": wrong}


def _misses(values: Any, truth: Any, ends: Any) -> dict[str, float | None]:
    truth = truth.astype(float)
    square, variance = ((values - truth) ** 2).mean(), truth.var()
    return {
        "rmse": square**0.5,
        "mae": abs(values - truth).mean(),
        "r2": 1 - square / variance if variance else None,
        "coverage": ((ends[:, 0] <= truth) & (truth <= ends[:, 1])).mean(),
    }


def table_lines(results: dict[str, dict[str, Any]], recipe: str) -> list[str]:
    """Lay out what `compare` found."""
    if "rmse" in results["model"]:
        head, row = f"{'RMSE':>10}  {'MAE':>10}  {'R2':>6}  In 90% interval", _miss_cells
    else:
        head, row = f"{'Error':>6}  {'Std. error':>10}  {'Wrong':>15}", _mistake_cells
    width = max(len(recipe), 14)
    lines = [f"{'Method':<{width}}  {head}  Certified"]
    for name, result in zip((recipe, "Euclidean 5-NN"), results.values(), strict=True):
        certified = f"{result['certified']} of {result['fits']}" if name == recipe else "-"
        lines.append(f"{name:<{width}}  {row(result)}  {certified:>9}")
    return lines


def _mistake_cells(result: dict[str, Any]) -> str:
    wrong = f"{result['wrong']:,} of {result['tested']:,}"
    return f"{result['error']:>6.3f}  {result['standard_error']:>10.3f}  {wrong:>15}"


def _miss_cells(result: dict[str, Any]) -> str:
    r2 = "-" if result["r2"] is None else f"{result['r2']:.3f}"
    return f"{result['rmse']:>10.4g}  {result['mae']:>10.4g}  {r2:>6}  {result['coverage']:>15.1%}"

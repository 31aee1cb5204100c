"""What `evaluate` found, as text."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

Figures = dict[str, Any]

_WIDTH = 100


def report(results: Figures) -> str:
    """Lay out the whole report. Whether the errors hold comes right below them."""
    lines = _methods(results)
    if results["shift"]:
        lines += ["", *textwrap.wrap(verdict(results["shift"]), _WIDTH, break_long_words=False)]
    for lay_out in (classes, confusions, confidences) if "classes" in results else ():
        head, rows = lay_out(results)
        lines += ["", *_aligned(head, rows)] if rows else []
    return "\n".join(lines)


def _methods(results: Figures) -> list[str]:
    """Lay out the errors of the model and the baselines."""
    if "rmse" in results["model"]:
        head, cells = ["RMSE", "MAE", "R2", "In 90% interval"], _miss_cells
    else:
        head, cells = ["Error", "Std. error", "95% interval", "Wrong"], _mistake_cells
    model, baselines = results["model"], {"euclidean": "Euclidean 5-NN", "majority": "Majority"}
    rows = [[results["recipe"], *cells(model), f"{model['certified']} of {model['fits']}"]]
    rows += [[name, *cells(results[key]), "-"] for key, name in baselines.items() if key in results]
    return _aligned(["Method", *head, "Certified"], rows)


def verdict(shift: Figures) -> str:
    """Say whether the errors hold for the unlabelled rows."""
    if not shift["found"]:
        return f"The labelled rows look typical of the others (AUC {shift['auc']:.2f})."
    start = (
        f"The labelled rows are not typical of the others (AUC {shift['auc']:.2f}), most of all in "
        f"{', '.join(map(repr, shift['columns']))}. These figures hold for the labelled rows only."
    )
    if not (estimate := shift["estimate"]):
        return (
            f"{start} No estimate is possible for the others, since too few labelled rows are like "
            "them. Label some rows at random or, if a column only tells their order, drop it."
        )
    if "rmse" in estimate:
        return f"{start} Allowing for that, the RMSE on the others is about {estimate['rmse']:.4g}."
    return (
        f"{start} Allowing for that, the error on the others is about {estimate['error']:.3f} "
        f"({_range(estimate['interval'])})."
    )


def classes(results: Figures) -> tuple[list[str], list[list[str]]]:
    """Return the head and the cells of the table of classes."""
    return ["Class", "Wrong", "Recall", "Precision"], [
        [str(row["label"]), _wrong(row), _share(row["recall"]), _share(row["precision"])]
        for row in results["classes"]
    ]


def confusions(results: Figures) -> tuple[list[str], list[list[str]]]:
    """Return those of the commonest mistakes."""
    return ["Label", "Taken for", "Rows"], [
        [str(row["truth"]), str(row["answer"]), f"{row['count']:,}"]
        for row in results["confusions"]
    ]


def confidences(results: Figures) -> tuple[list[str], list[list[str]]]:
    """Return those of the errors above each confidence."""
    return ["Confidence", "Rows", "Error"], [
        [f"{row['confidence']:g} or more", f"{row['share']:.0%}", _share(row["error"])]
        for row in results["by_confidence"]
    ]


def _aligned(head: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    table = [head, *rows]
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    return ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in table]


def _mistake_cells(result: Figures) -> list[str]:
    figures = _share(result["error"]), _share(result["standard_error"])
    return [*figures, _range(result["interval"]), _wrong(result)]


def _miss_cells(result: Figures) -> list[str]:
    errors = f"{result['rmse']:.4g}", f"{result['mae']:.4g}"
    return [*errors, _share(result["r2"]), f"{result['coverage']:.1%}"]


def _wrong(result: Figures) -> str:
    return f"{result['wrong']:,} of {result['tested']:,}"


def _range(ends: Sequence[float]) -> str:
    return " to ".join(map(_share, ends))


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"

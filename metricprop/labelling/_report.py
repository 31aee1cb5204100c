"""What `evaluate` found, as text."""

import textwrap
from collections.abc import Mapping
from typing import Any

Figures = dict[str, Any]

_WIDTH = 100
_WRONG = "{wrong:,} of {tested:,}"
# Each table's headings, and how a row's figures fill the cells below them.
_MISTAKES = {
    "Error": "{error:.3f}",
    "Std. error": "{standard_error:.3f}",
    "95% interval": "{range}",
    "Wrong": _WRONG,
}
_MISSES = {
    "RMSE": "{rmse:.4g}",
    "95% interval": "{range}",
    "MAE": "{mae:.4g}",
    "R2": "{r2:.3f}",
    "In 90% interval": "{coverage:.1%}",
}
DETAILS = {
    "classes": {
        "Class": "{label}",
        "Wrong": _WRONG,
        "Recall": "{recall:.3f}",
        "Precision": "{precision:.3f}",
    },
    "confusions": {"Label": "{truth}", "Taken for": "{answer}", "Rows": "{count:,}"},
    "by_confidence": {
        "Confidence": "{confidence:g} or more",
        "Rows": "{share:.0%}",
        "Error": "{error:.3f}",
    },
}
_BASELINES = {"euclidean": "Euclidean 5-NN", "majority": "Majority"}


def report(results: Figures) -> str:
    """Lay out the whole report. Whether the errors hold comes right below them."""
    methods = [results["model"] | {"name": results["recipe"]}]
    for key in filter(results.__contains__, _BASELINES):
        methods.append(results[key] | {"name": _BASELINES[key], "certified": None})
    methods = [each | {"range": _range(each)} for each in methods]
    errors = _MISSES if "rmse" in results["model"] else _MISTAKES
    certified = {"Certified": "{certified} of {fits}"} if results["model"]["solved"] else {}
    lines = _aligned({"Method": "{name}", **errors, **certified}, methods)
    lines += ["", *textwrap.wrap(f"Parts: {results['parts']}.", _WIDTH)]
    if results["rows"] > results["labeled"]:
        lines += ["", "The interval is for the error on the rows without a label."]
    if results["shift"]:
        lines += ["", *textwrap.wrap(verdict(results["shift"]), _WIDTH, break_long_words=False)]
    for key in filter(results.get, DETAILS):
        lines += ["", *_aligned(DETAILS[key], results[key])]
    return "\n".join(lines)


def verdict(shift: Figures) -> str:
    """Say whether the errors hold for the unlabelled rows."""
    if shift["chosen"]:
        return (
            "The labelled rows are harder than the others, as suggested ones are. The errors above "
            "are estimates for the others; the counts are those of the labelled rows."
        )
    if not shift["found"]:
        return f"The labelled rows look typical of the others (AUC {shift['auc']:.2f})."
    start = (
        f"The labelled rows are not typical of the others (AUC {shift['auc']:.2f}), most of all in "
        f"{', '.join(map(repr, shift['columns']))}. The measured error holds for the labelled "
        "rows only."
    )
    if not (estimate := shift["estimate"]):
        return (
            f"{start} No estimate is possible for the others, since too few labelled rows are like "
            "them. Label some rows at random or, if a column only tells their order, drop it."
        )
    name, form = ("RMSE", "{rmse:.4g}") if "rmse" in estimate else ("error", "{error:.3f}")
    about = f"{form.format_map(estimate)} ({_range(estimate)})"
    return f"{start} Allowing for that, the {name} on the others is about {about}."


def laid_out(columns: Mapping[str, str], rows: list[Figures]) -> list[list[str]]:
    """Return a table's head and its rows. A cell whose figure is None has a dash."""
    return [[*columns], *([_cell(form, row) for form in columns.values()] for row in rows)]


def _range(figures: Figures) -> str:
    (low, high), form = figures["interval"], ".4g" if "rmse" in figures else ".3f"
    return "unknown" if high is None else f"{low:{form}} to {high:{form}}"


def _cell(form: str, row: Figures) -> str:
    try:
        return form.format_map({key: value for key, value in row.items() if value is not None})
    except KeyError:
        return "-"


def _aligned(columns: Mapping[str, str], rows: list[Figures]) -> list[str]:
    table = laid_out(columns, rows)
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    return ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in table]

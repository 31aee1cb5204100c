"""Groups of flags that several commands share."""

import ast
import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from metricprop._runtime.errors import InputError

_WORDS = {"none": None, "true": True, "false": False}

_FORMATS = "A CSV, TSV, ARFF, xlsx or Parquet file, or - for standard input."
File = Annotated[Path, typer.Argument(metavar="FILE", help=_FORMATS, show_default=False)]
FileOrFolder = Annotated[
    Path,
    typer.Argument(metavar="FILE", help=f"{_FORMATS} Or a Parquet folder.", show_default=False),
]
Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS",
        help="A Dask scheduler whose workers are to read and label a folder.",
        show_default=False,
    ),
]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress and no summary.")]
Force = Annotated[bool, typer.Option("--force", help="Replace an output that may hold your work.")]
MinConfidence = Annotated[
    float | None,
    typer.Option(
        min=0, max=1, metavar="CHANCE", help="The least confidence at which a label is filled in."
    ),
]


def _flag(panel: str, name: str, metavar: str | None, text: str, *short: str) -> Any:
    return typer.Option(
        name, *short, metavar=metavar, help=text, rich_help_panel=panel, show_default=False
    )


def _column(name: str, metavar: str, text: str, *short: str) -> Any:
    return _flag("Columns", name, metavar, text, *short)


def _method(name: str, metavar: str, text: str) -> Any:
    return _flag("Method", name, metavar, text)


def _reading(name: str, metavar: str | None, text: str) -> Any:
    return _flag("Reading the file (found from its content unless given)", name, metavar, text)


class Task(StrEnum):
    """What the target holds."""

    CLASSIFICATION = "classification"
    REGRESSION = "regression"


class ClassWeight(StrEnum):
    """How much each class counts."""

    BALANCED = "balanced"


@dataclass(frozen=True, kw_only=True)
class Columns:
    """Which column holds the labels, and which are no features."""

    target: Annotated[str, _column("--target", "COLUMN", "The column of labels.", "-t")]
    task: Annotated[
        Task, _column("--task", "TASK", "regression if the target holds amounts, not classes.")
    ] = Task.CLASSIFICATION
    unlabeled: Annotated[
        list[str] | None,
        _column("--unlabeled", "TEXT", "What marks a row without a label, beside an empty cell."),
    ] = None
    drop: Annotated[
        list[str] | None, _column("--drop", "COLUMN", "A column not to learn from. Repeatable.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class Method:
    """What to fit."""

    recipe: Annotated[
        str, _method("--recipe", "NAME", "A named method, such as default, isd-l1 or euclidean.")
    ] = "default"
    settings: Annotated[
        list[str] | None,
        _method("--set", "NAME=VALUE", "A parameter, such as loss__lam=10. Repeatable."),
    ] = None
    class_weight: Annotated[
        ClassWeight | None, _method("--class-weight", "balanced", "Make all classes count equally.")
    ] = None
    seed: Annotated[int, _method("--seed", "N", "The seed of all randomness; 0 unless given.")] = 0
    jobs: Annotated[int | None, _method("--jobs", "N", "Threads to use; by default all.")] = None


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read a file."""

    sep: Annotated[str | None, _reading("--sep", "CHAR", "The separator, tab or space.")] = None
    quotes: Annotated[
        bool | None, _reading("--quotes/--no-quotes", None, "Whether quotes enclose fields.")
    ] = None
    encoding: Annotated[str | None, _reading("--encoding", "NAME", "Such as cp1251.")] = None
    decimal: Annotated[str | None, _reading("--decimal", "CHAR", "The decimal mark.")] = None
    day_first: Annotated[
        bool | None, _reading("--day-first/--month-first", None, "The order in 01/02/2024.")
    ] = None
    last_year: Annotated[
        int | None, _reading("--last-year", "YEAR", "The last year that two digits can mean.")
    ] = None
    sheet: Annotated[str | None, _reading("--sheet", "NAME", "The sheet of a workbook.")] = None
    header_row: Annotated[
        int | None, _reading("--header-row", "N", "The row of column names; 0 if there is none.")
    ] = None
    skip_rows: Annotated[
        list[int] | None, _reading("--skip-row", "N", "A row that is not data. Repeatable.")
    ] = None
    missing: Annotated[
        list[str] | None, _reading("--missing", "TEXT", "A gap's text, such as -999. Repeatable.")
    ] = None
    categorical: Annotated[
        list[str] | None,
        _reading("--categorical", "COLUMN", "A column of codes, not amounts. Repeatable."),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Writing:
    """Where and how to write a table."""

    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", show_default="CSV on standard output",
            help="A .csv, .tsv, .arff, .xlsx or .parquet file to write; for a folder, a folder.",
        ),
    ] = None  # fmt: skip
    force: Force = False
    escape_formulas: Annotated[
        bool | None,
        typer.Option(help="In CSV and TSV, write =1+1 as '=1+1.", show_default="unless it was CSV"),
    ] = None


def arguments(*groups: object) -> dict[str, Any]:
    """Return the flags of some groups as the library takes them."""
    given = {name: value for group in groups for name, value in vars(group).items()}
    if "settings" in given:
        given["set"] = dict(map(_setting, given.pop("settings") or ()))
    return {name: str(v) if isinstance(v, StrEnum) else v for name, v in given.items()}


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer each field of a command's dataclass parameters as a flag of its own."""
    parameters = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {
        p.name: p.annotation for p in parameters if is_dataclass(p.annotation)
    }
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def run(**flags: Any) -> None:
        for name, group in groups.items():
            flags[name] = group(**{member: flags.pop(member) for member in members[name]})
        command(**flags)

    flat = [
        member.replace(kind=member.KEYWORD_ONLY)
        for parameter in parameters
        for member in members.get(parameter.name, {"": parameter}).values()
    ]
    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals):
        raise InputError(f"--set takes NAME=VALUE, such as loss__lam=10, not {text!r}.")
    if name == "loss" and value == "none":  # The name of a loss.
        return name, value
    try:
        return name, _WORDS[value.lower()] if value.lower() in _WORDS else ast.literal_eval(value)
    except (ValueError, SyntaxError, TypeError):
        return name, value

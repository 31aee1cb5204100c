"""Flags that several commands share, each named as the argument that the library takes."""

import ast
from collections.abc import Callable
from enum import StrEnum
from functools import partial, wraps
from inspect import Parameter, Signature
from pathlib import Path
from typing import Any

import typer

from metricprop._runtime.errors import InputError

Command = Callable[..., None]
Task = StrEnum("Task", ["classification", "regression"])
ClassWeight = StrEnum("ClassWeight", ["balanced"])

_WORDS = {"none": None, "true": True, "false": False}


def flag(usage: str, kind: Any, text: str, default: Any = None, **more: Any) -> Parameter:
    """Declare a flag by its usage, such as `--target -t COLUMN`. The default `...` requires it."""
    spellings = [word for word in usage.split() if word.startswith("-")]
    name = more.pop("name", spellings[0].partition("/")[0].lstrip("-").replace("-", "_"))
    metavar = next((word for word in usage.split() if word not in spellings), None)
    option = typer.Option(default, *spellings, metavar=metavar, help=text, **more)
    return Parameter(name, Parameter.KEYWORD_ONLY, default=option, annotation=kind)


def operand(name: str, metavar: str, text: str) -> Parameter:
    """Declare a path that is given by its position."""
    argument = typer.Argument(metavar=metavar, help=text, show_default=False)
    return Parameter(name, Parameter.KEYWORD_ONLY, default=argument, annotation=Path)


def takes(*flags: Parameter) -> Callable[[Command], Command]:
    """Give a command these flags, whose values reach it as the library takes them."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**given: Any) -> None:
            if "set" in given:
                given["set"] = dict(map(_setting, given["set"] or ()))
            if "columns" in given:
                given["columns"] = dict(t.rpartition("=")[::2] for t in given["columns"] or ())
            command(**{name: str(v) if isinstance(v, StrEnum) else v for name, v in given.items()})

        run.__signature__ = Signature(flags)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in flags}
        return run

    return decorate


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


_column, _method, _reading = (
    partial(flag, rich_help_panel=title, show_default=False)
    for title in ("Columns", "Method", "Reading the file (found from its content unless given)")
)
QUIET = flag("--quiet -q", bool, "Show no progress and no summary.", False)
COLUMNS = (
    _column("--target -t COLUMN", str, "The column of labels.", ...),
    _column(
        "--task TASK",
        Task,
        "regression if the target holds amounts, not classes.",
        "classification",
    ),
    _column(
        "--unlabeled TEXT", list[str], "What marks a row without a label, beside an empty cell."
    ),
    _column("--drop COLUMN", list[str], "A column not to learn from. Repeatable."),
    _column("--groups COLUMN", str, "Such as the patient: rows to hold out together."),
)
METHOD = (
    _method(
        "--recipe NAME", str, "A named method, such as default, isd-l1 or euclidean.", "default"
    ),
    _method("--set NAME=VALUE", list[str], "A parameter, such as loss__lam=10. Repeatable."),
    _method(
        "--column NAME=KIND",
        list[str],
        "A column's kind, such as notes=text. Repeatable.",
        name="columns",
    ),
    _method("--class-weight balanced", ClassWeight, "Make all classes count equally."),
    _method("--seed N", int, "The seed of all randomness; 0 unless given.", 0),
    _method("--jobs N", int, "Threads to use; by default all."),
)
READING = (
    _reading("--sep CHAR", str, "The separator, tab or space."),
    _reading("--quotes/--no-quotes", bool, "Whether quotes enclose fields."),
    _reading("--encoding NAME", str, "Such as cp1251."),
    _reading("--decimal CHAR", str, "The decimal mark."),
    _reading("--day-first/--month-first", bool, "The order in 01/02/2024."),
    _reading("--last-year YEAR", int, "The last year that two digits can mean."),
    _reading("--sheet NAME", str, "The sheet of a workbook."),
    _reading("--header-row N", int, "The row of column names; 0 if there is none."),
    _reading("--skip-row N", list[int], "A row that is not data. Repeatable.", name="skip_rows"),
    _reading("--missing TEXT", list[str], "A gap's text, such as -999. Repeatable."),
    _reading("--categorical COLUMN", list[str], "A column of codes, not amounts. Repeatable."),
)

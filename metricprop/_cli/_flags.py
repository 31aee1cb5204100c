"""Groups of flags that several commands share."""

import ast
import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, is_dataclass
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from metricprop._errors import InputError

if TYPE_CHECKING:
    from metricprop._estimator import Model
    from metricprop._io import ReadOptions

_WORDS = {"none": None, "true": True, "false": False}

File = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        help="A CSV, TSV, ARFF, xlsx or Parquet file, or - for standard input.",
        show_default=False,
    ),
]
FileOrFolder = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        help="A CSV, TSV, ARFF, xlsx or Parquet file, a folder of Parquet files, or - for standard "
        "input.",
        show_default=False,
    ),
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
Force = Annotated[bool, typer.Option("--force", help="Let --output replace an input, or a folder.")]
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


def classes_only(what: str, given: object, task: Task) -> None:
    """Refuse in a regression what was given and needs classes."""
    if given is not None and task == Task.REGRESSION:
        raise InputError(f"{what} is for classes, and does not go with a regression.")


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

    def model(self, task: Task = Task.CLASSIFICATION) -> "Model":
        """Return the unfitted model. In a file, only the flags say what is unlabelled."""
        from metricprop._estimator import MetricPropagation, MetricPropagationRegressor, assemble

        if not 0 <= self.seed < 2**32:
            raise InputError(f"--seed must be from 0 to {2**32 - 1}, not {self.seed}.")
        given = dict(map(_setting, self.settings or ()))
        for name, flag in {"unlabeled": "--unlabeled", "random_state": "--seed"}.items():
            if name in given:
                raise InputError(f"--set does not reach {name}. Pass {flag}.")
        parameters = {"unlabeled": None, "random_state": self.seed, "n_jobs": self.jobs, **given}
        classes_only("--class-weight", self.class_weight, task)
        if self.class_weight and parameters.setdefault("class_weight", "balanced") != "balanced":
            raise InputError("--class-weight and --set class_weight disagree. Pass one of them.")
        new = MetricPropagationRegressor() if task == Task.REGRESSION else MetricPropagation()
        return assemble(new, self.recipe, parameters)


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read a file."""

    sep: Annotated[str | None, _reading("--sep", "CHAR", "The separator, tab or space.")] = None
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

    def options(self) -> "ReadOptions":
        """Return the flags that were given, as the reader takes them."""
        from metricprop._io import ReadOptions

        return ReadOptions(**{k: value for k, value in asdict(self).items() if value is not None})


def folders_only(scheduler: str | None, file: Path, reading: Reading) -> None:
    """Refuse what does not go with a file, or with a folder."""
    if scheduler is not None and not file.is_dir():
        raise InputError(f"--scheduler is for a folder of Parquet files, which {file} is not.")
    if reading.skip_rows and file.is_dir():
        raise InputError("--skip-row names a row of one file, and does not go with a folder.")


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

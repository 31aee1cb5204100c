"""Sorts a call's arguments into those of the model, of the columns, and of the reader."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np

from metricprop._estimator import MetricPropagation, MetricPropagationRegressor, Model, assemble
from metricprop._runtime.checks import require_choice
from metricprop._runtime.errors import InputError, suggest
from metricprop.labelling.files import ReadOptions, listed

_LISTS = "unlabeled", "drop", "missing", "categorical"


@dataclass(frozen=True, kw_only=True)
class Columns:
    """Which column holds the labels, what marks a row without one, and which are no features."""

    target: str
    task: str = "classification"
    unlabeled: Sequence[str] | None = None
    drop: Sequence[str] = ()
    groups: str | None = None
    columns: Mapping[str, str] | None = None


def make_model(
    task: str = "classification", recipe: str = "default", set: Mapping[str, Any] | None = None,
    class_weight: Any = None, seed: int = 0, jobs: int | None = None,
    columns: Mapping[str, str] | None = None,
) -> Model:  # fmt: skip
    """Return the unfitted model that the commands' flags describe. Only a gap is no label to it.

    Examples:
        >>> mp.labelling.make_model(recipe="isd-l2", set={"loss__lam": 10}).loss.lam
        10
    """
    require_choice("task", task, "classification", "regression")
    if not 0 <= seed < 2**32:
        raise InputError(f"`seed` must be from 0 to {2**32 - 1}, not {seed}.")
    for name, argument in {"unlabeled": "unlabeled", "random_state": "seed"}.items():
        if name in (set or ()):
            raise InputError(f"`set` does not reach {name}. Pass `{argument}`.")
    parameters = {"unlabeled": None, "random_state": seed, "n_jobs": jobs, **(set or {})}
    parameters |= {"columns": columns} if columns else {}
    model = MetricPropagationRegressor() if task == "regression" else MetricPropagation()
    classes_only("`class_weight`", class_weight, model)
    if class_weight and parameters.setdefault("class_weight", class_weight) != class_weight:
        raise InputError("`class_weight` and `set` disagree. Pass one of them.")
    return assemble(model, recipe, parameters)


def classes_only(what: str, given: object, model: Model) -> None:
    """Refuse in a regression what was given and needs classes."""
    if given is not None and isinstance(model, MetricPropagationRegressor):
        raise InputError(f"{what} is for classes, and does not go with a regression.")


def least_confidence(given: float | None, model: Model) -> float:
    """Return the confidence below which no label is filled in."""
    classes_only("`min_confidence`", given, model)
    if not 0 <= (given or 0) <= 1:
        raise InputError(f"`min_confidence` must be from 0 to 1, not {given}.")
    return given or 0.0


def split(arguments: Mapping[str, Any], *takers: Callable[..., Any]) -> list[Any]:
    """Call each taker with the arguments that it names, and last make the reader's options."""
    given = {name: value for name, value in arguments.items() if value is not None}
    given |= {name: listed(given[name]) for name in _LISTS if name in given}
    given |= {name: np.ravel(given[name]).tolist() for name in ["skip_rows"] if name in given}
    names = {taker: signature(taker).parameters.keys() for taker in (*takers, ReadOptions)}
    known = {name for own in names.values() for name in own} - {"fitted_decimal"}
    for name in arguments.keys() - known:
        raise InputError(f"There is no argument {name!r}. {suggest(name, known)}")
    return [taker(**{n: given[n] for n in own if n in given}) for taker, own in names.items()]

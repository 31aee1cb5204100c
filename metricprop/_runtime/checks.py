"""Checks of parameters and arguments, with messages that say what would be accepted."""

import math
from functools import partial
from inspect import get_annotations
from itertools import chain
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAlias, Union, get_args, get_origin

import numpy as np
from scipy import sparse

from metricprop._runtime.arrays import Floats, Sparse
from metricprop._runtime.errors import InputError, suggest

Count: TypeAlias = Annotated[int, "a whole number of at least 1"]
Whole: TypeAlias = Annotated[int, "a whole number of at least 0"]
Positive: TypeAlias = Annotated[float, "a finite number above 0"]
NonNegative: TypeAlias = Annotated[float, "a finite number of at least 0"]
Numbers: TypeAlias = Annotated[float | Floats, "one such number, or an array of them"]
Flag: TypeAlias = Literal[False, True]
_UNIONS: tuple[object, ...] = Union, UnionType


def check_declared(owner: object) -> None:
    """Hold each attribute to its annotations, if they have only these types, `Literal` or None."""
    for name, hint in chain(*(get_annotations(cls).items() for cls in type(owner).__mro__)):
        options = get_args(hint) if get_origin(hint) in _UNIONS else (hint,)
        ranges = [check for kind, check in _RANGES if kind in options]
        choices = [get_args(option) for option in options if get_origin(option) is Literal]
        choices += [(None,)] * (NoneType in options)
        if len(ranges) + len(choices) < len(options):
            continue
        value, allowed = getattr(owner, name), sum(choices, ())
        if not ranges or (isinstance(value, str) and any(allowed)):
            require_choice(name, value, *allowed)
        elif not (value is None and None in allowed):
            ranges[0](owner, name)


def check_number(part: object, name: str, *, positive: bool = False) -> None:
    """Require a finite number that is at least 0, or above 0 if `positive`."""
    value = getattr(part, name)
    usable = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not usable or value < 0 or (positive and value == 0):
        bound = "above 0" if positive else "of at least 0"
        raise InputError(f"{name} must be a finite number {bound}, not {value!r}.")


def check_numbers(part: object, name: str) -> None:
    """Do as `check_number` does, for one number or an array of them."""
    if isinstance(value := getattr(part, name), Real | str | None):
        check_number(part, name)
    else:
        _non_negative(name, value)


def check_weights(name: str, weights: Any, count: int) -> Floats:
    """Return a new vector of finite numbers of at least 0. One stands for all, and None for 1."""
    given = _non_negative(name, 1.0 if weights is None else weights)
    if given.shape not in ((), (count,)):
        raise InputError(
            f"{name} has shape {given.shape}, but needs a number for each of {count} rows."
        )
    return np.full(count, given)


def _non_negative(name: str, values: Any) -> Floats:
    try:
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from None
    if (wrong := np.flatnonzero(~(np.isfinite(array) & (array >= 0)))).size:
        raise InputError(
            f"{name} must be finite and at least 0, but is {array.flat[wrong[0]]} at position "
            f"{wrong[0]}."
        )
    return array


def check_count(part: object, name: str, *, minimum: int = 1) -> None:
    """Require a whole number of at least `minimum`."""
    require_count(name, getattr(part, name), minimum)


def check_choice(part: object, name: str, *choices: object) -> None:
    """Require one of the choices."""
    require_choice(name, getattr(part, name), *choices)


def require_count(name: str, value: object, minimum: int = 1) -> None:
    """Do as `check_count` does, for an argument."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < minimum:
        raise InputError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")


def require_choice(name: str, value: object, *choices: object) -> None:
    """Do as `check_choice` does, for an argument."""
    if value not in choices:
        raise InputError(f"{name} cannot be {value!r}. {suggest(value, map(str, choices))}")


def check_affinity(affinity: Any, shape: tuple[int, int]) -> Sparse:
    """Return a sparse affinity of this shape, or None if none is given."""
    if affinity is None:
        return None
    try:
        matrix = sparse.csr_array(affinity, dtype=np.float64, copy=True)
    except (TypeError, ValueError) as error:
        raise InputError(f"The affinity must be a matrix of numbers: {error}") from None
    if matrix.shape != shape:
        raise InputError(
            f"The affinity has shape {matrix.shape}, but needs {shape}: a row for each row of X "
            "and a column for each fitted row. To cross-validate, use metricprop.model_selection."
        )
    if not np.isfinite(matrix.data).all() or (matrix.data < 0).any():
        raise InputError("The affinity has negative or non-finite entries. Set them to 0.")
    return matrix


_RANGES: tuple[tuple[object, Any], ...] = (
    (Count, check_count),
    (Whole, partial(check_count, minimum=0)),
    (Positive, partial(check_number, positive=True)),
    (NonNegative, check_number),
    (Numbers, check_numbers),
)

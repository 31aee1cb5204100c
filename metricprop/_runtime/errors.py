"""The library's exceptions and warnings."""

import inspect
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from importlib import import_module
from traceback import walk_stack
from typing import Any, TypeVar

Result = TypeVar("Result")

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_ON_THE_WAY = {"metricprop", "sklearn", "contextlib", "functools"}
_LISTED = 50
_takers = ContextVar[tuple[Callable[[Warning], object], ...]]("takers", default=())
# By module: its extra, and plain packages, which install wherever metricprop came from.
_EXTRAS = {
    "distributed": ("dask", '"dask[distributed]"'),
    "hypothesis": ("testing", "hypothesis pytest"),
    "matplotlib": ("plot", "matplotlib"),
}


class MetricPropError(Exception):
    """The base of every error that metricprop raises on purpose."""


class InputError(MetricPropError, ValueError):
    """Data, a file or a parameter that cannot be used. The message names the remedy."""


class RowError(InputError):
    """An input error whose arguments are the words before a row's position, that, and the rest."""

    def __str__(self) -> str:
        return " ".join(map(str, self.args))

    def moved(self, offset: int) -> "RowError":
        """Return the error for a table in which so many more rows come before."""
        before, row, after = self.args
        return RowError(before, row + offset, after)


class IncompatibleError(InputError):
    """Two parts that don't fit together, refused before solving."""


class PluginError(MetricPropError):
    """A plugin that cannot be loaded, or a name that two plugins claim."""


class SolverError(MetricPropError, RuntimeError):
    """A solver that ended with no usable answer."""


class DataWarning(UserWarning):
    """The data was usable, but was read or treated in a way that the user should know."""


def all_of(calls: Iterable[Callable[[], Result]]) -> list[Result]:
    """Return what some calls do, or else raise one error that lists the problems of them all."""
    results, errors = [], list[InputError]()
    for call in calls:
        try:
            results.append(call())
        except InputError as error:
            errors.append(error)
    if errors:
        listed = InputError("\n".join(dict.fromkeys(map(str, errors[:_LISTED]))))
        raise listed if errors[1:] else errors[0]
    return results


def printable(text: str) -> str:
    """Spell out control characters, so that a file's text cannot command the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


@contextmanager
def diverted(take: Callable[[Warning], object]) -> Iterator[None]:
    """Offer what `warn` says in this thread to a function, and show only what that declines.

    `warnings.catch_warnings` would change the filters of every thread.
    """
    token = _takers.set((take, *_takers.get()))
    try:
        yield
    finally:
        _takers.reset(token)


def without_warnings(category: type[Warning] = Warning) -> Any:
    """Silence `warn` in this thread, within a block or a decorated function."""
    return diverted(lambda warning: isinstance(warning, category))


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn from the user's own line, which is the first outside the packages that a call passes."""
    if any(take(category(message)) for take in _takers.get()):
        return
    frames = walk_stack(inspect.currentframe())  # noqa: TID251
    packages = (str(frame.f_globals.get("__name__")).partition(".")[0] for frame, _ in frames)
    depth = next((n for n, package in enumerate(packages) if package not in _ON_THE_WAY), 0)
    warnings.warn(message, category, stacklevel=depth + 1)


def suggest(name: object, choices: Iterable[str]) -> str:
    """Word the remedy for a name that is not among the choices."""
    names = sorted(choices)
    close = get_close_matches(str(name), names, n=1)
    guess = f"Did you mean {close[0]!r}? " if close else ""
    listed = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
    return f"{guess}Choose from: {listed or '(none)'}."


class MissingExtraError(MetricPropError, ModuleNotFoundError):
    """An optional dependency is not installed."""


def require(module: str, purpose: str) -> Any:
    """Import a module of an extra, or say how to install it."""
    extra, packages = _EXTRAS[module]
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        message = f"{purpose} needs metricprop's extra {extra!r}. Run: pip install {packages}"
        raise MissingExtraError(message, name=error.name) from error

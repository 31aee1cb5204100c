"""The library's exceptions and warnings."""

import inspect
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from traceback import walk_stack
from typing import TypeVar

Result = TypeVar("Result")

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_ON_THE_WAY = {"metricprop", "sklearn", "contextlib", "functools"}
_LISTED = 50
_silent = ContextVar("silent", default=False)


class MetricPropError(Exception):
    """The base of every error that metricprop raises on purpose.

    Examples:
        >>> try:
        ...     mp.recipe("isd-l3")
        ... except mp.MetricPropError as error:
        ...     print(error)
        There is no recipe 'isd-l3'. Did you mean ...
    """


class InputError(MetricPropError, ValueError):
    """Data, a file or a parameter that cannot be used. The message names the remedy.

    Examples:
        >>> try:
        ...     mp.MetricPropagation().fit([[0.0], [np.inf]], ["ash", "oak"])
        ... except mp.InputError as error:
        ...     print(error)
        X has infinity or too large a value in row 1 of the column 'x0'. Replace it.
    """


class RowError(InputError):
    """An input error whose arguments are the words before a row's position, that, and the rest."""

    def __str__(self) -> str:
        return " ".join(map(str, self.args))

    def moved(self, offset: int) -> "RowError":
        """Return the error for a table in which so many more rows come before."""
        before, row, after = self.args
        return RowError(before, row + offset, after)


class IncompatibleError(InputError):
    """Two parts that don't fit together, refused before solving.

    Examples:
        >>> try:
        ...     mp.recipe("ismets", solver="native").fit([[0], [1], [8], [9]], [0, 0, 1, 1])
        ... except mp.IncompatibleError as error:
        ...     print(error)
        The solver 'native' cannot solve the loss 'ismets' ... Use solver='variational'.
    """


class PluginError(MetricPropError):
    """A plugin that cannot be loaded, or a name that two plugins claim.

    Examples:
        >>> try:
        ...     mp.register("loss", "mine", dict)
        ... except mp.PluginError as error:
        ...     print(error)
        The loss 'mine' of (this program) must be a subclass of metricprop.interfaces.Loss.
    """


class SolverError(MetricPropError, RuntimeError):
    """A solver that ended with no usable answer.

    Examples:
        >>> model = mp.recipe("isd-l1").fit([[0], [1], [8], [9]], [0, 0, 1, 1])
        >>> try:
        ...     model.problem_.certify(mp.interfaces.Solution(objective=0.0, status="optimal"))
        ... except mp.SolverError as error:
        ...     print(error)
        The solver's answer has the wrong form. Use problem.solution(...).
    """


class DataWarning(UserWarning):
    """The data was usable, but was read or treated in a way that the user should know.

    Examples:
        >>> import warnings
        >>> with warnings.catch_warnings(record=True, action="always") as seen:
        ...     model = mp.MetricPropagation().fit([[0], [1], [9]], ["ash", "ash", "oak"])
        >>> print(seen[0].message)
        1 of the classes have one labelled row, so little is learned about them: 'oak'.
    """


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
def without_warnings() -> Iterator[None]:
    """Silence `warn` in this thread alone, which `warnings.catch_warnings` cannot do."""
    token = _silent.set(True)
    try:
        yield
    finally:
        _silent.reset(token)


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn from the user's own line, which is the first outside the packages that a call passes."""
    if _silent.get():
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

"""Long work says where it is. Whoever started it decides whether and how that is shown."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
Listener = Callable[[str], None]

_BETWEEN_LINES = 2.0  # seconds

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_step = ContextVar("step", default="")


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Send this thread's reports to a listener. None leaves them with the one that has them."""
    tokens = _listener.set(listener or _listener.get()), _step.set(_step.get())
    try:
        yield
    finally:
        _listener.reset(tokens[0])
        _step.reset(tokens[1])


def within(title: str) -> AbstractContextManager[None]:
    """Report some work's steps as the details of a larger one."""
    outer = _listener.get()
    return listening(outer and (lambda text: outer(f"{title}: {text}")))


def begin(step: str) -> None:
    """Report a new step."""
    if listener := _listener.get():
        _step.set(step)
        listener(step)


def update(detail: str) -> None:
    """Report how far the step is."""
    if listener := _listener.get():
        listener(f"{_step.get()}: {detail}" if _step.get() else detail)


def counted(items: Sequence[Item], name: str) -> Iterator[Item]:
    """Yield the items, and report each one's number."""
    for number, item in enumerate(items, 1):
        if len(items) > 1:
            update(f"{name} {number:,} of {len(items):,}")
        yield item


def lines(write: Listener, after: float = 0.0) -> Listener:
    """Return a listener for a log, which is silent for some seconds.

    Then it writes each new step, and now and then how far that is.
    """
    start, last = time.monotonic(), ("", 0.0)

    def listen(text: str) -> None:
        nonlocal last
        step, seconds = text.partition(": ")[0], time.monotonic() - start
        if seconds >= after and (step != last[0] or seconds >= last[1] + _BETWEEN_LINES):
            last = step, seconds
            write(f"[{seconds:4.0f} s] {text}")

    return listen

"""Results go to standard output, and everything else to standard error."""

import ast
import logging
import os
import re
import shlex
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import IO, NoReturn

import typer

from metricprop._runtime.atomic import write_error
from metricprop._runtime.errors import printable
from metricprop._runtime.progress import begin, lines, listening

# As a shell reports the signals SIGINT and SIGPIPE.
INTERRUPTED, PIPE_CLOSED = 130, 141
_LARGE, _PATIENCE = 2_000_000, 3.0  # bytes and seconds
_ARGUMENT = re.compile(
    r"""`([a-z_]+)(?:=(True|False|[1-9]\d*|0|\{'.*': '\w+'\}|"""
    r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"))?`"""
)
_FLAGS = {"--columns": "--column", "--skip-rows": "--skip-row", "--no-day-first": "--month-first"}


def _as_flag(argument: re.Match[str]) -> str:
    """Spell an argument that a message names, such as `sep=';'`, as the command takes it."""
    value = ast.literal_eval(argument[2] or "True")
    flag = ("--no-" if value is False else "--") + argument[1].replace("_", "-")
    flag = _FLAGS.get(flag, flag)
    if isinstance(value, bool):
        return flag
    value = "=".join(*value.items()) if isinstance(value, dict) else value
    return flag + ("=" if str(value).startswith("-") else " ") + shlex.quote(str(value))


def say(message: str, *, kind: str = "", colour: str | None = None) -> None:
    """Write a line to standard error."""
    prefix = typer.style(f"{kind}: ", fg=colour, bold=True) if kind else ""
    with suppress(BrokenPipeError):
        typer.echo(prefix + printable(_ARGUMENT.sub(_as_flag, message)), file=sys.stderr)


def fail(message: str) -> NoReturn:
    """Report an error and exit."""
    say(message, kind="Error", colour="red")
    sys.exit(1)


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Show each warning once, without the place in the code that gave it."""
    once = cache(partial(say, kind="Warning", colour="yellow"))
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: once(str(message))
        yield


@contextmanager
def progress(step: str, source: Path | None = None, *, quiet: bool) -> Iterator[None]:
    """Show the steps of some work, beginning with this one.

    A terminal has a spinner. A log gets lines: from the start if the source is large, and else
    once the work turns out to be long.
    """
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    logging.getLogger("metricprop").setLevel(logging.ERROR if quiet else logging.NOTSET)
    # Dask logs tracebacks as it loses a scheduler, which the command words itself.
    logging.getLogger("distributed.client").disabled = True
    with ExitStack() as stack:
        if not quiet and sys.stderr.isatty():
            text = TextColumn("{task.description}", markup=False)
            display = Progress(
                SpinnerColumn(), text, TimeElapsedColumn(), console=Console(stderr=True),
                transient=True, redirect_stdout=False,
            )  # fmt: skip
            task = stack.enter_context(display).add_task(step)
            stack.enter_context(listening(lambda now: display.update(task, description=now)))
        elif not quiet:
            size = source.stat().st_size if source and source.is_file() else 0
            large = size > _LARGE or (source and source.is_dir())
            stack.enter_context(listening(lines(say, 0.0 if large else _PATIENCE)))
        begin(step)
        yield


@contextmanager
def standard_output() -> Iterator[IO[bytes]]:
    """Give the stream for results, which are UTF-8 whatever the locale."""
    try:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    except OSError as error:
        # Python flushes again as it exits, and would report the failure a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise typer.Exit(PIPE_CLOSED) from None
        raise write_error("to standard output", error) from error


def show(*texts: str) -> None:
    """Write lines of a result."""
    with standard_output() as stream:
        stream.write("".join(printable(line) + "\n" for line in texts).encode(errors="replace"))

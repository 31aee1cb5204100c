"""The command line. Commands import what they need as they run, so that `--help` is quick."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from metricprop._cli import _console, _demo, _plugins, _reproduce
from metricprop._cli._tables import evaluate, fit, label, predict, review
from metricprop._runtime.errors import MetricPropError
from metricprop._version import __version__

app = typer.Typer(
    help="Learn a distance metric for every row of a table, and fill in its missing labels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (_demo.demo, label, review, evaluate, fit, predict):
    app.command()(_command)
app.add_typer(_plugins.app, name="plugins")
app.add_typer(_reproduce.app, name="reproduce")


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"metricprop {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Take the options that come before a command."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit. A user's mistake is one message, with the status 1."""
    try:
        with _console.plain_warnings():
            app(arguments, prog_name="metricprop")
    except (MetricPropError, OSError) as error:
        _console.fail(str(error))
    except MemoryError:
        _console.fail("There is not enough memory. Use fewer rows or columns, or a larger machine.")
    except KeyboardInterrupt:
        sys.exit(_console.INTERRUPTED)

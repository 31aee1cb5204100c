"""The command line. Commands import what they need as they run, so that `--help` is quick."""

import sys
from collections import ChainMap
from collections.abc import Sequence
from copy import deepcopy
from typing import Annotated, Any

import typer

from metricprop._cli import _console, _plugins
from metricprop._cli._commands import demo, evaluate, fit, label, predict, review
from metricprop._plugins import registry
from metricprop._plugins.host import reason
from metricprop._runtime.errors import MetricPropError, PluginError, warn
from metricprop._version import __version__

app = typer.Typer(
    help="Learn a distance metric for every row of a table, and fill in its missing labels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS = demo, label, review, evaluate, fit, predict
for _command in _COMMANDS:
    app.command()(_command)
app.add_typer(_plugins.app, name="plugins")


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


def _with_plugins(arguments: Sequence[str]) -> typer.Typer:
    """Return the program with its plugins' commands. A built-in command does not wait for them."""
    taken = {"plugins", "--version", *(command.__name__ for command in _COMMANDS)}
    if taken.intersection(arguments[:1]):
        return app
    whole = deepcopy(app)
    for plugin in registry.plugins():
        try:
            for name, command in ChainMap[str, Any](*map(dict, plugin.commands())).items():
                if name in taken:
                    raise PluginError(f"There is a command {name!r} already.")
                taken.add(name)
                if isinstance(command, typer.Typer):
                    whole.add_typer(command, name=name)
                else:
                    whole.command(name)(command)
        except Exception as error:  # a broken plugin costs nothing but itself
            warn(f"The commands of {plugin.package} failed to load: {reason(error)}")
    if "reproduce" in {*arguments[:1]} - taken:
        raise PluginError(
            "`metricprop reproduce` comes with a plugin. Install metricprop-baselines."
        )
    return whole


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit. A user's mistake is one message, with the status 1."""
    try:
        with _console.plain_warnings():
            program = _with_plugins(sys.argv[1:] if arguments is None else arguments)
            program(arguments, prog_name="metricprop")
    except (MetricPropError, OSError) as error:
        _console.fail(str(error))
    except MemoryError:
        _console.fail("There is not enough memory. Use fewer rows or columns, or a larger machine.")
    except KeyboardInterrupt:
        sys.exit(_console.INTERRUPTED)

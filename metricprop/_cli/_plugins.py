"""`metricprop plugins`: list parts, start a new package, and check one against the laws."""

import inspect
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from metricprop._cli import _console
from metricprop._plugins import registry, scaffold
from metricprop._plugins.host import DISABLE_VARIABLE, KINDS, PART_KINDS, SLOTS
from metricprop._runtime.errors import InputError, PluginError, suggest

app = typer.Typer(help="List the installed parts, start a plugin, or check one.")


@app.callback(invoke_without_command=True)
def _list(context: typer.Context) -> None:
    if context.invoked_subcommand:
        return
    table = [("KIND", "NAME", "PACKAGE", "VERSION", "SUMMARY")]
    faults = [f"{p.package} {p.version}: {p.error}" for p in registry.plugins() if p.error]
    for kind in (kind for kind in KINDS if kind != "record"):  # nobody chooses those
        for entry, plugin in sorted(registry.claims(kind), key=lambda claim: claim[0].name):
            try:
                target = registry.lookup(kind, entry.name)
                summary = entry.summary or (target.__doc__ if inspect.isclass(target) else "")
            except PluginError as error:
                faults.append(str(error))
                summary = "(unusable: see below)"
            first_line = str(summary or "").strip().partition("\n")[0]
            table.append((kind, entry.name, plugin.package, plugin.version, first_line))
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    _console.show(*("  ".join(map(str.ljust, row, widths)).rstrip() for row in table))

    disabled = [f"{p.package} {p.version}" for p in registry.plugins() if p.disabled]
    for title, lines in (("Broken", faults), (f"Switched off by {DISABLE_VARIABLE}", disabled)):
        if lines:
            _console.show("", f"{title}:", *(f"  {line}" for line in dict.fromkeys(lines)))


@app.command()
def new(
    name: Annotated[str, typer.Argument(help="The part's name, such as my-hinge.")],
    kind: Annotated[str, typer.Option(help=f"One of {', '.join(PART_KINDS)}.")],
    directory: Annotated[Path, typer.Option(help="Where to put the package's folder.")] = Path(),
) -> None:
    """Write a package that holds a small working part, its entry point and its tests."""
    folder = scaffold.write(name, kind, directory)
    # Absolute, since pip would look up a bare name in the index.
    place = str(folder.absolute())
    _console.show(
        f"Wrote {folder}. Install and test it, then edit its _{kind}.py:",
        f"  pip install -e {shlex.quote(place + '[test]')}",
        f"  pytest {shlex.quote(place)}",
    )


@app.command()
def check(
    name: Annotated[str, typer.Argument(help="The name of a part, or of a package of parts.")],
    kind: Annotated[str | None, typer.Option(help=f"One of {', '.join(SLOTS)}.")] = None,
    max_examples: Annotated[int, typer.Option(min=1, help="Examples for each law.")] = 25,
) -> None:
    """Test parts against the laws of their kind. The status is 1 if any is broken."""
    parts = list(_parts_named(name, kind))
    from metricprop.testing import verdicts

    broken = 0
    for part in parts:
        _console.show(registry.describe(part))
        for law, outcome in verdicts(part, max_examples=max_examples):
            if isinstance(outcome, bool):
                _console.show(f"  {'ok    ' if outcome else 'n/a   '}  {law}")
            elif isinstance(outcome, str):
                _console.show(f"  waived  {law}: {outcome}")
            else:
                broken += 1
                _console.show(f"  BROKEN  {law}", *(f"    {s}" for s in str(outcome).splitlines()))
    _console.show(f"Broken laws: {broken}." if broken else "Every law that applies holds.")
    raise typer.Exit(1 if broken else 0)


def _parts_named(name: str, only: str | None) -> Iterator[Any]:
    if only is not None and only not in SLOTS:
        raise InputError(f"--kind cannot be {only!r}. {suggest(only, SLOTS)}")
    for plugin in registry.plugins():
        if plugin.answers_to(name) and (plugin.error or plugin.disabled):
            why = plugin.error or f"{DISABLE_VARIABLE} switches it off."
            raise PluginError(f"The plugin {plugin.package} was not loaded: {why}")
    claims = [claim for kind in ([only] if only else SLOTS) for claim in registry.claims(kind)]
    chosen = [entry for entry, _ in claims if entry.name == name]
    chosen = chosen or [entry for entry, plugin in claims if plugin.answers_to(name)]
    if not chosen:
        names = {word for entry, plugin in claims for word in (entry.name, plugin.package)}
        raise InputError(
            f"No {only or 'part'} or package is named {name!r}. {suggest(name, names)}"
        )
    return (registry.create(entry.kind, entry.name) for entry in chosen)

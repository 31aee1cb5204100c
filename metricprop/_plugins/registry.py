"""Finds parts and recipes by kind and name."""

import pkgutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from metricprop._plugins import host
from metricprop._plugins.builtin import AUTO
from metricprop._plugins.host import KINDS, Plugin
from metricprop._runtime.errors import InputError, MetricPropError, PluginError, suggest
from metricprop.hookspecs import Entry

_SCRIPT = Plugin(name="script", package="(this program)", version="")
registered: dict[tuple[str, str], Entry] = {}
"""What `register` added in this process, and what unpickled models brought along."""
_adopted: set[tuple[str, str]] = set()

plugins = cache(host.discover)


def claims(kind: str) -> Iterator[tuple[Entry, Plugin]]:
    """Yield every entry of a kind, with the plugin that offers it."""
    if kind not in KINDS:
        raise InputError(f"There is no kind {kind!r}. {suggest(kind, KINDS)}")
    for plugin in plugins():
        yield from ((entry, plugin) for entry in plugin.entries if entry.kind == kind)
    yield from ((entry, _SCRIPT) for entry in list(registered.values()) if entry.kind == kind)


def available(kind: str) -> list[str]:
    """Return the sorted names of one kind, such as `"solver"` or `"recipe"`.

    Examples:
        >>> {"hinge", "logistic"} <= set(mp.available("penalty"))
        True
    """
    return sorted({entry.name for entry, _ in claims(kind)})


def create(kind: str, name: str, /, **parameters: Any) -> Any:
    """Return a new part, by kind and name: `create("loss", "pair", lam=10)`.

    Examples:
        >>> mp.create("loss", "pair", lam=10)
        PairLoss(lam=10)
    """
    if kind in ("recipe", "field", "record"):
        raise InputError(f"A {kind} is not a part. For a recipe, call metricprop.recipe({name!r}).")
    part_class = lookup(kind, AUTO.get(kind, name) if name == "auto" else name)
    try:
        part = part_class()
    except Exception as error:
        raise PluginError(
            f"The {kind} {name!r} must have a default for every parameter, and do nothing else "
            f"when it is created: {host.reason(error)}"
        ) from error
    return part.set_params(**parameters)


def parts(kind: str, suits: Callable[[Any], object]) -> Iterator[tuple[str, Any]]:
    """Yield the parts that suit, with their names: ours in order, then plugins', then "auto"."""
    ours = [entry.name for entry, plugin in claims(kind) if plugin.package == host.CORE]
    for name in sorted(dict.fromkeys(ours + available(kind)), key="auto".__eq__):
        with suppress(MetricPropError):  # a broken plugin must not stop the choice
            if suits(part := create(kind, name)):
                yield name, part


def register(kind: str, name: str, target: type | Mapping[str, object]) -> None:
    """Make a class, or a recipe's parameters, available by name in this program.

    No packaging is needed. Registering a name again replaces it, so a notebook cell can be run
    twice; a name that an installed package offers is refused.

    Examples:
        >>> mp.register("recipe", "strict", {"loss__lam": 100.0})
        >>> mp.recipe("strict").loss.lam
        100.0
    """
    entry = Entry(kind=kind, name=name, target=target)
    host.check_entry(entry)
    load(entry, _SCRIPT)
    for other, plugin in claims(kind):
        if other.name == name and plugin is not _SCRIPT:
            raise PluginError(f"{plugin.package} already has a {kind} {name!r}. Use another name.")
    registered[kind, name] = entry
    _adopted.discard((kind, name))


def adopt(entry: Entry) -> None:
    """File an entry that came with a pickled model, unless this program has its own of that name.

    A worker outlives its tasks, so a later task's entry replaces an earlier one's.
    """
    key = entry.kind, entry.name
    if key in _adopted or entry.name not in available(entry.kind):
        registered[key] = entry
        _adopted.add(key)


def lookup(kind: str, name: str) -> Any:
    """Return the class, or the recipe's parameters, behind a name."""
    found = [(entry, plugin) for entry, plugin in claims(kind) if entry.name == name]
    if not found:
        absent = "".join(
            f" The plugin {plugin.package} "
            + (f"failed to load: {plugin.error}" if plugin.error else "is switched off.")
            for plugin in plugins()
            if plugin.error or plugin.disabled
        )
        raise InputError(f"There is no {kind} {name!r}. {suggest(name, available(kind))}{absent}")
    if len(found) > 1:
        packages = [plugin.package for _, plugin in found]
        raise PluginError(
            f"{' and '.join(packages)} each claim the {kind} {name!r}. "
            f"Uninstall one, or set {host.DISABLE_VARIABLE}={packages[-1]}."
        )
    return load(*found[0])


def load(entry: Entry, plugin: Plugin) -> Any:
    """Import an entry's target and check that it is of the kind that it claims."""
    where = f"The {entry.kind} {entry.name!r} of {plugin.package}"
    target: Any = entry.target
    if isinstance(target, str):
        try:
            target = pkgutil.resolve_name(target)
        except (Exception, SystemExit) as error:
            raise PluginError(f"{where} failed to load: {host.reason(error)}") from error
    if entry.kind == "recipe":
        if not isinstance(target, Mapping):
            raise PluginError(f"{where} must be a mapping of parameters.")
    elif not isinstance(target, type) or kind_of(target) != entry.kind:
        base = {"field": "MetricField", "column": "ColumnKind"}.get(entry.kind)
        base = base or entry.kind.title().replace("_", "")
        raise PluginError(f"{where} must be a subclass of metricprop.interfaces.{base}.")
    elif missing := sorted(getattr(target, "__abstractmethods__", ())):
        raise PluginError(f"{where} must implement {', '.join(missing)}.")
    return target


def kind_of(part: Any) -> str:
    """Return the kind that a part's interface states, even if a parameter is also called `kind`."""
    bases = (part if isinstance(part, type) else type(part)).__mro__
    stated = (vars(base).get("kind") for base in reversed(bases))
    return next((kind for kind in stated if isinstance(kind, str) and kind in host.KINDS), "")


def name_of(part: Any) -> str | None:
    """Return the name under which a part's class is registered, or None."""
    for entry, plugin in claims(kind_of(part)):
        target = entry.target
        if isinstance(target, str):
            # Comparing names first spares importing every other part of the kind.
            if target.replace(":", ".").rpartition(".")[2] != type(part).__name__:
                continue
            try:
                target = load(entry, plugin)
            except PluginError:
                continue
        if target is type(part):
            return entry.name
    return None


def describe(part: Any) -> str:
    """Name a part for a message, as in "solver 'native'"."""
    return f"{kind_of(part)} {name_of(part) or type(part).__name__!r}"

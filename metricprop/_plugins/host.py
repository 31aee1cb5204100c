"""Loads plugins one at a time, so that a broken one costs nothing but itself."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from importlib.metadata import Distribution, distributions

import pluggy

from metricprop import hookspecs
from metricprop._plugins import builtin
from metricprop._runtime.errors import PluginError, suggest
from metricprop._version import __version__
from metricprop.hookspecs import API_VERSION, Entry

SLOTS = tuple(kind for kind in builtin.PARTS if kind not in ("field", "record"))
PART_KINDS = tuple(kind for kind in SLOTS if kind != "backend")
KINDS = (*PART_KINDS, "recipe", "backend", "field", "record")
DISABLE_VARIABLE = "METRICPROP_DISABLE"
CORE = "metricprop"

_discovering = ContextVar("discovering", default=False)


@dataclass(frozen=True, kw_only=True)
class Plugin:
    """What one entry point gave: its entries, or why there are none."""

    name: str
    package: str
    version: str
    entries: tuple[Entry, ...] = field(default=(), repr=False)
    commands: Callable[[], list[Mapping[str, object]]] = field(default=list, repr=False)
    error: str | None = None
    disabled: bool = False

    def answers_to(self, name: str) -> bool:
        """Whether this is its package's or its entry point's name, spelt as pip would accept."""
        return _canonical(name) in (_canonical(self.name), _canonical(self.package))


def discover() -> list[Plugin]:
    """Load the built-in parts and every installed plugin that is not switched off."""
    if _discovering.get():
        raise PluginError(
            "A plugin cannot call create, available or register while it is being loaded. "
            "Call them inside its parts' methods, and return entries from metricprop_parts()."
        )
    token = _discovering.set(True)
    try:
        own = _load(Plugin(name="builtin", package=CORE, version=__version__), lambda: builtin)
        return [own, *(plugin for package in _packages() for plugin in _plugins_of(package))]
    finally:
        _discovering.reset(token)


def check_entry(entry: Entry) -> None:
    """Refuse an entry that the registry could not file."""
    if not isinstance(entry, Entry):
        raise PluginError(f"metricprop_parts must return Entry objects, not {entry!r}.")
    if entry.kind not in KINDS:
        raise PluginError(f"There is no kind {entry.kind!r}. {suggest(entry.kind, KINDS)}")
    if not isinstance(entry.name, str) or not entry.name:
        raise PluginError(f"A {entry.kind} needs a name, not {entry.name!r}.")
    if entry.name == "auto" and entry.kind in builtin.AUTO:
        raise PluginError(f"'auto' stands for the default {entry.kind}. Use another name.")


def reason(error: BaseException) -> str:
    """Word what went wrong in a plugin's code, on one line."""
    text = str(error) if isinstance(error, PluginError) else f"{type(error).__name__}: {error}"
    return " ".join(text.split())


def _packages() -> list[Distribution]:
    """Return the packages that declare plugins, by name; of two copies, the first on the path."""
    # Not `entry_points()`, which one damaged file in any package would stop.
    found: dict[str, Distribution] = {}
    for package in distributions():
        try:
            if f"[{CORE}]" in (package.read_text("entry_points.txt") or ""):
                found.setdefault(_canonical(package.name), package)
        except (OSError, ValueError, TypeError, KeyError):
            continue
    return [found[name] for name in sorted(found)]


def _plugins_of(package: Distribution) -> Iterator[Plugin]:
    whole = Plugin(name=package.name, package=package.name, version=package.version)
    try:
        points = sorted(package.entry_points.select(group=CORE), key=lambda point: point.name)
    except (TypeError, ValueError):
        yield replace(whole, error="Its entry_points.txt is damaged. Install it again.")
        return
    switched_off = os.environ.get(DISABLE_VARIABLE, "").replace(",", " ").split()
    for point in points:
        plugin = replace(whole, name=point.name)
        if any(name == "*" or plugin.answers_to(name) for name in switched_off):
            yield replace(plugin, disabled=True)
        else:
            yield _load(plugin, point.load)


def _load(plugin: Plugin, importer: Callable[[], object]) -> Plugin:
    try:
        return _collect(plugin, importer())
    except (Exception, SystemExit) as error:
        return replace(plugin, error=reason(error))


def _collect(plugin: Plugin, module: object) -> Plugin:
    wanted = getattr(module, "METRICPROP_API", 1)
    if not isinstance(wanted, int):
        raise PluginError(f"METRICPROP_API must be a whole number, not {wanted!r}.")
    if wanted > API_VERSION:
        raise PluginError(
            f"It needs plugin API {wanted} and this release has {API_VERSION}. Upgrade metricprop."
        )
    # A manager of its own: whatever a failure leaves half registered is dropped with it.
    manager = pluggy.PluginManager(CORE)
    manager.add_hookspecs(hookspecs)
    manager.register(module)
    manager.check_pending()
    offers = manager.hook.metricprop_parts()
    if not (offers or manager.hook.metricprop_commands.get_hookimpls()):
        raise PluginError("It offers nothing. Return entries from a @hookimpl metricprop_parts().")
    entries = tuple(entry for offer in offers for entry in offer)
    for entry in entries:
        check_entry(entry)
    for (kind, name), count in Counter((entry.kind, entry.name) for entry in entries).items():
        if count > 1:
            raise PluginError(f"It offers the {kind} {name!r} {count} times.")
    return replace(plugin, entries=entries, commands=manager.hook.metricprop_commands)


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()

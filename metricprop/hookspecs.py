"""The hooks through which every part, built in or not, and any further command is registered.

A plugin is a module named by an entry point in the group ``metricprop``::

    from metricprop.hookspecs import Entry, hookimpl

    METRICPROP_API = 1

    @hookimpl
    def metricprop_parts():
        return [Entry(kind="penalty", name="mine", target="my_package.penalty:Mine")]
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import pluggy

__all__ = ["API_VERSION", "Entry", "hookimpl", "metricprop_commands", "metricprop_parts"]

API_VERSION = 4
"""The newest plugin API that this release hosts. A plugin states its own as `METRICPROP_API`."""

hookimpl = pluggy.HookimplMarker("metricprop")
"""Marks a plugin's implementation of a hook."""

_hookspec = pluggy.HookspecMarker("metricprop")


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One name that a plugin offers.

    Attributes:
        kind: `loss`, `penalty`, `graph`, `scheme`, `solver`, `predictor`, `basis`, `pilot`,
            `shape`, `record`, `recipe`, `backend` or `field`.
        name: What users write to choose it.
        target: The class, or `"module:Class"` to import it on first use. For a recipe, the
            parameters of `MetricPropagation.set_params`.
        summary: One line for listings; by default the first line of the class's docstring.
    """

    kind: str
    name: str
    target: str | type | Mapping[str, object]
    summary: str = ""


@_hookspec
def metricprop_parts() -> Iterable[Entry]:
    """Return the parts and recipes that the plugin offers."""
    return ()


@_hookspec
def metricprop_commands() -> Mapping[str, object]:
    """Return the plugin's commands by name: functions or `typer.Typer` apps, for `metricprop NAME`.

    Only the command line calls it, so import them inside the hook.
    """
    return {}

"""The optional dependencies, and what to say when one is absent."""

from importlib import import_module
from typing import Any

from metricprop._runtime.errors import MetricPropError

# By module: its extra, and plain packages, which install wherever metricprop came from.
_EXTRAS = {
    "distributed": ("dask", '"dask[distributed]"'),
    "hypothesis": ("testing", "hypothesis pytest"),
    "matplotlib": ("plot", "matplotlib"),
}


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

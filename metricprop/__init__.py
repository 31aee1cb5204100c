"""A distance metric for every row, learned from a few labels by methods that you compose."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from metricprop._plugins.registry import available, create, register
from metricprop._runtime.errors import (
    DataWarning,
    IncompatibleError,
    InputError,
    MetricPropError,
    PluginError,
    SolverError,
)
from metricprop._version import __version__ as __version__

if TYPE_CHECKING:
    from metricprop._estimator import MetricPropagation, MetricPropagationRegressor, load, recipe
    from metricprop.labelling.files import read_table

__all__ = [
    "DataWarning",
    "IncompatibleError",
    "InputError",
    "MetricPropError",
    "MetricPropagation",
    "MetricPropagationRegressor",
    "PluginError",
    "SolverError",
    "available",
    "create",
    "load",
    "read_table",
    "recipe",
    "register",
]


def __getattr__(name: str) -> Any:
    # scikit-learn takes a second to import, which `metricprop --help` should not pay.
    if name in ("MetricPropagation", "MetricPropagationRegressor", "load", "recipe"):
        return getattr(import_module("metricprop._estimator"), name)
    if name == "read_table":
        return import_module("metricprop.labelling.files").read_table
    if name.isidentifier() and not name.startswith("_") and find_spec(f"metricprop.{name}"):
        return import_module(f"metricprop.{name}")
    raise AttributeError(f"module 'metricprop' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

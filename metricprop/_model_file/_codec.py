"""Values as JSON and arrays. A file can name only what is listed here or in the registry."""

import datetime
import math
from collections.abc import Callable
from dataclasses import fields
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from metricprop import interfaces
from metricprop._encode import Column, Encoder, Reduction, Text
from metricprop._plugins import registry
from metricprop._runtime.errors import InputError, PluginError
from metricprop.interfaces import MetricField, Part, Record, Status

_RECORDS: dict[str, type] = {
    "encoder": Encoder,
    "column": Column,
    "reduction": Reduction,
    "text": Text,
    "projection": interfaces.Projection,
    "extension": interfaces.Extension,
    "solution": interfaces.Solution,
    "certificate": interfaces.Certificate,
}
_REGISTERED = {"field": MetricField, "record": Record}
# Each type with its way to a plainer value and back. A subclass comes before its base.
_VALUES: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "status": (Status, str, Status),
    "tuple": (tuple, list, tuple),
    "dict": (dict, lambda mapping: [list(item) for item in mapping.items()], dict),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "timestamp": (datetime.datetime, lambda time: time.isoformat(), pd.Timestamp),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "duration": (datetime.timedelta, lambda span: pd.Timedelta(span).value, pd.Timedelta),
    "interval": (pd.Interval, lambda i: [i.left, i.right, i.closed], lambda i: pd.Interval(*i)),
    "period": (pd.Period, lambda p: [str(p), p.freqstr], lambda p: pd.Period(*p)),
}


class UnsavableError(InputError):
    """A value that has no form in a model file."""


class MissingPartError(PluginError):
    """A name in a model file that nothing here has registered."""


def encode(value: Any, store: Callable[[NDArray[Any]], str]) -> Any:
    """Return a value as JSON. `store` takes each array and returns its name."""

    def each(values: dict[str, Any]) -> dict[str, Any]:
        return {name: encode(item, store) for name, item in values.items()}

    def attributes() -> dict[str, Any]:
        return each({f.name: getattr(value, f.name) for f in fields(value) if f.init})

    if isinstance(value, np.generic) or value is pd.NA:
        return encode(value.item(), store) if isinstance(value, np.generic) else None
    for tag, (kind, simplify, _) in _VALUES.items():
        if isinstance(value, kind):
            return {"type": tag, "value": encode(simplify(value), store)}
    if isinstance(value, float) and not math.isfinite(value):
        return {"type": "float", "value": str(value)}
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, list):
        return [encode(item, store) for item in value]
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufUSMm":
        return {"type": "array", "value": store(value)}
    if isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1:
        return {"type": "objects", "value": encode(list(value), store)}
    if sparse.issparse(value):
        matrix = sparse.csr_array(value)
        parts = {name: getattr(matrix, name) for name in ("data", "indices", "indptr", "shape")}
        return {"type": "sparse", "value": each(parts)}
    if isinstance(value, Part):
        return {"type": "part", **_identity(value), "value": each(value.get_params(deep=False))}
    if isinstance(value, MetricField | Record):
        return {"type": registry.kind_of(value), **_identity(value), "value": attributes()}
    for tag, record in _RECORDS.items():
        if type(value) is record:
            return {"type": tag, "value": attributes()}
    raise UnsavableError(
        f"A model file cannot hold a {type(value).__name__}. Use strings or numbers for labels, "
        "and arrays, numbers, strings and records in a predictor or a field."
    )


def decode(
    node: Any, fetch: Callable[[str], NDArray[Any]], upgrade: Callable[..., Any] | None = None
) -> Any:
    """Undo `encode`. `fetch` returns the array of a name, and `upgrade` makes built-in records."""
    if isinstance(node, list):
        return [decode(item, fetch, upgrade) for item in node]
    if not isinstance(node, dict):
        return node
    tag, value = node["type"], node["value"]
    if tag in _VALUES:
        return _VALUES[tag][2](decode(value, fetch, upgrade))
    if tag == "float":
        return float(value)
    if tag == "array":
        return fetch(value)
    if tag == "objects":
        return np.fromiter(decode(value, fetch), dtype=object)
    if tag not in ("sparse", "part", *_REGISTERED, *_RECORDS):
        raise ValueError(f"an unknown type {tag!r}")
    values = {name: decode(item, fetch, upgrade) for name, item in value.items()}
    if tag == "sparse":
        arrays = values["data"], values["indices"], values["indptr"]
        matrix = sparse.csr_array(arrays, shape=values["shape"])
        matrix.check_format(full_check=True)
        return matrix
    if upgrade and tag == "record" and node["package"] == "metricprop":
        return upgrade(node["name"], **values)
    if upgrade and tag == "column" and (text := values.pop("text", None)):
        values |= {"part": registry.create("column", "text"), "state": text}
    if tag == "part":
        return _registered(node, Part)().set_params(**values)
    return (_RECORDS.get(tag) or _registered(node, _REGISTERED[tag]))(**values)


def _identity(part: Part | MetricField | Record) -> dict[str, str]:
    kind, name = registry.kind_of(part), registry.name_of(part)
    if name is None:
        raise UnsavableError(
            f"The {registry.describe(part)} has no registered name to be saved by. First call "
            f"metricprop.register({kind!r}, NAME, {type(part).__name__})."
        )
    package = next(plugin.package for e, plugin in registry.claims(kind) if e.name == name)
    return {"kind": kind, "name": name, "package": package}


def _registered(node: dict[str, Any], base: type) -> Any:
    kind, name, package = node["kind"], node["name"], node["package"]
    if name not in registry.available(kind):
        raise MissingPartError(f"The model needs the {kind} {name!r}. {_how_to_get(package)}")
    target = registry.lookup(kind, name)
    if not (isinstance(target, type) and issubclass(target, base)):
        raise ValueError(f"the {kind} {name!r} in the wrong place")
    return target


def _how_to_get(package: str) -> str:
    for plugin in registry.plugins():
        if plugin.package == package and (plugin.error or plugin.disabled):
            return f"Its plugin {package} is installed, but {plugin.error or 'switched off'}"
    if package == "metricprop":
        return "Upgrade metricprop."
    if package.startswith("("):
        return "Call metricprop.register for it first, as the program that saved it did."
    return f"Install the plugin {package}."

"""Hashes by which a stored run knows what made it.

A library is known by its version. The user's own code changes without one, so it is read.
"""

import hashlib
import inspect
import pickle
import sys
import uuid
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import metadata
from types import CodeType, SimpleNamespace
from typing import Any

import joblib
import numpy as np
import pandas as pd

from metricprop._plugins import registry
from metricprop._plugins.host import SLOTS
from metricprop._plugins.slots import Auto, HasSlots


def fingerprint(value: Any) -> tuple[str, str]:
    """Return a hash of a value with the user's code in it, and one of its libraries' versions."""
    digest = hashlib.sha256()
    reader = _Reader(SimpleNamespace(write=digest.update))
    reader.fast = True  # equal objects give equal bytes, whether or not they are the same object
    reader.libraries, reader.seen = {"metricprop", "numpy", "scipy", "sklearn"}, set()
    try:
        reader.dump(value)
    except Exception:  # Pickle raises anything. What cannot be read must match no stored run.
        return uuid.uuid4().hex, ""
    return digest.hexdigest()[:32], joblib.hash(sorted(map(_version, reader.libraries)))


class _Reader(pickle.Pickler):
    """Walks a value as pickle does, and describes what pickle would only name."""

    libraries: set[str]
    seen: set[Any]

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, HasSlots):
            settings = value.get_params(deep=False)
            for slot in settings.keys() & SLOTS:
                if isinstance(name := settings[slot], Auto):
                    settings[slot] = {key: _part(key, own) for key, own in vars(name).items()}
                else:
                    settings[slot] = _part(slot, name)
            return type(value), settings
        if isinstance(value, pd.DataFrame):  # whose pickle depends on how it was put together
            return repr(value.dtypes.to_dict()), pd.util.hash_pandas_object(value, False).to_numpy()
        if isinstance(value, np.ndarray | set):
            return joblib.hash(value)
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names
        return self._code(value) if _is_code(value) else None

    def _code(self, value: Any) -> list[Any]:
        module = value.__name__ if inspect.ismodule(value) else value.__module__ or ""
        parts: list[Any] = [module, getattr(value, "__qualname__", "")]
        if value in self.seen:
            return parts
        self.seen.add(value)
        if inspect.isfunction(value):
            parts.append(inspect.getclosurevars(value).nonlocals)
        if _is_library(module):
            self.libraries.add(module.partition(".")[0])
            return parts
        if module != "__main__":  # a script may change around its classes and keep its runs
            with suppress(KeyError, OSError, TypeError):
                parts.append(inspect.getsource(sys.modules[module]))
        return parts + _own_code(value)


def _part(key: str, value: Any) -> Any:
    """Return the part that a setting names, whose code then counts, or else the setting."""
    named = key in SLOTS and isinstance(value, str) and value in registry.available(key)
    return registry.create(key, value) if named else value


def _own_code(value: Any) -> list[Any]:
    """Return the text of a function, class or module, and the code and constants that it uses."""
    if inspect.isfunction(value):
        text: list[Any] = [value.__code__, value.__defaults__, value.__kwdefaults__]
        used = list(map(value.__globals__.get, _names(value.__code__)))
    else:
        used = [getattr(v, "__func__", getattr(v, "fget", v)) for v in vars(value).values()]
        text = [*getattr(value, "__bases__", ())]
        with suppress(OSError, TypeError):  # what was typed at a prompt has no source
            text, used = [*text, inspect.getsource(value)], list(filter(_is_code, used))
    return text + [each for each in used if _is_code(each) or np.isscalar(each)]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _names(inner)


def _is_code(value: Any) -> bool:
    return inspect.isclass(value) or inspect.isfunction(value) or inspect.ismodule(value)


def _is_library(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    known = module.partition(".")[0] in {"metricprop", *sys.stdlib_module_names}
    return known or "site-packages" in file or "dist-packages" in file


@cache
def _version(package: str) -> str:
    version = getattr(sys.modules.get(package), "__version__", "")
    with suppress(metadata.PackageNotFoundError):
        version = version or metadata.version(package)
    return f"{package} {version}"

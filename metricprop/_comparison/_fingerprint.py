"""A hash of the code that made a result, so that a stale one is noticed."""

import ast
import hashlib
import inspect
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import joblib

from metricprop._plugins import registry
from metricprop._plugins.host import SLOTS
from metricprop._plugins.slots import HasSlots
from metricprop._runtime.errors import MetricPropError

_LIBRARIES = ("numpy", "scipy", "scikit-learn")
_NEVER_IN_A_FIT = {
    "_cli",
    "labelling",
    "_comparison",
    "_experiments",
    "_io",
    "_model_file",
    "_writing",
    "plot",
    "testing",
}


@cache
def of_sources(*sources: str) -> str:
    """Hash Python sources, but for their comments, docstrings and layout, and library versions."""
    digest = hashlib.sha256(" ".join(map(version, _LIBRARIES)).encode())
    for source in sources:
        tree = ast.parse(source)
        for node in ast.walk(tree):
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                node.value.value = ""
        digest.update(ast.dump(tree).encode())
    return digest.hexdigest()[:16]


@cache
def of_modules(*names: str) -> str:
    """Fingerprint modules, and the parts of packages that a fit can run. Absent ones are empty."""
    files = []
    for name in names:
        spec = (
            getattr(sys.modules[name], "__spec__", None) if name in sys.modules else find_spec(name)
        )
        if spec is None or not str(spec.origin).endswith(".py"):
            continue
        origin = Path(str(spec.origin))
        if spec.submodule_search_locations is None:
            files.append(origin)
        else:
            files += [
                path
                for path in sorted(origin.parent.rglob("*.py"))
                if Path(path.relative_to(origin.parent).parts[0]).stem not in _NEVER_IN_A_FIT
            ]
    return of_sources(*(path.read_text(encoding="utf-8") for path in files))


def of_estimator(estimator: Any) -> tuple[str, str]:
    """Fingerprint an estimator's settings, and the code of all the classes and functions in it."""
    settings, modules, sources = [], {__name__.replace("_fingerprint", "_splits")}, set()
    for leaf in _leaves(estimator):
        if inspect.isclass(leaf) or inspect.isfunction(leaf):
            module = leaf.__module__ or ""
            settings.append(f"{module}.{leaf.__qualname__}")
            if module.partition(".")[0] == "metricprop":
                modules.add("metricprop")
            elif module != "__main__":
                modules.add(module)
            # A script may change around its classes. One typed at a prompt has no source.
            with suppress(OSError, TypeError):
                sources.add(inspect.getsource(leaf) * (module == "__main__" or "<" in settings[-1]))
            if inspect.isfunction(leaf):
                settings[-1] += repr(
                    (leaf.__code__.co_code, inspect.getclosurevars(leaf).nonlocals)
                )
        else:
            try:
                settings.append(joblib.hash(leaf))
            except Exception:  # whatever pickle raises
                settings.append(repr(leaf))
    return joblib.hash(settings), of_modules(*sorted(modules)) + joblib.hash(sorted(sources))


def _leaves(value: Any) -> Iterator[Any]:
    if hasattr(value, "get_params") and not inspect.isclass(value):
        yield from (kind for kind in type(value).__mro__ if kind.__module__ != "builtins")
        settings = value.get_params(deep=False)
        for slot in sorted(settings.keys() & SLOTS) if isinstance(value, HasSlots) else ():
            if isinstance(settings[slot], str):
                with suppress(MetricPropError):  # the run will say what is wrong
                    settings[slot] = registry.create(slot, settings[slot])
        yield from _leaves(settings)
    elif isinstance(value, Mapping | list | tuple):
        yield len(value)
        for item in value.items() if isinstance(value, Mapping) else value:
            yield from _leaves(item)
    else:
        yield value

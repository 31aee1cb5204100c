"""Copies of all that a value holds, to tell whether two are the same."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from metricprop.interfaces import Part
from metricprop.problems import ConvexProblem

Snapshot = dict[str, NDArray[Any]]


def snapshot(value: object) -> Snapshot:
    """Copy every number and string that a value holds, by its path."""
    return {path.lstrip("."): np.array(leaf) for path, leaf in _leaves(value, "")}


def difference(found: Snapshot, expected: Snapshot) -> str | None:
    """Word the first difference beyond rounding."""
    if odd := sorted(found.keys() ^ expected.keys()):
        return f"{', '.join(odd)} comes or goes"
    for path, array in expected.items():
        same = array.shape == found[path].shape and (
            np.allclose(found[path], array, rtol=1e-9, atol=1e-12, equal_nan=True)
            if array.dtype.kind == found[path].dtype.kind == "f"
            else np.array_equal(found[path], array)
        )
        if not same:
            return f"{path} is different"
    return None


def _leaves(value: Any, path: str) -> Iterator[tuple[str, object]]:
    if isinstance(value, ConvexProblem):  # only their values show what its functions hold
        yield f"{path}.loss", value.terms.value(value.terms.quadratic.prior)
    if isinstance(value, Part):
        value = vars(value)
    elif is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    elif isinstance(value, list | tuple):
        value = dict(enumerate(value))
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _leaves(inner, f"{path}.{name}")
    elif isinstance(value, np.ndarray | np.generic | int | float | str):
        yield path, value
    else:
        yield path, value.toarray() if sparse.issparse(value) else type(value).__name__

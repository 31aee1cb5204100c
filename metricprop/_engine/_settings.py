"""A part's parameters as plain values that can be compared."""

from typing import Any

import numpy as np
from scipy import sparse

from metricprop.interfaces import Part


def settings(part: Part) -> dict[str, object]:
    """Return a part's class and its parameters, nested ones too, safe from later changes."""
    return {name: _frozen(value) for name, value in {"": part, **part.get_params()}.items()}


def equal(left: Any, right: Any) -> bool:
    """Say whether two settings or inputs are known to be the same."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(equal(left[key], right[key]) for key in left)
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return len(left) == len(right) and all(map(equal, left, right))
    if sparse.issparse(left) and sparse.issparse(right):
        return bool(left.shape == right.shape and not (left != right).nnz)
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        gaps = left.dtype.kind == "f"
        return left.dtype == right.dtype and np.array_equal(left, right, equal_nan=gaps)
    return left is right or (np.isscalar(left) and np.isscalar(right) and bool(left == right))


def _frozen(value: object) -> object:
    if hasattr(value, "get_params") and not isinstance(value, type):
        return type(value)
    mutable = isinstance(value, np.ndarray | list | dict | set) or sparse.issparse(value)
    return value.copy() if mutable else value  # type: ignore[attr-defined]

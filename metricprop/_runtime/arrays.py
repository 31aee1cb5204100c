"""Array types, and blocks of rows, so that no array holds a number for every pair of rows."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Sparse: TypeAlias = Any  # a scipy.sparse.csr_array
_NUMBERS = 1 << 21  # 16 MB: enough to hide Python's overhead, and small beside any table
_IN_CACHE = 1 << 16
_BATCH = 1 << 22  # each batch of new rows prepares the searches again, so they are larger


def spans(count: int, width: int, numbers: int = _NUMBERS) -> list[slice]:
    """Split `range(count)` so that a block of rows of this width holds about so many numbers."""
    step = max(1, numbers // max(1, width))
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def blocks(count: int, width: int, numbers: int = _NUMBERS) -> list[Ints]:
    """Return the same as positions."""
    return [np.arange(span.start, span.stop) for span in spans(count, width, numbers)]


def batches(count: int, width: int) -> list[slice]:
    """Split new rows into the portions that a model answers at once."""
    return spans(count, width, _BATCH)


def by_spans(function: Callable[[slice], NDArray[Any]], count: int, width: int) -> NDArray[Any]:
    """Join a function's results for blocks of rows, so that no temporary is a whole table."""
    return np.concatenate([function(rows) for rows in spans(count, width) or [slice(0)]])


def column_variances(X: Floats) -> Floats:
    """Return `X.var(axis=0)`, without its copy of X."""
    mean = X.mean(axis=0)
    sums = [np.square(X[rows] - mean).sum(axis=0) for rows in spans(*X.shape)]
    return np.asarray(np.sum(sums, axis=0) / len(X))


def product(X: Floats, matrix: Floats | Sparse, offset: Floats | float = 0.0) -> Floats:
    """Return `X @ matrix + offset`. SciPy transposes X, which is quick only within the cache."""
    if not sparse.issparse(matrix) or np.ndim(X) != 2:
        return np.ascontiguousarray(X @ matrix + offset, dtype=np.float64)
    X, mirror = np.asarray(X), sparse.csr_array(matrix.T)
    result = np.empty((len(X), matrix.shape[1]))
    for rows in spans(len(X), X.shape[1], _IN_CACHE):
        np.add((mirror @ X[rows].T).T, offset, out=result[rows])
    return result


def dot(left: Floats, right: Floats) -> float:
    """Return the sum of the products, in an order that no number of threads changes."""
    by_row = left.ndim == 2 and left.shape == np.shape(right) and left.shape[1] > 1
    return float((np.vecdot(left, right) if by_row else left * right).sum())

"""Takes a table in any of the forms that users have."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from metricprop._runtime.arrays import Floats, Mask, Sparse
from metricprop._runtime.errors import InputError
from metricprop._tables.encode._sparse import as_sparse


def is_dask_frame(X: Any) -> bool:
    """Say whether X is one, without importing Dask."""
    return hasattr(X, "map_partitions") and X.ndim == 2


def as_table(X: Any) -> pd.DataFrame | Floats | Sparse:
    """Return a non-empty table: a sparse matrix, an array of numbers, or else a data frame."""
    if is_dask_frame(X):
        X = X.compute()
    if hasattr(X, "to_pandas"):  # Polars and Arrow, whose column names NumPy would lose.
        X = X.to_pandas()
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(
            X.mask, np.nan, X.data.astype(np.float64 if X.dtype.kind in "biuf" else object)
        )
    if not (isinstance(X, pd.DataFrame) or sparse.issparse(X)):
        try:
            table = np.asarray(X)
        except ValueError:
            raise InputError("The rows of X differ in length. Fill the gaps with NaN.") from None
        X = np.array(X, dtype=object) if table.dtype.kind in "US" else table
    if X.ndim != 2:
        raise InputError(
            f"X must be a table of rows and columns, but has shape {X.shape}. Reshape your data "
            "with X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row."
        )
    if 0 in X.shape:
        missing = "0 feature(s)" if X.shape[0] else "no rows"
        raise InputError(f"X has {missing} (shape={X.shape}) while a minimum of 1 is required.")
    kinds = {dtype.kind for dtype in (X.dtypes if isinstance(X, pd.DataFrame) else [X.dtype])}
    if "c" in kinds:
        raise InputError("Complex data not supported. Use two columns, for the two parts.")
    if isinstance(X, pd.DataFrame):
        return X
    if sparse.issparse(X):
        return as_sparse(X)
    return np.ascontiguousarray(X, np.float64) if kinds <= set("biuf") else pd.DataFrame(X)


def plain_numbers(table: pd.DataFrame) -> tuple[Mask, Floats]:
    """Read NumPy's numbers in one go, and say which columns those are. One at a time is slow."""
    plain = np.array([isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in table.dtypes])
    numbers = np.full(table.shape, np.nan, order="F")
    numbers[:, plain] = table.iloc[:, plain]
    return plain, numbers


def column_names(table: object) -> list[str] | None:
    """Return them, unless the columns are only numbered."""
    if not isinstance(table, pd.DataFrame) or table.columns.equals(pd.RangeIndex(table.shape[1])):
        return None
    names = list(map(str, table.columns))
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Several columns are named {repeated[0]!r}. Rename them.")
    return names

"""Takes a table in any of the forms that users have.

A sparse matrix's many columns are replaced by their leading singular directions, as in latent
semantic analysis (Deerwester et al., 1990). Before that, counts are damped, rare columns raised and
rows made equally long, or the directions would follow the commonest words and the longest texts.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from metricprop._runtime.arrays import Floats, Ints, Mask, Sparse
from metricprop._runtime.errors import InputError, RowError

_COMPONENTS = 128  # 50 lose much on one-hot columns, and more than 150 gain nothing on words
_SMALL_WIDTH, _SMALL_CELLS = 1_024, 8_000_000  # the fit's own arrays are larger than such a table
_FULL = 0.9  # of the rows: such a column is a measurement among the counts or indicators
_MOST_COLUMNS, _MOST_ROWS = 100_000, 50_000  # the commonest, and a sample, give the directions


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
        dtype = np.float64 if X.dtype.kind in "biuf" else object
        X = np.where(X.mask, np.nan, X.data.astype(dtype))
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


@dataclass(frozen=True, kw_only=True, eq=False)
class Reduction:
    """The map from a sparse matrix to its `kept` columns, beside components of the `merged` ones.

    Attributes:
        width: The matrix's number of columns. Those in neither list are not used.
        factors: What each merged column is multiplied by; empty if they are taken as they are.
        axes: Merged columns by components.
        variances: Of the merged columns, after the factors.
        rows: The fitted rows' merged columns, after the factors.
    """

    width: int
    kept: Ints
    merged: Ints
    factors: Floats
    axes: Floats
    variances: Floats
    rows: Sparse | None = None

    @property
    def names(self) -> list[str]:
        """The names of the columns that it gives."""
        return [f"x{f}" for f in self.kept] + [f"component{f}" for f in range(self.axes.shape[1])]

    def __call__(self, X: Sparse) -> Floats:
        return np.hstack([X[:, self.kept].toarray(), self.weighted(X) @ self.axes])

    def weighted(self, X: Sparse) -> Sparse:
        """Return the merged columns, as the components see them."""
        X = X[:, self.merged]
        if len(wrong := np.flatnonzero(~(np.abs(X.data) < 1e100))):
            row = int(np.searchsorted(X.indptr, wrong[0], "right")) - 1
            column = self.merged[X.indices[wrong[0]]]
            raise RowError(
                f"X has {X.data[wrong[0]]} in row", row, f"of the column 'x{column}'. Replace it."
            )
        if not len(self.factors):
            return X
        X.data = np.sign(X.data) * np.log1p(np.abs(X.data)) * self.factors[X.indices]
        return normalize(X, copy=False)


def fit_reduction(X: Sparse, *, weigh: bool) -> Reduction | None:
    """Learn the map, or return None if the matrix is no larger dense than its reduction."""
    count, width = X.shape
    most = max(_COMPONENTS, min(_SMALL_WIDTH, _SMALL_CELLS // count))
    if width <= most:
        return None
    sizes = np.bincount(X.indices, minlength=width)
    used = np.argsort(-sizes, kind="stable")[: np.clip(np.count_nonzero(sizes), 1, _MOST_COLUMNS)]
    n_full = np.count_nonzero(sizes > _FULL * count)
    n_kept = len(used) if len(used) <= most else n_full * (n_full <= _COMPONENTS)
    merged = np.sort(used[n_kept:])
    # The whole inverse document frequency suits words, but overrates rare categories and pixels.
    factors = np.sqrt(np.log(count / sizes[merged]) + 1) if weigh else np.empty(0)
    reduction = Reduction(
        width=width, kept=np.sort(used[:n_kept]), merged=merged, factors=factors,
        axes=np.empty((0, 0)), variances=np.empty(0),
    )  # fmt: skip
    if not len(merged):
        return reduction
    rows = (weighted := reduction.weighted(X))[:: 1 + count // _MOST_ROWS]
    _, strengths, axes = randomized_svd(rows, _COMPONENTS, n_iter=4, random_state=0)
    variances = np.maximum((rows**2).mean(axis=0) - rows.mean(axis=0) ** 2, 0.0)
    axes = np.ascontiguousarray(axes[strengths > 1e-6 * strengths[0]].T)
    return replace(reduction, axes=axes, variances=variances, rows=weighted)


def as_sparse(X: Floats | Sparse) -> Sparse:
    """Return float64 rows with one entry for each cell that is not 0. X itself is not changed."""
    rows = sparse.csr_array(X, dtype=np.float64, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows

"""Turns a sparse matrix into a few dense columns, without ever filling in its zeros.

Many columns are replaced by their leading singular directions, as in latent semantic analysis
(Deerwester et al., 1990). Before that, counts are damped, rare columns raised and rows made equally
long, or else the directions would follow the commonest words and the longest texts.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from metricprop._runtime.arrays import Floats, Ints, Sparse
from metricprop._runtime.errors import RowError

_COMPONENTS = 128  # 50 lose much on one-hot columns, and more than 150 gain nothing on words
_SMALL_WIDTH, _SMALL_CELLS = 1_024, 8_000_000  # the fit's own arrays are larger than such a table
_FULL = 0.9  # of the rows: such a column is a measurement among the counts or indicators
_MOST_COLUMNS, _MOST_ROWS = 100_000, 50_000  # the commonest, and a sample, give the directions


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

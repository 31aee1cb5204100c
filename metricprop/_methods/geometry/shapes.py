"""The built-in shapes."""

import warnings
from math import isqrt
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import laplacian
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from metricprop._runtime.checks import Count, NonNegative
from metricprop._runtime.threads import library_threads
from metricprop.interfaces import Coupling, Data, Floats, Shape, Sparse

_MOST_ENTRIES = 25_000_000  # a solver holds a dozen copies, and decomposes each matrix at each step
_STEPS = 100  # any shares on the simplex give a sound problem, so these need only be near the best


class _Weights(Shape):
    def operator(self, width: int) -> Sparse:
        places = np.arange(width)
        return sparse.csr_array((np.ones(width), (places, places * (width + 1))), (width, width**2))

    def project(self, weights: Floats) -> Floats:
        return np.maximum(weights, 0.0)

    def constraints(self, weights: Any, width: int) -> list[Any]:
        return [weights >= 0]


class _Matrices(Shape):
    def operator(self, width: int) -> Sparse:
        return sparse.eye_array(width**2, format="csr")

    def project(self, weights: Floats) -> Floats:
        from metricprop._methods.geometry.definite import symmetrize_and_test  # loads numba

        size = len(weights), isqrt(weights.shape[1]), isqrt(weights.shape[1])
        matrices, kept = np.empty(size), np.empty(len(weights), bool)
        symmetrize_and_test(np.require(weights, float, ["C", "W"]).reshape(size), matrices, kept)
        values, vectors = np.linalg.eigh(matrices[~kept])
        roots = vectors * np.sqrt(np.maximum(values, 0.0))[:, None]
        matrices[~kept] = roots @ roots.mT
        return matrices.reshape(weights.shape)


class Diagonal(_Weights):
    """Gives each row a weight for each coordinate. This is the default shape.

    Formula:
        D_i(x) = sum_f w_if (x_if - x_f)^2,   w_i >= 0
    """

    plain = True


class Global(_Weights):
    """Gives all rows the same weights: the baseline that shows what per-row metrics earn.

    Formula:
        D_i(x) = sum_f w_f (x_if - x_f)^2,   w >= 0
    """

    def mixing(self, data: Data, coupling: Coupling) -> Sparse:
        return sparse.csr_array(np.ones((len(data.X), 1)))


class Full(_Matrices):
    """Gives each row a whole matrix. It suits some thousands of rows of a few tens of coordinates.

    Formula:
        D_i(x) = (x_i - x)' M_i (x_i - x),   M_i positive semidefinite
    """

    def unsupported(self, data: Data) -> str | None:
        return _too_large(len(data.X), data.X.shape[1], "Use shape='anchored', or")


class GlobalFull(_Matrices):
    """Gives all rows the same whole matrix: the Mahalanobis metric of classical metric learning.

    Formula:
        D_i(x) = (x_i - x)' M (x_i - x),   M positive semidefinite
    """

    def mixing(self, data: Data, coupling: Coupling) -> Sparse:
        return sparse.csr_array(np.ones((len(data.X), 1)))

    def unsupported(self, data: Data) -> str | None:
        return _too_large(1, data.X.shape[1], "Use shape='global', or")


class Anchored(_Matrices):
    """Mixes each row's matrix from those of a few anchors (Wang, Kalousis and Woznica, 2012).

    The anchors u are centres of k-means. The shares z are found first and then fixed, so the
    problem does not grow with the rows. E is the graph's affinity, normalised by the degrees.

    Formula:
        M_i = sum_k z_ik M_k,   M_k positive semidefinite,   z_i on the simplex
        z minimises  sum_i |x_i - sum_k z_ik u_k|^2 + sum_ik z_ik |x_i - u_k|^2
                     + smoothness * sum over edges of E_ij |z_i - z_j|^2

    Attributes:
        n_anchors: How many matrices there are, at most.
        smoothness: How alike the shares of neighbours are held.
    """

    n_anchors: Count = 20
    smoothness: NonNegative = 3.0

    def mixing(self, data: Data, coupling: Coupling) -> Sparse:
        return anchor_shares(data, coupling.affinity, self.n_anchors, self.smoothness)

    def unsupported(self, data: Data) -> str | None:
        count, width = data.X.shape
        return _too_large(min(self.n_anchors, count), width, "Lower shape__n_anchors, or")


def _too_large(count: int, width: int, remedy: str) -> str | None:
    if count * width**2 <= _MOST_ENTRIES:
        return None
    return (
        f"{count:,} matrices of {width:,} coordinates have more than its limit of "
        f"{_MOST_ENTRIES:,} entries. {remedy} take fewer coordinates with basis='pca'"
    )


def anchor_shares(data: Data, affinity: Sparse, n_anchors: int, smoothness: float) -> Sparse:
    """Return the shares, rows by anchors, by accelerated projected gradients from the nearest."""
    X = data.X - data.X.mean(axis=0)
    clusters = KMeans(min(n_anchors, len(X)), n_init=1, random_state=data.seed)
    # Its sums depend on the number of threads. A cluster that ends empty is left out.
    with library_threads(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        used, home = np.unique(clusters.fit_predict(X), return_inverse=True)
    anchors, degrees = clusters.cluster_centers_[used], affinity.sum(axis=1)
    scales = sparse.diags_array(1 / np.sqrt(np.where(degrees > 0, degrees, 1.0)))
    roughness = smoothness * sparse.csr_array(laplacian(scales @ affinity @ scales))
    gram, linear = anchors @ anchors.T, cdist(X, anchors, "sqeuclidean") / 2 - X @ anchors.T
    curvature = np.linalg.norm(gram, 2) + 2 * roughness.diagonal().max() or 1.0
    shares = ahead = np.eye(len(anchors))[home]
    for step in range(_STEPS):
        moved = _onto_simplex(ahead - (ahead @ gram + linear + roughness @ ahead) / curvature)
        shares, ahead = moved, moved + step / (step + 3) * (moved - shares)
    return sparse.csr_array(shares[:, shares.any(axis=0)])


def _onto_simplex(rows: Floats) -> Floats:
    """Project each row: the threshold is the largest of the sorted prefixes' (Condat, 2016)."""
    sums = np.sort(rows, axis=1)[:, ::-1].cumsum(axis=1)
    thresholds = ((sums - 1) / np.arange(1, rows.shape[1] + 1)).max(axis=1, keepdims=True)
    return np.asarray(np.maximum(rows - thresholds, 0.0))

"""Rebuilds each point from a few anchors, smoothly along a graph."""

import warnings

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import laplacian
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from metricprop._runtime.threads import library_threads
from metricprop.interfaces import Data, Floats, Sparse

_STEPS = 100  # any shares on the simplex give a sound problem, so these need only be near the best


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

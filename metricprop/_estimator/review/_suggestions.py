"""The rows to label next: one from each k-means cluster, weighted by need (Zhdanov, 2019)."""

import warnings

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from metricprop._engine import FitResult
from metricprop._estimator.review._likeness import labels_around, stretch
from metricprop._methods.geometry.ties import equal_rows
from metricprop._runtime.arrays import Floats, Ints
from metricprop._runtime.threads import library_threads

_POWER = 3  # with less, the many fairly sure rows outweigh the few unsure ones
_POOL = 10_000  # of the neediest rows, beside the number asked for
_LLOYD_STEPS = 20


def suggestions(result: FitResult, chances: Floats, n: int) -> Ints:
    """Return up to `n` unlabelled rows, those that stand for the most need first."""
    if (seen := result.seen) is not None and n <= np.count_nonzero(
        result.y[np.setdiff1d(seen, result.removed)] < 0
    ):
        return seen[suggestions(result.of_seen_rows(), chances[seen], n)]
    rows = np.setdiff1d(np.flatnonzero(result.y < 0), result.removed)
    if not (n and len(rows)):
        return rows[:0]
    points = result.field.points * stretch(result.field.points)
    points, density = points[rows], labels_around(points, result.y >= 0, result.backend)[rows]
    second, first = np.sort(chances[rows], axis=1)[:, -2:].T
    # A row needs a label if two classes are close, or if its part of the table has none.
    need = np.maximum(1 - (first - second), 1 - density) ** _POWER + 1e-12
    _, distinct, copies = np.unique(equal_rows(points), return_index=True, return_counts=True)
    weights = need[distinct] * copies
    pool = np.argsort(-weights, kind="stable")[: _POOL + n]
    chosen = _one_from_each_cluster(points[distinct[pool]], weights[pool], min(n, len(pool)))
    # Copies come only when nothing else is left.
    ranked = np.concatenate([distinct[pool[chosen]], distinct[pool], np.argsort(-need)])
    return np.asarray(rows[pd.unique(ranked)[:n]])


def _one_from_each_cluster(points: Floats, weights: Floats, count: int) -> Ints:
    clusters = KMeans(count, n_init=1, max_iter=_LLOYD_STEPS, random_state=0)
    # Its sums depend on the number of threads. A cluster that ends empty does no harm.
    with library_threads(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        home = clusters.fit_predict(points, sample_weight=weights)
    squares = np.square(points - clusters.cluster_centers_[home]).sum(axis=1)
    spread = pd.Series(squares).groupby(home).transform("mean").to_numpy()
    merit = weights / (1 + squares / np.maximum(spread, np.finfo(float).tiny))
    order = np.lexsort((-merit, -np.bincount(home, weights)[home]))
    return np.asarray(order[np.sort(np.unique(home[order], return_index=True)[1])])

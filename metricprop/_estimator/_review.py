"""What a fit says of its rows: how novel they are, and which to label next.

A class with no label need not be far from the labelled rows. It shows as a part of the table in
which a random walk meets fewer labels than it does elsewhere. The distances here are not the
learned ones, which shrink the very columns in which such a class may differ.

A function that takes `new` answers for those rows or, if it is None, for the fitted ones.
"""

import warnings

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from metricprop._engine import FitResult
from metricprop._methods.geometry.bases import plain_scales
from metricprop._methods.geometry.ties import equal_rows, line_up, neighbors
from metricprop._methods.geometry.walks import label_density, mean_step, steps_to
from metricprop._runtime.threads import library_threads
from metricprop.interfaces import Backend, Floats, Ints, Mask, Queries

_NEIGHBORS = 10
_LABELS_PASSED = 10  # by a mean walk; 3 or 30 find a class nearly as well
_LEAST_DENSITY = 0.01  # about the accuracy of a walk
_NEAREST_LABELS = 3
_EVEN_VARIANCE = 0.5  # against the basis's 1: with more, useless columns hide a class
_POWER = 3  # with less, the many fairly sure rows outweigh the few unsure ones
_POOL = 10_000  # of the neediest rows, beside the number asked for
_LLOYD_STEPS = 20
_RANDOM = 10  # one suggestion in so many, so that rows of any confidence get some labels


def stretch(points: Floats) -> Floats:
    """Return scales that add to the basis's distances those of coordinates of equal range."""
    spans, variances = np.ptp(points, axis=0), points.var(axis=0)
    even = plain_scales(points) / np.where(spans > 0, spans, np.inf)
    even *= np.sqrt(_EVEN_VARIANCE * variances.sum() / (variances @ even**2 or 1.0))
    return np.asarray(np.hypot(1, even))


def novelty(result: FitResult, new: Queries | None) -> Floats:
    """Add the logs of how scarce labels are and how far, each counting once it is above usual."""
    scales, backend, known = stretch(result.field.points), result.backend, result.y >= 0
    points = result.field.points * scales
    density = labels_around(points, known, backend)
    index = backend.index(points[known])
    k = min(_NEAREST_LABELS, known.sum() - 1)
    squares = index.nearest(points, k, exclude=np.where(known, known.cumsum() - 1, -1))[1]
    distances = np.sqrt(squares).mean(axis=1)
    usual = np.median(distances[distances > 0]) if distances.any() else 1.0
    if new is not None:
        rows, asked = line_up(points, _NEIGHBORS), new.points * scales
        found, squares = backend.index(points[rows]).nearest(asked, min(_NEIGHBORS, len(rows)))
        density = mean_step(steps_to(rows[found], squares, len(points))) @ density
        distances = np.sqrt(index.nearest(asked, k)[1]).mean(axis=1)
    scarcity = 1 / (density + _LEAST_DENSITY)
    return np.asarray(np.log(np.hypot(1, scarcity) * np.hypot(1, distances / usual)))


def labels_around(points: Floats, known: Mask, backend: Backend) -> Floats:
    """Return the density of labels on the walks from each row."""
    if not known.any():
        return np.zeros(len(points))
    steps = steps_to(*neighbors(points, _NEIGHBORS, backend), len(points))
    return label_density(steps, known[:, None], _LABELS_PASSED, backend)[:, 0]


def nearest_of_class(result: FitResult, new: Queries | None, classes: Ints) -> Ints:
    """Return each row's nearest other labelled row of a class, or -1. Class -1 asks for none."""
    queries = new or result.field.as_queries(result.backend)
    nearest = np.full(len(classes), -1)
    for label in np.unique(classes[classes >= 0]):
        members = np.setdiff1d(np.flatnonzero(result.y == label), result.removed)
        if not len(members):
            continue
        rows = np.flatnonzero(classes == label)
        own = np.full(len(rows), -1)
        if new is None:
            own = np.where(np.isin(rows, members), np.searchsorted(members, rows), -1)
        field = result.field.take(members)
        found, squares = field.nearest(queries.take(rows), 1, "symmetric", exclude=own)
        nearest[rows] = np.where(np.isfinite(squares[:, 0]), members[found[:, 0]], -1)
    return nearest


def suggestions(result: FitResult, chances: Floats, n: int) -> Ints:
    """Return up to `n` unlabelled rows, those that stand for the most need first."""
    seen = result.seen
    if seen is not None and n <= np.sum(result.y[np.setdiff1d(seen, result.removed)] < 0):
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
    count = min(n - n // _RANDOM, len(pool))
    chosen = _one_from_each_cluster(points[distinct[pool]], weights[pool], count)
    # Copies come only when nothing else is left.
    ranked = np.concatenate([distinct[pool[chosen]], distinct[pool], np.argsort(-need)])
    best = pd.unique(ranked)[: min(n - n // _RANDOM, len(distinct))]
    # Seeded by the number of labels, so that each round draws anew.
    drawn = np.random.default_rng(len(result.y) - len(rows)).permutation(distinct)
    return np.asarray(rows[pd.unique(np.r_[best, drawn, ranked])[:n]])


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

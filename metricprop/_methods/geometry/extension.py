"""How rows without a metric borrow their neighbours': new rows, and those whose weights are 0."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from metricprop._methods.geometry.ties import FEW_QUERIES, kept_index, line_up
from metricprop._runtime.arrays import Floats, Ints, Sparse, batches
from metricprop._runtime.errors import InputError, warn
from metricprop.interfaces import Backend, Coupling, Data

_ROUNDING = 1e-18  # of a squared distance: a projection's last digits vary with the processor
_DEGENERATE = 1e-3  # a squared distance across all the data, where the losses ask for about 1
_SHEPARD = 0.05  # of the last neighbour's squared distance: within it, inverse distances rule
_NEIGHBORS = 5  # as many as vote in the papers


def borrowed(
    field: Any, points: Floats, backend: Backend, affinity: Sparse | None
) -> Iterator[Sparse]:
    """Yield new points' shares in a field's, by its `extension`, a batch of rows at a time."""
    if (rule := field.extension).precomputed:
        yield _given_shares(affinity)
        return
    for batch in batches(len(points), points.shape[1] + rule.n_neighbors):
        yield _gaussian_shares(field, points[batch], backend)


def _given_shares(affinity: Sparse | None) -> Sparse:
    if affinity is None:
        raise InputError(
            "With the graph 'precomputed', new rows get their metrics from their own edges. "
            "Pass affinity=, new rows by fitted rows."
        )
    shares = sparse.csr_array(affinity, copy=True)
    shares.eliminate_zeros()
    # A new point with no edges at all takes the mean.
    alone = sparse.csr_array((np.diff(shares.indptr) == 0)[:, None])
    shares = shares + alone @ sparse.csr_array(np.ones((1, shares.shape[1])))
    shares.data /= np.repeat(shares.sum(axis=1), np.diff(shares.indptr))
    return shares


def _nearest(field: Any, points: Floats, k: int, backend: Backend) -> tuple[Ints, Floats]:
    rule, fitted = field.extension, field.points
    if len(points) <= FEW_QUERIES and k < len(fitted):  # without a tie, no row need be copied
        weights = np.broadcast_to(np.square(rule.stretch), points.shape)
        index = kept_index(field, fitted, backend)
        found, distances = index.nearest(points, k + 1, weights=weights)
        if (np.diff(distances) > _ROUNDING**0.5 * distances[:, 1:]).all():
            return found[:, :k], distances[:, :k]
    fitted, points = fitted * rule.stretch, points * rule.stretch
    rows = line_up(fitted, k) if rule.draws_ties else np.arange(len(fitted))
    found, distances = backend.index(fitted[rows]).nearest(points, k)
    return rows[found], distances


def _gaussian_shares(field: Any, points: Floats, backend: Backend) -> Sparse:
    rule, tiny = field.extension, np.finfo(float).tiny
    k, scales = min(rule.n_neighbors + rule.continuous, len(field.points)), rule.scales
    found, distances = _nearest(field, points, k, backend)
    factors, first = np.ones(found.shape), np.eye(1, k)
    if rule.continuous:
        ratios = (distances + tiny) / (distances[:, -1:] + tiny)
        tapers = np.maximum(1 - ratios**4 * (k > rule.n_neighbors), 1e-12)
        factors = tapers * (1 + _SHEPARD / (ratios + 1e-100))
        first = factors / factors.sum(axis=1, keepdims=True)
    if scales is None:
        widths = np.maximum(distances.mean(axis=1, keepdims=True), tiny)
    else:
        widths = np.vecdot(scales[found], first)[:, None] * scales[found]
    logits = np.log(factors) - distances / widths
    # A fitted point keeps its own metric when it is asked about again.
    same = distances <= _ROUNDING * distances[:, -1:]
    logits[same[:, :1] & ~same] = -np.inf
    entries = softmax(logits, axis=1).ravel(), found.ravel(), k * np.arange(len(points) + 1)
    return sparse.csr_array(entries, (len(points), len(field.points)))


def repaired(
    diagonals: Floats, data: Data, coupling: Coupling, *, constrained: bool, shared: bool = False
) -> Sparse | None:
    """Return each row's shares in the rows' metrics, or None if they are a prior of 0, unchanged.

    A row with no weights would be everyone's nearest neighbour, so it takes its neighbours' mean.
    """
    if len(coupling.stranded) and not shared:
        warn(
            f"{len(coupling.stranded)} rows have no path in the graph to a labelled row, so they "
            "keep the prior metric. Label some of them, or raise graph__n_neighbors."
        )
    X = data.X
    zero = np.einsum("if,f->i", diagonals, np.ptp(X, axis=0) ** 2) < _DEGENERATE
    if zero.all():  # in a small unit, even large weights give small distances
        zero = diagonals.max(axis=1) <= _DEGENERATE * np.max(coupling.regularizer.prior)
    if zero.all() and not constrained:
        warn("No constraint lifted a weight from its prior of 0, so the metric is Euclidean.")
        return None
    if zero.all():
        raise InputError(
            "All the weights fell to 0, so that every distance is 0. Most likely the loss pulls "
            "rows together and pushes none apart, or has its sign reversed. Give it a term that "
            "keeps unlike rows apart, raise graph__ridge and graph__prior, or weaken any "
            "metric_penalty."
        )
    sound, shares = np.flatnonzero(~zero), sparse.diags_array(1.0 * ~zero, format="csr")
    if zero.any():
        k = min(_NEIGHBORS, len(sound))
        nearest, _ = data.backend.index(X[sound]).nearest(X[zero], k)
        places = np.repeat(np.flatnonzero(zero), k), sound[nearest.ravel()]
        shares += sparse.csr_array((np.full(nearest.size, 1 / k), places), shares.shape)
    return shares

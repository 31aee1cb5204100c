"""How new points borrow the metrics of fitted ones."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import softmax

from metricprop._methods.geometry.ties import FEW_QUERIES, line_up
from metricprop._runtime.blocks import batches
from metricprop._runtime.errors import InputError
from metricprop.interfaces import Backend, Extension, Floats, Ints, Sparse

_ROUNDING = 1e-18  # of a squared distance: a projection's last digits vary with the processor


def borrowed(
    rule: Extension, fitted: Floats, points: Floats, backend: Backend, affinity: Sparse | None
) -> Iterator[Sparse]:
    """Yield the new points' shares in the fitted ones, a batch of rows at a time."""
    if rule.precomputed:
        yield _given_shares(affinity)
        return
    for batch in batches(len(points), points.shape[1] + rule.n_neighbors):
        yield _gaussian_shares(rule, fitted, points[batch], backend)


def of_rows(rule: Extension, rows: Ints) -> Extension:
    """Return the rule for some of the fitted points."""
    return replace(rule, scales=None if rule.scales is None else rule.scales[rows])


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


def _nearest(
    rule: Extension, fitted: Floats, points: Floats, k: int, backend: Backend
) -> tuple[Ints, Floats]:
    if len(points) <= FEW_QUERIES and k < len(fitted):  # without a tie, no row need be copied
        weights = np.broadcast_to(np.square(rule.stretch), points.shape)
        found, distances = backend.index(fitted).nearest(points, k + 1, weights=weights)
        if (np.diff(distances) > _ROUNDING**0.5 * distances[:, 1:]).all():
            return found[:, :k], distances[:, :k]
    fitted, points = fitted * rule.stretch, points * rule.stretch
    rows = line_up(fitted, k) if rule.draws_ties else np.arange(len(fitted))
    found, distances = backend.index(fitted[rows]).nearest(points, k)
    return rows[found], distances


def _gaussian_shares(rule: Extension, fitted: Floats, points: Floats, backend: Backend) -> Sparse:
    k, scales = min(rule.n_neighbors, len(fitted)), rule.scales
    found, distances = _nearest(rule, fitted, points, k, backend)
    if scales is None:
        widths = np.maximum(distances.mean(axis=1, keepdims=True), np.finfo(float).tiny)
    else:
        widths = scales[found[:, :1]] * scales[found]
    logits = -distances / widths
    # A fitted point keeps its own metric when it is asked about again.
    same = distances <= _ROUNDING * distances[:, -1:]
    logits[same[:, :1] & ~same] = -np.inf
    return sparse.csr_array(
        (softmax(logits, axis=1).ravel(), found.ravel(), k * np.arange(len(points) + 1)),
        (len(points), len(fitted)),
    )

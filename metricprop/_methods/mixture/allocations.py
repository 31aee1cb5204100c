"""Shares ISMETS's rows among its bases, in blocks, keeping only what the next sweep needs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import entr, softmax

from metricprop._runtime.arrays import Floats, Ints, Mask
from metricprop._runtime.blocks import blocks

_NUMBERS_PER_BLOCK = 1 << 18  # 2 MB, which stays in the cache between the steps of a sweep


@dataclass(frozen=True, kw_only=True, eq=False)
class Allocations:
    """The statistics of q(centre, basis).

    Attributes:
        mixture: Rows by bases.
        scatter: For each basis, the expected sum of e e' over the gaps from rows to centres.
        entropy: The entropy, less that of choosing each row's centre uniformly.
    """

    mixture: Floats
    scatter: Floats
    entropy: float


def spread_evenly(X: Floats, centres: Ints | None, pooled: bool, mixture: Floats) -> Allocations:
    """Keep the mixture, and give a row's centres (all other rows, if None) equal shares."""
    entropy, (count, width) = float(entr(mixture).sum()), X.shape
    if centres is None:
        X = X - X.mean(axis=0)
        total = X.T @ X / count
        scatter = np.stack([X.T * shares @ X + shares.sum() * total for shares in mixture.T])
        return Allocations(mixture=mixture, scatter=scatter * count / (count - 1), entropy=entropy)
    packed = np.zeros((mixture.shape[1], width * (width + 1) // 2))
    for rows, products, present in _outer_products(X, centres, pooled):
        packed += mixture[rows].T @ (products.sum(axis=1) / present.sum(axis=0)).T
    return Allocations(mixture=mixture, scatter=_unpacked(packed, width), entropy=entropy)


def allocate(
    X: Floats, centres: Ints | None, pooled: bool, bases: Floats, logits: Floats
) -> Allocations:
    """Share each row in proportion to `exp(logits - e' basis e / 2)` over bases and centres."""
    if centres is None:
        return spread_evenly(X, None, pooled, softmax(logits + _all_centres(X, bases), axis=1))
    upper = np.triu_indices(X.shape[1])
    forms = bases[:, *upper] * np.where(upper[0] == upper[1], -0.5, -1.0)
    mixture, packed, entropy = np.empty(logits.shape), np.zeros(forms.shape), 0.0
    for rows, products, present in _outer_products(X, centres, pooled):
        # Rows are the last axis throughout, so that every reduction is over whole vectors.
        flat = products.reshape(len(products), -1)
        scores = (forms @ flat).reshape(len(bases), *present.shape)
        scores += logits[rows].T[:, None]
        if not present.all():
            scores[:, ~present] = -1e300
        scores -= scores.max(axis=(0, 1))
        shares = np.exp(scores)
        totals = shares.sum(axis=(0, 1))
        shares /= totals
        entropy += np.log(totals / present.sum(axis=0)).sum() - np.einsum("kin,kin", shares, scores)
        mixture[rows] = shares.sum(axis=1).T
        packed += shares.reshape(len(bases), -1) @ flat.T
    return Allocations(mixture=mixture, scatter=_unpacked(packed, X.shape[1]), entropy=entropy)


def _outer_products(X: Floats, centres: Ints, pooled: bool) -> Iterator[tuple[Ints, Floats, Mask]]:
    """Yield rows, the upper triangle of e e' by (entry, centre, row), and which centres exist.

    Pooled rows have one centre, which holds the sum over all their neighbours.
    """
    count, width = X.shape
    upper, columns = np.triu_indices(width), np.ascontiguousarray(X.T)
    size = width * (width + centres.shape[1]) if pooled else len(upper[0]) * centres.shape[1]
    for rows in blocks(count, size, max(8 * size, _NUMBERS_PER_BLOCK)):
        if pooled:
            gaps = X[rows, None] - X[centres[rows]]
            products = (gaps.transpose(0, 2, 1) @ gaps)[:, *upper].T[:, None]
            yield rows, products, np.ones(products.shape[1:], bool)
            continue
        present = centres[rows].T >= 0
        gaps = (columns.take(rows[None], axis=1) - columns.take(centres[rows].T, axis=1)) * present
        products, done = np.empty((len(upper[0]), *present.shape)), 0
        for f in range(width):
            np.multiply(gaps[f], gaps[f:], out=products[done : done + width - f])
            done += width - f
        yield rows, products, present


def _unpacked(packed: Floats, width: int) -> Floats:
    matrices, (row, column) = np.empty((len(packed), width, width)), np.triu_indices(width)
    matrices[:, row, column] = matrices[:, column, row] = packed
    return matrices


def _all_centres(X: Floats, bases: Floats) -> Floats:
    """Return `log sum_i exp(-e' basis e / 2)` over all other rows i, by row and basis."""
    sums = np.empty((len(X), len(bases)))
    for k, factor in enumerate(np.linalg.cholesky(bases)):
        points = (X - X.mean(axis=0)) @ factor
        halves = np.einsum("if,if->i", points, points) / 2
        for rows in blocks(len(X), len(X), _NUMBERS_PER_BLOCK):
            scores = points[rows] @ points.T - halves
            scores[rows - rows[0], rows] = -np.inf
            tops = scores.max(axis=1)  # by hand, as scipy's logsumexp is several times slower
            scores -= tops[:, None]
            sums[rows, k] = np.log(np.exp(scores, out=scores).sum(axis=1)) + tops - halves[rows]
    return sums

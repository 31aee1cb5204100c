"""Conjugate gradients, and the aggregation multigrid that preconditions them on a graph.

The steps run on many columns at once and show their curvature, which SciPy's hide. On each level
of the multigrid, every row joins its most strongly coupled neighbour. A cluster that hangs on faint
edges so becomes one row before it joins anything else, and a coarse step moves it whole.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from metricprop._runtime.arrays import Floats, Sparse

Map = Callable[[Floats], Floats]

_MOST_STEPS = 5_000  # enough for a condition number of about 100,000
_UNMET = 1e-12  # a random vector has so little along a given one about once in a billion draws
_ROUNDING = 1e-15  # of a sum, against its terms


def conjugate_gradients(product: Map, b: Floats, precondition: Map) -> Iterator[tuple[Floats, ...]]:
    """Yield x, `b - product(x)`, the curvature along the last step, and the error that remains.

    That is the residual's preconditioned squared norm, as a share of the first.
    """
    x, residual, direction = np.zeros(b.shape), b, precondition(b)
    size = first = np.einsum("if,if->f", b, direction)
    while True:
        image = product(direction)
        curvature = np.einsum("if,if->f", direction, image)
        length = _ratio(size, curvature)
        x, residual = x + length * direction, residual - length * image
        scaled = precondition(residual)
        last, size = size, np.einsum("if,if->f", residual, scaled)
        yield x, residual, curvature, _ratio(size, first)
        direction = scaled + _ratio(size, last) * direction


def is_definite(A: Sparse) -> bool | None:
    """Say whether a symmetric matrix is positive definite, or None if that stays open.

    Until a step meets negative curvature, no part of the residual that lies along an eigenvector
    with an eigenvalue of 0 or less can shrink. So if a random one vanishes, there is none.
    """
    b = np.random.default_rng(0).normal(size=(A.shape[0], 1))
    for _, residual, curvature, _ in islice(conjugate_gradients(A.dot, b, np.array), _MOST_STEPS):
        if curvature[0] < 0:
            return False
        if np.abs(residual).max() < _UNMET:
            return True
    return None


def _ratio(above: Floats, below: Floats) -> Floats:
    return above / np.where(below > 0, below, np.inf)


class Level(NamedTuple):
    """Q, its diagonal kept above rounding, and what sums over the next level's rows, if any."""

    Q: Sparse
    diagonal: Floats
    restriction: Sparse | None


def levels(Q: Sparse) -> list[Level]:
    """Coarsen until no edge is left."""
    found, terms = [], Q.diagonal()
    while True:
        R = _aggregates(Q)
        found.append(Level(Q, np.maximum(Q.diagonal(), 0.0) + _ROUNDING * terms, R))
        if R is None:
            return found
        Q, terms = sparse.csr_array(R @ Q @ R.T), R @ terms


def _aggregates(Q: Sparse) -> Sparse | None:
    edges = sparse.csr_array(sparse.diags_array(Q.diagonal()) - Q).maximum(0)
    edges.eliminate_zeros()
    if not edges.nnz:
        return None
    rows = np.arange(Q.shape[0])
    owners = np.repeat(rows, np.diff(edges.indptr))
    strongest = np.lexsort((-edges.data, owners))[edges.indptr[np.unique(owners)]]
    joins = edges.data[strongest], (owners[strongest], edges.indices[strongest])
    _, labels = connected_components(sparse.csr_array(joins, Q.shape), directed=False)
    return sparse.csr_array((np.ones(len(rows)), (labels, rows)))

"""Ever coarser versions of a graph's matrix, on which smooth errors are corrected at once.

On each level every row joins its most strongly coupled neighbour. A cluster that hangs on faint
edges so becomes one row before it joins anything else, and a coarse step moves it whole.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from metricprop._runtime.arrays import Floats, Sparse

_ROUNDING = 1e-15  # of a sum, against its terms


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

"""The graph of nearest neighbours as clustering tools need it: symmetric and connected."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import sort_graph_by_row_values

from metricprop._runtime.arrays import Floats, Ints, Sparse
from metricprop.interfaces import Backend, MetricField

_LEAST = 1e-100  # for equal rows, since a sparse matrix reads 0 as no edge; its inverse is finite


def undirected_graph(field: MetricField, backend: Backend, found: Ints, lengths: Floats) -> Sparse:
    """Keep each edge that either end asks for, and join the components by Boruvka's method."""
    count = len(found)
    graph = _edges(
        np.repeat(np.arange(count), found.shape[1]), found.ravel(), lengths.ravel(), count
    )
    while (component := connected_components(graph, directed=False)[1]).any():
        nearest, squares = _nearest_outside(field, backend, component)
        order = np.argsort(squares, kind="stable")
        rows = order[np.unique(component[order], return_index=True)[1]]
        graph = graph.maximum(_edges(rows, nearest[rows], np.sqrt(squares[rows]), count))
    return sort_graph_by_row_values(graph, warn_when_not_sorted=False)


def _edges(rows: Ints, others: Ints, lengths: Floats, count: int) -> Sparse:
    directed = sparse.csr_matrix((np.maximum(lengths, _LEAST), (rows, others)), (count, count))
    return directed.maximum(directed.T)


def _nearest_outside(field: MetricField, backend: Backend, component: Ints) -> tuple[Ints, Floats]:
    """Two components' numbers differ in some bit, so two searches for each bit miss nothing."""
    nearest, squares = np.zeros(len(component), np.intp), np.full(len(component), np.inf)
    for bit in range(int(component.max()).bit_length()):
        sides = [np.flatnonzero(component >> bit & 1 == value) for value in (0, 1)]
        for rows, others in (sides, sides[::-1]):
            queries = field.take(rows).as_queries(backend)
            found, new = field.take(others).nearest(queries, 1, "symmetric")
            nearest[rows] = np.where(new[:, 0] < squares[rows], others[found[:, 0]], nearest[rows])
            squares[rows] = np.minimum(new[:, 0], squares[rows])
    return nearest, squares

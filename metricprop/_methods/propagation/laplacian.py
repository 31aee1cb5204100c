"""A graph Laplacian as an electrical network, whose flows bound `r' Q^+ r` without a factor."""

from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from metricprop._methods.propagation.multigrid import Level, conjugate_gradients, levels
from metricprop._runtime.arrays import Floats, Sparse

_ROUNDING = 1e-12  # of a sum over some thousands of edges
_FLOW_STEPS = 40  # then the tree's edges carry little more than the others
_STEPS_PER_LOOK, _MOST_STEPS = 10, 100  # a look costs about three steps


def is_laplacian(Q: Sparse, null: Floats) -> bool:
    """Say whether no entry off the diagonal is positive, and Q maps a positive vector to 0."""
    diagonal = Q.diagonal()
    signs = np.count_nonzero(Q.data > 0) == np.count_nonzero(diagonal > 0) and (null > 0).all()
    return bool(signs and (np.abs(Q @ null) <= _ROUNDING * diagonal * null).all())


class Laplacian:
    """`w' Q w` as the sum over edges of `conductance * (w_i / null_i - w_j / null_j)^2`.

    Differences keep their digits where weights are huge and all but equal.

    Attributes:
        component: The connected component of each row.
        null: On each component, the vector that Q maps to 0.
        incidence: Edges by rows: 1 at an edge's first row, and -1 at its last.
    """

    def __init__(self, Q: Sparse, null: Floats) -> None:
        edges = sparse.coo_array(-sparse.triu(Q, 1))
        edges.eliminate_zeros()
        edges.data *= null[edges.row] * null[edges.col]
        rows = sparse.eye_array(len(null), format="csr")
        self.incidence = rows[edges.row] - rows[edges.col]
        self._edges, self._conductances = edges, edges.data[:, None]
        self.component, self.null = csgraph.connected_components(edges, directed=False)[1], null

    def value(self, weights: Floats) -> float:
        """Return `tr(W' Q W)`."""
        return float(self._power(weights / self.null[:, None]).sum())

    def product(self, weights: Floats) -> Floats:
        """Return `Q W`."""
        return self._outflow(weights / self.null[:, None]) / self.null[:, None]

    def energy(self, demands: Floats) -> Floats:
        """Return an upper bound on `r' Q^+ r` for each column r, which must be in Q's range.

        By Thomson's principle, any flow that meets the demands has at least that energy. This one
        comes from conjugate gradients, and what they leave goes along a maximum spanning tree.
        """
        demands = demands * self.null[:, None]
        steps = conjugate_gradients(self._levels[0].Q.dot, demands, self._precondition)
        best = self._tree_energy(demands)
        for voltages, *_ in islice(steps, _STEPS_PER_LOOK, _MOST_STEPS, _STEPS_PER_LOOK):
            met, left = self._power(voltages), self._tree_energy(demands - self._outflow(voltages))
            best = np.minimum(best, (np.sqrt(met) + np.sqrt(left)) ** 2)
            if best.sum() <= 2 * met.sum():
                break
        return best

    def flow(self, demands: Floats) -> Floats:
        """Return a flow, edges by columns, that meets demands in Q's range. `null` must be 1.

        It is all but the electrical one, and the rest goes along a maximum spanning tree.
        """
        steps = conjugate_gradients(self._levels[0].Q.dot, demands, self._precondition)
        voltages = next(islice(steps, _FLOW_STEPS, None))[0]
        flow = self._conductances * (self.incidence @ voltages)
        order, subtrees, upward = self._tree
        unmet = demands - self.incidence.T @ flow
        return np.asarray(flow + upward @ subtrees.solve(unmet[order]))

    def uncertainty(self, weights: Floats) -> float:
        """Return how far rounding may move the value, beyond its own last digits."""
        null = self.null[:, None]
        blur = np.finfo(float).eps * np.abs(weights / null) * (null != 1)
        noise = float((self._conductances * (abs(self.incidence) @ blur) ** 2).sum())
        return noise + 2 * float(np.sqrt(noise * self.value(weights)))

    def _precondition(self, residual: Floats, depth: int = 0) -> Floats:
        """Add up a Jacobi step on every level (Bramble, Pasciak and Xu, 1990)."""
        Q, diagonal, R = self._levels[depth]
        if R is None:
            return np.zeros(residual.shape)
        own = residual / np.where(np.diff(Q.indptr) > 1, diagonal, np.inf)[:, None]
        return np.asarray(own + R.T @ self._precondition(R @ residual, depth + 1))

    @cached_property
    def _levels(self) -> list[Level]:
        return levels(sparse.csr_array(self.incidence.T @ (self.incidence * self._conductances)))

    def _power(self, voltages: Floats) -> Floats:
        drops = self.incidence @ voltages
        return np.asarray(np.einsum("ef,ef->f", drops, drops * self._conductances))

    def _outflow(self, voltages: Floats) -> Floats:
        return np.asarray(self.incidence.T @ (self._conductances * (self.incidence @ voltages)))

    def _tree_energy(self, demands: Floats) -> Floats:
        order, subtrees, upward = self._tree
        resistances = (1 / self._edges.data) @ abs(upward)
        return np.asarray(np.einsum("i,if->f", resistances, subtrees.solve(demands[order]) ** 2))

    @cached_property
    def _tree(self) -> tuple[Any, Any, Sparse]:
        """The rows from leaves to roots, what sums their subtrees, and each one's edge upwards."""
        # A matrix, unlike an array, narrows its indices to the 32 bits that SciPy 1.15 needs here.
        lengths = sparse.csr_matrix((1 / self._edges.data, self._edges.coords), self._edges.shape)
        tree = sparse.csr_array(csgraph.minimum_spanning_tree(lengths))
        roots = np.unique(self.component, return_index=True)[1]
        depths, parents, _ = csgraph.dijkstra(
            tree, False, roots, return_predecessors=True, unweighted=True, min_only=True
        )
        order, children = np.argsort(-depths, kind="stable"), np.flatnonzero(parents >= 0)
        up = sparse.csr_array((np.ones(len(children)), (parents[children], children)), tree.shape)
        sums = (sparse.eye_array(len(order), format="csr") - up)[order][:, order]
        edges, signs = self._edges, self.incidence.tocoo()
        others = (edges.row + edges.col)[signs.row] - signs.col
        signs.data = signs.data * (parents[signs.col] == others)
        factor = sparse.linalg.splu(sums.tocsc(), permc_spec="NATURAL", diag_pivot_thresh=0)
        upward = signs.tocsc()[:, order]
        upward.eliminate_zeros()
        return order, factor, upward

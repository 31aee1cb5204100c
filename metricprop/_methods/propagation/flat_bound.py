"""How far `tr(W' Q W) + sum(force * W)` is above its minimum over W >= 0, with no ridge.

With g its gradient, and any p >= 0 for which each column of g - p is in the range of Q, that is
at most `sum(p * W) + tr((g - p)' Q^+ (g - p)) / 4`. The p are the multipliers of W >= 0. A graph
Laplacian is taken as an electrical network, whose flows bound the last term without a factor.
"""

from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from metricprop._methods.propagation.multigrid import Level, conjugate_gradients, levels
from metricprop._runtime.arrays import Floats, Mask, Sparse

_SUM_ROUNDING = 1e-12  # of a sum over some thousands of edges
_FLOW_STEPS = 40  # then the tree's edges carry little more than the others
_STEPS_PER_LOOK, _MOST_STEPS = 10, 100  # a look costs about three steps
_ROUNDING = 1e-13  # a pivot or a value this small, against its terms, may be 0


def is_laplacian(Q: Sparse, null: Floats) -> bool:
    """Say whether no entry off the diagonal is positive, and Q maps a positive vector to 0."""
    diagonal = Q.diagonal()
    signs = np.count_nonzero(Q.data > 0) == np.count_nonzero(diagonal > 0) and (null > 0).all()
    return bool(signs and (np.abs(Q @ null) <= _SUM_ROUNDING * diagonal * null).all())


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


class Factored:
    """Q with one row of each singular component grounded, which must leave it definite.

    Attributes:
        component: The connected component of each row.
        null: On each component, the vector that Q maps to 0, or zeros if there is none.
    """

    def __init__(self, Q: Sparse) -> None:
        self._Q, count = Q, Q.shape[0]
        self.component = csgraph.connected_components(Q != 0, directed=False)[1]
        strongest = np.argsort(-Q.diagonal(), kind="stable")
        grounded = np.zeros(count, bool)
        grounded[strongest[np.unique(self.component[strongest], return_index=True)[1]]] = True
        self._factor: Any
        self._ground(grounded)
        self.null = grounded * 1.0
        if self._factor is None:
            return
        self.null[~grounded] = -self._factor.solve((Q @ self.null)[~grounded])
        value = np.bincount(self.component, self.null * (Q @ self.null))
        terms = np.bincount(self.component, np.abs(self.null) * (abs(Q) @ np.abs(self.null)))
        regular = (np.abs(value) > _ROUNDING * terms)[self.component]
        self.null[regular] = 0.0
        if regular.any():
            self._ground(grounded & ~regular)
        if self.null.min() < 0:
            self._factor = None

    def value(self, weights: Floats) -> float:
        """Return `tr(W' Q W)`."""
        return float((weights * self.product(weights)).sum())

    def product(self, weights: Floats) -> Floats:
        """Return `Q W`."""
        return np.asarray(self._Q @ weights)

    def energy(self, demands: Floats) -> Floats:
        """Return `r' Q^+ r` for each column r in Q's range, or infinity if there is no factor."""
        if self._factor is None:
            return np.full(demands.shape[1], np.inf)
        inner = demands[self._inner]
        # Doubled, since the least pivots have few digits.
        return np.asarray(2 * np.einsum("if,if->f", inner, self._factor.solve(inner)))

    def uncertainty(self, weights: Floats) -> float:
        """Return how far rounding may move the value, beyond its own last digits."""
        return float(np.finfo(float).eps * (weights * (abs(self._Q) @ weights)).sum())

    def _ground(self, grounded: Mask) -> None:
        """Factor the other rows without pivoting, so that positive pivots prove them definite."""
        self._inner, self._factor = ~grounded, None
        inner = self._Q[self._inner][:, self._inner].tocsc()
        with suppress(RuntimeError):  # a pivot is 0
            factor = sparse.linalg.splu(inner, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
            pivots = factor.U.diagonal()[factor.perm_c]
            symmetric = np.array_equal(factor.perm_r, factor.perm_c)
            if symmetric and (pivots > _ROUNDING * np.abs(inner.diagonal())).all():
                self._factor = factor


Form = Laplacian | Factored


def null_space(form: Form) -> Sparse:
    """Return the vectors that Q maps to 0: rows by components."""
    return sparse.csr_array((form.null, form.component, np.arange(len(form.null) + 1)))


def deficits(form: Form, force: Floats) -> Floats:
    """Return, by component and coordinate, the pull that would raise all weights for ever."""
    return np.asarray(np.maximum(-null_space(form).T @ force, 0.0))


def flat_bound(form: Form, weights: Floats, force: Floats, curvature: Floats) -> float:
    """Return the bound, for the better in each column of two choices of p."""
    if deficits(form, force).any():
        return np.inf
    null, gradient = null_space(form), 2 * form.product(weights) + force
    # A weight that its own step would take below 0 leans on its bound with what is left.
    demands = np.minimum(gradient, 2 * curvature * weights)
    leaning, excess = gradient - demands, null.T @ demands

    # The demands must sum to 0. Those that lean can take up any deficit, and a surplus too.
    rising = np.where(excess[form.component] > 0, np.maximum(demands, 0.0), leaning)
    lean = np.where((null.T @ leaning)[form.component] > 0, leaning, rising)
    totals = [null.T @ shape for shape in (rising, lean)]
    moves = [
        shape * (excess / np.where(total > 0, total, np.inf))[form.component]
        for shape, total in zip((rising, lean), totals, strict=True)
    ]
    costs = np.concatenate([(np.maximum(leaning + move, 0.0) * weights).sum(0) for move in moves])
    costs += form.energy(np.hstack([demands - move for move in moves])) / 4
    return float(costs.reshape(2, -1).min(axis=0).sum()) + form.uncertainty(weights)

"""The margin problem in cvxpy, from a raw table and the manual's formulas. No distances may tie."""

from itertools import product

import cvxpy as cp
import numpy as np

PENALTIES = {
    "hinge": cp.pos,
    "squared-hinge": lambda z: cp.square(cp.pos(z)),
    "huber-hinge": lambda z: cp.huber(cp.pos(z), 0.5),
    "squared": cp.square,
    "logistic": cp.logistic,
}


class Formulas:
    def __init__(self, X, y, weights=None):
        self.X, self.y, self.labeled = X, y, np.flatnonzero(y >= 0)
        self.weights = np.ones(len(X)) if weights is None else weights
        self.delta = (X[:, None] - X) ** 2
        self.lengths = self.delta.sum(axis=2) + np.diag(np.full(len(X), np.inf))
        self.W, self.margins = cp.Variable(X.shape, nonneg=True), cp.Variable(len(X))

    def distance(self, i, j):
        i, j = np.array(i), np.array(j)
        return cp.sum(cp.multiply(self.W[i], self.delta[i, j]), axis=1)

    def roughness(self, scheme, n_neighbors=10, bandwidth="mean"):
        W, nearest = self.W, np.argsort(self.lengths, axis=1)[:, :n_neighbors]
        lengths = np.take_along_axis(self.lengths, nearest, axis=1)
        local = np.sqrt(np.maximum(lengths[:, 6], np.median(lengths[:, 6]) / 100))
        widths = lengths.mean() if bandwidth == "mean" else local[:, None] * local[nearest]
        G = np.zeros_like(self.lengths)
        np.put_along_axis(G, nearest, np.exp(-np.minimum(lengths / widths, 30)), axis=1)
        G = np.maximum(G, G.T)
        E = G / np.sqrt(np.outer(G.sum(axis=1), G.sum(axis=1)))
        i, j = np.nonzero(np.triu(G))
        if scheme == "pairwise":
            return cp.sum_squares(cp.multiply(np.sqrt(E[i, j])[:, None], W[i] - W[j]))
        if scheme == "network-lasso":
            return E[i, j] @ cp.norm(W[i] - W[j], 2, axis=1)
        if scheme == "iterated":
            return cp.sum_squares((np.diag(E.sum(axis=1)) - E) @ W)
        scaled = cp.multiply(G.sum(axis=1, keepdims=True) ** -0.5, W)
        return cp.sum_squares(cp.multiply(np.sqrt(G[i, j])[:, None], scaled[i] - scaled[j]))

    def pair_cost(self, penalty, lam, margin, free_margin, threshold=1.0, n_same=5):
        same = [(i, j) for i in self.labeled for j in self._nearest(i, n_same, alike=True)]
        other = [(i, j) for i, j in product(self.labeled, repeat=2) if self.y[i] != self.y[j]]
        margin, threshold = (np.broadcast_to(each, len(self.X)) for each in (margin, threshold))
        rho = float(free_margin) * self.margins
        cost = -cp.sum(rho[self.labeled])
        for sign, pairs in ((1, same), (-1, other)):
            i, j = np.transpose(pairs)
            z = sign * (self.distance(i, j) - threshold[i]) + margin[i] + rho[i]
            cost += lam * np.sqrt(self.weights[i] * self.weights[j]) @ PENALTIES[penalty](z)
        return cost

    def triplet_cost(self, penalty, *, consistent, n_neighbors=5, selection="per-feature"):
        y, triplets = self.y, []
        for i in self.labeled:
            others = self.labeled[i != self.labeled]
            found = set(others[np.argsort(self.delta[i, others], axis=0)[:n_neighbors]].ravel())
            if selection == "nearest":
                found = [j for a in (True, False) for j in self._nearest(i, n_neighbors, alike=a)]
            triplets += [(i, j, k) for j, k in product(found, found) if y[j] == y[i] != y[k]]
        if not triplets:
            return 0 * cp.sum(self.W)
        i, j, k = np.transpose(triplets)
        near, far = ((j, i), (k, i)) if consistent else ((i, j), (i, k))
        counts = (self.weights[i] ** 2 * self.weights[j] * self.weights[k]) ** 0.25
        return counts @ PENALTIES[penalty](1 + self.distance(*near) - self.distance(*far))

    def _nearest(self, i, count, *, alike):
        rows = [j for j in self.labeled if j != i and (self.y[j] == self.y[i]) == alike]
        return sorted(rows, key=self.lengths[i].__getitem__)[:count]

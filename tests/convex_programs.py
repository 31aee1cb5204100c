"""A small table, and its convex problems written out in cvxpy with a matrix for each row."""

import cvxpy as cp
import numpy as np
import pytest
from tables import blobs

import metricprop as mp
from metricprop.interfaces import Loss
from metricprop.problems import ConvexProblem

X, Y, TRUTH = blobs(24, spread=1.5)
SHAPES = "diagonal", "full", "anchored", "global", "global-full"
each_shape = pytest.mark.parametrize("shape", SHAPES)


class Given(Loss):
    """Any function of the distances from each row to the next."""

    arguments: dict | None = None

    def problem(self, data, coupling):
        pairs = np.column_stack([np.arange(len(data.X) - 1), np.arange(1, len(data.X))])
        return ConvexProblem(data=data, coupling=coupling, **{"pairs": pairs} | self.arguments)


def fit(loss, shape="diagonal", **parameters):
    shape = mp.create("shape", shape, **{"n_anchors": 3} if shape == "anchored" else {})
    model = mp.MetricPropagation(loss=loss, shape=shape, basis="identity")
    return model.set_params(**parameters).fit(X, Y)


def optimum(model, shape, loss, roughness=None, penalty=None, prior=None):
    """Solve with a matrix variable for each row. `loss` takes a function for D_i(x_j)."""
    data, cost = model.problem_.data, model.problem_.coupling.regularizer
    count, width = data.X.shape
    shares = np.ones((count, 1)) if shape.startswith("global") else np.eye(count)
    if shape == "anchored":
        shares = model.shape.mixing(data, model.problem_.coupling).toarray()
    if shape in ("diagonal", "global"):
        bases = [cp.diag(cp.Variable(width, nonneg=True)) for _ in shares.T]
    else:
        bases = [cp.Variable((width, width), PSD=True) for _ in shares.T]
    flat = shares @ cp.vstack([cp.vec(basis, order="C") for basis in bases])
    priors = [np.diag(row).ravel() for row in np.broadcast_to(cost.prior, data.X.shape)]
    priors = priors if prior is None else [prior.ravel()] * count

    def distances(i, others):
        gaps = data.X[others] - data.X[i]
        return np.array([np.outer(gap, gap).ravel() for gap in gaps]) @ flat[i]

    if roughness is None:
        values, vectors = np.linalg.eigh(cost.matrix.toarray())
        total = cp.sum_squares((vectors * np.sqrt(np.maximum(values, 0))).T @ flat)
    else:
        total = cost.prices @ roughness(cost.operator @ flat)
    total += loss(distances) + cost.ridge * cp.sum_squares(flat - np.array(priors))
    if penalty:
        total += penalty([cp.reshape(flat[i], (width, width), "C") for i in range(count)])
    return cp.Problem(cp.Minimize(total)).solve("CLARABEL")


def softmax(distances):
    rows, total = np.flatnonzero(Y >= 0), 0
    for i in rows:
        alike, others = rows[(Y[rows] == Y[i]) & (rows != i)], rows[rows != i]
        total += cp.sum(distances(i, alike)) / len(alike) + cp.log_sum_exp(-distances(i, others))
    return total


def pair(penalty):
    def loss(distances):
        rows, total = np.flatnonzero(Y >= 0), 0
        for i in rows:
            total += cp.sum(penalty(distances(i, rows[(Y[rows] == Y[i]) & (rows != i)]) - 0.75))
            total += cp.sum(penalty(1.25 - distances(i, rows[Y[rows] != Y[i]])))
        return total

    return loss

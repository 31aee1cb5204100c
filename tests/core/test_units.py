"""Without a ridge, a fit is optimal only near the optimum, whatever the columns' units."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import metricprop as mp
from metricprop.interfaces import Shape, Status

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

Y = np.arange(16) % 2
X = np.random.default_rng(0).normal(size=(16, 2)) + 1.5 * Y[:, None]
MIXED = (1e-3, 1e3)
each_loss = pytest.mark.parametrize("loss", ["squared-hinge", "hinge", "softmax"])


def fit(loss, shape, rows, solver="auto", max_iter=2_000, **graph):
    model = mp.MetricPropagation(
        loss="softmax" if loss == "softmax" else mp.create("loss", "pair", penalty=loss),
        graph=mp.create("graph", "knn", ridge=0.0, **graph), basis="identity", predictor="knn",
        shape=mp.create("shape", shape, n_anchors=3) if shape == "anchored" else shape,
        solver=mp.create("solver", solver, max_iter=max_iter), preprocess=None,
    )  # fmt: skip
    return model.fit(rows, np.r_[Y, [-1] * (len(rows) - len(Y))])


def optimum(model, loss, shape, unit):
    """Solve for the matrices of the unscaled X, so that only the graph's term sees the unit."""
    problem, squares = model.problem_, np.outer(*[np.broadcast_to(unit, 2)] * 2).ravel()
    shares = np.ones((16, 1)) if shape == "global" else np.eye(16)
    if shape == "anchored":
        shares = model.shape.mixing(problem.data, problem.coupling).toarray()
    # The graph's term sees only the departures from a common matrix. They are tiny where it is
    # stiff, so they are variables of their own.
    small = np.minimum(squares, 1)
    departures = cp.Variable((shares.shape[1], 4))
    bases = np.ones((shares.shape[1], 1)) @ cp.Variable((1, 4)) + departures @ np.diag(small)
    allowed = [departures[0] == 0, bases[:, 1] == bases[:, 2]]
    allowed += [basis.reshape((2, 2), order="C") >> 0 for basis in bases]
    allowed += [bases[:, 1] == 0] * (shape in ("global", "diagonal"))
    edges = sparse.triu(-problem.coupling.regularizer.matrix, 1).tocoo()
    differences = np.sqrt(edges.data)[:, None] * (shares[edges.row] - shares[edges.col])
    total = cp.sum_squares(differences @ departures @ np.diag(small / squares))
    for i in range(16):
        gaps = np.delete(X, i, axis=0) - X[i]
        D = np.einsum("pf,pg->pfg", gaps, gaps).reshape(-1, 4) @ (shares[i] @ bases)
        alike = np.delete(Y, i) == Y[i]
        if loss == "softmax":
            total += alike / alike.sum() @ D + cp.log_sum_exp(-D)
        else:
            violations = cp.pos(0.25 + cp.multiply(np.where(alike, 1, -1), D - 1))
            total += cp.sum(violations) if loss == "hinge" else cp.sum_squares(violations)
    return cp.Problem(cp.Minimize(total), allowed).solve("CLARABEL")


@each_loss
@pytest.mark.parametrize("unit", [1e-6, 1e-3, 1, 1e6, MIXED])
def test_one_metric_for_all_rows_is_solved_in_any_units(loss, unit):
    model = fit(loss, "global", X * unit, "primal-dual")
    assert model.solution_.status == Status.OPTIMAL
    assert model.solution_.objective == pytest.approx(optimum(model, loss, "global", 1), rel=2e-4)


@each_loss
@pytest.mark.parametrize("shape", ["diagonal", "full", "anchored"])
@pytest.mark.parametrize("unit", [1e-6, 1e-3, 1e6, MIXED])
def test_other_shapes_are_optimal_only_near_the_optimum(loss, shape, unit):
    model = fit(loss, shape, X * unit, max_iter=3_000 if shape == "anchored" else 500)
    best = pytest.approx(optimum(model, loss, shape, unit), rel=2e-4)
    assert model.solution_.status != Status.OPTIMAL or model.solution_.objective == best


@pytest.mark.parametrize(
    ("loss", "shape"),
    [("softmax", "diagonal"), ("squared-hinge", "full"), ("squared-hinge", "anchored")],
)
def test_the_gradient_steps_solve_other_shapes_in_large_units(loss, shape):
    model = fit(loss, shape, X * 1e6, "gradient")
    best = optimum(model, loss, shape, 1e6)
    assert model.solution_.status == Status.OPTIMAL
    assert model.solution_.objective == pytest.approx(best, rel=2e-4)


@each_loss
@pytest.mark.parametrize("shape", ["global", "full"])
def test_the_same_metric_has_the_same_stationarity_in_any_units(loss, shape):
    def stationarity(unit):
        model = fit(loss, shape, X * unit, "primal-dual", max_iter=30)
        weights = np.diag(0.5 / np.square(unit))
        weights = weights.diagonal()[None] if shape == "global" else [weights.ravel()] * 16
        answer = replace(model.solution_, weights=np.array(weights), duals=())
        return model.problem_.certify(answer).residuals["stationarity"]

    expected = pytest.approx(stationarity([1.0, 1.0]), rel=1e-3)
    assert [stationarity(unit) for unit in ([1e-2, 1e-2], [1e6, 1e6], [1e-2, 1e3])] == [
        expected
    ] * 3


class Simplex(Shape):
    """Two weights for all rows, with a sum of 1: a set that rescaling a column would change."""

    def operator(self, width):
        return sparse.csr_array([[1.0, 0, 0, 0], [0, 0, 0, 1]])

    def mixing(self, data, coupling):
        return sparse.csr_array(np.ones((len(data.X), 1)))

    def project(self, weights):
        first = np.clip((1 + weights[:, 0] - weights[:, 1]) / 2, 0, 1)
        return np.column_stack([first, 1 - first])


def test_a_shape_that_is_no_cone_reaches_its_own_optimum():
    model = fit("softmax", Simplex(), X * [0.3, 1], "gradient")
    grid = [model.problem_.solution(weights=np.array([[w, 1 - w]])) for w in np.linspace(0, 1, 201)]
    assert model.solution_.status == Status.OPTIMAL
    assert model.solution_.objective == pytest.approx(min(s.objective for s in grid), rel=1e-4)


def test_stranded_rows_keep_the_prior_in_large_units():
    with pytest.warns(mp.DataWarning, match="keep the prior"):
        model = fit("softmax", "diagonal", np.r_[X, X[:6] + 50] * 1e3, n_neighbors=3, max_iter=50)
    np.testing.assert_allclose(model.solution_.weights[16:], 1)

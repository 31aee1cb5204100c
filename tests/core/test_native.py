import numpy as np
import pytest
from scipy.optimize import minimize
from tables import blobs

import metricprop as mp
from metricprop._methods.convex.solvers.alternating import smo
from metricprop._methods.convex.solvers.dual_ascent import DualSweeps, ascend
from metricprop._methods.convex.solvers.relaxation import Relaxation, color_rows
from metricprop._methods.convex.solvers.working_set import WorkingSet
from metricprop.interfaces import SolveOptions
from metricprop.problems import Rows


@pytest.mark.parametrize(("n_rows", "n_columns"), [(4000, 12), (6000, 2)])
@pytest.mark.parametrize("loss", ["auto", "pair"])
@pytest.mark.slow
def test_threads_change_no_bit(loss, n_rows, n_columns):
    X, y, _ = blobs(n_rows, n_columns, 5, spread=2.5)
    one, three = (mp.MetricPropagation(loss=loss, n_jobs=jobs).fit(X, y) for jobs in (1, 3))
    assert one.solver_ == ("native" if loss == "pair" else None)
    np.testing.assert_array_equal(one.field_.weights, three.field_.weights)
    np.testing.assert_array_equal(one.label_distributions_, three.label_distributions_)


def test_a_warm_start_takes_fewer_sweeps():
    X, y, _ = blobs(200, spread=1.5)
    cold = mp.recipe("isd-l2").fit(X, y)
    warm = mp.create("solver", "native").solve(cold.problem_, SolveOptions(start=cold.solution_))
    assert warm.status == "optimal"
    assert warm.n_iter < cold.solution_.n_iter / 2


@pytest.mark.parametrize("penalty", ["squared-hinge", "huber-hinge", "squared"])
@pytest.mark.parametrize("width", [2, 20])
def test_one_step_is_the_owner_s_exact_minimum(penalty, width):
    """The twin of the proximal kernel is a generic minimiser over that row's weights."""
    X, y, _ = blobs(30, width, spread=2)
    problem = mp.recipe("isd-l1", loss__penalty=penalty, loss__lam=3).fit(X, y).problem_
    working, cost = WorkingSet(problem, None), problem.coupling.regularizer
    working.hold(problem.numbers())
    matrix, weights = working.held.matrix(problem.data.X), working.weights.copy()

    def objective(own):
        weights[0] = own
        z = matrix @ weights.ravel() + working.held.offset
        return 3 * problem.penalty.value(z).sum() + cost.value(weights)

    best = minimize(objective, weights[0], bounds=[(0, None)] * width, tol=1e-14)
    Relaxation(working).move(np.array([0]), 1.0)
    np.testing.assert_allclose(working.weights[0], best.x, atol=2e-3)
    assert objective(working.weights[0]) <= best.fun + 1e-9


def test_dual_ascent_keeps_the_weights_a_closed_form_of_the_duals():
    X, y, _ = blobs(30, spread=2)
    problem = mp.recipe("fssm").fit(X, y).problem_
    working = WorkingSet(problem, None)
    working.hold(problem.numbers())
    DualSweeps(working)()
    expected = np.maximum(
        0, -working.held.matrix(problem.data.X).T @ working.constraints.duals[:, 0]
    )
    assert expected.any()
    np.testing.assert_allclose(working.weights.ravel(), expected, atol=1e-12)


@pytest.mark.parametrize("consistent", [False, True])
def test_dual_ascent_matches_its_twin(consistent):
    X, y, _ = blobs(14, spread=2)
    model = mp.recipe("fsm", loss__consistent=consistent, loss__penalty="huber-hinge")
    working = WorkingSet(problem := model.fit(X, y).problem_, None)
    working.hold(problem.numbers())
    A, order = working.held.matrix(problem.data.X).toarray(), np.arange(problem.n_rows)[::-1].copy()
    u, duals = np.full(X.size, 0.1), np.zeros(len(A))
    for r in [*order, *order]:
        slope = A[r] @ np.maximum(u, 0) + 1 - 0.5 * duals[r]
        change = np.clip(duals[r] + slope / (2 * A[r] @ A[r] + 0.5), 0, 1) - duals[r]
        duals[r], u = duals[r] + change, u - 2 * change * A[r]
    U = np.full(working.primal.points.shape, 0.1)
    for _ in range(2):
        ascend(order, working.primal.points, U, 2.0, working.constraints)
    np.testing.assert_allclose(working.constraints.duals[:, 0], duals, atol=1e-12)
    np.testing.assert_allclose(U[:, :3].ravel(), u, atol=1e-12)


def test_colouring_matches_its_twin():
    X, y, _ = blobs(80)
    graph = mp.recipe("isd-l1").fit(X, y).problem_.coupling.affinity
    edges, expected, colors = graph.toarray() > 0, np.zeros(80, np.intp), np.zeros(80, np.intp)
    for i in range(80):
        expected[i] = np.setdiff1d(np.arange(80), expected[:i][edges[i, :i]])[0]
    color_rows(graph.indptr.astype(np.intp), graph.indices.astype(np.intp), colors, np.full(81, -1))
    np.testing.assert_array_equal(colors, expected)
    assert not (edges & (colors[:, None] == colors)).any()


def test_the_products_with_the_constraints_match_their_twins():
    rng = np.random.default_rng(0)
    X, weights, duals, offset = rng.normal(size=(9, 5)), rng.random((9, 5)), *rng.random((2, 60))
    near, far = rng.integers(0, 9, (2, 60, 2))
    A = np.zeros((60, 9, 5))
    for sign, (i, j) in ((1, near.T), (-1, far.T)):
        A[np.arange(60), i] += sign * (X[i] - X[j]) ** 2
    constraints = Rows(near=near, far=far, offset=offset)
    np.testing.assert_allclose(constraints.values(X, weights), np.tensordot(A, weights) + offset)
    np.testing.assert_allclose(constraints.force(X, duals), np.tensordot(duals, A, 1), atol=1e-12)


def test_smo_solves_equation_10():
    rng = np.random.default_rng(0)
    X, offset, centre = rng.random((13, 3)), rng.normal(size=6) / 9, rng.random(3)
    A = (X[0] - X[1:7]) ** 2 - (X[0] - X[7:]) ** 2

    def primal(x):
        excess = np.maximum(0, A @ x[:3] + offset + x[3])
        return np.square(x[:3] - centre).sum() + 10 * excess @ excess - x[3]

    u, duals = centre.copy(), np.zeros(6)
    margin = smo(A, offset, u, 0.5, np.full(6, 0.05), duals)
    assert duals.sum() == pytest.approx(1)
    np.testing.assert_allclose([*u, margin], minimize(primal, np.zeros(4), tol=1e-12).x, atol=1e-4)


@pytest.mark.parametrize("recipe", ["fsm", "fssm"])
def test_many_triplets_go_through_a_working_set(recipe):
    X, y, _ = blobs(90, 10, 2, spread=3)
    model = mp.recipe(recipe, loss__lam=5).fit(X, y)
    assert not WorkingSet(model.problem_, None).holds_all_explicit
    assert model.certificate_.ok


def test_a_small_problem_on_which_the_dual_ascent_crawls_is_certified_all_the_same():
    # The far rows' constraints are thousands of times steeper, and all but parallel.
    X = (
        np.random.default_rng(0).normal(0, 0.7, (14, 4)).round()
        + 8 * (np.arange(14) >= 10)[:, None]
    )
    model = mp.recipe("fssm", preprocess=None, basis=mp.create("basis", "identity"))
    model.set_params(loss__penalty="squared", loss__selection="nearest", loss__lam=1e4)
    model.fit(X, np.arange(14) % 2)
    assert model.certificate_.is_proof
    assert model.solver_ == "cvxpy"

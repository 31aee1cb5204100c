"""What published methods need: penalties, expressions alone, own variables, and no convexity."""

import itertools
from typing import ClassVar

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from convex_programs import Given, X, Y, each_shape, fit, optimum, pair, softmax
from hypothesis import given, settings, strategies as st
from scipy.optimize import minimize
from scipy.special import softmax as chances

import metricprop as mp
from metricprop.interfaces import Capabilities, Loss, SolveOptions
from metricprop.problems import ConvexProblem, nearest_pairs, signed_pairs

WIDTH = X.shape[1]
PENALTIES = {
    "logdet": lambda Ms: sum(cp.trace(M) - cp.log_det(M) - WIDTH for M in Ms),
    "trace": lambda Ms: sum(map(cp.trace, Ms)),
    "group-lasso": lambda Ms: sum(cp.norm(cp.hstack([M[f, f] for M in Ms])) for f in range(WIDTH)),
}
each_penalty = pytest.mark.parametrize("name", PENALTIES)


@each_shape
@each_penalty
@pytest.mark.parametrize(
    ("loss", "oracle", "settings"),
    [
        ("softmax", softmax, {}),
        ("softmax", softmax, {"solver": "cvxpy"}),
        ("pair", pair(cp.pos), {"graph__scheme": "network-lasso", "solver": "primal-dual"}),
    ],
    ids=["smooth", "conic", "kinks"],
)
def test_a_penalty_reaches_cvxpy_s_optimum(shape, name, loss, oracle, settings):
    model = fit(loss, shape, metric_penalty=name, metric_penalty__strength=0.1, **settings)
    lasso = (lambda gaps: cp.norm(gaps, 2, axis=1)) if "graph__scheme" in settings else None
    best = optimum(model, shape, oracle, lasso, lambda Ms: 0.1 * PENALTIES[name](Ms))
    assert model.certificate_.is_proof
    assert model.solution_.objective == pytest.approx(best, rel=1e-4)


@each_shape
@each_penalty
@settings(max_examples=6)
@given(mp.testing.datasets(max_rows=12, wide_scales=False), st.sampled_from([0.01, 1.0]))
def test_a_penalised_problem_is_convex_and_ends_semidefinite_at_its_kkt_point(
    shape, name, data, strength
):
    coupling = mp.create("graph", "knn", n_neighbors=3).build(data)
    problem = mp.create("loss", "softmax").problem(data, coupling)
    problem = problem.in_shape(mp.create("shape", shape))
    problem = problem.penalized(mp.create("metric_penalty", name, strength=strength))
    best = mp.create("solver", "primal-dual").solve(problem, SolveOptions())
    assert problem.certify(best).is_proof
    width, rng = data.X.shape[1], np.random.default_rng(0)
    matrices = (best.weights @ problem.shape.operator(width)).reshape(-1, width, width)
    assert np.linalg.eigvalsh(matrices).min() >= -1e-12

    def objective(weights):
        return problem.solution(weights=weights).objective

    for step in (0.01, 1.0):
        ends = [best.weights + step * rng.normal(size=best.weights.shape) for _ in range(2)]
        left, right = map(problem.shape.project, ends)
        assert objective((left + right) / 2) <= (objective(left) + objective(right)) / 2 + 1e-9
        assert objective(left) >= best.objective - 1e-4 * max(1, best.objective)


@pytest.mark.parametrize(
    ("shape", "strength"), [("diagonal", 40), ("full", 100), ("global-full", 40)]
)
def test_the_group_lasso_drops_a_useless_column_from_every_metric(shape, strength):
    rows = np.random.default_rng(0).normal(size=(120, 3))
    model = mp.MetricPropagation(loss="softmax", shape=shape, metric_penalty="group-lasso")
    model.set_params(metric_penalty__strength=strength, loss__lam=30.0, preprocess=None).fit(
        rows, rows[:, 0] > 0
    )
    assert model.certificate_.is_proof
    assert model.field_.matrices().any(axis=(0, 1)).tolist() == [True, False, False]


@each_shape
def test_the_prior_may_be_a_matrix(shape):
    root = np.random.default_rng(0).normal(size=(WIDTH, WIDTH))
    model = fit("softmax", shape, graph__prior=root @ root.T)
    seen = np.diag(np.diag(root @ root.T)) if shape in ("diagonal", "global") else root @ root.T
    best = optimum(model, shape, softmax, prior=seen)
    assert model.solution_.objective == pytest.approx(best, rel=1e-4)
    idle = fit("none", shape, graph="identity", graph__prior=root @ root.T)
    np.testing.assert_allclose(idle.field_.matrices()[3], seen, atol=1e-9)


def test_a_penalty_is_saved_with_the_model():
    fit("softmax", "global-full", metric_penalty="logdet", metric_penalty__strength=2.0).save("m")
    assert mp.load("m").parts_["metric_penalty"].strength == 2.0


SIGNS = np.resize([1.0, -1.0, -1.0], 23)
EXPRESSIONS = {
    "squared hinge": ("gradient", lambda D: cp.sum_squares(cp.pos(cp.multiply(SIGNS, D - 1)))),
    "powers": ("gradient", lambda D: cp.sum(D**3 - cp.sqrt(D))),
    "huber": ("gradient", lambda D: cp.sum(cp.huber(D - 1, 0.1))),
    "nested": ("gradient", lambda D: cp.exp(cp.mean(D)) - cp.log(cp.sum(cp.sqrt(D[SIGNS < 0])))),
    "by column": (
        "gradient",
        lambda D: cp.sum(cp.log_sum_exp(-cp.reshape(D[:20], (4, 5), "C"), axis=0)) + cp.sum(D) / 5,
    ),
    "hinge": (
        "primal-dual",
        lambda D: cp.sum(cp.pos(cp.multiply(SIGNS, D - 1))) + D @ SIGNS**2 / 9,
    ),
    "abs": ("primal-dual", lambda D: cp.norm1(D[:9] - 1) + 2 * cp.sum(cp.abs(D[9:] - 2))),
    "minimum": ("primal-dual", lambda D: cp.sum(D[SIGNS > 0]) - cp.sum(cp.minimum(D, 2))),
    "largest": ("cvxpy", lambda D: 9 * cp.max(cp.abs(D - 1))),
    "threshold": ("gradient", lambda D: cp.sum(cp.logistic(cp.multiply(SIGNS, D - cp.Variable())))),
    "hinged threshold": (
        "primal-dual",
        lambda D: cp.sum(cp.pos(1 + cp.multiply(SIGNS, D - cp.Variable()))),
    ),
    "floor": ("gradient", lambda D: cp.sum_squares(D - 1 + cp.Variable(23, nonneg=True))),
    "worst threshold": ("cvxpy", lambda D: 9 * cp.max(cp.abs(D - cp.Variable()))),
}


@pytest.mark.parametrize("shape", ["diagonal", "global-full"])
@pytest.mark.parametrize("name", EXPRESSIONS)
def test_an_expression_alone_gets_the_fastest_solver_that_its_kinks_allow(name, shape):
    solver, expression = EXPRESSIONS[name]
    model = fit(Given(arguments={"expression": expression}), shape)

    def oracle(distances):
        D = cp.Variable(23, nonneg=True)
        links.append(cp.hstack([distances(i, [i + 1]) for i in range(23)]) == D)
        return expression(D) + cp.transforms.indicator(links)

    links = []
    assert (model.solver_, model.certificate_.is_proof) == (solver, True)
    best = optimum(model, shape, oracle)
    assert model.solution_.objective == pytest.approx(best, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("solver", ["auto", "cvxpy"])
def test_an_author_s_variable_is_read_afterwards(solver):
    def expression(D):
        return cp.sum_squares(D - cp.Variable(name="level")) + cp.sum_squares(D - 1)

    model = fit(Given(arguments={"expression": expression}), solver=solver)
    D = np.diag(model.field_.distances(model.field_.points), 1)
    assert model.solution_.loss_variables["level"] == pytest.approx(D.mean(), rel=1e-4)
    model.save("m")
    assert mp.load("m").solution_.loss_variables == model.solution_.loss_variables


def test_free_margins_take_a_penalty_and_a_shape():
    margins = {"loss__free_margin": True, "loss__penalty": "squared-hinge", "loss__margin": 0.0}
    plain = fit("pair", **margins)
    faint = fit("pair", metric_penalty="trace", metric_penalty__strength=1e-9, **margins)
    assert faint.certificate_.is_proof
    assert faint.solution_.objective == pytest.approx(plain.solution_.objective, abs=1e-3)
    assert fit("pair", "full", **margins).solution_.objective < plain.solution_.objective


def test_cvxpy_is_refused_what_it_cannot_hold():
    class Worst(Loss):
        def problem(self, data, coupling):
            pairs = np.argwhere(~np.eye(len(data.X), dtype=bool))
            return ConvexProblem(data=data, coupling=coupling, pairs=pairs, expression=cp.max)

    rows = np.random.default_rng(0).random((190, 30))
    with pytest.raises(mp.IncompatibleError, match="past its limit of 10,000,000"):
        mp.MetricPropagation(loss=Worst(), shape="full").fit(rows, np.arange(190) % 2)


class Nca(Loss):
    convex = False
    written: bool = False

    def problem(self, data, coupling):
        pairs = nearest_pairs(data, 99)
        alike = np.equal(*data.y[pairs.T]).T

        def function(D):
            P = chances(-D.reshape(alike.shape), axis=1)
            right = (P * alike).sum(axis=1, keepdims=True)
            return 100 * np.sum(1 - right), 100 * (P * (alike - right)).ravel()

        def expression(D):
            kernel = cp.exp(-cp.reshape(D, alike.shape, "C"))
            return 100 * cp.sum(1 - cp.sum(cp.multiply(kernel, alike), 1) / cp.sum(kernel, 1))

        form = {"expression": expression} if self.written else {"value_and_gradient": function}
        return ConvexProblem(data=data, coupling=coupling, pairs=pairs.reshape(-1, 2), **form)


@each_shape
def test_a_loss_that_is_not_convex_ends_stationary_in_either_form(shape):
    model, written = fit(Nca(), shape), fit(Nca(written=True), shape)
    assert (model.certificate_.ok, model.certificate_.is_proof) == (True, False)
    assert "stationary" in str(model.certificate_)
    assert written.solution_.objective == pytest.approx(model.solution_.objective, rel=1e-3)

    def objective(flat):
        return model.problem_.solution(
            weights=flat.reshape(model.solution_.weights.shape)
        ).objective

    polished = minimize(objective, model.solution_.weights.ravel(), options={"maxiter": 3})
    assert polished.fun > model.solution_.objective * (1 - 1e-3)


def test_restarts_find_a_deeper_minimum():
    class Waves(Given):
        convex = False

    def function(D):
        return 30 * np.cos(60 * D[:4]).sum(), np.pad(-1800 * np.sin(60 * D[:4]), (0, 19))

    loss = Waves(arguments={"value_and_gradient": function})
    once, often = (fit(loss, "global", solver__n_restarts=count) for count in (0, 8))
    assert often.certificate_.ok
    assert often.solution_.objective < once.solution_.objective - 1


def test_in_a_refinement_a_loss_sees_the_last_field():
    class Watched(Loss):
        seen: ClassVar = []

        def problem(self, data, coupling):
            self.seen.append((data.metrics, nearest_pairs(data, 2)))
            return mp.create("loss", "softmax").problem(data, coupling)

    once = fit(Watched(), graph="identity")
    fit(Watched(), graph="identity", n_refinements=1)
    (none, _), (field, pairs) = Watched.seen[1:]
    assert none is None
    np.testing.assert_array_equal(field.weights, once.field_.weights)
    D = field.distances(field.points) + np.where(np.eye(len(X)) + (Y < 0), np.inf, 0)
    np.testing.assert_array_equal(pairs[..., 1], D[Y >= 0].argsort()[:, :2])


@pytest.mark.parametrize("order", [*itertools.permutations(["low", "mid", "top"])][::2])
def test_an_ordered_target_reaches_a_loss_in_its_order(order):
    class Watched(Loss):
        capabilities = Capabilities(uses={"labels", "guess", "regularizer"})
        seen: ClassVar = []

        def problem(self, data, coupling):
            self.seen.append(data)
            return mp.create("loss", "softmax").problem(data, coupling)

    ranks = np.arange(60) // 20
    y = pd.Series(pd.Categorical.from_codes(np.where(np.arange(60) % 2, ranks, -1), order, True))
    model = mp.MetricPropagation(loss=Watched()).fit(
        np.arange(60.0)[:, None] + 40 * ranks[:, None], y
    )
    np.testing.assert_array_equal(Watched.seen[0].y, y.cat.codes)
    np.testing.assert_array_equal(Watched.seen[0].guess.probabilities.argmax(axis=1), ranks)
    np.testing.assert_array_equal(model.transduction_, np.array(order)[ranks])


def test_drawn_pairs_have_the_right_signs_in_any_order_of_the_rows():
    found = []
    for order in (np.arange(len(X)), np.arange(len(X))[::-1]):
        pairs, signs = signed_pairs(mp.interfaces.Data(X=X[order], y=Y[order]), 3)
        assert (Y[order[pairs]] >= 0).all()
        np.testing.assert_array_equal(signs > 0, np.equal(*Y[order[pairs.T]]))
        found.append(order[pairs])
    np.testing.assert_array_equal(*found)

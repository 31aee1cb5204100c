"""Any convex loss, in any shape, on any solver, against programs written out in cvxpy."""

import pickle
from dataclasses import replace
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from convex_programs import Given, X, Y, each_shape, fit, optimum, pair, softmax
from scipy.special import log_softmax

import metricprop as mp
from metricprop.interfaces import Loss, Status
from metricprop.problems import ConvexProblem, ProximalScheme


class Softmax(Loss):
    """Each labelled row against all the others."""

    forms: tuple = ("expression", "value_and_gradient")

    def problem(self, data, coupling):
        rows = data.labeled
        pairs = np.array([(i, j) for i in rows for j in rows if i != j])
        q = (data.y[pairs[:, 0]] == data.y[pairs[:, 1]]).reshape(len(rows), -1)
        q = q / q.sum(axis=1, keepdims=True)

        def value_and_gradient(D):
            logs = log_softmax(-D.reshape(q.shape), axis=1)
            return -(q * logs).sum(), (q - np.exp(logs)).ravel()

        def expression(D):
            return q.ravel() @ D + cp.sum(cp.log_sum_exp(-D.reshape(q.shape, order="C"), axis=1))

        forms = {"expression": expression, "value_and_gradient": value_and_gradient}
        chosen = {name: forms[name] for name in self.forms}
        return ConvexProblem(data=data, coupling=coupling, pairs=pairs, **chosen)


@each_shape
def test_a_user_s_loss_and_the_built_in_one_reach_cvxpy_s_optimum_on_each_solver(shape):
    models = {
        "gradient": fit(Softmax(), shape),
        "primal-dual": fit("softmax", shape, solver="primal-dual"),
        "cvxpy": fit(Softmax(forms=("expression",)), shape, solver="cvxpy"),
    }
    best = optimum(models["gradient"], shape, softmax)
    for name, model in models.items():
        assert (model.solver_, model.certificate_.is_proof) == (name, True)
        assert model.solution_.objective == pytest.approx(best, rel=1e-4)
    assert "if the loss is convex" in str(models["gradient"].certificate_)
    assert "convex" not in str(models["cvxpy"].certificate_)


@each_shape
def test_with_a_proximal_scheme(shape):
    model = fit(Softmax(), shape, graph__scheme="network-lasso")
    best = optimum(model, shape, softmax, lambda gaps: cp.norm(gaps, 2, axis=1))
    assert (model.solver_, model.certificate_.is_proof) == ("primal-dual", True)
    assert model.solution_.objective == pytest.approx(best, rel=1e-4)


class NoProx(ProximalScheme):
    def cost(self, gaps):
        return np.abs(gaps).max(axis=1)

    def expression(self, gaps):
        return cp.max(cp.abs(gaps), axis=1)


@pytest.mark.parametrize(("loss", "oracle"), [("softmax", softmax), ("pair", pair(cp.pos))])
def test_a_scheme_needs_only_a_cost_and_an_expression_and_keeps_each_row_s_prior(loss, oracle):
    model = fit(loss, graph__scheme=NoProx(), graph__prior=np.linspace(0.5, 2, 24)[:, None])
    assert np.ptp(model.problem_.coupling.regularizer.prior) > 0.1
    assert (model.solver_, model.certificate_.is_proof) == ("cvxpy", True)
    best = optimum(model, "diagonal", oracle, lambda gaps: cp.max(cp.abs(gaps), axis=1))
    assert model.solution_.objective == pytest.approx(best, rel=1e-4)


@each_shape
@pytest.mark.parametrize(
    ("penalty", "oracle", "solver"),
    [("hinge", cp.pos, "primal-dual"), ("logistic", cp.logistic, "gradient")],
)
def test_a_margin_loss_takes_every_shape(shape, penalty, oracle, solver):
    model = fit("pair", shape, loss__penalty=penalty, solver=solver)
    assert model.certificate_.is_proof
    assert model.solution_.objective == pytest.approx(optimum(model, shape, pair(oracle)), rel=1e-4)


@each_shape
@pytest.mark.parametrize("penalty", ["hinge", "squared-hinge"])
def test_constraints_that_are_left_out_change_no_optimum(shape, penalty, monkeypatch):
    monkeypatch.setattr("metricprop._methods.convex.solvers.gradient._FEW", 1)
    model = fit("pair", shape, loss__penalty=penalty, solver="primal-dual")
    oracle = cp.pos if penalty == "hinge" else lambda z: cp.square(cp.pos(z))
    assert model.certificate_.is_proof
    assert model.solution_.objective == pytest.approx(optimum(model, shape, pair(oracle)), rel=1e-4)


def test_an_expression_with_a_kink_is_proved_by_its_duals():
    def function(D):
        return np.abs(D - 1).sum(), np.sign(D - 1)

    loss = Given(
        arguments={"expression": lambda D: cp.norm1(D - 1), "value_and_gradient": function}
    )
    model = fit(loss, solver="cvxpy")
    best = optimum(
        model, "diagonal", lambda D: sum(cp.abs(D(i, [i + 1]) - 1)[0] for i in range(23))
    )
    assert model.certificate_.is_proof
    assert model.solution_.objective == pytest.approx(best, rel=1e-4)


@each_shape
def test_everything_reads_the_field_and_it_is_saved_and_pickled(shape):
    model, new = fit(Softmax(), shape), X[:5] + 0.1
    mp.testing.check(model.field_, max_examples=2)
    np.testing.assert_allclose(model.explain(new).sum(axis=1), 1)
    squares = np.square(model.pairwise_distances(direction="reference"))
    gaps = model.field_.points[:, None] - model.field_.points
    np.testing.assert_allclose(
        squares, np.einsum("ijf,jfg,ijg->ij", gaps, model.field_.matrices(), gaps), atol=1e-9
    )
    model.save("m")
    copies = mp.load("m"), pickle.loads(pickle.dumps(model))
    for copy in copies:
        np.testing.assert_array_equal(copy.predict_proba(new), model.predict_proba(new))
        np.testing.assert_array_equal(copy.kneighbors(new), model.kneighbors(new))
    assert copies[1].problem_.certify(model.solution_).is_proof


@each_shape
def test_a_warm_start_takes_no_step_and_a_sample_serves_all_rows(shape):
    model = fit("softmax", shape, warm_start=True)
    assert model.solution_.n_iter > 1
    assert model.fit(X, Y).solution_.n_iter == 1
    assert len(fit("softmax", shape, subsample=16, n_refinements=1).field_.matrices()) == len(X)


@pytest.mark.parametrize(
    "function",
    [
        lambda D: (np.sqrt(D + 1).sum(), 0.5 / np.sqrt(D + 1)),
        lambda D: (D @ D, D),
        lambda D: (D @ D, -2 * D),
    ],
    ids=["concave", "half the gradient", "wrong sign"],
)
def test_a_loss_below_its_own_tangent_is_an_error(function):
    with pytest.raises(mp.SolverError, match="not convex or its gradient is wrong"):
        fit(Given(arguments={"value_and_gradient": function}))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({}, "needs an expression, a value_and_gradient, or both"),
        ({"expression": lambda D: cp.sum(cp.sqrt(D))}, "rules do not show"),
        ({"expression": cp.square}, "a cvxpy scalar"),
        ({"expression": lambda D: cp.sum(D) + cp.Variable(integer=True)}, "no attribute but"),
        ({"value_and_gradient": lambda D: (D, D)}, "a number and an array like D"),
        ({"value_and_gradient": lambda D: (np.nan, D)}, "not finite at the prior"),
        ({"expression": cp.sum, "pairs": [[0, -1]]}, "Leave out any padding"),
        ({"expression": cp.sum, "pairs": [[0.5, 1]]}, "rows of two integers"),
    ],
)
def test_an_author_s_slip_is_named(arguments, words):
    with pytest.raises(mp.MetricPropError, match=words):
        fit(Given(arguments=arguments))


def test_a_loss_may_be_infinite_outside_its_domain():
    def function(D):
        with np.errstate(divide="ignore"):
            return (D - np.log(D)).sum(), 1 - 1 / D

    model = fit(Given(arguments={"value_and_gradient": function}))
    best = optimum(
        model,
        "diagonal",
        lambda D: sum((D(i, [i + 1]) - cp.log(D(i, [i + 1])))[0] for i in range(23)),
    )
    assert model.solution_.objective == pytest.approx(best, rel=1e-4)


@each_shape
def test_no_other_point_passes(shape):
    model = fit("softmax", shape)
    for change in (lambda w: 1.5 * w, lambda w: w - w.max(), lambda w: w * np.nan):
        moved = replace(model.solution_, weights=change(model.solution_.weights))
        assert not model.problem_.certify(moved).ok


def test_without_a_ridge_it_claims_stationarity_alone():
    function = {"value_and_gradient": lambda D: ((D - 1) @ (D - 1), 2 * (D - 1))}
    model = fit(Given(arguments=function), "global", graph="knn", graph__ridge=0.0)
    assert (model.solution_.status, model.certificate_.is_proof) == (Status.OPTIMAL, False)
    best = optimum(model, "global", lambda D: sum((D(i, [i + 1])[0] - 1) ** 2 for i in range(23)))
    assert model.solution_.objective == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"loss": "ismets", "shape": "full"}, "its own shape"),
        ({"loss": "ismets", "metric_penalty": "trace"}, "takes no metric_penalty"),
        ({"loss": "pair", "metric_penalty": "trace", "solver": "native"}, "Use solver="),
        ({"loss": "pair", "shape": "full", "solver": "native"}, "Use solver='primal-dual'"),
        ({"loss": "pair", "solver": "gradient"}, "smooth penalty"),
    ],
)
def test_what_does_not_go_together_is_refused(parameters, words):
    with pytest.raises(mp.IncompatibleError, match=words):
        mp.MetricPropagation().set_params(**parameters).fit(X, Y)


@pytest.mark.parametrize(
    ("size", "shape", "words"),
    [((40, 1_000), "full", "shape='anchored'"), ((2_900, 2), "global", "would list 4,2")],
)
def test_what_is_too_large_is_refused_before_it_is_built(size, shape, words):
    rows = np.random.default_rng(0).random(size)
    with pytest.raises(mp.IncompatibleError, match=words):
        mp.recipe("isd-l1", shape=shape).fit(rows, np.arange(len(rows)) % 2)


def test_a_shape_is_refused_before_the_pilot_runs_unless_the_basis_is_narrower(monkeypatch):
    rows, y = np.random.default_rng(0).random((40, 1_000)), np.arange(40) % 2
    narrow = mp.recipe("default", shape="full", basis="pca", basis__n_components=2)
    assert narrow.fit(rows, y).certificate_.ok
    monkeypatch.setattr("metricprop._default.parts.KernelPilot.guess", None)
    with pytest.raises(mp.IncompatibleError, match="cannot serve"):
        mp.MetricPropagation(shape="full").fit(rows, y)


def test_the_regressor_takes_a_shape():
    model = mp.MetricPropagationRegressor(loss="least-squares", shape="anchored").fit(X, X[:, 0])
    assert model.certificate_.is_proof
    assert isinstance(model.field_, mp.fields.MatrixField)


def test_the_search_finds_no_false_certificate_but_would_find_one(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    convex_certificates = pytest.importorskip("convex_certificates")  # it is not distributed
    found = convex_certificates.search(range(12), 1)
    assert (found.false.any(), found["any"].mean() > 0.5) == (False, True)
    certify = ConvexProblem.certify

    def flattering(self, solution):
        return replace(certify(self, solution), residuals={"gap": 0.0})

    monkeypatch.setattr(ConvexProblem, "certify", flattering)
    assert convex_certificates.search(range(3), 1).false.any()


@pytest.mark.parametrize("seed", [637, 1459, 1675])
def test_clarabel_s_prox_proves_nothing_beside_a_huge_outlier(seed, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    assert not pytest.importorskip("convex_certificates").trial(seed)["false"]

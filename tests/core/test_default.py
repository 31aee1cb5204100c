"""The default's parts against independent oracles, and what they promise a user."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax
from sklearn.datasets import load_digits, load_wine, make_classification
from sklearn.decomposition import PCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.preprocessing import scale
from tables import blobs

import metricprop as mp
from metricprop._default import regression as cells
from metricprop._default.ard import likelihood_gradient, mean_differences
from metricprop._default.kernels import Kernel, Points
from metricprop._default.regression import regress
from metricprop._default.spreading import spread_held_out
from metricprop._methods.calibration import class_sizes, fit_stacking
from metricprop._methods.geometry.walks import diffuse, steps_to
from metricprop.interfaces import Backend, Data, Solver
from metricprop.testing._oracle import Oracle

PLAIN = Kernel(inverse_lengths=np.ones(1))
CPU = mp.create("backend", "cpu")
X, Y, TRUTH = blobs(60)
TARGETS = np.eye(3)[TRUTH] - 1 / 3


def ridge_regression(ridge):
    return KernelRidge(alpha=ridge, kernel="laplacian", gamma=1.0)


def test_the_regression_and_its_left_out_values_are_scikit_learn_s():
    fit, left_out = regress(PLAIN, X, TARGETS, np.full(60, 0.2), CPU)
    expected = ridge_regression(0.2).fit(X, TARGETS).predict(X + 0.1)
    np.testing.assert_allclose(fit.predict(X + 0.1, CPU), expected)
    expected = cross_val_predict(ridge_regression(0.2), X, TARGETS, cv=LeaveOneOut())
    np.testing.assert_allclose(left_out, expected)


def test_cells_come_close_to_the_whole_regression(monkeypatch):
    points = np.random.default_rng(0).random((2_500, 3))
    targets, anchors, new = np.sin(7 * points[:2_000, :2]), points[:2_000], points[2_000:]
    _, whole = regress(PLAIN, anchors, targets, np.full(2_000, 0.1), CPU)
    monkeypatch.setattr(cells, "_MOST_IN_ONE", 1_000)
    fit, left_out = regress(PLAIN, anchors, targets, np.full(2_000, 0.1), CPU)
    assert len(fit.members) > 3
    expected = ridge_regression(0.1).fit(anchors, targets).predict(new)
    assert np.abs(fit.predict(new, CPU) - expected).mean() < 0.01
    assert np.abs(left_out - whole).mean() < 0.01


def test_the_relevance_gradient_is_that_of_the_likelihood():
    noises = np.linspace(0.5, 2, 60)

    def likelihood(logs):
        points = X * np.exp(logs[:3])
        A = np.exp(-cdist(points, points, "cityblock")) + np.exp(logs[3]) * np.diag(noises)
        fit = np.trace(TARGETS.T @ np.linalg.solve(A, TARGETS))
        return 30 * np.log(fit) + np.linalg.slogdet(A)[1] / 2

    points = Points(X, X[:, :0], X[:, :0])
    found, parts = (
        likelihood_gradient(points, TARGETS, noises, CPU, by_row=b) for b in (False, True)
    )
    np.testing.assert_allclose(found, approx_fprime(np.zeros(4), likelihood), atol=1e-4)
    np.testing.assert_allclose(parts.sum(axis=0), found)


@pytest.mark.parametrize("count", [1, 8, 21])
def test_sums_of_gaps_match_their_twins(count):
    points, weights = X[:count], np.random.default_rng(0).normal(size=(count, count))
    gaps = np.abs(points[:, None] - points)
    expected = np.tensordot(weights, gaps)
    np.testing.assert_allclose(CPU.weighted_gaps(points, weights), expected, atol=1e-12)
    np.testing.assert_allclose(Backend.weighted_gaps(CPU, points, weights), expected, atol=1e-12)
    np.testing.assert_allclose(mean_differences(points), gaps.mean(axis=(0, 1)), atol=1e-12)


@pytest.mark.parametrize("n_steps", [2, 20, 100])
def test_diffusion_solves_its_system(n_steps):
    edges = np.exp(-30 * cdist(X, X, "sqeuclidean")) - np.eye(60)
    E, sources = edges / np.sqrt(np.outer(*[edges.sum(axis=1)] * 2)), np.eye(60)[:, :4]
    expected = np.linalg.solve(np.eye(60) - n_steps / (n_steps + 1) * E, sources)
    error = np.linalg.norm(diffuse(sparse.csr_array(E), sources, n_steps, CPU) - expected)
    assert error < 0.01 * np.linalg.norm(expected)


def test_left_out_scores_know_nothing_of_labels_that_are_noise():
    rng = np.random.default_rng(0)
    points, y = rng.random((400, 60)), np.where(np.arange(400) < 200, rng.integers(0, 2, 400), -1)
    steps = steps_to(*CPU.index(points).nearest(points, 11), 400)
    shares = spread_held_out(steps, steps, mp.interfaces.Data(X=points, y=y), np.arange(200) % 4, 4)
    assert 0.38 < (shares.argmax(axis=1) == y)[:200].mean() < 0.62
    model = mp.MetricPropagation(unlabeled=-1).fit(points, y)
    assert model.label_distributions_[200:].max(axis=1).mean() < 0.6


@pytest.mark.parametrize(
    ("shares", "count", "most"), [([0.1] * 10, 30, 0.3), ([0.9, 0.07, 0.03], 300, 1.05)]
)
def test_class_sizes_drop_luck_and_keep_what_is_real(shares, count, most):
    draws = np.random.default_rng(0).multinomial(count, shares, 300)
    draws = draws[draws.all(axis=1)]
    sizes = np.array([class_sizes(np.repeat(np.arange(len(shares)), n)) for n in draws])
    ours, plain = (np.square(found / count - shares).mean() for found in (sizes, draws))
    assert ours < most * plain
    np.testing.assert_allclose(sizes.sum(axis=1), count)


@pytest.mark.filterwarnings("ignore:.*one labelled row")
def test_classes_with_a_few_more_labels_do_not_flood_the_others():
    pictures, truth = load_digits(return_X_y=True)
    y = np.full(len(truth), -1)
    for digit in range(10):
        y[np.flatnonzero(truth == digit)[: 1 + 3 * (digit % 2)]] = digit
    found = mp.MetricPropagation().fit(pictures, y).transduction_
    assert np.mean(found % 2) == pytest.approx(np.mean(truth % 2), abs=0.05)


def test_stacking_recovers_the_weights_that_made_the_labels():
    rng = np.random.default_rng(0)
    experts = rng.normal(size=(2, 19_000, 3))
    clean, frequencies = softmax(2.5 * experts[0] + 0.5 * experts[1], axis=1), np.full(3, 1 / 3)
    y = rng.multinomial(1, 0.9 * clean + 0.1 * frequencies).argmax(axis=1)
    fitted = fit_stacking(
        experts, frequencies, np.ones(19_000), y=y, offsets=np.zeros((2, 3)), prior=np.ones(3)
    )
    np.testing.assert_allclose(fitted.weights, [2.5, 0.5], rtol=0.1)
    assert fitted.floor.sum() == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize("solver", ["native", "osqp", "cvxpy"])
def test_a_prior_for_each_row_leads_every_solver_to_the_optimum(solver):
    model = mp.MetricPropagation(solver=solver, loss="self-training").fit(X[25:50], Y[25:50])
    assert np.ptp(model.problem_.coupling.regularizer.prior, axis=0).min() > 0
    assert model.certificate_.ok
    assert model.solution_.objective == pytest.approx(Oracle(model.problem_).optimum(), rel=1e-4)


@pytest.mark.parametrize("error", [TypeError, ValueError])
def test_a_solver_s_error_reaches_the_user_and_no_other_problem_is_solved(error):
    class OnePrior(Solver):
        def unsupported(self, problem):
            return None

        def solve(self, problem, options):
            if np.ndim(problem.coupling.regularizer.prior):
                raise error("one prior only")
            return mp.create("solver", "native").solve(problem, options)

    with pytest.raises(error, match="one prior only"):
        mp.MetricPropagation(solver=OnePrior(), loss="self-training").fit(X, Y)
    assert mp.MetricPropagation(solver=OnePrior(), graph="knn").fit(X, Y).certificate_.ok


def test_explain_finds_where_each_column_decides_for_new_rows_too():
    rows = np.random.default_rng(0).uniform(-1, 1, (1_200, 6))
    left = rows[:, 0] < 0
    y = np.where(np.arange(900) % 2, np.where(left, rows[:, 1], rows[:, 2])[:900] > 0, None)
    shares = mp.MetricPropagation().fit(rows[:900], y).explain(rows[900:])
    assert roc_auc_score(left[900:], shares["x1"]) > 0.93
    assert roc_auc_score(~left[900:], shares["x2"]) > 0.93


@pytest.mark.parametrize("steepness", [1, 6])
def test_probabilities_are_near_the_true_ones(steepness):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(1_200, 3))
    chances = expit(steepness * rows[:, 0])
    y = np.where(np.arange(1_200) < 800, rng.random(1_200) < chances, None)
    found = mp.MetricPropagation().fit(rows, y).label_distributions_[800:]
    assert np.abs(found[:, 1] - chances[800:]).mean() < 0.06
    best = np.maximum(chances, 1 - chances)[800:]
    assert found.max(axis=1).mean() == pytest.approx(best.mean(), abs=0.03)


@pytest.mark.parametrize("basis", ["auto", "identity", PCA(2)])
def test_fitted_rows_get_the_same_answer_as_new_ones_warm_or_loaded(basis):
    model = mp.MetricPropagation(basis=basis, warm_start=True)
    for y in (Y, np.where(np.arange(60) < 43, TRUTH, -1)):
        model.fit(X, y).save("model")
        for answer in (model.predict_proba(X), mp.load("model").predict_proba(X)):
            np.testing.assert_allclose(answer[y < 0], model.label_distributions_[y < 0], atol=1e-9)


def test_added_labels_move_a_warm_fit_as_they_do_a_cold_one():
    rows = np.random.default_rng(0).random((600, 2))
    truth = ((rows[:, 0] > 0.5) ^ (corner := (rows > 0.75).all(axis=1))).astype(int)
    before = np.where((np.arange(600) % 2 == 0) & ~corner, truth, None)
    after = np.where(np.arange(600) % 2 == 0, truth, None)
    model = mp.MetricPropagation(warm_start=True).fit(rows, before)
    assert (model.transduction_ == truth)[corner].mean() < 0.2
    points = model.field_.points
    assert (model.fit(rows, after).transduction_ == truth)[corner].mean() > 0.85
    np.testing.assert_array_equal(model.field_.points, points)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("basis__shrinkage", 0.9), ("loss__lam", 3), ("loss__margin", 0.1), ("loss__n_same", 2)],
        *[("loss__penalty", "squared-hinge"), ("loss__free_margin", True), ("graph__ridge", 0.1)],
        *[("graph__prior", 3.0), ("graph__n_neighbors", 9), ("graph__bandwidth", "mean")],
        *[("graph__scheme", "iterated"), ("predictor__n_steps", 9), ("predictor__ridge", 2.0)],
        *[("predictor__n_neighbors", 3), ("predictor__direction", "reference")],
    ],
)
def test_every_setting_has_an_effect(name, value):
    plain, changed = (
        mp.recipe("default", loss="self-training", **s).fit(X, Y) for s in ({}, {name: value})
    )
    measured = [(m.pairwise_distances(), m.predict_proba(X)) for m in (changed, plain)]
    effect = [np.abs(a - b).max() / b.max() for a, b in zip(*measured, strict=True)]
    assert effect[name.startswith("predictor")] > 1e-3


def test_the_kernel_predictor_heeds_its_settings_with_many_labels():
    rows, truth = make_classification(3_000, 4, n_redundant=0, class_sep=1.5, random_state=0)
    model = mp.recipe("euclidean", predictor="kernel", warm_start=True)
    y, answers = np.where(np.arange(3_000) < 2_600, truth, None), []
    for change in ({}, {"predictor__ridge": 30.0}, {"predictor__n_steps": 1}):
        answers.append(model.set_params(**change).fit(rows, y).predict_proba(rows[2_600:]))
        np.testing.assert_allclose(answers[-1], model.label_distributions_[2_600:])
        assert model.score(rows[2_600:], truth[2_600:]) > 0.9
    assert np.abs(np.diff(answers, axis=0)).max(axis=(1, 2)).min() > 1e-3


DIGITS, WINE = load_digits().data[:300], load_wine().data
NOISE = np.random.default_rng(0).normal(size=(300, 40))


@pytest.mark.parametrize(
    ("rows", "scaling"),
    [
        (DIGITS, "shared"),
        (NOISE / np.linalg.norm(NOISE, axis=1, keepdims=True), "shared"),
        (PCA(12).fit_transform(DIGITS), "shared"),
        (WINE, "rank"),
        (scale(WINE), "rank"),
        (np.hstack([WINE, NOISE[: len(WINE)]]), "rank"),
        (np.hstack([DIGITS, 500 * NOISE[:, :1]]), "rank"),
    ],
)
def test_columns_that_share_a_unit_keep_their_proportions(rows, scaling):
    model, y = mp.recipe("euclidean", preprocess="auto"), np.arange(len(rows)) % 2
    model.fit(rows, y).save("model")
    assert model.scaling_ == mp.load("model").scaling_ == scaling
    ratios = model.pairwise_distances()[0, 1:] / cdist(rows[:1], rows[1:])[0]
    assert np.allclose(ratios, ratios[0]) == (scaling == "shared")
    other = {"rank": "shared", "shared": "rank"}[scaling]
    assert model.set_params(preprocess=other).fit(rows, y).scaling_ == other


@pytest.mark.parametrize("recipe", ["default", "ismets"])
def test_transform_measures_by_the_mean_metric_and_names_its_columns(recipe):
    frame = pd.DataFrame(X, columns=[*"abc"], index=np.arange(60)[::-1])
    model = mp.recipe(recipe, preprocess=None).set_output(transform="pandas")
    found = model.fit_transform(frame, Y)
    assert found.index.equals(frame.index)
    assert list(found.columns[[0, -1]]) == ["coordinate0", "class_2"]
    gaps, plain = X - X[0], found.filter(like="coordinate").to_numpy()
    expected = np.einsum("ia,ab,ib->i", gaps, model.metrics().mean(axis=0), gaps)
    np.testing.assert_allclose(np.square(plain - plain[0]).sum(axis=1), expected, atol=1e-12)
    classes, expected = (
        found.filter(like="class").to_numpy()[Y < 0],
        model.predict_proba(frame[Y < 0]),
    )
    np.testing.assert_allclose(classes / classes.sum(axis=1)[:, None], expected)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"tree {n}" for n in range(60)], name="name"),
        pd.Index(np.arange(60)[::-1] * 7),
        pd.MultiIndex.from_product([range(20), [*"xyz"]], names=["plot", None]),
    ],
)
def test_explain_keeps_the_index_of_the_fitted_rows(index):
    model = mp.recipe("euclidean").fit(pd.DataFrame(X, index, [*"abc"]), Y)
    model.save("model", index=True)
    for shares in (model.explain(), mp.load("model").explain()):
        pd.testing.assert_index_equal(shares.index, index)
    assert model.fit(X, Y).explain().index.equals(pd.RangeIndex(60))


def test_with_far_more_columns_than_rows_it_matches_logistic_regression():
    rng, truth = np.random.default_rng(0), np.arange(80) % 2
    shared = rng.normal(size=(80, 4)) @ rng.normal(size=(4, 1_500))  # a few large, useless factors
    X = shared + rng.normal(size=shared.shape) + np.outer(truth, rng.normal(0, 0.5, 1_500))
    ours = mp.MetricPropagation().fit(X, np.where(np.arange(80) < 24, truth, -1))
    theirs = LogisticRegression().fit(X[:24], truth[:24]).score(X[24:], truth[24:])
    assert np.mean(ours.transduction_[24:] == truth[24:]) >= theirs - 0.02 > 0.8
    np.testing.assert_allclose(
        ours.predict_proba(X[24:]), ours.label_distributions_[24:], atol=1e-4
    )


def test_a_few_columns_for_each_row_do_not_make_the_model_linear():
    rng = np.random.default_rng(0)
    plane = rng.uniform(-1, 1, (440, 2))
    X = plane @ rng.normal(size=(2, 160)) + 0.1 * rng.normal(size=(440, 160))
    y = plane.prod(axis=1) > 0  # no line does better than about 2/3
    assert mp.MetricPropagation().fit(X[:40], y[:40]).score(X[40:], y[40:]) > 0.85


def test_a_few_labels_of_a_rare_class_can_prove_skill():
    X = np.random.default_rng(0).random((3000, 5))
    truth = X[:, 0] > 0.95
    known = np.r_[np.flatnonzero(truth)[:8], np.flatnonzero(~truth)[:150]]
    y = np.where(np.isin(np.arange(3000), known), truth, -1)
    assert mp.create("pilot", "kernel").guess(Data(X=X, y=y)).skill > 0.9


def test_many_useless_columns_do_not_come_back_through_the_directions():
    X = np.random.default_rng(0).random((900, 300))
    model = mp.MetricPropagation().fit(X, np.where(np.arange(900) % 3, X[:, 0] > 0.5, np.nan))
    assert model.explain().iloc[:, 0].mean() > 0.9


@pytest.mark.parametrize(
    ("settings", "side", "has_edges"),
    [
        ({}, {}, False),
        ({}, {"pairs": [(0, 3, 1)]}, True),
        ({}, {"triplets": [(0, 3, 1)]}, True),
        ({"graph__n_neighbors": 15}, {}, False),
        ({"graph__scheme": "pairwise"}, {}, True),
        ({"loss": "pair"}, {}, True),
        ({"loss": "self-training"}, {}, True),
    ],
)
def test_the_default_graph_has_edges_once_there_is_something_to_carry(settings, side, has_edges):
    model = mp.recipe("default", unlabeled=-1, **settings).fit(X, Y, **side)
    assert bool(model.problem_.coupling.affinity.nnz) == has_edges
    assert model.certificate_.is_proof == has_edges


def test_the_minibatches_seed_hardly_moves_the_length_scales():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 6))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.5 * rng.normal(size=1000) > 0
    fits = (mp.MetricPropagation(random_state=seed).fit(X, y) for seed in range(4))
    logs = np.log([fit.problem_.data.guess.relevance for fit in fits])
    assert 0 < logs.std(axis=0).mean() < 0.05  # the last step alone varies by 0.09

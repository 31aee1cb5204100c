"""The regressor: values, intervals, metrics, and awkward targets."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from formulas import Formulas
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics import r2_score, roc_auc_score, root_mean_squared_error
from sklearn.neighbors import KNeighborsRegressor

import metricprop as mp
from metricprop import MetricPropagationRegressor as Regressor
from metricprop._default.kernels import Kernel
from metricprop._default.regression import regress

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (900, 4))
SIGNAL = np.sin(3 * X[:, 0]) + X[:, 1]
TRUTH = SIGNAL + 0.1 * RNG.normal(size=900)


def shown(targets, count=200):
    return np.where(np.arange(len(targets)) < count, targets, np.nan)


@pytest.fixture(scope="session")
def model():
    return Regressor().fit(X[:400], shown(TRUTH[:400]))


def test_values_beat_a_forest_s_and_given_ones_are_kept(model):
    forest = RandomForestRegressor(random_state=0).fit(X[:200], TRUTH[:200])
    ours, theirs = (r2_score(TRUTH[400:], each.predict(X[400:])) for each in (model, forest))
    assert model.score(X[400:], TRUTH[400:]) == pytest.approx(ours)
    assert ours > theirs
    np.testing.assert_array_equal(model.transduction_[:200], TRUTH[:200])
    np.testing.assert_allclose(model.transduction_[200:], model.predict(X[200:400]), atol=1e-5)


def test_the_smooth_process_is_scikit_learn_s():
    backend, targets = mp.create("backend", "cpu"), TRUTH[:40, None]
    kernel = Kernel(inverse_lengths=np.ones(1), form="matern")
    fitted, left_out = regress(kernel, X[:40], targets, np.full(40, 0.05), backend)
    theirs = GaussianProcessRegressor(Matern(np.sqrt(3), "fixed", nu=1.5), alpha=0.05)
    found = fitted.predict(X[40:60], backend)
    np.testing.assert_allclose(found[:, 0], theirs.fit(X[:40], targets).predict(X[40:60]))
    np.testing.assert_allclose(left_out[0], theirs.fit(X[1:40], targets[1:]).predict(X[:1]))


@pytest.mark.parametrize(
    "parts", [{}, {"predictor": "knn", "loss": "none", "graph": "knn", "basis": "identity"}]
)
@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_hold_their_share_and_widen_where_the_noise_does(parts, coverage):
    noisy = X[:, 2] > 0
    y = SIGNAL + np.where(noisy, 0.8, 0.1) * np.random.default_rng(1).normal(size=900)
    fitted = Regressor(**parts).fit(X[:400], y[:400])
    low, high = fitted.predict_interval(X[400:], coverage).T
    assert np.mean((low <= y[400:]) & (y[400:] <= high)) == pytest.approx(coverage, abs=0.06)
    widths = high - low
    assert widths[noisy[400:]].mean() > 1.3 * widths[~noisy[400:]].mean()


def test_the_fitted_rows_intervals_are_those_of_the_same_rows_as_new_ones(model):
    ends = model.predict_interval()
    np.testing.assert_array_equal(ends[:200].T, [TRUTH[:200]] * 2)
    np.testing.assert_allclose(ends[200:], model.predict_interval(X[200:400]), atol=1e-4)
    assert np.ptp(model.predict_interval([[9, 9, 9, 9]])) > np.ptp(ends[200:], axis=1).mean()


def test_explain_finds_which_column_matters_where():
    left = X[:, 0] < 0
    shares = Regressor().fit(X, shown(np.where(left, X[:, 1], X[:, 2]), 450)).explain()
    assert roc_auc_score(left, shares["x1"]) > 0.95
    assert roc_auc_score(~left, shares["x2"]) > 0.95
    assert shares["x3"].mean() < 0.05


def test_neighbours_have_nearer_targets_than_euclid_s(model):
    plain = mp.recipe("euclidean").fit(X[:400])
    ours, theirs = (
        np.abs(TRUTH[each.kneighbors(X[400:])[1]] - TRUTH[400:, None]).mean()
        for each in (model, plain)
    )
    assert ours < 0.6 * theirs


def test_least_squares_reaches_the_optimum_of_its_formula():
    f, y = Formulas(X[:24], np.zeros(24)), TRUTH[:24]
    i, j = np.repeat(np.arange(24), 4), np.argsort(f.lengths)[:, :4].ravel()
    squares = f.lengths[i, j]
    slopes = np.abs(y[i] - y[j]) / np.sqrt(squares)
    stretches = np.minimum((slopes / slopes.mean()) ** 2, 9)
    misses = (f.distance(i, j) - squares * stretches / stretches.mean()) / (squares + 0.5)
    cost = 3 * cp.sum_squares(misses) + cp.sum_squares(f.W - 1) / 10
    data = mp.interfaces.Data(X=X[:24], y=np.zeros(24, int), targets=y)
    coupling = mp.create("graph", "identity", ridge=0.1, prior=1.0).build(data)
    problem = mp.create("loss", "least-squares", n_neighbors=4).problem(data, coupling)
    solution = mp.create("solver", "auto").solve(problem, mp.interfaces.SolveOptions())
    assert solution.objective == pytest.approx(cp.Problem(cp.Minimize(cost)).solve(), rel=1e-4)


def test_the_vote_is_scikit_learn_s_mean():
    vote = mp.create("predictor", "knn", n_neighbors=5, weights="uniform")
    ours = Regressor(preprocess=None, basis="identity", graph="knn", loss="none", predictor=vote)
    theirs = KNeighborsRegressor().fit(X[:50], TRUTH[:50])
    found = ours.fit(X[:90], shown(TRUTH[:90], 50)).transduction_[50:]
    np.testing.assert_allclose(found, theirs.predict(X[50:90]))


@pytest.mark.parametrize(
    "parts",
    [
        {"loss": "pair"},
        {"loss": "self-training", "predictor": "knn"},
        {"loss": "ismets", "graph": "knn"},
        {"basis": PLSRegression(2)},
        {"basis": LinearDiscriminantAnalysis(n_components=2)},
        {"graph__scheme": "network-lasso", "loss__lam": 1, "predictor__ridge": 0.05},
    ],
    ids=str,
)
def test_other_parts_serve_a_regression(parts):
    fitted = Regressor().set_params(**parts).fit(X[:150], shown(TRUTH[:150], 100))
    assert fitted.score(X[150:], TRUTH[150:]) > 0.65


def test_parts_of_the_other_task_are_refused():
    with pytest.raises(mp.IncompatibleError, match=r"'kernel'.*predictor='gaussian-process'"):
        Regressor(predictor="kernel").fit(X, TRUTH)
    with pytest.raises(mp.IncompatibleError, match="Use MetricPropagationRegressor"):
        mp.MetricPropagation(loss="least-squares").fit(X, TRUTH > 0)
    with pytest.raises(mp.InputError, match=r"continuous.*MetricPropagationRegressor"):
        mp.MetricPropagation().fit(X, TRUTH)


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, ""])
def test_every_kind_of_gap_is_unlabelled_and_minus_one_is_not(gap):
    y = [-1, 0, gap, 2, -1, gap]
    found = Regressor().fit(X[:6], y).transduction_
    expected = Regressor(unlabeled=-9).fit(X[:6], [-1, 0, -9, 2, -1, -9]).transduction_
    np.testing.assert_array_equal(found, expected)
    assert found[0] == found[4] == -1


def test_a_constant_target_is_predicted_with_no_doubt():
    fitted = Regressor().fit(X[:60], shown(np.full(60, 0.1), 20))
    np.testing.assert_array_equal(fitted.predict_interval(X[60:70]), np.full((10, 2), 0.1))
    assert fitted.certificate_.ok
    assert np.isfinite(fitted.transform(X[:5])).all()


@pytest.mark.parametrize(
    ("y", "words"),
    [
        ([1.0, None, None, None], "has 1 sample.*needs two"),
        ([1, 2, np.inf, 3], "inf at position 2"),
        ([1, 2, "oak", 3], "'oak' at position 2.*no number"),
        (np.arange(4).astype("datetime64[D]"), "real numbers"),
    ],
)
def test_unusable_targets_are_named(y, words):
    with pytest.raises(mp.InputError, match=words):
        Regressor().fit(X[:4], y)


@pytest.mark.parametrize("coverage", [0, 1, 90, "most"])
def test_a_coverage_must_be_a_share(model, coverage):
    with pytest.raises(mp.InputError, match="between 0 and 1"):
        model.predict_interval(X[:1], coverage)


@pytest.mark.parametrize(
    "noise", [0.1 * RNG.standard_cauchy(900), 1e9 * (np.arange(900) == 3)], ids=["cauchy", "typo"]
)
def test_wild_targets_do_not_spoil_the_rest(noise):
    fitted = Regressor().fit(X[:300], shown((SIGNAL + noise)[:300]))
    assert root_mean_squared_error(SIGNAL[300:], fitted.predict(X[300:])) < 0.25


def test_a_rare_kind_of_row_with_far_out_targets_is_learned():
    y = SIGNAL - 30 * (X[:, 3] > 0.9)
    fitted = Regressor().fit(X, shown(y, 600))
    assert np.median(fitted.transduction_[600:][X[600:, 3] > 0.9]) < -20


@pytest.mark.parametrize(("factor", "offset"), [(1e-12, 0), (1e12, 0), (1, 1e6)])
def test_the_unit_of_the_target_means_nothing(model, factor, offset):
    other = Regressor().fit(X[:400], shown(factor * TRUTH[:400] + offset))
    found = (other.predict_interval(X[400:]) - offset) / factor
    np.testing.assert_allclose(found, model.predict_interval(X[400:]), atol=1e-3)


def test_a_weight_of_zero_is_no_label_and_a_light_wrong_label_counts_little():
    y, wrong = shown(TRUTH[:200], 120), np.arange(200) % 3 == 0
    spoilt = y + 1.5 * wrong
    dropped = Regressor().fit(X[:200], np.where(wrong, np.nan, y))
    zero, light, full = (
        Regressor().fit(X[:200], spoilt, sample_weight=np.where(wrong, w, 1)) for w in (0, 1e-3, 1)
    )
    np.testing.assert_array_equal(zero.transduction_, dropped.transduction_)
    assert light.score(X[200:], TRUTH[200:]) > 0.95 > 0.8 > full.score(X[200:], TRUTH[200:])


def test_a_warm_refit_heeds_changed_targets():
    warm = Regressor(warm_start=True).fit(X[:100], shown(TRUTH[:100], 50))
    warm.fit(X[:100], shown(2 * TRUTH[:100], 50))
    cold = Regressor().fit(X[:100], shown(2 * TRUTH[:100], 50))
    np.testing.assert_allclose(warm.transduction_, cold.transduction_)


@pytest.mark.parametrize("predictor", ["auto", "knn"])
def test_a_saved_regressor_answers_as_before(predictor, tmp_path):
    frame = pd.DataFrame(X[:80], columns=list("abcd")).assign(kind=["x", "y"] * 40)
    fitted = Regressor(predictor=predictor).fit(frame, shown(TRUTH[:80], 40))
    fitted.save(tmp_path / "model")
    loaded = mp.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.transduction_, fitted.transduction_)
    for method in ("predict", "predict_interval", "transform", "metrics", "explain"):
        np.testing.assert_array_equal(*(getattr(m, method)(frame) for m in (loaded, fitted)))
    assert loaded.get_feature_names_out()[-1] == "value"


def test_a_regressor_can_be_drawn(model):
    ax = mp.plot.ellipses(model, X[:400])
    assert (
        ax.get_legend().get_texts()[0].get_text().startswith(f"{model.transduction_.min():.3g} to")
    )
    assert mp.plot.neighbors(model, X[:400], 0)[1].get_title() == "Learned neighbours of row 0"

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from joblib.parallel import ThreadingBackend
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_regressor
from sklearn.datasets import make_friedman1
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import f1_score, log_loss
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline

import metricprop as mp
from metricprop._methods.convex.solvers.auto import AutoSolver
from metricprop._methods.propagation.graphs import KnnGraph
from metricprop.model_selection import LabeledKFold, MetricSearchCV

RNG = np.random.default_rng(0)
TRUTH = np.arange(60) % 3
X = RNG.normal(size=(60, 3)) + TRUTH[:, None]
KNOWN = np.arange(60) % 5 < 3
Y = np.where(KNOWN, TRUTH, -1)
NAMES = np.where(KNOWN, np.array(["ash", "elm", "oak"])[TRUTH], None)
EDGES = np.exp(-((X[:, None] - X) ** 2).sum(axis=2))
PAIRS = [(0, 3, 1), (4, 8, -1), (13, 19, 1), (1, 2, -1)]
TRIPLETS = [(0, 3, 4), (9, 18, 14), (23, 29, 24), (1, 7, 2)]
LAMS = {"loss__lam": [3.0, 0.03, 0.3]}


@pytest.mark.parametrize("y", [Y, NAMES, np.where(KNOWN, TRUTH, np.nan), pd.Series(NAMES)])
def test_folds_are_stratified_and_test_each_labelled_row_once(y):
    splits = list(LabeledKFold(4).split(X, y))
    assert sorted(np.concatenate([test for _, test in splits])) == list(np.flatnonzero(KNOWN))
    for train, test in splits:
        assert sorted([*train, *test]) == list(range(60))
        assert np.bincount(TRUTH[test]).tolist() == [3, 3, 3]


def test_folds_depend_on_the_seed_and_not_on_the_names_of_classes():
    def first(y, **options):
        return next(LabeledKFold(**options).split(X, y))[1].tolist()

    assert first(Y) == first(np.where(KNOWN, 9 - TRUTH, -1)) == first(Y + 1, unlabeled=0)
    assert first(Y) != first(Y, random_state=1)


def test_folds_take_tiny_classes_and_refuse_what_they_cannot_do():
    assert len(list(LabeledKFold(3).split(X[:4], [0, 1, 2, None]))) == 3
    with pytest.raises(mp.InputError, match="4 folds need"):
        list(LabeledKFold(4).split(X[:4], [0, 1, 2, None]))
    with pytest.raises(mp.InputError, match="groups"):
        list(LabeledKFold().split(X, Y, TRUTH))
    with pytest.raises(mp.InputError, match="n_splits"):
        LabeledKFold(1)


@pytest.mark.parametrize("y", [Y, NAMES])
@pytest.mark.parametrize("scoring", ["f1_macro", "neg_log_loss"])
def test_scikit_learns_search_is_right_with_any_scorer(y, scoring):
    expected = []
    for train, test in LabeledKFold(3).split(X, y):
        model = mp.recipe("euclidean").fit(X[train], y[train])
        f1 = f1_score(y[test], model.predict(X[test]), average="macro")
        expected.append(f1 if "f1" in scoring else -log_loss(y[test], model.predict_proba(X[test])))
    search = GridSearchCV(mp.recipe("euclidean"), {}, scoring=scoring, cv=LabeledKFold(3))
    assert search.fit(X, y).best_score_ == pytest.approx(np.mean(expected))


def test_the_search_agrees_with_cold_fits():
    grid = {**LAMS, "graph__n_neighbors": [4, 12], "predictor__n_neighbors": [3, 9]}
    model = mp.MetricPropagation(loss="pair")
    frame = pd.DataFrame(X, columns=[*"abc"], index=range(60, 0, -1))
    model.set_params(solver__tol=1e-6)
    theirs = GridSearchCV(model, grid, scoring="neg_log_loss", cv=LabeledKFold(2))
    ours = MetricSearchCV(model, grid, scoring="neg_log_loss", cv=2).fit(frame, NAMES)
    theirs.fit(frame, NAMES)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for key in ("split0_test_score", "mean_test_score", "std_test_score", "rank_test_score"):
        np.testing.assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], atol=1e-4)
    assert ours.best_params_ == theirs.best_params_
    restored = pickle.loads(pickle.dumps(ours))
    np.testing.assert_array_equal(restored.predict_proba(frame), theirs.predict_proba(frame))
    assert ours.score(frame, NAMES) == pytest.approx(theirs.score(frame[KNOWN], NAMES[KNOWN]))
    assert len(pd.DataFrame(clone(ours).set_params(param_grid=LAMS).fit(X, Y).cv_results_)) == 3


def test_one_graph_and_warm_starts_along_lam(monkeypatch):
    builds, solves = [], []
    build, solve = KnnGraph.build, AutoSolver.solve

    def watched_solve(self, problem, options):
        solves.append((problem.lam, options.start is not None))
        return solve(self, problem, options)

    monkeypatch.setattr(KnnGraph, "build", lambda *args: builds.append(1) or build(*args))
    monkeypatch.setattr(AutoSolver, "solve", watched_solve)
    search = MetricSearchCV(mp.MetricPropagation(loss="pair"), LAMS, cv=2, refit=False).fit(X, Y)
    assert len(builds) == 2
    assert solves == [(0.03, False), (0.3, True), (3.0, True)] * 2
    with pytest.raises(NotFittedError, match="refit=True"):
        search.predict(X)


@pytest.mark.parametrize(
    ("recipe", "name", "given", "width"),
    [("default", "pairs", PAIRS, 2), ("fsm", "triplets", TRIPLETS, 3)],
)
def test_positions_keep_naming_the_same_rows(recipe, name, given, width):
    seen = []

    def scorer(model, X, y):
        seen.append(model.problem_.data)
        return 0.0

    test = np.array([1, 5, 6, 10])
    train = np.setdiff1d(np.arange(60), test)[::-1]
    model = mp.recipe(recipe, preprocess=None, basis="identity")
    MetricSearchCV(model, {}, scoring=scorer, cv=[(train, test)]).fit(X, Y, **{name: given})
    (data,), kept = seen, np.array(given[:3])
    found = getattr(data, name)
    np.testing.assert_array_equal(data.X[found[:, :width]], X[kept[:, :width]])
    np.testing.assert_array_equal(found[:, width:], kept[:, width:])


def test_the_affinity_is_cut_both_ways_and_reaches_the_scorer():
    model = mp.recipe("isd-l2", graph="precomputed")
    search = MetricSearchCV(model, {}, scoring="neg_log_loss", cv=2).fit(X, Y, affinity=EDGES)
    for fold, (train, test) in enumerate(LabeledKFold(2).split(X, Y)):
        model.fit(X[train], Y[train], affinity=EDGES[np.ix_(train, train)])
        shares = model.predict_proba(X[test], affinity=EDGES[np.ix_(test, train)])
        expected = -log_loss(Y[test], shares)
        assert search.cv_results_[f"split{fold}_test_score"][0] == pytest.approx(expected)


def test_a_search_runs_on_a_joblib_back_end_that_cannot_stream(monkeypatch):
    monkeypatch.setattr(ThreadingBackend, "supports_retrieve_callback", False)
    search = MetricSearchCV(mp.recipe("isd-l1"), LAMS, cv=2, refit=False)
    alone = search.fit(X, Y).cv_results_["mean_test_score"]
    with parallel_config("threading", n_jobs=2):
        np.testing.assert_array_equal(search.fit(X, Y).cv_results_["mean_test_score"], alone)


def test_another_splitter_is_scored_on_labelled_rows_only():
    search = MetricSearchCV(mp.recipe("euclidean"), {}, cv=KFold(3), n_jobs=1).fit(X, NAMES)
    expected = cross_val_score(mp.recipe("euclidean"), X, Y, cv=KFold(3))
    assert search.best_score_ == pytest.approx(expected.mean())


@pytest.mark.parametrize(
    ("model", "given"),
    [
        (mp.MetricPropagation(), {"pairs": PAIRS}),
        (mp.recipe("fsm"), {"triplets": TRIPLETS}),
        (make_pipeline(mp.MetricPropagation()), {"metricpropagation__pairs": PAIRS}),
    ],
)
def test_positions_in_scikit_learns_searches_are_refused(model, given):
    with pytest.raises(ValueError, match=r"metricprop\.model_selection"):
        GridSearchCV(model, {}, cv=LabeledKFold(), refit=False).fit(X, Y, **given)
    with pytest.raises(mp.InputError, match=r"metricprop\.model_selection"):
        cross_val_score(model, X, Y, cv=LabeledKFold(), params=given, error_score="raise")


@pytest.mark.parametrize(
    ("graph", "given"), [("precomputed", {"affinity": EDGES}), ("knn", {"pairs": [(0, 59, 1)]})]
)
def test_what_cannot_fit_a_fold_of_scikit_learns_is_refused(graph, given):
    model = mp.MetricPropagation(graph=graph)
    with pytest.raises(mp.InputError, match=r"metricprop\.model_selection"):
        GridSearchCV(model, {}, cv=LabeledKFold(), error_score="raise").fit(X, Y, **given)
    with pytest.raises(mp.InputError, match=r"metricprop\.model_selection"):
        cross_val_score(model, X, Y, cv=LabeledKFold(), params=given, error_score="raise")


@pytest.mark.filterwarnings("error")
def test_our_search_takes_positions_without_a_warning():
    search = clone(MetricSearchCV(mp.MetricPropagation(), LAMS, cv=2))
    search.fit(X, Y, pairs=PAIRS, triplets=TRIPLETS)
    assert not search.best_estimator_.warm_start


@pytest.mark.filterwarnings("error")
def test_an_estimator_may_make_its_own_pairs_inside_a_search():
    class Pairing(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            self.model_ = mp.MetricPropagation().fit(X, y, pairs=[(0, 1, 1)])
            return self

        def predict(self, X):
            return self.model_.predict(X)

    assert cross_val_score(Pairing(), X, Y, cv=LabeledKFold(2), error_score="raise").min() > 0.5


def test_mistakes_in_a_search_are_named():
    model = mp.MetricPropagation()
    for search, message in [
        (MetricSearchCV(make_pipeline(model), {}), "use GridSearchCV"),
        (MetricSearchCV(model, {"loss__lamb": [1]}), "Did you mean 'lam'"),
        (MetricSearchCV(model, {}, scoring=["accuracy", "f1"]), "one scorer"),
        (MetricSearchCV(model, {}, cv=[(range(5, 60), [3, 4])]), "no labelled row"),
    ]:
        with pytest.raises(mp.InputError, match=message):
            search.fit(X, Y)


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
def test_a_search_of_a_regressor_scores_as_scikit_learn_s(scoring):
    X, y = make_friedman1(70, 5, random_state=0)
    y[50:], grid = np.nan, {"predictor__ridge": [0.01, 3.0]}
    model, folds = mp.MetricPropagationRegressor(), LabeledKFold(3)
    ours = MetricSearchCV(model, grid, scoring=scoring, cv=3).fit(X, y)
    theirs = GridSearchCV(model, grid, scoring=scoring, cv=folds).fit(X, y)
    np.testing.assert_allclose(*(each.cv_results_["mean_test_score"] for each in (ours, theirs)))
    assert ours.score(X, y) == pytest.approx(theirs.score(X[:50], y[:50]))
    assert (is_regressor(ours), hasattr(ours, "predict_proba")) == (True, False)
    assert ours.predict_interval(X[:3]).shape == (3, 2)


@pytest.mark.parametrize("backend", ["sequential", "threading", "loky"])
def test_the_search_records_each_uncertified_fit_and_warns_once(backend, capfd):
    model = mp.MetricPropagation(loss="pair", graph="knn", basis="identity", predictor="knn")
    sweeps = mp.create("solver", "alternating", max_iter=1)
    grid = [{"loss__lam": [1e3, 1e2], "solver__max_iter": [1, 5_000]}, {"solver": [sweeps]}]
    search = MetricSearchCV(model, grid, cv=2, n_jobs=2)
    with parallel_config(backend=backend), pytest.warns(ConvergenceWarning) as heard:
        results = search.fit(X, Y).cv_results_
    assert len(heard) == 1
    assert "certified" not in capfd.readouterr().err
    for index, params in enumerate(results["params"]):
        with warnings.catch_warnings(action="ignore"):
            ok = clone(model).set_params(**params).fit(X, Y).certificate_.ok
        assert ok == (index in (1, 3))
        assert [results[f"split{fold}_certified"][index] for fold in (0, 1)] == [ok, ok]
        assert (f"{params} in 2 of 2 folds" in str(heard[0].message)) != ok


def test_the_search_s_warning_covers_the_refit():
    model = mp.MetricPropagation(loss="pair", graph="knn", basis="identity", predictor="knn")
    search = MetricSearchCV(model, {"loss__lam": [1e3], "solver__max_iter": [1]}, cv=2)
    with pytest.warns(ConvergenceWarning, match="on all rows") as heard:
        search.fit(X, Y)
    assert len(heard) == 1


def test_a_search_heeds_the_order_the_groups_and_the_kind_of_the_labels():
    rows = pd.DataFrame({"x": np.r_[:20, 50:70]})
    y, groups = pd.Series(["aa"] * 20 + ["AA"] * 20), np.arange(40) // 2
    model = mp.recipe("euclidean", columns={"y": "code"})
    search = MetricSearchCV(model, {"predictor__n_neighbors": [1]}, cv=2)
    assert search.fit(rows, y, groups=groups).classes_.tolist() == ["AA", "aa"]
    np.testing.assert_array_equal(search.best_estimator_.problem_.data.groups, groups)
    with pytest.raises(mp.InputError, match="order"):
        search.fit(rows, y[::-1])

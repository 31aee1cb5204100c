"""`compare` treats all methods alike, keeps what is finished, and does not cry wolf."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_iris, load_wine, make_friedman1
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, get_scorer, log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid, NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.semi_supervised import LabelSpreading

import metricprop as mp
from metricprop.model_selection import Comparison, LabeledKFold, MetricSearchCV, compare

IRIS = load_iris(return_X_y=True)
NUMBERED = {"numbered": (np.arange(90.0)[:, None], np.repeat(["a", "b", "c"], [50, 30, 10]))}


class Spy(ClassifierMixin, BaseEstimator):
    """Notes the rows that it is shown, which hold their own numbers, and always answers 0."""

    log = None

    def __init__(self, name=""):
        self.name = name

    def fit(self, X, y):
        self.seen_ = {"name": self.name, "rows": X[:, 0].astype(int), "y": y}
        return self

    def predict(self, X):
        Spy.log.append(self.seen_ | {"tested": X[:, 0].astype(int)})
        return np.zeros(len(X), int)


class Broken(Spy):
    def fit(self, X, y):
        raise RuntimeError("It broke.")


@pytest.fixture
def log(monkeypatch):
    monkeypatch.setattr(Spy, "log", [])
    return Spy.log


def spied(*arguments, **options):
    spies = {"plain": Spy("plain"), "semi": Spy("semi")}
    options |= {"semi_supervised": ["semi"], "verbose": False}
    found = compare(spies, NUMBERED, *arguments, **options)
    return found, *([run for run in Spy.log if run["name"] == name] for name in spies)


def test_all_get_the_same_labels_and_only_semi_supervised_ones_see_other_rows(log):
    found, plain, semi = spied(0.3, 4)
    for one, other in zip(plain, semi, strict=True):
        assert np.bincount(one["y"]).tolist() == [15, 9, 3]
        assert other["rows"].tolist() == list(range(90))
        assert one["rows"].tolist() == np.flatnonzero(other["y"] >= 0).tolist()
        assert one["tested"].tolist() == other["tested"].tolist()
        assert sorted([*one["rows"], *one["tested"]]) == list(range(90))
    assert len({tuple(run["rows"]) for run in plain}) == 4
    assert [*found.scores] == ["dataset", "method", "repeat", "error", "seconds", "certified"]
    assert found.scores["error"].tolist() == pytest.approx([(21 + 7) / 63] * 8)


def test_a_whole_number_is_a_count_for_each_class(log):
    _, plain, _ = spied(4, 2)
    assert [np.bincount(run["y"]).tolist() for run in plain] == [[4, 4, 4]] * 2


def test_inductive_tests_rows_that_no_fit_saw(log):
    _, plain, semi = spied(0.2, 2, inductive=True)
    for one, other in zip(plain, semi, strict=True):
        assert one["tested"].tolist() == other["tested"].tolist()
        assert not set(other["rows"]) & set(other["tested"])
        assert (other["y"] < 0).sum() == len(other["tested"]) == 36


def test_rows_without_a_label_are_shown_but_never_tested(log):
    X, y = NUMBERED["numbered"]
    y = np.where(np.arange(90) % 3, y, None)
    compare({"semi": Spy()}, {"gaps": (X, y)}, 0.5, 1, semi_supervised=["semi"], verbose=False)
    assert len(log[0]["rows"]) == 90
    assert (log[0]["tested"] % 3 != 0).all()


def test_errors_are_those_of_fitting_by_hand(log):
    X, y = IRIS
    numbered = {"iris": (np.c_[np.arange(150), X], y)}
    drop = FunctionTransformer(lambda X: X[:, 1:])
    methods = {"spy": Spy(), "knn": KNeighborsClassifier(1), "ours": mp.recipe("isd-l1")}
    methods |= {name: make_pipeline(drop, methods[name]) for name in ("knn", "ours")}
    errors = compare(methods, numbered, 0.1, 1, verbose=False).scores.set_index("method")["error"]
    given, test = log[0]["rows"], log[0]["tested"]
    knn = KNeighborsClassifier(1).fit(X[given], y[given]).predict(X[test])
    ours = mp.recipe("isd-l1").fit(X, np.where(np.isin(np.arange(150), given), y, -1))
    assert errors["knn"] == np.mean(knn != y[test]) > 0
    assert errors["ours"] == np.mean(ours.transduction_[test] != y[test]) > 0


def test_scikit_learns_semi_supervised_estimators_see_all_rows():
    seen = []
    counter = FunctionTransformer(lambda X: seen.append(len(X)) or X)
    methods = {"spreading": make_pipeline(counter, StandardScaler(), LabelSpreading())}
    found = compare(methods, {"iris": IRIS}, 0.2, 1, verbose=False)
    assert seen == [150]
    assert found.scores["error"][0] < 0.2


def test_a_frame_with_categories_and_gaps_can_be_prepared_for_all():
    X, y = load_iris(return_X_y=True, as_frame=True)
    X = X.mask(np.eye(*X.shape, dtype=bool)).assign(kind=np.where(y == 1, "one", "other"))
    found = compare(
        {"linear": LogisticRegression()}, {"iris": (X, y)}, 0.3, 2, preprocess="auto", verbose=False
    )
    assert found.scores["error"].max() < 0.03


def test_class_weights_keep_their_classes_names():
    X, y = IRIS
    biased = LogisticRegression(C=1e-6, class_weight={"virginica": 1e3})
    names = np.array(["setosa", "versicolor", "virginica"])[y]
    sets = {"iris": (X[30:], names[30:])}
    found = compare({"biased": biased}, sets, 0.5, 1, verbose=False)
    assert found.scores["error"][0] == pytest.approx(70 / 120)


def test_a_method_that_fails_is_reported_and_the_rest_is_kept():
    methods = {"broken": Broken(), "centroid": NearestCentroid()}
    with pytest.warns(mp.DataWarning, match="broken failed on iris in 3 runs.*It broke"):
        found = compare(methods, {"iris": IRIS}, 0.3, 3, verbose=False)
    assert found.scores.groupby("method")["error"].count().to_dict() == {"broken": 0, "centroid": 3}
    assert found.ranks.to_dict() == {"broken": 2, "centroid": 1}
    assert "It broke." in str(found)


def test_a_store_resumes_and_runs_again_only_what_changed(log, tmp_path):
    def runs(spy, sets=NUMBERED, n_repeats=3):
        log.clear()
        found = compare({"spy": spy}, sets, 0.3, n_repeats, store=tmp_path, verbose=False)
        assert len(found.scores) == n_repeats
        return len(log)

    X, y = NUMBERED["numbered"]
    assert runs(Spy(), n_repeats=2) == 2
    assert runs(Spy()) == 1
    assert runs(Spy()) == 0
    assert runs(Spy("other")) == 3
    assert runs(Spy(), {"numbered": (X, y[::-1])}) == 3


def test_an_interrupt_loses_no_finished_run(log, tmp_path, monkeypatch):
    def until_two(run):
        if len(log) == 2:
            raise KeyboardInterrupt
        log.append(run)

    with monkeypatch.context() as patch:
        patch.setattr(Spy, "log", SimpleNamespace(append=until_two))
        with pytest.raises(KeyboardInterrupt):
            compare({"spy": Spy()}, NUMBERED, 0.3, 5, store=tmp_path, verbose=False)
    compare({"spy": Spy()}, NUMBERED, 0.3, 5, store=tmp_path, verbose=False)
    assert len(log) == 5


def test_workers_give_the_same_errors():
    distributed = pytest.importorskip("distributed")
    methods = {"centroid": NearestCentroid(), "random": DummyClassifier(strategy="uniform")}

    def errors(**options):
        return compare(methods, {"iris": IRIS}, 0.2, 4, verbose=False, **options).scores["error"]

    alone = errors()
    assert errors(n_jobs=2).equals(alone)
    with distributed.LocalCluster(n_workers=1, processes=False, dashboard_address=None) as cluster:
        assert errors(scheduler=cluster.scheduler_address).equals(alone)
    assert not errors(random_state=1).equals(alone)


def test_a_cluster_without_workers_is_an_error(monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr("metricprop._runtime.workers._PATIENCE", 1)
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=0, **options) as cluster,
        pytest.raises(mp.MetricPropError, match="has no workers"),
    ):
        compare({"a": NearestCentroid()}, {"iris": IRIS}, scheduler=cluster.scheduler_address)


def test_the_summary_has_means_wins_and_ranks(capsys):
    methods = {"centroid": NearestCentroid(), "majority": DummyClassifier()}
    found = compare(methods, {"iris": IRIS, "wine": load_wine(return_X_y=True)}, 0.3, 5)
    errors = found.scores.query("dataset == 'wine' and method == 'centroid'")["error"]
    assert f"{errors.mean():.3f} ± {errors.std():.3f}" in str(found)
    assert found.wins.to_numpy().tolist() == [["", "2/0/0"], ["0/0/2", ""]]
    assert found.ranks.to_dict() == {"centroid": 1, "majority": 2}
    assert "20 of 20 runs" in capsys.readouterr().err


def decided(shift, labeled, n_sets=200, n_rows=200, n_repeats=30):
    """The share of sets with a winner between two classifiers that each read one column.

    Without a shift both columns are equally good, so every winner is a false one.
    """
    rng, rows, y = np.random.default_rng(0), [], np.arange(n_rows) % 2
    for name in range(n_sets):
        X = rng.normal(size=(n_rows, 2)) + np.outer(y, [1.5 + shift, 1.5])
        for repeat in range(n_repeats):
            given = np.r_[[2 * rng.permutation(n_rows // 2)[: labeled // 2] + c for c in (0, 1)]]
            low, high = X[given].mean(axis=1)
            wrong = ((abs(X - high) < abs(X - low)) != y[:, None])[
                np.setdiff1d(np.r_[:n_rows], given)
            ]
            rows += [(name, m, repeat, e) for m, e in zip("ab", wrong.mean(axis=0), strict=True)]
    scores = pd.DataFrame(rows, columns=["dataset", "method", "repeat", "error"])
    sizes = dict.fromkeys(range(n_sets), (labeled, n_rows - labeled))
    wins, _, losses = map(
        int, Comparison(scores=scores, _sizes=sizes).wins.loc["a", "b"].split("/")
    )
    return (wins + losses) / n_sets


@pytest.mark.parametrize("labeled", [6, 60, 140])
@pytest.mark.slow
def test_the_paired_test_keeps_its_level_and_finds_a_real_difference(labeled):
    assert decided(0, labeled) <= 0.08  # 0.05, and two standard errors of 200 sets
    assert decided(1.5, labeled, n_sets=40) >= 0.7


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"estimators": {}}, "estimators must be a dict"),
        ({"estimators": {"a": NearestCentroid}}, "'a' must be an instance"),
        ({"datasets": {"iris": IRIS[0]}}, "'iris' must be a pair"),
        ({"datasets": {"short": (IRIS[0], IRIS[1][:9])}}, "In the set 'short'"),
        ({"labeled": 1.0}, "a share between 0 and 1"),
        ({"labeled": 50}, "150 labels and 0 test rows"),
        ({"n_repeats": 0}, "n_repeats"),
        ({"semi_supervised": ["b"]}, "semi_supervised"),
        ({"scoring": "logloss"}, "Did you mean 'log-loss'"),
        ({"scoring": "neighbors"}, "needs kneighbors or transform, which 'a' lacks"),
        ({"scoring": "log-loss", "estimators": {"a": PCA()}}, "needs predict_proba"),
        ({"scoring": "log-loss", "estimators": {"a": DummyRegressor()}}, "needs classes"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    with pytest.raises(mp.InputError, match=message):
        compare(**{"estimators": {"a": NearestCentroid()}, "datasets": {"iris": IRIS}} | changes)


def test_regressors_are_compared_by_rmse_over_the_spread():
    X, y = make_friedman1(120, 5, random_state=0)
    methods = {"ours": mp.MetricPropagationRegressor(), "zero": DummyRegressor(strategy="constant")}
    methods["zero"].set_params(constant=0)
    found = compare(methods, {"friedman": (X, y)}, 40, 4, verbose=False)
    errors = found.scores.groupby("method")["error"].mean()
    assert errors["zero"] == pytest.approx(np.sqrt(np.mean(y**2)) / y.std(), rel=0.02)
    assert 0 < errors["ours"] < 0.5
    assert (found._sizes, found.wins.loc["ours", "zero"]) == ({"friedman": (40, 80)}, "1/0/0")
    assert "RMSE" in repr(found)
    with pytest.raises(mp.InputError, match="mixes classifiers and regressors"):
        compare(methods | {"class": DummyClassifier()}, {"friedman": (X, y)})


WINE = StandardScaler().fit_transform(load_wine().data), load_wine().target


def scored(estimator, scoring, **options):
    """Return one run's score on wine, and the rows that its split labels and tests."""
    numbered = {"numbered": (np.arange(178)[:, None], WINE[1])}
    compare({"spy": Spy()}, numbered, 0.2, 1, verbose=False, **options)
    found = compare(
        {"it": estimator}, {"wine": WINE}, 0.2, 1, scoring=scoring, verbose=False, **options
    )
    return found.scores["score"].item(), Spy.log[-1]["rows"], Spy.log[-1]["tested"]


def test_log_loss_is_scikit_learns(log):
    X, y = WINE
    score, given, test = scored(LogisticRegression(), "log-loss")
    shares = LogisticRegression().fit(X[given], y[given]).predict_proba(X[test])
    assert score == pytest.approx(log_loss(y[test], shares))
    model = mp.MetricPropagation(random_state=0).fit(
        X, np.where(np.isin(np.r_[:178], given), y, -1)
    )
    expected = log_loss(y[test], model.label_distributions_[test])
    assert scored(mp.MetricPropagation(), "log-loss")[0] == pytest.approx(expected)


def test_log_loss_counts_a_class_that_no_label_showed():
    y = np.repeat([0, 1, 2], [20, 1, 20])
    found = compare(
        {"prior": DummyClassifier()}, {"rare": (np.zeros((41, 1)), y)}, 0.1, 1, scoring="log-loss"
    )
    expected = log_loss(np.repeat([0, 1, 2], [18, 1, 18]), [[0.5, 0, 0.5]] * 37)
    assert found.scores["score"].item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("estimator", "reduced"),
    [
        (KNeighborsClassifier(), False),
        (GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 3]}, cv=2), False),
        (PCA(2), True),
        (make_pipeline(PCA(2), KNeighborsClassifier()), True),
        (make_pipeline(FunctionTransformer(), PCA(2)), True),
    ],
)
def test_a_supervised_estimators_neighbours_are_labelled_rows(log, estimator, reduced):
    score, given, test = scored(estimator, "neighbors")
    X, y = WINE
    points = PCA(2).fit(X[given]).transform(X) if reduced else X
    found = NearestNeighbors(n_neighbors=10).fit(points[given]).kneighbors(points[test])[1]
    assert score == pytest.approx(np.mean(y[given][found] == y[test, None]))


@pytest.mark.parametrize("inductive", [False, True])
def test_a_semi_supervised_estimators_neighbours_are_all_its_other_rows(log, inductive):
    model = mp.recipe("euclidean", preprocess=None)
    score, _, test = scored(model, "neighbors", inductive=inductive)
    X, y = WINE
    fitted = np.setdiff1d(np.r_[:178], test if inductive else [])
    found = NearestNeighbors(n_neighbors=11).fit(X[fitted]).kneighbors(X[test])[1]
    found = found[:, :10] if inductive else found[:, 1:]
    assert score == pytest.approx(np.mean(y[fitted][found] == y[test, None]))


def test_a_neighbour_of_unknown_class_is_not_counted():
    X = np.r_[:20, 100:120][:, None]
    y = np.where(np.arange(40) % 2, np.repeat(["a", "b"], 20), None)
    found = compare({"it": mp.recipe("euclidean")}, {"two": (X, y)}, 0.5, 1, scoring="neighbors")
    assert found.scores["score"].item() == 1


def test_a_scorer_gets_the_fitted_estimator_and_the_test_rows(log):
    score, given, test = scored(NearestCentroid(), get_scorer("f1_macro"))
    X, y = WINE
    found = NearestCentroid().fit(X[given], y[given]).predict(X[test])
    assert score == pytest.approx(f1_score(y[test], found, average="macro"))


@pytest.mark.parametrize("scoring", ["error", "log-loss", "neighbors", get_scorer("accuracy")])
def test_the_better_method_wins_whichever_way_the_score_runs(scoring, tmp_path):
    blind = make_pipeline(FunctionTransformer(lambda X: np.sin(1e3 * X)), KNeighborsClassifier())
    methods = {"blind": blind, "knn": KNeighborsClassifier()}
    compare(methods, {"wine": WINE}, 0.5, 5, scoring=lambda *_: 0.0, store=tmp_path)
    found = compare(methods, {"wine": WINE}, 0.5, 5, scoring=scoring, store=tmp_path)
    assert found.wins.loc["knn", "blind"] == "1/0/0"
    assert found.ranks.to_dict() == {"blind": 2, "knn": 1}
    assert ("higher is better" in str(found)) == (scoring not in ("error", "log-loss"))


def composed(**parameters):
    model = mp.MetricPropagation(loss="pair", graph="knn", basis="identity", predictor="knn")
    return model.set_params(**parameters)


def test_uncertified_fits_are_recorded_stored_and_told_once(monkeypatch):
    cut, grid = composed(loss__lam=1e3, solver__max_iter=1), {"loss__lam": [1e3]}
    sweeps = composed(loss__lam=1e3, solver=mp.create("solver", "alternating", max_iter=1))
    assert sweeps.fit(*IRIS).solution_.status == "fixed_sweeps"
    uncertified = {
        "cut": cut,
        "sweeps": sweeps,
        "last": make_pipeline(StandardScaler(), cut),
        "first": make_pipeline(cut, KNeighborsClassifier()),
        "search": MetricSearchCV(cut, grid, cv=2),
        "grid": GridSearchCV(cut, grid, cv=LabeledKFold(2)),
    }
    methods = uncertified | {"whole": composed(), "other": make_pipeline(DummyClassifier())}
    lines = [f"{name} was not certified on iris in 2 of 2 runs." for name in uncertified]
    for _ in ("fitted", "stored"):
        with pytest.warns(ConvergenceWarning) as heard:
            found = compare(methods, {"iris": IRIS}, 0.2, 2, store="runs", verbose=False)
        assert [str(each.message) for each in heard] == [" ".join(lines)]
        assert found.scores["certified"].tolist() == ([False] * 6 + [True, pd.NA]) * 2
        assert str(found).endswith("\n\n".join(lines))
        monkeypatch.setattr("metricprop.model_selection.Cell.run", lambda *_: pytest.fail("ran"))


@pytest.mark.filterwarnings("error")
def test_nothing_is_said_if_no_certificate_fails():
    methods = {"whole": composed(), "other": DummyClassifier()}
    assert "certified" not in str(compare(methods, {"iris": IRIS}, 0.2, 1, verbose=False))

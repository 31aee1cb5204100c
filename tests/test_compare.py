"""`compare` treats all methods alike, keeps what is finished, and does not cry wolf."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_iris, load_wine, make_friedman1
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.semi_supervised import LabelSpreading

import metricprop as mp
from metricprop.model_selection import Comparison, compare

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
    assert found.scores.columns.tolist() == ["dataset", "method", "repeat", "error", "seconds"]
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
    predict = Spy.predict

    def until_two(self, X):
        if len(log) == 2:
            raise KeyboardInterrupt
        return predict(self, X)

    with monkeypatch.context() as patch:
        patch.setattr(Spy, "predict", until_two)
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

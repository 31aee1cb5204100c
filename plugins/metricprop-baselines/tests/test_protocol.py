import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel
from sklearn.neighbors import KNeighborsClassifier

import metricprop as mp
from metricprop.model_selection import Split, inner_folds, statistics
from metricprop_baselines.experiments import papers, reports
from metricprop_baselines.experiments.methods import Recipe, vote
from metricprop_baselines.experiments.reports import time_ratio

RAW = {"preprocess": None}


@pytest.fixture
def task():
    y = np.arange(90) % 2
    X = np.random.default_rng(0).normal(size=(90, 3)) + 0.8 * y[:, None]
    return Split(train=2 / 3).task(X, y, 1)


def results_of(**errors):
    """Results on one set, from each method's errors by repeat."""
    return pd.DataFrame(
        {"dataset": "vote", "method": method, "repeat": repeat, "error": error, "seconds": error}
        for method, runs in errors.items()
        for repeat, error in enumerate(runs)
    )


@pytest.mark.parametrize("share", [0.1, 2 / 3])
def test_stratified_splits_keep_every_classes_share_and_hide_the_rest(share):
    y = np.repeat([0, 1, 2], [70, 29, 1])
    tasks = [Split(train=share).task(None, y, repeat) for repeat in range(20)]
    for task in tasks:
        given = np.bincount(task.y[task.labeled], minlength=3)
        assert np.abs(given - share * np.bincount(y)).max() < 1
        assert np.array_equal(task.test, np.flatnonzero(task.y < 0))
        assert np.array_equal(task.y[task.labeled], y[task.labeled])
    assert len({task.test.tobytes() for task in tasks}) == 20


def test_the_ismets_split_leaves_most_training_rows_unlabelled():
    task = papers.ISMETS.split.task(None, np.arange(1000) % 2, 0)
    assert (len(task.test), len(task.labeled)) == (330, 201)
    assert (task.y[task.test] == -1).all()


def test_folds_ask_for_each_given_label_once_and_hide_it(task):
    folds = inner_folds(task, 5)
    assert np.array_equal(np.sort(np.concatenate([fold.test for fold in folds])), task.labeled)
    for fold in folds:
        assert np.array_equal(fold.labeled, np.setdiff1d(task.labeled, fold.test))
        assert np.bincount(task.y[fold.test]).tolist() == [6, 6]


def test_a_tied_vote_goes_to_the_nearer_neighbour():
    classes = np.array([[2, 0, 0, 2], [0, 2, 2, 0], [0, 1, 1, 2]])
    assert vote(classes).tolist() == [2, 0, 1]
    assert vote(classes, np.array([1.0, 1, 1, 5])).tolist() == [2, 0, 2]


def test_tuning_agrees_with_refitting_for_every_lam_and_k(task):
    lams, ks, changes = (100.0, 0.01), (11, 5, 1), RAW | {"solver": "alternating"}

    def predict(part, lam, k):
        model = mp.recipe(
            "isd-l1", loss__lam=lam, predictor__n_neighbors=k, unlabeled=-1, **changes
        )
        return model.fit(part.X, part.y).transduction_[part.test]

    errors = {
        (lam, k): sum(np.sum(predict(f, lam, k) != task.y[f.test]) for f in inner_folds(task, 5))
        for lam in lams
        for k in ks
    }
    best = min(errors, key=errors.get)
    answer = Recipe("isd-l1", changes, lams=lams, ks=ks)(task)
    assert best != (lams[0], ks[0])
    assert (answer.notes["lam"], answer.notes["k"]) == best
    assert np.array_equal(answer.found, predict(task, *best))


@pytest.mark.parametrize("options", [{}, {"ks": (5,)}, {"inductive": True}])
def test_euclid_is_scikit_learns_knn(task, options):
    peer = KNeighborsClassifier(5).fit(task.X[task.labeled], task.y[task.labeled])
    answer = Recipe("euclidean", RAW, **options)(task)
    assert np.array_equal(answer.found, peer.predict(task.X[task.test]))


def test_an_inductive_fit_does_not_see_the_test_rows(task):
    method = Recipe("euclidean", inductive=True)
    before = method(task).found
    task.X[task.test[0], 0] = 1e6  # This would squash the feature's range in the fit.
    assert np.array_equal(method(task).found[1:], before[1:])
    assert not np.array_equal(Recipe("euclidean")(task).found[1:], before[1:])


def test_verdicts_agree_with_scipys_paired_t_test():
    rng, verdicts = np.random.default_rng(0), set()
    for count in rng.integers(2, 12, 200):
        errors = pd.DataFrame(rng.normal([0, rng.normal()], 1, (count, 2)), columns=["a", "b"])
        test = ttest_rel(errors["b"], errors["a"])
        verdict = statistics.compare(errors, "a", "b")
        assert verdict == np.sign(test.statistic) * (test.pvalue < 0.05)
        verdicts.add(verdict)
    assert verdicts == {-1, 0, 1}


def test_tests_pair_only_the_repeats_that_both_methods_ran():
    results = results_of(a=[0.1, 0.2, 0.3, 0.9], b=[0.2, 0.3, 0.4], c=[0.5], d=[0.1, 0.2])
    tallies = [statistics.win_tie_loss(results, "a", rival) for rival in "bcde"]
    assert tallies == ["1/0/0", "0/0/0", "0/1/0", "0/0/0"]


def test_a_time_ratio_is_the_geometric_mean_of_ratios_of_medians():
    first, second = results_of(a=[2, 2, 99], b=[1]), results_of(a=[8], b=[1]).assign(dataset="x")
    assert time_ratio(pd.concat([first, second]), "a", "b") == (pytest.approx(4), 2)


def test_a_cell_shows_our_error_its_count_and_the_printed_figure():
    results = results_of(**{"ISD-L1": [0.1, 0.2, 0.3], "EUCLID": [0.2, 0.3, 0.4], "FSM": [0.5]})
    own = results_of(EUCLID=[0.25]).assign(dataset="a|b")
    text = reports.table_one_markdown(papers.ISD, pd.concat([results, own]))
    text = " ".join(text.split())
    assert "| vote | **.200±.100** (3) [.072] | .300±.100 (3) [.083] | .500 (1) [.202] |" in text
    assert r"| a\|b | not run | .250 (1) | not run |" in text
    assert "| EUCLID | 1/0/0 [11/5/0] |" in text

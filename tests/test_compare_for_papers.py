"""Held-out pairs, tests across sets, and controls."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

import metricprop as mp
from metricprop.model_selection import Comparison, MetricSearchCV, Task, compare
from metricprop.model_selection._compare import Control
from metricprop.model_selection._task import misordered

RNG = np.random.default_rng(0)
X = RNG.uniform(size=(120, 5))
SIDE = X[:, 0] > 0.5
ENDS = np.array([RNG.permutation(120)[:3] for _ in range(1_500)])
PAIRS = np.c_[ENDS[:, :2], np.where(SIDE[ENDS[:, 0]] == SIDE[ENDS[:, 1]], 1, -1)]
TRIPLETS = ENDS[(PAIRS[:, 2] > 0) & (SIDE[ENDS[:, 0]] != SIDE[ENDS[:, 2]])]


@pytest.mark.parametrize("given", [{"pairs": PAIRS}, {"triplets": {"x": TRIPLETS}}])
def test_compare_scores_held_out_constraints_without_labels(given):
    methods = {"scatter": mp.recipe("scatter"), "Euclid": mp.recipe("euclidean"), "PCA": PCA()}
    found = compare(methods, {"x": (X, None)}, 0.5, 2, verbose=False, **given)
    errors = found.scores.groupby("method")["error"].mean()
    assert errors["scatter"] < 0.7 * errors["Euclid"]
    assert errors["PCA"] == pytest.approx(errors["Euclid"], abs=0.01)
    assert "held-out pairs" in str(found)


def test_the_score_is_the_share_of_misordered_comparisons():
    model = mp.recipe("scatter").fit(X, pairs=PAIRS[:300])
    rows = {"X": X, "y": np.full(120, -1), "train": np.arange(120), "test": np.arange(0)}
    D = model.pairwise_distances()[tuple(PAIRS[300:, :2].T)]
    expected = np.mean(D[PAIRS[300:, 2] > 0, None] > D[PAIRS[300:, 2] < 0])
    assert misordered(model, Task(**rows, hidden={"pairs": PAIRS[300:]})) == pytest.approx(expected)


def test_no_held_out_pair_is_shown_in_either_order():
    both = np.vstack([PAIRS, PAIRS[:, [1, 0, 2]]])
    whole = Task(X=X, y=SIDE, train=None, test=None, arguments={"pairs": (both, None)})
    folds = [whole.hiding_constraints(fold / 3, (fold + 1) / 3, 0) for fold in range(3)]
    assert sum(len(fold.hidden["pairs"]) for fold in folds) == len(both)
    for fold in folds:
        shown, hidden = (
            {*map(frozenset, t[:, :2])} for t in (fold.arguments["pairs"][0], fold.hidden["pairs"])
        )
        assert not shown & hidden
        assert fold.hidden["pairs"][:, 2].mean() == pytest.approx(PAIRS[:, 2].mean(), abs=0.05)


def test_the_search_chooses_by_held_out_pairs():
    search = MetricSearchCV(mp.recipe("scatter"), {"loss__strength": [0.0, 6.0]}, cv=3)
    assert search.fit(X, pairs=PAIRS).best_params_ == {"loss__strength": 6.0}
    plain = cdist(X, X)[tuple(PAIRS[:, :2].T)]
    auc = np.mean(plain[PAIRS[:, 2] > 0, None] < plain[PAIRS[:, 2] < 0])
    assert search.cv_results_["mean_test_score"][0] == pytest.approx(auc, abs=0.03)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"pairs": PAIRS, "inductive": True}, "inductive False"),
        ({"pairs": {"y": PAIRS}}, "'y'"),
        ({"pairs": PAIRS, "controls": ["PCA"]}, "controls"),
        ({}, "In the set 'x'|leaves 0 labels"),
    ],
)
def test_bad_arguments_are_named(arguments, words):
    with pytest.raises(mp.InputError, match=words):
        compare({"ours": mp.recipe("scatter"), "PCA": PCA()}, {"x": (X, None)}, **arguments)


def test_the_controls_keep_the_graph_s_form_or_drop_its_edges():
    data, knn = mp.interfaces.Data(X=X, y=1 * SIDE), mp.create("graph", "knn")
    real, shuffled, empty = (
        graph.build(data) for graph in (knn, Control(graph=knn), Control(graph=knn, shuffled=False))
    )
    np.testing.assert_allclose(np.sort(shuffled.affinity.data), np.sort(real.affinity.data))
    lengths = [cdist(X, X)[each.affinity.nonzero()].mean() for each in (real, shuffled)]
    assert lengths[1] == pytest.approx(cdist(X, X).mean(), rel=0.05)
    assert lengths[0] < 0.7 * lengths[1]
    assert empty.affinity.nnz == empty.regularizer.matrix.nnz == 0


@pytest.mark.parametrize("name", ["default", "isd-l1", "ismets", "plml"])
def test_any_method_has_controls(name):
    found = compare({name: mp.recipe(name)}, {"x": (X, SIDE)}, 0.3, 1, controls=True, verbose=False)
    assert found.scores["method"].tolist() == [name, f"{name}, shuffled graph", f"{name}, no edges"]
    assert found.scores["error"].lt(0.4).all()


def test_the_tests_across_sets_agree_with_counting():
    errors = np.random.default_rng(0).normal(size=(9, 3)) + np.array([0, 0.2, 3])
    table = pd.DataFrame(errors, columns=[*"abc"]).rename_axis(index="dataset", columns="method")
    scores = table.stack().rename("error").reset_index().assign(repeat=0, seconds=1, certified=True)
    found = Comparison(scores=scores, _sizes=dict.fromkeys(range(9), (9, 9)))
    ranks = errors.argsort(axis=1).argsort(axis=1).mean(axis=0) + 1
    assert found.friedman == pytest.approx(np.exp(-9 * (ranks @ ranks - 12) / 2))  # chi-square of 2

    def exact(gains):
        sizes = np.abs(gains).argsort().argsort() + 1
        sums = np.array([*itertools.product([-1, 1], repeat=9)]) @ sizes
        return np.mean(np.abs(sums) >= abs(np.sign(gains) @ sizes))

    plain = sorted((exact(table[a] - table[b]), a, b) for a, b in itertools.combinations("abc", 2))
    least = 0
    for factor, (p, a, b) in zip((3, 2, 1), plain, strict=True):
        assert found.wilcoxon.loc[a, b] == pytest.approx(least := min(1, max(least, factor * p)))
    assert "Friedman" in str(found)
    bars = [line for line in mp.plot.critical_difference(found).lines if line.get_linewidth() > 2]
    assert [np.round(bar.get_xdata(), 1).tolist() for bar in bars] == [sorted(ranks[:2].round(1))]

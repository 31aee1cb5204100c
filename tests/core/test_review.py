"""`review` and `suggest`, on tables whose truth is planted."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from tables import blobs

import metricprop as mp
from metricprop._estimator import fitted
from metricprop._methods.calibration import doubts

RECIPES = ["default", "isd-l2", "fsm", "ismets", "euclidean"]
COLUMNS = ["label", "confidence", "runner_up", "doubt", "novelty", "like"]
MODELS = Path(__file__).parents[1] / "fixtures" / "models" / "0.1.0"


def fit(X, y, recipe="default", **settings):
    return mp.recipe(recipe, unlabeled=-1, **settings).fit(X, y)


def islands(sizes, every=3):
    centres = 12 * np.eye(len(sizes))
    X, truth = make_blobs(sizes, centers=centres, random_state=0)
    return X, np.where(np.arange(len(X)) % every, -1, truth), truth


@pytest.fixture(scope="session")
def digits():
    X, truth = load_digits(return_X_y=True)
    return X[:900], truth[:900]


@pytest.mark.parametrize("recipe", RECIPES)
def test_the_frame_agrees_with_the_model_s_other_answers(recipe):
    X, y, _ = blobs(60)
    frame = pd.DataFrame(X, [f"tree {i}" for i in range(60)])
    model, new = fit(frame, y, recipe), frame.iloc[::7] + 0.01
    own = model.pairwise_distances() + np.diag(np.full(60, np.inf))
    for review, rows, labels, distances in (
        (model.review(), frame, model.transduction_, own),
        (model.review(new), new, model.predict(new), model.pairwise_distances(new)),
    ):
        assert list(review) == COLUMNS
        assert review.index.equals(rows.index)
        assert review["label"].tolist() == labels.tolist()
        assert (review["runner_up"] != review["label"]).all()
        assert review["confidence"].between(0, 1).all()
        assert np.isfinite(review["novelty"]).all()
        nearest = np.where(y == labels[:, None], distances, np.inf).argmin(axis=1)
        assert review["like"].tolist() == frame.index[nearest].tolist()
    assert review["doubt"].isna().all()
    assert model.review()["doubt"].between(0, 1).tolist() == (y >= 0).tolist()


def test_the_default_s_confidence_and_runner_up_are_its_probabilities():
    X, y, _ = blobs(60, spread=2)
    model = fit(X, y)
    review, shares = model.review()[y < 0], model.label_distributions_[y < 0]
    assert review["confidence"].to_numpy() == pytest.approx(shares.max(axis=1))
    assert review["runner_up"].tolist() == shares.argsort(axis=1)[:, -2].tolist()


def test_a_lone_label_is_like_no_other_and_a_long_id_keeps_its_digits():
    index = 2**60 + np.arange(6)
    frame = pd.DataFrame({"height": [0, 0.1, 0.2, 5, 5.1, 5.2]}, index)
    with pytest.warns(mp.DataWarning, match="one labelled row"):
        review = fit(frame, [0, 0, -1, 1, -1, -1]).review()
    assert review["like"].tolist() == [*index[[1, 0, 1]], None, *index[[3, 3]]]
    assert review["doubt"].iloc[3] < 0.5


def test_doubt_is_the_chance_that_a_label_was_changed():
    rng = np.random.default_rng(0)
    clean = softmax(3 * rng.normal(size=(20_000, 3)), axis=1)
    truth, changed = rng.multinomial(1, clean).argmax(axis=1), rng.random(20_000) < 0.1
    doubt = doubts(0.85 * clean + 0.05, (truth + changed * rng.integers(1, 3, 20_000)) % 3)
    bins = pd.DataFrame({"doubt": doubt, "changed": changed}).groupby(np.floor(5 * doubt)).mean()
    assert len(bins) == 5
    assert bins["doubt"].to_numpy() == pytest.approx(bins["changed"], abs=0.06)


def test_a_vote_doubts_as_well_as_its_own_cross_validation_would(digits):
    X, truth = digits[0][::3], digits[1][::3]
    y = np.where(np.arange(len(X)) % 13, truth, (truth + 3) % 10)
    votes = cross_val_predict(KNeighborsClassifier(), X, y, cv=4, method="predict_proba")
    peer = average_precision_score(y != truth, -votes[np.arange(len(y)), y])
    assert average_precision_score(y != truth, fit(X, y, "euclidean").review()["doubt"]) >= peer


def test_changed_labels_are_the_doubted_ones(digits):
    X, truth = digits
    y = np.where(np.arange(len(X)) % 3, -1, truth)
    y[::39] = (y[::39] + 3) % 10
    review = fit(X, y).review()[y >= 0]
    changed = (y != truth)[y >= 0]
    assert average_precision_score(changed, review["doubt"]) > 0.95
    assert np.mean(review["runner_up"][changed] == truth[::39]) > 0.85


def test_a_wrong_label_does_not_spoil_the_rows_beside_it(digits):
    X, truth = digits
    y = np.where(np.arange(len(X)) % 3, -1, truth)
    y[::90] = (y[::90] + 3) % 10
    twins = X[::90] + np.random.default_rng(0).normal(0, 0.5, X[::90].shape)
    model = fit(np.vstack([X, twins]), np.r_[y, [-1] * 10])
    assert np.mean(model.transduction_[-10:] == truth[::90]) >= 0.9
    assert np.mean(model.predict(twins) == truth[::90]) >= 0.9
    assert model.transduction_[:900:90].tolist() == y[::90].tolist()


def test_a_wrong_label_does_not_bend_its_row_s_metric():
    X, truth = make_blobs([60, 60], centers=[[0, 0], [12, 0]], random_state=0)
    y = np.r_[1 - truth[0], truth[1:]]
    assert fit(X, y).explain().loc[0, "x0"] == pytest.approx(
        fit(X, truth).explain().loc[0, "x0"], abs=0.2
    )


def test_a_class_without_labels_is_novel_and_gets_a_suggestion(digits):
    X, truth = digits
    y = np.where((np.arange(len(X)) % 3 > 0) | (truth == 4), -1, truth)
    model = fit(X, y)
    assert roc_auc_score(truth[y < 0] == 4, model.review()["novelty"][y < 0]) > 0.95
    assert 4 in truth[model.suggest(3)]


def test_new_rows_far_from_everything_are_novel():
    X, y, truth = islands([60, 60, 60])
    model = fit(X[truth < 2, :], y[truth < 2])
    novelty = model.review(X + 0.01)["novelty"]
    assert roc_auc_score(truth == 2, novelty) > 0.95


def test_suggestions_reach_every_part_without_a_label_the_largest_first():
    X, y, truth = islands([60, 60, 30, 90, 45])
    model = fit(X, np.where(truth < 2, y, -1))
    assert set(truth[model.suggest(6)]) == {2, 3, 4}
    assert truth[model.suggest(3)[0]] == 3


def test_suggestions_teach_more_than_random_rows(digits):
    X, truth = digits
    rng = np.random.default_rng(0)

    def error(pick):
        y = np.where(np.arange(len(X)) < 20, truth, -1)
        for _ in range(3):
            rows = pick(fit(X, y), np.flatnonzero(y < 0))
            y[rows] = truth[rows]
        return np.mean(fit(X, y).transduction_ != truth)

    at_random = error(lambda model, rows: rng.choice(rows, 15, replace=False))
    assert error(lambda model, rows: model.suggest(15)) < 0.8 * at_random


@pytest.mark.parametrize("recipe", RECIPES)
def test_any_number_of_suggestions_are_distinct_and_copies_come_last(recipe):
    X, y, _ = blobs(30)
    X, y = np.vstack([X, X[20:], X[20:]]), np.r_[y, [-1] * 20]
    model = fit(X, y, recipe)
    for n in (0, 1, 10, 11, 30, 99):
        rows = model.suggest(n)
        assert len(set(rows)) == len(rows) == min(n, 30)
        assert (y[rows] < 0).all()
        assert len(np.unique(X[rows], axis=0)) == min(n, 10)


def test_suggest_names_what_is_wrong():
    X, y, truth = blobs()
    assert fit(X, truth).suggest(3).tolist() == []
    for n in (-1, 2.5, "3"):
        with pytest.raises(mp.InputError, match="n must be a whole number"):
            fit(X, y).suggest(n)
    with pytest.raises(mp.InputError, match="without labels"):
        mp.recipe("euclidean").fit(X).review()
    with pytest.raises(mp.InputError, match="of one class"):
        mp.MetricPropagation().fit(X, [1, 1] + [None] * 34, pairs=[(2, 3, -1)]).review()


@pytest.mark.parametrize("recipe", ["default", "isd-l2"])
def test_a_saved_model_and_another_number_of_threads_give_the_same(recipe):
    X, y, _ = blobs(90)
    model = fit(pd.DataFrame(X, np.arange(90) + 100), y, recipe)
    model.save("saved.model", index=True)
    loaded = mp.load("saved.model").set_params(n_jobs=1)
    pd.testing.assert_frame_equal(loaded.review(), model.review())
    assert loaded.suggest(5).tolist() == model.suggest(5).tolist()


@pytest.mark.parametrize("name", ["default", "ismets", "precomputed"])
def test_a_model_of_the_first_release_can_be_reviewed(name):
    model = mp.load(MODELS / f"{name}.model")
    review = model.review()
    recorded = json.loads((MODELS / f"{name}.json").read_text())["transduction"]
    assert review["label"][20:36].tolist() == recorded  # the rows whose answers 0.1 recorded
    given = review["doubt"].notna().to_numpy()
    assert given.tolist() == (fitted(model)[1].y >= 0).tolist()
    np.testing.assert_allclose((review["confidence"] + review["doubt"])[given], 1)
    assert len(set(model.suggest(2)) & set(np.flatnonzero(~given))) == 2


def test_a_label_added_in_a_warm_start_is_doubted_too():
    X, y, truth = islands([60, 60, 60])
    model = fit(X, y, warm_start=True)
    y[1], y[2] = (truth[1] + 1) % 3, truth[2]
    doubt = model.fit(X, y).review()["doubt"]
    assert doubt.idxmax() == 1
    assert doubt[2] < 0.1


def overconfidence(X, y, truth, **settings):
    review = fit(X, y, **settings).review()[y < 0]
    return review["confidence"].mean() - np.mean(review["label"] == truth[y < 0])


@pytest.mark.parametrize("n_labels", [4, 10, 40])
@pytest.mark.parametrize("n_codes", [1, 50])
def test_confidence_is_honest_with_few_labels_and_a_batch_code(n_labels, n_codes):
    gaps = []
    for seed in range(10):
        rng, truth = np.random.default_rng(seed), np.arange(300) % 2
        frame = pd.DataFrame(rng.normal(size=(300, 3)) + truth[:, None] * [1.5, 0.5, 0])
        frame = frame.add_prefix("x").assign(batch=pd.Categorical(rng.integers(n_codes, size=300)))
        gaps.append(overconfidence(frame, np.where(np.arange(300) < n_labels, truth, -1), truth))
    assert abs(np.mean(gaps)) < 0.1


def test_class_weights_change_the_labels_but_not_what_the_chances_mean():
    rng, truth = np.random.default_rng(0), (np.arange(1_500) % 10 == 0) * 1
    y, reviews = np.where(np.arange(1_500) < 500, truth, -1), []
    for _ in range(5):  # 50 rare labels leave one table's confidence too noisy to judge
        model = fit(rng.normal(size=(1_500, 2)) + truth[:, None], y, class_weight="balanced")
        reviews.append(model.review().assign(truth=truth)[y < 0])
    called_rare = pd.concat(reviews).query("label == 1")
    assert called_rare["truth"].mean() < 0.4
    assert called_rare["confidence"].mean() == pytest.approx(called_rare["truth"].mean(), abs=0.07)


@pytest.mark.parametrize("n_labels", [0, 8])
def test_with_no_labels_or_one_class_the_suggestions_cover_the_table(n_labels, tmp_path):
    cluster = np.arange(240) % 6
    rows = 9 * np.eye(6)[cluster] + np.random.default_rng(0).normal(size=(240, 6))
    y = np.where((cluster == 0) & (np.arange(240) < 6 * n_labels), "ash", None)
    with pytest.raises(mp.InputError, match="`suggest` the first rows to label, fit the recipe"):
        mp.MetricPropagation().fit(rows, y)
    model = mp.recipe("euclidean").fit(rows, y)
    wanted = {*range(bool(n_labels), 6)}
    assert {*cluster[model.suggest(len(wanted))]} == wanted
    pd.DataFrame(rows).add_prefix("x").assign(kind=y).to_csv(
        path := tmp_path / "t.csv", index=False
    )
    done = mp.labelling.review(path, target="kind", suggest=len(wanted), output=tmp_path / "o.xlsx")
    assert {*cluster[done.table()["kind_review"].isin(["label next"])]} == wanted
    with pytest.raises(mp.InputError, match="at least two classes"):
        mp.labelling.label(path, target="kind")

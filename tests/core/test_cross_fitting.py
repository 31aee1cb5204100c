"""No score is calibrated on a label that helped to make it, however the labels were chosen."""

import numpy as np
import pandas as pd
import pytest

import metricprop as mp
from metricprop._methods.calibration import selection_weights

pytestmark = pytest.mark.filterwarnings("ignore::metricprop.DataWarning")

Regressor = mp.MetricPropagationRegressor


def first(truth, count):
    return np.where(np.arange(len(truth)) < count, truth, np.nan)


def covered(model, truth, **arguments):
    low, high = model.predict_interval(**arguments).T
    return (low <= truth) & (truth <= high)


@pytest.mark.parametrize("count", [200, 500, 900, 2_001])
@pytest.mark.slow
def test_noise_in_many_columns_gives_no_confidence_at_any_size(count):
    rng = np.random.default_rng(0)
    X, truth = rng.normal(size=(count + 300, 150)), rng.integers(2, size=count + 300)
    model = mp.MetricPropagation().fit(X, first(truth, count))
    assert model.label_distributions_[count:].max(axis=1).mean() < 0.56


def test_a_linear_kernel_does_not_read_a_label_from_the_sum_of_the_others():
    rng = np.random.default_rng(0)
    model = mp.MetricPropagation().fit(rng.normal(size=(60, 900)), first(np.arange(60) % 2, 20))
    assert model.label_distributions_[20:].max(axis=1).mean() < 0.65


@pytest.mark.parametrize(
    "parts", [{"basis": "discriminant"}, {"loss": "none", "basis": "discriminant"}]
)
def test_a_basis_that_saw_the_targets_does_not_narrow_the_intervals(parts):
    rng = np.random.default_rng(0)
    X, truth = rng.normal(size=(500, 80)), rng.normal(size=500)
    assert covered(Regressor(**parts).fit(X, first(truth, 120)), truth)[120:].mean() > 0.85


@pytest.mark.parametrize("named", [True, False])
def test_a_text_s_scores_are_held_out_by_group_or_by_near_copy(named):
    rng, patient = np.random.default_rng(0), np.arange(600) // 6
    words = np.array(["".join(rng.choice([*"abcdefghijkl"], 6)) for _ in range(1_000)])
    theirs, truth = rng.choice(words[100:], (100, 3 if named else 12)), rng.integers(2, size=100)
    notes = [" ".join([*rng.choice(words[:100], 6 if named else 1), *theirs[p]]) for p in patient]
    model = mp.MetricPropagation().fit(
        pd.DataFrame({"note": notes}), first(truth[patient], 300), groups=patient if named else None
    )
    assert model.label_distributions_[300:].max(axis=1).mean() < 0.65


def test_class_weights_do_not_tilt_the_rows_beyond_the_labelled_range():
    X = np.random.default_rng(0).normal(size=(400, 2))
    model = mp.MetricPropagation(class_weight="balanced").fit(X, X[:, 0] > 1.3)
    assert not model.predict([[-1, 0], [-1, 6]]).any()


def test_a_limit_holds_beyond_the_labels_only_if_they_crowd_against_it():
    rng = np.random.default_rng(0)
    X = rng.random((500, 2))
    known, warmth = X[:, 0] < 0.45, 24 - 44 * X[:, 0] + rng.normal(size=500)
    falling, fading = (
        Regressor().fit(X, np.where(known, y, np.nan)) for y in (warmth, np.exp(warmth / 4))
    )
    assert covered(falling, warmth)[~known].mean() > 0.85
    assert fading.predict_interval().min() >= 0


@pytest.mark.parametrize("predictor", ["auto", "knn"])
def test_intervals_hold_a_fast_growth_beyond_the_labels(predictor):
    X = np.random.default_rng(0).random((600, 3))
    truth, known = np.exp(10 * X[:, 0]), (X[:, 0] < 0.5) & (np.arange(600) % 2 == 0)
    model = Regressor(predictor=predictor).fit(X, np.where(known, truth, np.nan))
    assert covered(model, truth)[~known].mean() > 0.8


def test_a_target_that_spans_powers_of_ten_stays_positive_and_near(tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)), columns=["a", "b"])
    truth = 10 ** (1.5 * X["a"])
    X.assign(dose=first(truth, 150)).to_csv(tmp_path / "t.csv", index=False)
    filled = mp.labelling.label(tmp_path / "t.csv", target="dose", task="regression").table()[
        "dose"
    ]
    assert filled.min() > 0
    assert (np.abs(np.log2(filled / truth)) < 1).mean() > 0.95


def test_a_few_near_zeros_do_not_make_a_target_logarithmic():
    X = np.random.default_rng(0).random((400, 2))
    truth = np.where(X[:, 1] < 0.1, 1e-12, 10 + 5 * X[:, 0])
    assert Regressor().fit(X[:200], truth[:200]).score(X[200:], truth[200:]) > 0.8


def test_a_scattered_class_does_not_silence_the_doubt_of_the_others():
    rng = np.random.default_rng(0)
    truth = np.r_[np.arange(400) % 2, [2] * 12]
    X = rng.normal(size=(412, 4)) + 4 * np.eye(4)[np.arange(412) % 2]
    wrong = np.arange(412) % 17 == 0
    y = np.where(wrong & (truth < 2), 1 - truth, truth)
    marked = mp.MetricPropagation().fit(X, y).review()["doubt"] > 0.2
    assert marked[y != truth].mean() > 0.9
    assert marked[y == truth].mean() < 0.02


def test_the_labels_of_a_class_that_is_only_slips_are_the_most_doubted():
    X = np.random.default_rng(0).normal(size=(400, 4)) + 6 * np.eye(4)[np.arange(400) % 2]
    slips = np.arange(400) % 33 == 0
    doubt = mp.MetricPropagation().fit(X, np.where(slips, 2, np.arange(400) % 2)).review()["doubt"]
    assert doubt[slips].min() > doubt[~slips].quantile(0.99)


@pytest.mark.parametrize(("name", "doubted"), [("negatve", True), ("sarcastic", False)])
def test_a_lone_label_is_doubted_if_it_is_spelled_like_its_neighbours(name, doubted):
    codes = np.arange(60) % 2
    X, y = (
        np.random.default_rng(0).normal(size=(60, 2)) + 5 * codes[:, None],
        ["negative", "good"] * 30,
    )
    review = mp.MetricPropagation().fit(X, [name, *y[1:]]).review()
    assert (review["doubt"][0] > 0.2) == doubted


def test_only_labels_that_crowd_among_the_hard_rows_are_weighted():
    rng = np.random.default_rng(0)
    others, hard = rng.random(5_000), np.r_[rng.random(100), rng.random(200) / 10]
    assert selection_weights(rng.random(300), others) is None
    assert selection_weights(1 - hard, others) is None
    assert np.average(hard, weights=selection_weights(hard, others)) == pytest.approx(0.5, abs=0.05)


def test_suggested_labels_do_not_inflate_a_rare_class():
    rng = np.random.default_rng(0)
    truth = (np.arange(2_000) % 50 == 0) * 1
    X = rng.normal(size=(2_000, 5)) + 2.2 * truth[:, None] * [1, 1, 1, 0, 0]
    y = first(truth, 55)
    for _ in range(3):
        rows = mp.MetricPropagation().fit(X, y).suggest(20)
        y[rows] = truth[rows]
    model, rest = mp.MetricPropagation().fit(X, y), np.isnan(y)
    assert model.label_distributions_[rest, 1].sum() < 2.5 * truth[rest].sum()


def test_evaluate_weighs_labels_that_were_chosen_near_the_borders():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2_000, 3))
    truth = X[:, 0] + 0.2 * rng.normal(size=2_000) > 0
    known = rng.random(2_000) < np.where(np.abs(X[:, 0]) < 0.2, 0.5, 0.04)
    found = mp.labelling.evaluate(
        model := mp.MetricPropagation(), X, y := np.where(known, truth, np.nan)
    )
    assert found.shift["chosen"]
    assert found.error == pytest.approx(
        (model.fit(X, y).transduction_ != truth)[~known].mean(), abs=0.03
    )
    assert found.model["wrong"] / found.model["tested"] > 2 * found.error


def test_a_batch_without_the_rare_class_has_no_gradient():
    from metricprop._default.ard import likelihood_gradient
    from metricprop._default.kernels import Points

    X = np.random.default_rng(0).random((300, 2))
    targets, points = np.tile([0.005, -0.005], (300, 1)), Points(X, X[:, :0], X[:, :0])
    assert not likelihood_gradient(points, targets, np.ones(300), mp.create("backend", "cpu")).any()


@pytest.mark.parametrize("useless", ["category", "embedding"])
def test_a_useless_column_does_not_spoil_a_useful_one_of_the_other_kind(useless):
    rng = np.random.default_rng(0)
    truth, noise = rng.integers(6, size=(2, 500))
    by_vector, by_name = (truth, noise) if useless == "category" else (noise, truth)
    vectors = 0.4 * rng.normal(size=(6, 200))[by_vector] + rng.normal(size=(500, 200))
    X = pd.DataFrame({"embedding": list(vectors), "category": np.array([*"abcdef"])[by_name]})
    alone, both = (
        (mp.MetricPropagation().fit(table, first(truth, 50)).transduction_ != truth).mean()
        for table in (X.drop(columns=useless), X)
    )
    assert both < alone + 0.03


def test_one_more_target_does_not_make_a_warm_regressor_fit_its_pilot_again(monkeypatch):
    X = np.random.default_rng(0).random((200, 2))
    truth = np.sin(6 * X[:, 0]) * (np.arange(200) != 100)
    model = Regressor(warm_start=True).fit(X, first(truth, 100))
    before = model.predict(X[100:101])
    monkeypatch.setattr(type(model.parts_["pilot"]), "guess", None)
    assert abs(model.fit(X, first(truth, 101)).predict(X[100:101])) < abs(before) / 2

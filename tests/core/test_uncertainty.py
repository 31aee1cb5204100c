"""Confidence, intervals, doubt and explanations hold on tables that are not clean random splits."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes, load_wine, make_blobs
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

import metricprop as mp
from metricprop._default.kernels import Kernel
from metricprop._default.regression import regress
from metricprop._methods.holdout import hold_out
from metricprop.interfaces import Data
from metricprop.model_selection import LabeledKFold

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*no path")]
Regressor = mp.MetricPropagationRegressor


def shown(truth, known):
    return np.where(known, truth, np.nan)


def too_sure(model, truth, rows):
    confidence = model.label_distributions_[rows].max(axis=1)
    return confidence.mean() - (model.transduction_ == truth)[rows].mean()


def covered(model, truth):
    low, high = model.predict_interval().T
    return (low <= truth) & (truth <= high)


def measured_often(seed, times, jitter):
    """Return rows that repeat 200 samples, a noisy score, who is labelled, and the samples."""
    rng, of = np.random.default_rng(seed), np.repeat(np.arange(200), times)
    samples = rng.normal(size=(200, 8))
    X = samples[of] + jitter * rng.normal(size=(len(of), 8))
    return X, (samples[:, 0] + rng.normal(size=200))[of], (rng.random(200) < 0.35)[of], of


def test_a_group_s_held_out_values_are_those_of_a_fit_without_it():
    rng = np.random.default_rng(0)
    X, targets, groups = rng.normal(size=(40, 1)), rng.normal(size=(40, 2)), np.arange(40) % 13
    X[13], X[1] = X[0], X[0]  # equal rows, in one group and in another
    backend = mp.create("backend", "cpu")
    _, found = regress(
        Kernel(inverse_lengths=np.ones(1)), X, targets, np.full(40, 0.3), backend, groups
    )
    for own in groups[:13, None] == groups:
        peer = GaussianProcessRegressor(Matern(nu=0.5), alpha=0.3, optimizer=None)
        np.testing.assert_allclose(found[own], peer.fit(X[~own], targets[~own]).predict(X[own]))


@pytest.mark.parametrize(("times", "jitter"), [(2, 0), (8, 0), (3, 0.05), (8, 0.05)])
def test_copies_are_found_if_they_are_labelled_together(times, jitter):
    X, _, known, of = measured_often(0, times, jitter)
    held = hold_out(Data(X=X, y=np.where(known, 0, -1)))
    assert np.array_equal(held.copies[:, None] == held.copies, of[known, None] == of[known])
    at_random = hold_out(Data(X=X, y=np.where(np.random.default_rng(0).permutation(known), 0, -1)))
    assert len(set(at_random.groups)) == known.sum()


def test_with_all_rows_labelled_equal_ones_are_copies_unless_chance_explains_them():
    rng = np.random.default_rng(0)
    twice, coarse = np.tile(rng.normal(size=(50, 3)), (2, 1)), rng.integers(3, size=(100, 2)) * 1.0
    found = [len(set(hold_out(Data(X=X, y=np.zeros(100, int))).groups)) for X in (twice, coarse)]
    assert found == [50, 100]


@pytest.mark.parametrize("jitter", [0, 0.05])
def test_confidence_and_intervals_hold_for_rows_measured_often(jitter):
    gaps, shares = [], []
    for X, score, known, _ in (measured_often(seed, 4, jitter) for seed in range(10)):
        model = mp.MetricPropagation().fit(X, shown(score > 0, known))
        gaps.append(too_sure(model, score > 0, ~known))
        for predictor in ("auto", "knn"):
            model = Regressor(predictor=predictor).fit(X, shown(score, known))
            shares.append(covered(model, score)[~known].mean())
    assert abs(np.mean(gaps)) < 0.06
    assert (np.abs(np.reshape(shares, (-1, 2)).mean(axis=0) - 0.9) < 0.05).all()


def test_copies_are_found_even_if_they_differ_widely_in_some_columns():
    shares = []
    for X, score, known, _ in (measured_often(seed, 4, 0) for seed in range(4)):
        X = np.c_[X[:, :4], np.random.default_rng(0).normal(size=(len(X), 8))]
        shares.append(covered(Regressor().fit(X, shown(score, known)), score)[~known].mean())
    assert np.mean(shares) > 0.84


def test_with_few_columns_copies_are_found_by_their_shared_target():
    shares = []
    for seed in range(4):
        rng, of = np.random.default_rng(seed), np.repeat(np.arange(800), 4)
        samples, known = rng.normal(size=(800, 2)), (rng.random(800) < 0.2)[of]
        X, truth = (
            samples[of] + 0.1 * rng.normal(size=(3200, 2)),
            samples[:, 0] + rng.normal(size=800),
        )
        shares.append(
            covered(Regressor().fit(X, shown(truth[of], known)), truth[of])[~known].mean()
        )
        held = hold_out(Data(X=X, y=np.where(known, 0, -1), targets=shown(truth[of], known)))
        assert len(held.originals) == pytest.approx(known.sum() / 4, rel=0.1)
    assert np.mean(shares) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("predictor", ["auto", "knn"])
@pytest.mark.parametrize("sign", [1, -1])
def test_intervals_hold_a_target_that_grows_by_a_factor_beyond_the_labels(predictor, sign):
    rng = np.random.default_rng(0)
    X = rng.random((1000, 4))
    truth, far = sign * np.exp(4 * X[:, 0] + 0.1 * rng.normal(size=1000)), X[:, 0] > 0.5
    model = Regressor(predictor=predictor).fit(X, shown(truth, ~far & (np.arange(1000) % 3 == 0)))
    assert covered(model, truth)[far].mean() > 0.85
    widths = np.diff(model.predict_interval())[:, 0]
    assert np.median(widths[~far]) < truth[~far].std()


def test_evaluate_does_not_test_on_copies():
    X, truth = load_diabetes(return_X_y=True)
    y = shown(truth, np.arange(442) % 3 == 0)
    once, twice = (
        mp.labelling.evaluate(Regressor(), np.tile(X, (n, 1)), np.tile(y, n)) for n in (1, 2)
    )
    assert twice.error == pytest.approx(once.error, rel=0.1)
    assert not twice.shift["found"]


def test_groups_are_held_out_together_where_distances_do_not_show_them():
    X, score, _, of = measured_often(0, 4, 0.05)
    y = np.random.default_rng(0).integers(2, size=200)[of]  # only a sample's copies tell its class
    plain, grouped = (
        mp.labelling.evaluate(
            mp.MetricPropagation(), X[:400], y[:400], folds=3, groups=groups
        ).error
        for groups in (None, of[:400])
    )
    assert plain < 0.15 < 0.35 < grouped
    new = np.random.default_rng(1).normal(size=(200, 8))
    assert mp.MetricPropagation().fit(X, y, groups=of).predict_proba(new).max(axis=1).mean() < 0.6
    for _, test in LabeledKFold().split(X, score, of):
        assert (np.bincount(of[test]) % 4 == 0).all()


@pytest.mark.parametrize(("groups", "words"), [([1, 2], "has shape"), ([7] * 4, "in one group")])
def test_bad_groups_are_refused(groups, words):
    with pytest.raises(mp.InputError, match=words):
        mp.MetricPropagation().fit(np.eye(4), [0, 0, 1, 1], groups=groups)


def test_the_commands_take_a_column_of_groups(tmp_path):
    X, score, known, of = measured_often(0, 2, 0.05)
    table = pd.DataFrame(X).add_prefix("x").assign(patient=of, y=shown(score > 0, known))
    table.to_csv(path := tmp_path / "t.csv", index=False)
    done = mp.labelling.label(path, target="y", groups="patient")
    assert "patient" not in done.model.columns_.index
    np.testing.assert_array_equal(done.model.problem_.data.groups, of)


def test_labels_that_tuned_the_rates_do_not_flatter_them():
    X, y = np.random.default_rng(0).normal(size=(400, 200)), np.arange(400) % 2
    model = mp.MetricPropagation().fit(X, shown(y, np.arange(400) < 150))
    assert model.label_distributions_[150:].max(axis=1).mean() < 0.58


@pytest.mark.parametrize("table", ["wine", "blobs"])
def test_a_class_without_labels_is_not_filled_in_with_confidence(table):
    X, truth = load_wine(return_X_y=True) if table == "wine" else make_blobs(600, 6, random_state=0)
    known = (np.random.default_rng(0).random(len(X)) < 0.3) & (truth != 2)
    sure = mp.MetricPropagation().fit(X, shown(truth, known)).label_distributions_.max(axis=1) > 0.9
    assert sure[truth == 2].mean() < 1 / 3
    assert sure[truth != 2].mean() > 0.7


def test_confidence_falls_beyond_the_labelled_range():
    X = np.random.default_rng(0).normal(size=(300, 2))
    model = mp.MetricPropagation().fit(X, X[:, 0] > 0)
    near, far = model.predict_proba([[1, 0], [1, 40]]).max(axis=1)
    assert near > 0.95 > 0.6 > far


def test_intervals_follow_a_trend_beyond_the_labels_and_allow_for_a_blank_cell():
    rng = np.random.default_rng(0)
    X = np.c_[rng.uniform(0, 10, 600), rng.normal(size=600)]
    truth = 3 * X[:, 0] + X[:, 1] + 0.5 * rng.normal(size=600)
    known, beyond = (X[:, 0] < 6) & (rng.random(600) < 0.4), X[:, 0] > 7
    blank = ~known & (X[:, 0] < 6) & (rng.random(600) < 0.4)
    X[blank, 0] = np.nan
    inside = covered(Regressor().fit(X, shown(truth, known)), truth)
    assert inside[beyond].mean() > 0.85
    assert inside[blank].mean() > 0.8


@pytest.mark.parametrize("kind", ["claims", "counts", "prices", "shares", "ratings"])
def test_values_and_intervals_keep_to_the_target_s_range_and_skew(kind):
    rng = np.random.default_rng(0)
    X, noise, known = rng.normal(size=(2000, 4)), rng.normal(size=2000), np.arange(2000) < 600
    truth, least, most = {
        "claims": (np.exp(4 + 0.6 * X[:, 1] + 0.4 * noise) * (X[:, 0] > 0.5), 0, np.inf),
        "counts": (rng.poisson(np.exp(X[:, 0])), 0, np.inf),
        "prices": (np.exp(X[:, 0] + 0.4 * noise), 0, np.inf),
        "shares": (1 / (1 + np.exp(2 * X[:, 0] + noise)), 0, 1),
        "ratings": (np.clip(np.round(3 + X[:, 0] + 0.5 * noise), 1, 5), 1, 5),
    }[kind]
    model = Regressor().fit(X, shown(truth, known))
    found = np.c_[model.transduction_, model.predict(X + 1), model.predict_interval(X + 1)]
    assert least <= found.min() <= found.max() <= most
    fifths = pd.qcut(pd.Series(model.transduction_[~known]).rank(method="first"), 5)
    assert (
        pd.Series(covered(model, truth)[~known]).groupby(fifths, observed=True).mean().min() > 0.78
    )


def test_an_interval_leans_the_way_of_the_errors():
    rng = np.random.default_rng(0)
    model = Regressor().fit(X := rng.normal(size=(400, 2)), X[:, 0] + rng.lognormal(size=400) - 9)
    (low, high), value = model.predict_interval([[0, 0]])[0], model.predict([[0, 0]])[0]
    assert high - value > 1.5 * (value - low)


@pytest.mark.parametrize(("count", "coverage"), [(9, 0.9), (19, 0.95)])
def test_a_coverage_that_the_labels_cannot_show_is_unbounded(count, coverage, tmp_path):
    X = np.random.default_rng(0).normal(size=(40, 2))
    for labels, bounded in ((count, True), (count - 1, False)):
        model = Regressor().fit(X, y := shown(np.sin(3 * X[:, 0]), np.arange(40) < labels))
        ends = model.predict_interval(coverage=coverage)
        assert (np.isfinite(ends[labels:]) == bounded).all()
        assert (ends[:labels] == y[:labels, None]).all()
    pd.DataFrame({"x": X[:, 0], "y": y}).to_csv(path := tmp_path / "t.csv", index=False)
    done = mp.labelling.label(path, target="y", task="regression")
    assert ("too few" in done.summary) == done.table()["y_low"].isna().any() == (count == 9)


def test_evaluate_s_interval_is_for_the_rows_to_fill():
    X, truth = load_wine(return_X_y=True)
    held, model = [], mp.recipe("euclidean")
    for seed in range(30):  # with so few rows to fill, their own luck counts most
        y = shown(truth, known := np.random.default_rng(seed).permutation(178) < 174)
        low, high = mp.labelling.evaluate(model, X[:, :3], y, folds=3).model["interval"]
        held.append(low <= (model.fit(X[:, :3], y).transduction_ != truth)[~known].mean() <= high)
    assert np.mean(held) >= 0.9


def test_the_right_labels_of_a_rare_class_among_others_are_not_doubted():
    rng = np.random.default_rng(0)
    y, X = rng.random(800) < 0.04, rng.normal(size=(800, 8))
    X[y, :2] += 0.5
    assert (mp.MetricPropagation().fit(X, y).review()["doubt"][y] > 0.2).mean() < 0.05


@pytest.mark.parametrize("predictor", ["auto", "knn"])
@pytest.mark.parametrize("kind", [mp.MetricPropagation, Regressor])
def test_transform_does_not_give_away_a_row_s_own_label(kind, predictor):
    X, y = np.random.default_rng(0).normal(size=(200, 5)), np.arange(200) % 2
    model = kind(predictor=predictor)
    for outputs in (model.fit_transform(X, y)[:, -1], model.transform(X[::-1])[::-1, -1]):
        assert abs(np.corrcoef(outputs, y)[0, 1]) < 0.25


@pytest.mark.parametrize("kind", [mp.MetricPropagation, Regressor])
def test_explain_is_even_if_the_labels_say_nothing(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, 20))).add_prefix("x")
    X["code"] = rng.choice([*"abcdefghijkl"], 600)
    X["seen"] = pd.to_datetime(rng.uniform(1e9, 1.5e9, 600), unit="s")
    model = kind().fit(X, shown(rng.integers(2, size=600), np.arange(600) < 150))
    assert model.explain().mean().max() < 3 / 22


def test_explain_says_how_much_other_labels_would_change_it(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 6))
    truth = X[:, 0] + X[:, 1] / 2 + rng.normal(size=900) / 2 > 0
    models = [
        mp.MetricPropagation().fit(X, shown(truth, np.arange(900) % 6 == n)) for n in range(6)
    ]
    shares, deviations = models[0].explain(return_std=True)
    assert shares.equals(models[0].explain())
    true = np.std([model.explain() for model in models], axis=0, ddof=1)
    assert 0.5 < deviations.to_numpy().mean() / true.mean() < 2
    models[0].save(tmp_path / "m")
    loaded = mp.load(tmp_path / "m").explain(X[:50], return_std=True)[1]
    np.testing.assert_allclose(loaded.mean(), deviations[:50].mean(), atol=0.01)


def test_regions_are_those_that_other_labels_would_show_and_their_rules_are_merged():
    rng = np.random.default_rng(0)
    X, known = pd.DataFrame(rng.uniform(-1, 1, (900, 5)), columns=[*"abcde"]), np.arange(900) < 400
    everywhere = X["a"] + X["b"] + rng.normal(size=900) / 4 > 0
    by_band = np.choose(np.digitize(X["a"], [-0.4, 0.4]), [X["b"], X["c"], X["d"]]) > 0
    one, three = (
        mp.labelling.regions(mp.MetricPropagation().fit(X, shown(truth, known)))
        for truth in (everywhere, by_band)
    )
    assert one["rule"].tolist() == ["all rows"]
    assert three["rule"].str.replace(r"-?[\d.]+", "#", regex=True).tolist() == [
        "a ≤ #",
        "# < a ≤ #",
        "a > #",
    ]


def test_reasons_name_the_columns_that_count_in_rounded_numbers(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(800, 4)), columns=[*"abcd"])
    X["state"] = rng.choice([f"S{n}" for n in range(50)], 800)
    y = np.where(X["a"] + X["b"] + rng.normal(size=800) / 2 > 0, "yes", "no")
    X.assign(y=np.where(np.arange(800) < 250, y, "")).to_csv(tmp_path / "t.csv", index=False)
    page = tmp_path / "page.html"
    reasons = (
        mp.labelling.review(tmp_path / "t.csv", target="y", html=page).table()["y_reason"].dropna()
    )
    assert reasons.str.contains(r"has [ab] = ").all()
    assert not reasons.str.contains(r"state =|\.\d{4}").any()
    assert page.read_text().split("<h2>")[1].startswith("To do")

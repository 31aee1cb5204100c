"""A column that says something about the target is used, or the fit stops and says why."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

import metricprop as mp
from metricprop import labelling
from metricprop._default.kernels import Gower

COUNT = 400
TRUTH = np.random.default_rng(0).integers(2, size=COUNT)
GIVEN = np.arange(COUNT) < 120
Y = np.where(GIVEN, TRUTH, -1)
NOISE = pd.DataFrame(np.random.default_rng(1).normal(size=(COUNT, 2)), columns=["p", "q"])
SIGNAL = TRUTH + np.random.default_rng(2).normal(size=COUNT) / 8
WORDS, ROW = np.where(TRUTH, "oak", "ash"), np.arange(COUNT)
DAYS = (400 * TRUTH + ROW % 100).tolist()
CHICAGO = pd.date_range("2024-06-01", periods=99, freq="7h", tz="America/Chicago")


def error(X, y=Y, truth=TRUTH, **parameters):
    return (mp.MetricPropagation(**parameters).fit(X, y).transduction_ != truth)[y < 0].mean()


def sentences(truth, length, seed=0):
    """Draw words by Zipf's law, and now and then one of 30 that belong to the row's class."""
    rng = np.random.default_rng(seed)
    words = np.array(["".join(rng.choice([*"abcdefghilmnoprstu"], 6)) for _ in range(2_000)])
    drawn = rng.zipf(1.3, (len(truth), length)) % 1_000
    own = 1_000 + 30 * truth[:, None] + rng.integers(30, size=drawn.shape)
    chosen = np.where(rng.random(drawn.shape) < 2.5 / length, own, drawn)
    return [" ".join(words[row]) for row in chosen], words[1_000:]


def hours():
    days = np.random.default_rng(3).integers(300, size=COUNT)
    return pd.Timestamp(2023, 1, 1) + pd.to_timedelta(24 * days + 5 + 12 * TRUTH, "h")


def weekends():
    weeks = np.random.default_rng(3).integers(100, size=COUNT)
    return (pd.Timestamp(2023, 1, 3) + pd.to_timedelta(7 * weeks + 4 * TRUTH, "D")).date


CARRIERS = {
    "ticks": ("category", np.where(TRUTH, "x", "")),
    "a gap in a category": (
        "category",
        np.where(TRUTH, None, np.array([*"aab"])[np.arange(COUNT) % 3]),
    ),
    "a gap in a number": ("number", np.where(TRUTH, np.nan, NOISE.p.to_numpy()[::-1])),
    "many categories": ("category", [f"s{2 * (i % 12) + t}" for i, t in enumerate(TRUTH)]),
    "hours": ("date", hours()),
    "hours in a zone": ("date", hours().tz_localize("Asia/Tokyo")),
    "hours as text": ("date", hours().strftime("%d/%m/%Y %H:%M")),
    "weekdays": ("date", weekends()),
    "arrow dates with a gap": (
        "date",
        pd.array([None, *weekends()[1:]], pd.ArrowDtype(pa.date32())),
    ),
    "lists": ("embedding", list(np.c_[SIGNAL, NOISE / 4])),
    "lists with a gap": ("embedding", [None, *np.c_[SIGNAL, NOISE / 4].tolist()[1:]]),
    "addresses": ("text", [f"{i:x}z@{('mail', 'firm')[t]}.org" for i, t in enumerate(TRUTH)]),
    "numbers beside a word": ("number", np.where(ROW % 9, SIGNAL.round(3), WORDS)),
    "few numbers beside a word": ("number", np.where(ROW % 3, WORDS, SIGNAL.round(3))),
    "a sign beside numbers": ("number", [f"{'<' * t}{i % 50}" for i, t in enumerate(TRUTH)]),
    "a second number": ("number", [f"{100 + i % 50}/{70 + 20 * t}" for i, t in enumerate(TRUTH)]),
    "chromosomes": ("number", [(i % 11 + 1, "X")[t] for i, t in enumerate(TRUTH)]),
    "ordinals": ("category", np.where(TRUTH, "1st", np.resize(["2nd", "3rd"], COUNT))),
    "a word beside dates": ("date", np.where(TRUTH, "pending", weekends().astype(str))),
    "hours with offsets": ("date", hours().astype(str) + np.resize(["-08:00", "+04:00"], COUNT)),
    "hours with zones": ("date", hours().astype(str) + np.resize([" PDT", " Asia/Dubai"], COUNT)),
    "serial dates": (
        "date",
        [45_000 + d if d % 3 else pd.Timestamp(2023, 3, 15) + pd.Timedelta(d, "D") for d in DAYS],
    ),
    "a date among numbers": ("number", [pd.Timestamp(2024, 5, 3), *SIGNAL[1:]]),
    "lists as text": ("embedding", [*map(str, np.c_[SIGNAL, NOISE / 4])]),
    "text without spaces": (
        "text",
        [
            f"{chr(0x4E00 + i)}{chr(0x5E00 + i)}{('很好用', '不满意')[t]}"
            for i, t in enumerate(TRUTH)
        ],
    ),
    "the region NA": ("category", np.where(TRUTH, "NA", "EU")),
    "NA beside gaps": ("category", np.where(TRUTH, "NA", np.resize(["EU", ""], COUNT))),
    "numbers with marks of gaps": ("number", ["?", "n/a", *SIGNAL.astype(str)[2:]]),
}


@pytest.mark.parametrize("carrier", CARRIERS)
def test_a_column_that_carries_the_class_is_used_and_saved(carrier):
    kind, values = CARRIERS[carrier]
    X = NOISE.assign(own=values)
    model = mp.MetricPropagation().fit(X, Y)
    assert model.columns_.kind.tolist() == ["number", "number", kind]
    assert (model.transduction_ != TRUTH).mean() < 0.03
    assert model.explain().mean().idxmax() == "own"
    model.save("model")
    found = mp.load("model").predict_proba(X[~GIVEN][::-1])[::-1]
    np.testing.assert_allclose(found, model.label_distributions_[~GIVEN], atol=1e-6)


@pytest.mark.parametrize("carrier", ["ticks", "many categories", "hours", "lists", "addresses"])
@pytest.mark.slow
def test_the_commands_use_it_too(carrier):
    X = NOISE.assign(own=CARRIERS[carrier][1])
    X.assign(kind=pd.Series(TRUTH, dtype="Int64").where(GIVEN)).to_parquet("in.parquet")
    done = labelling.review("in.parquet", target="kind", html="page.html")
    assert f"{CARRIERS[carrier][0].capitalize()}: 'own'" in done.summary
    found = labelling.predict(done.model, "in.parquet").table()["prediction"]
    assert (found != TRUTH).mean() < 0.03


@pytest.mark.parametrize("in_the_fit", [True, False])
@pytest.mark.parametrize("kind", ["number", "category"])
def test_a_gap_where_the_class_is_decided_lowers_the_confidence(kind, in_the_fit):
    truth = np.arange(COUNT) % 3
    values = truth + NOISE.q / 10 if kind == "number" else np.array([*"abc"], object)[truth]
    X = NOISE[["p"]].assign(own=values)
    blanked = X.assign(own=X.own.where(np.arange(COUNT) < 300))
    model = mp.MetricPropagation().fit(blanked if in_the_fit else X, np.where(GIVEN, truth, -1))
    confidence = model.predict_proba(blanked).max(axis=1)
    assert confidence[300:].mean() < 0.5
    assert confidence[120:300].mean() > 0.9


def test_a_cell_at_the_mean_is_no_gap():
    X = pd.DataFrame({"a": np.arange(COUNT - 1) % 3})
    data = mp.MetricPropagation().fit(X, X.a == 1).problem_.data
    assert not data.layout.gaps(data.features).any()


def test_the_pilot_s_distance_is_gower_s():
    cpu, rng = mp.create("backend", "cpu"), np.random.default_rng(0)
    numbers = np.where(rng.random(90) < 0.2, np.nan, rng.integers(2, size=90))
    few, many = rng.integers(3, size=90), rng.permutation(90) % 30
    X = pd.DataFrame({"n": numbers, "few": pd.Categorical(few), "many": pd.Categorical(many)})
    data = mp.MetricPropagation().fit(X, np.arange(90) % 2).problem_.data
    gower, rates, gap = Gower.of(data), np.array([2.0, 3, 5, 7]), np.isnan(numbers)
    marks = gap[:, None] != gap
    by_number = np.where(marks, 0.5, np.nan_to_num(np.abs(numbers[:, None] - numbers)))
    parts = np.array([by_number, marks, few[:, None] != few, many[:, None] != many])
    variables, weights = gower.variables(data.features), rng.random((90, 90))
    points = gower.points(
        variables, rates, truncated := gower.is_truncated(variables), variables[0]
    )
    np.testing.assert_allclose(points.distances(points, cpu), parts.T @ rates)
    sums = (rates * (parts * weights).sum(axis=(1, 2)))[np.argsort(truncated, kind="stable")]
    np.testing.assert_allclose(points.weighted_differences(weights, cpu), sums)
    assert np.linalg.eigvalsh(np.exp(-parts.T @ rates)).min() > -1e-12


def test_a_thousand_and_one_categories_are_three_features():
    shop = np.tile(np.arange(1_001), 2)
    truth = np.random.default_rng(0).integers(2, size=1_001)[shop]
    X, y = pd.DataFrame({"shop": [f"s{s}" for s in shop]}), np.r_[truth[:1_500], [-1] * 502]
    model = mp.MetricPropagation().fit(X, y)
    assert model.columns_.features.tolist() == [3]
    assert (model.transduction_ == truth).all()


def test_an_ordered_category_is_its_codes():
    codes = pd.DataFrame(np.random.default_rng(0).integers(12, size=(COUNT, 2)), columns=[*"ab"])
    named = codes.apply(lambda c: pd.Categorical.from_codes(c, [*"ZYXABCDWVUEF"], ordered=True))
    y = np.where(GIVEN, codes.sum(axis=1) > 11, -1)
    first, second = (mp.MetricPropagation().fit(X, y) for X in (codes, named))
    np.testing.assert_allclose(first.label_distributions_, second.label_distributions_)


def test_spellings_are_one_category_unless_the_labels_tell_them_apart():
    X = NOISE.assign(own=np.where(TRUTH, "Aa", " aa"))
    with pytest.raises(mp.InputError, match=r"labels tell .* apart.*'code'.*'category'"):
        error(X)
    assert error(X, columns={"own": "code"}) == 0
    assert error(X, columns={"own": "category"}) > 0.3
    typed = [word.upper() if q > 0 else word for word, q in zip(WORDS, NOISE.q, strict=True)]
    model = mp.MetricPropagation().fit(NOISE.assign(own=typed), Y)
    assert (model.columns_.features["own"], (model.transduction_ == TRUTH).all()) == (2, True)


def test_labels_whose_spellings_mark_other_rows_are_refused():
    X, y = NOISE.assign(own=SIGNAL), np.where(NOISE.p > 1, "b", np.where(TRUTH, "Aa", "aa"))
    with pytest.raises(mp.InputError, match=r"labels '[Aa]a' and '[Aa]a' differ.*'code'"):
        mp.MetricPropagation().fit(X, y)


def test_a_counter_is_left_out_unless_it_predicts_the_target():
    X, rising = NOISE.assign(dose=np.arange(COUNT)), np.arange(COUNT) // 200
    y = np.where(np.arange(COUNT) % 10, -1, rising)
    with pytest.raises(mp.InputError, match=r"'dose' counts the rows.*'number'.*'ignored'"):
        error(X, y, rising)
    assert error(X, y, rising, columns={"dose": "number"}) < 0.03
    with pytest.warns(mp.DataWarning, match="counts the rows"):
        assert mp.MetricPropagation().fit(X, Y).columns_.kind["dose"] == "ignored"


def test_all_of_a_frame_s_problems_are_listed():
    X = NOISE.assign(gene=np.where(TRUTH, "Aa", "aa"), day="01/02/2024", size="1,234")
    with pytest.raises(mp.InputError, match=r"(?s)'gene'.*'day'.*'size'"):
        error(X)
    X.attrs = {"day_first": True, "decimal": ","}
    assert error(X, columns={"gene": "code"}) == 0


@pytest.mark.parametrize(
    ("fitted", "new", "same"),
    [
        (["3/14/45", "3/14/60", "3/14/75", "3/14/90"], "03/04/55", "1955-03-04"),
        (["14/3/10", "14/3/30", "14/3/50"], "03/04/45", "2045-04-03"),
        (["1,5", "2000,25"], "1,125", 1.125),
        (["1.5", "2000.25"], "1,125", 1125),
        (["1 kg", "9 kg"], "2500 g", 2.5),
        (["1", "9000"], "2.5k", 2500),
        (["1", "99"], "90+", 90),
        (CHICAGO, "2024-06-05 09:00", "2024-06-05T14:00Z"),
        (CHICAGO.strftime("%Y-%m-%dT%H:%M%z"), "2024-06-05 09:00", "2024-06-05T09:00-05:00"),
    ],
)
def test_a_new_row_is_read_as_the_fit_decided(fitted, new, same):
    X = pd.DataFrame({"own": fitted}).sample(COUNT, replace=True, random_state=0)
    mp.MetricPropagation().fit(X, Y).save("model")
    found, expected = (mp.load("model").features(pd.DataFrame({"own": [v]})) for v in (new, same))
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.parametrize(
    ("fitted", "new"),
    [(["1 kg", "9 kg"], ["2 m"]), (["$1", "$9"], ["€2"]), (["14/3/2024"], ["3/14/2024", "1/2/24"])],
)
def test_a_new_row_that_contradicts_the_fit_is_refused(fitted, new):
    model = mp.MetricPropagation().fit(NOISE.assign(own=np.resize(fitted, COUNT)), Y)
    with pytest.raises(mp.InputError, match="'own'"):
        model.predict(NOISE.assign(own=np.resize(new, COUNT)))


def test_spellings_are_one_class_unless_they_are_codes():
    X, y = NOISE.assign(own=SIGNAL), np.where(TRUTH, "oak", "ash").astype(object)
    y[:20] = [f"{label.upper()} " for label in y[:20]]
    with pytest.warns(mp.DataWarning, match="read as one class"):
        model = mp.MetricPropagation().fit(X, y)
    assert (model.classes_.tolist(), model.score(X, y)) == (["ash", "oak"], 1)
    assert len(mp.MetricPropagation(columns={"y": "code"}).fit(X, y).classes_) == 4


@pytest.mark.parametrize(("length", "n_classes"), [(6, 2), (60, 2), (10, 6)])
def test_text_errs_no_more_than_a_logistic_regression_on_its_words(length, n_classes):
    truth = np.random.default_rng(0).integers(n_classes, size=900)
    texts, known = sentences(truth, length)[0], np.arange(900) < 135
    words = TfidfVectorizer().fit_transform(texts)
    peer = LogisticRegression(C=100).fit(words[known], truth[known]).predict(words[~known])
    ours = error(pd.DataFrame({"text": texts}), np.where(known, truth, -1), truth)
    assert ours <= (peer != truth[~known]).mean()


def test_text_beside_numbers_predicts_a_number_and_names_its_words():
    texts, words = sentences(TRUTH, 8)
    X, truth = NOISE.assign(text=texts), 4 * TRUTH + NOISE.p
    model = mp.MetricPropagationRegressor().fit(X, truth.where(np.arange(COUNT) < 300))
    assert model.score(X[300:], truth[300:]) > 0.6
    named = model.explain(X, words=1)["text: words"]
    assert all(set(own) <= set(text.split()) for own, text in zip(named, texts, strict=True))
    assert (
        np.mean(
            [
                own[0] in words[30 * t : 30 * t + 30]
                for own, t in zip(named, TRUTH, strict=True)
                if own
            ]
        )
        > 0.7
    )
    with pytest.raises(mp.InputError, match="needs the rows"):
        model.explain(words=1)


def test_a_text_s_scores_have_not_seen_its_own_label():
    told, kept, correlations = np.arange(COUNT) % 4 < 2, [], []
    for seed in range(5):
        X = pd.DataFrame({"text": sentences(np.zeros(COUNT, int), 20, seed)[0]})
        kept.append("text: score 0" in mp.MetricPropagation().fit(X, TRUTH).features(X))
        X.loc[told, "text"] += np.where(TRUTH[told] == 0, " naught", " other")
        scores = mp.MetricPropagation().fit(X, TRUTH).features(X)["text: score 0"]
        correlations.append(np.corrcoef(scores[~told], TRUTH[~told])[0, 1])
    assert sum(kept) <= 2  # scores that say nothing are dropped, unless chance makes them fit
    assert abs(np.mean(correlations)) < 0.1


def test_text_is_searched_without_labels():
    X = pd.DataFrame(
        {"text": ["red apple pie", "red apple tart", "old diesel van", "", "diesel van"] * 1}
    )
    model = mp.recipe("euclidean", columns={"text": "text"}).fit(X)
    assert model.kneighbors(pd.DataFrame({"text": ["Apple tart!"]}), 1)[1].item() == 1


def test_on_a_sparse_matrix_a_row_s_share_goes_to_its_own_words():
    counts = sparse.csr_array(
        TfidfVectorizer(ngram_range=(1, 2)).fit_transform(sentences(TRUTH, 12)[0])
    )
    model = mp.MetricPropagation().fit(counts, Y)
    shares = model.explain().to_numpy()
    absent = counts.toarray() == 0
    assert not shares[absent & (absent.mean(axis=0) > 0.1)].any()  # the commonest are as numbers
    np.testing.assert_allclose(model.explain(counts[:5]), shares[:5], atol=1e-9)


@pytest.mark.parametrize("form", ["series", "array", "arrow", "twin", "truth", "marker"])
def test_what_gives_the_answer_away_is_left_out(form):
    names = pd.Series(np.where(TRUTH, "oak", "ash"), dtype=object)
    y = pd.Series(Y) if form == "marker" else names.where(GIVEN, None)
    own = {"twin": pd.Series(7.0 + TRUTH).where(GIVEN), "truth": names}.get(form, y)
    X = NOISE.assign(size=SIGNAL, own=own)
    given = {"array": y.to_numpy(), "arrow": pa.array(y)}.get(form, y)
    with pytest.warns(mp.DataWarning, match="'own' is .*the target"):
        model = mp.MetricPropagation().fit(X, given)
    expected = mp.MetricPropagation().fit(X.drop(columns="own"), y)
    np.testing.assert_array_equal(model.label_distributions_, expected.label_distributions_)
    assert "target" in model.columns_.reason["own"]
    assert mp.MetricPropagation(columns={"own": "category"}).fit(X, y).columns_.features["own"]


def test_a_tick_that_agrees_with_the_class_is_kept():
    assert error(NOISE.assign(own=TRUTH)) == 0


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"pp": "text"}, "Did you mean 'p'"),
        ({"p": "words"}, "Choose from"),
        ({"p": "embedding"}, "cannot be of the kind"),
        ({"p": "date"}, "'p'"),
        ({"p": "ignored", "q": "ignored"}, "No column is left"),
        (["p"], "must be a dict"),
    ],
)
def test_a_wrong_overruling_is_named(columns, words):
    with pytest.raises(mp.InputError, match=words):
        error(NOISE, columns=columns)


def test_the_metrics_are_defined_on_the_features():
    X = NOISE.assign(own=CARRIERS["a gap in a category"][1], when=hours())
    model = mp.MetricPropagation().fit(X, Y)
    features, metric = model.features(X).to_numpy(), model.metrics(X[:1])[0]
    expected = cdist(features[:1], features, "mahalanobis", VI=metric)
    np.testing.assert_allclose(
        model.pairwise_distances(X[:1], direction="query"), expected, atol=1e-6
    )


def test_a_region_s_rule_speaks_of_gaps_and_hours():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1_200, 2)), columns=[*"ab"])
    side = rng.integers(2, size=1_200)
    y = np.where(side, X.a, X.b) > 0
    when = pd.Timestamp(2023, 1, 1) + pd.to_timedelta(
        24 * rng.integers(99, size=1_200) + 3 + 14 * side, "h"
    )
    for own, rule in (
        (np.where(side, "x", None), "own (?:is missing|= x)"),
        (when, "the hour of own ≤"),
    ):
        model = mp.MetricPropagation().fit(X.assign(own=own), y)
        assert labelling.regions(model).rule.str.contains(rule).any()


def test_masked_targets_and_long_whole_labels():
    masked = np.ma.masked_values(np.where(GIVEN, 10 + NOISE.p, -9999.0), -9999.0)
    assert np.abs(mp.MetricPropagationRegressor().fit(NOISE, masked).transduction_ - 10).max() < 5
    y = pa.array(10**17 + 1 + TRUTH, mask=~GIVEN)
    assert mp.MetricPropagation().fit(NOISE, y).classes_.tolist() == [10**17 + 1, 10**17 + 2]


def test_two_orders_of_one_index_are_refused():
    with pytest.raises(mp.InputError, match=r"y\.loc\[X\.index\]"):
        mp.MetricPropagation().fit(NOISE[::-1], pd.Series(Y))


def test_names_on_one_side_only_get_a_warning():
    for old, new in ((NOISE, NOISE.to_numpy()), (NOISE.to_numpy(), NOISE)):
        with pytest.warns(mp.DataWarning, match="by position"):
            mp.MetricPropagation().fit(old, Y).predict(new)


def test_dask_frames_are_scored_and_may_hold_truth_values_with_gaps():
    dd = pytest.importorskip("dask.dataframe")
    X = NOISE.assign(size=SIGNAL, flag=pd.Series([True, False, None, True] * 100, dtype=object))
    model = mp.MetricPropagation().fit(X, Y)
    lazy = (dd.from_pandas(each, npartitions=2) for each in (X, pd.Series(TRUTH)))
    assert model.score(*lazy) == model.score(X, TRUTH)


def test_one_example_of_each_of_many_classes_is_taken():
    truth = np.repeat(np.arange(30), 6)
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 6))[truth]).add_prefix("x")
    X.assign(kind=[f"product {k}" * (not i % 6) for i, k in enumerate(truth)]).to_csv(
        "in.csv", index=False
    )
    with warnings.catch_warnings(action="ignore"):
        found = labelling.label("in.csv", target="kind").table()["kind"]
    assert found.tolist() == [f"product {k}" for k in truth]

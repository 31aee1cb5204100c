"""Data frames and labels as users have them."""

import datetime
import decimal
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.spatial.distance import cdist

import metricprop as mp

pytestmark = pytest.mark.filterwarnings("error::metricprop.DataWarning")

COUNT = 40
TRUTH = np.arange(COUNT) % 2
GIVEN = np.arange(COUNT) < 16
Y = np.where(GIVEN, TRUTH, -1)
SIGNAL = (4 * TRUTH + np.random.default_rng(0).normal(size=COUNT) / 2).round(2)
DAYS = np.arange(COUNT) ** 2
DATES = pd.Series(pd.Timestamp(2020, 1, 1) + pd.to_timedelta(DAYS, unit="D"))
COLOURS = np.array(["red", "green", "blue", "red"] * 10)
HOT = COLOURS[:, None] == np.unique(COLOURS)


def plain(X, y=Y, **parameters):
    return mp.recipe("euclidean", **parameters).fit(X, y)


def distances(*columns):
    """Return Euclidean distances after scaling each column to [0, 1], from first principles."""
    table = np.column_stack(columns).astype(float)
    table = (table - table.min(axis=0)) / np.ptp(table, axis=0)
    return cdist(table, table)


def labels(classes, gap):
    return [classes[c] if given else gap for c, given in zip(TRUTH, GIVEN, strict=True)]


@pytest.fixture
def frame():
    return pd.DataFrame({"size": SIGNAL, "colour": COLOURS, "wet": DAYS % 3 == 0, "day": DATES})


COLUMNS = {
    "nullable": (pd.array(DAYS, dtype="Int64"), DAYS),
    "arrow": (pd.array(DAYS, dtype="int32[pyarrow]"), DAYS),
    "sparse": (pd.arrays.SparseArray(DAYS), DAYS),
    "objects": (DAYS.astype(object), DAYS),
    "decimals": ([decimal.Decimal(int(day)) for day in DAYS], DAYS),
    "numbers as text": ([f" {day / 2}" for day in DAYS], DAYS),
    "booleans": (pd.array(DAYS > 99, dtype="boolean"), DAYS > 99),
    "datetimes": (DATES, DAYS),
    "zoned": (DATES.dt.tz_localize("UTC").dt.tz_convert("Europe/Paris"), DAYS),
    "dates": (DATES.dt.date, DAYS),
    "dates of long ago": ([datetime.date.fromordinal(400_000 + day) for day in DAYS], DAYS),
    "dates as text": (DATES.dt.strftime("%Y-%m-%d"), DAYS),
    "periods": (DATES.dt.to_period("D"), DAYS),
    "durations": (DATES - DATES[0], DAYS),
    "duration objects": ((DATES - DATES[0]).astype(object), DAYS),
    "text": (COLOURS, HOT),
    "amounts as text": ([f"${1000 * day:,}.50" for day in DAYS], DAYS),
    "written dates": (DATES.dt.strftime("%d/%m/%Y"), DAYS),
    "text in any case": ([c.upper() if i % 7 else c for i, c in enumerate(COLOURS)], HOT),
    "padded text": ([c + " " * (i % 3) for i, c in enumerate(COLOURS)], HOT),
    "categorical": (pd.Categorical(COLOURS, ["unused", "red", "green", "blue"]), HOT),
    "coded categorical": (pd.Categorical(HOT.argmax(axis=1)), HOT),
    "few numbers as text": (HOT.argmax(axis=1).astype(str), HOT.argmax(axis=1)),
    "times of day": ([datetime.time(*divmod(day % 1440, 60)) for day in DAYS], DAYS % 1440),
    "times of day as text": ([f"{day % 1440 // 60}:{day % 60:02}" for day in DAYS], DAYS % 1440),
    "mixed units": ([f"{d / 4} ft" if d % 2 else f"{3 * d} in" for d in DAYS], DAYS),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_each_kind_of_column_gives_the_distances_it_stands_for(kind):
    values, numbers = COLUMNS[kind]
    X = pd.DataFrame({"size": SIGNAL, "other": values})
    np.testing.assert_allclose(
        plain(X).pairwise_distances(X), distances(SIGNAL, numbers), atol=1e-9
    )


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, "", " "])
def test_in_the_papers_encoding_a_gap_is_the_mean_or_the_commonest_category(gap):
    X = pd.DataFrame({"size": SIGNAL, "colour": COLOURS}).astype(object)
    X.loc[3] = gap
    filled = np.where(np.arange(COUNT) == 3, np.delete(SIGNAL, 3).mean(), SIGNAL)
    np.testing.assert_allclose(plain(X).pairwise_distances(), distances(filled, HOT), atol=1e-9)


@pytest.mark.parametrize("gap", [None, np.nan, pd.NaT])
@pytest.mark.parametrize("kind", ["datetimes", "dates", "dates as text", "durations"])
def test_a_gap_among_times_is_their_mean(kind, gap):
    values = pd.Series(COLUMNS[kind][0], dtype=object, copy=True)
    values[3] = gap
    filled = np.where(np.arange(COUNT) == 3, np.delete(DAYS, 3).mean(), DAYS)
    found = plain(values.to_frame("when")).pairwise_distances()
    np.testing.assert_allclose(found, distances(filled), atol=1e-9)


def test_a_mixed_frame_just_works(frame):
    frame.loc[[0, 20], ["colour", "day"]] = None
    frame["empty"], frame["constant"] = None, "same"
    frame.index = [f"row {i}" for i in range(COUNT)]
    model = mp.MetricPropagation().fit(frame, labels(["oak", "elm"], None))
    assert model.transduction_.tolist() == ["oak", "elm"] * 20
    shares = model.explain(frame)
    assert shares.index.equals(frame.index)
    assert shares.columns.equals(frame.columns)
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert shares.mean().idxmax() == "size"
    assert not shares[["empty", "constant"]].to_numpy().any()


def test_other_containers_give_the_result_of_a_frame(frame):
    X = frame[["size", "colour"]]
    expected = plain(X).pairwise_distances()
    for other in (X.to_numpy(), X.to_numpy().tolist(), X.to_numpy().astype(str), pa.table(X)):
        np.testing.assert_allclose(plain(other).pairwise_distances(), expected)
    masked = np.ma.masked_greater(np.column_stack([SIGNAL, DAYS]), 1000)
    expected = plain(masked.filled(np.nan)).pairwise_distances()
    np.testing.assert_allclose(plain(masked).pairwise_distances(), expected)


@pytest.mark.parametrize("names", [[*"abcd"], [0, 1, 2, 3], [3, 1, 0, 2], ["a", 2020, 2021, "b"]])
def test_columns_are_matched_by_name(frame, names):
    frame.columns = names
    model = plain(frame)
    expected = model.pairwise_distances()
    np.testing.assert_array_equal(model.pairwise_distances(frame.iloc[:, ::-1]), expected)
    with (
        pytest.warns(mp.DataWarning, match="by position") if model._encoder.named else nullcontext()
    ):
        np.testing.assert_array_equal(model.pairwise_distances(frame.to_numpy()), expected)


def test_extra_columns_are_ignored_and_missing_ones_named(frame):
    model = plain(frame)
    np.testing.assert_array_equal(model.predict(frame.assign(more=1)), model.predict(frame))
    with pytest.raises(mp.InputError, match=r"lacks the column 'size'.*Did you mean 'Size'"):
        model.predict(frame.rename(columns={"size": "Size"}))


def test_an_unseen_category_is_equally_far_from_all_known():
    model = plain(pd.DataFrame({"colour": COLOURS}))
    np.testing.assert_allclose(model.pairwise_distances(pd.DataFrame({"colour": ["mauve"]})), 1)


@pytest.mark.parametrize(
    ("name", "values"),
    [("size", "large"), ("size", DATES), ("day", 45000), ("day", "01/02/2024"), ("day", "soon")],
)
def test_a_column_that_changed_its_kind_is_refused(frame, name, values):
    with pytest.raises(mp.InputError, match=f"column '{name}'( must hold|: .* could have)"):
        plain(frame).predict(frame.assign(**{name: values}))


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("code", [f"T{i}" for i in range(COUNT)], "is an identifier"),
        ("No", np.arange(COUNT) + 1, "counts the rows"),
        ("left", 900 - np.arange(COUNT), "counts the rows"),
        ("id", np.arange(COUNT), "is an identifier"),
        ("Sample ID", DAYS.astype(float), "is an identifier"),
        ("PassengerId", DAYS.astype(str), "is an identifier"),
        ("Unnamed: 0", np.arange(COUNT), "is an identifier"),
    ],
)
def test_an_identifier_is_reported_and_not_used(frame, name, values, message):
    with pytest.warns(mp.DataWarning, match=f"'{name}'.*{message}"):
        model = plain(frame.assign(**{name: values}))
    np.testing.assert_array_equal(
        model.pairwise_distances(frame), plain(frame).pairwise_distances()
    )


def test_an_identifier_is_noticed_in_a_small_table(frame):
    with pytest.warns(mp.DataWarning, match="identifier"):
        plain(frame[:10].assign(name=[*"abcdefghij"]), Y[:10])


@pytest.mark.parametrize("name", ["acid", "humid", "valid"])
def test_a_name_that_only_ends_in_id_is_a_feature(name):
    assert plain(pd.DataFrame({"size": SIGNAL, name: DAYS})).explain()[name].all()


@pytest.mark.parametrize(("name", "first"), [("founded", 1980), ("week", 1)])
def test_a_count_of_time_is_no_row_counter(frame, name, first):
    assert plain(frame.assign(**{name: first + np.arange(COUNT)})).explain()[name].all()


@pytest.mark.slow
def test_the_limits_on_features(monkeypatch):
    with pytest.raises(mp.InputError, match="100,001 features"):
        plain(np.zeros((4, 100_001)), [0, 0, 1, 1])
    assert plain(np.eye(4, 20_000), [0, 0, 1, 1]).n_features_in_ == 20_000
    monkeypatch.setattr("metricprop._encode._encoder._SQUARE", 10)
    with pytest.raises(mp.InputError, match="11 features, and 12 rows can have up to 10"):
        plain(np.eye(12, 11), np.arange(12) % 2)


def test_what_is_no_table_of_values_gets_a_remedy(frame):
    with pytest.raises(mp.InputError, match="'tags' has a list"):
        plain(frame.assign(tags=[["a"]] * COUNT))
    with pytest.raises(mp.InputError, match="Several columns are named 'size'"):
        plain(frame[["size", "size"]])
    with pytest.raises(mp.InputError, match=r"Pass frame\['colour'\]"):
        plain(frame, "colour")


def test_the_frame_and_the_labels_are_left_as_they_were(frame):
    frame.loc[2, "size"] = np.nan
    y = pd.Series(labels(["a", "b"], None))
    before, y_before = frame.copy(), y.copy()
    plain(frame, y).predict(frame)
    pd.testing.assert_frame_equal(frame, before)
    pd.testing.assert_series_equal(y, y_before)


@pytest.mark.parametrize(
    ("classes", "gap", "dtype"),
    [
        (["a", "b"], None, None),
        (["a", "b"], np.nan, None),
        (["a", "b"], "", None),
        (["a", "b"], -1, None),
        (["a", "b"], pd.NA, "string"),
        (["a", "b"], None, "category"),
        ([3, 7], -1, None),
        ([3, 7], None, "Int64"),
        ([3, 7], None, "category"),
        ([3.0, 7.0], np.nan, "float64"),
        ([-1, 1], None, None),
        ([False, True], None, None),
        ([False, True], pd.NA, "boolean"),
        ([np.datetime64("2024-01-01"), np.datetime64("2025-01-01")], None, "datetime64[s]"),
        ([datetime.date(2024, 1, 1), datetime.date(2025, 1, 1)], None, None),
    ],
)
def test_labels_of_any_type_come_back_as_they_were(classes, gap, dtype):
    y = labels(classes, gap) if dtype is None else pd.Series(labels(classes, gap), dtype=dtype)
    model = plain(SIGNAL[:, None], y)
    assert list(model.classes_) == classes
    assert list(model.transduction_) == classes * 20
    assert model.score(SIGNAL[:, None], y) == 1


def classes_of(values, **parameters):
    y = np.array(values * 10)
    return plain(np.arange(len(y))[:, None], y, **parameters).classes_.tolist()


def test_when_minus_one_is_a_class():
    assert classes_of([-1, 1]) == [-1, 1]
    assert classes_of([-2, -1, 0, 1]) == [-2, -1, 0, 1]
    assert classes_of([-1, -1, -1, 0, 1]) == [0, 1]
    assert classes_of([-1, 0, 1], unlabeled=None) == [-1, 0, 1]
    assert classes_of([-1, 0, 1], unlabeled=0) == [-1, 1]
    with pytest.warns(mp.DataWarning, match="-1 was read as unlabelled"):
        assert classes_of([-1, 0, 1]) == [0, 1]
    with pytest.warns(mp.DataWarning, match="-1 was read as a class"):
        assert classes_of([-1, 0, 1, np.nan]) == [-1, 0, 1]


def test_a_marker_that_numpy_turned_into_text_is_never_silently_a_class():
    assert classes_of(["a", "b", -1], unlabeled=-1) == ["a", "b"]
    with pytest.warns(mp.DataWarning, match="'-1' was read as unlabelled"):
        assert classes_of(["a", "b", -1]) == ["a", "b"]
    assert classes_of(["a", "b", np.nan]) == ["a", "b"]
    assert classes_of(["a", "b", "nan"], unlabeled=None) == ["a", "b", "nan"]
    with pytest.raises(mp.InputError, match="'None' could be a class"):
        classes_of(["a", "b", "None"])
    assert classes_of(["a", "b", "None", None]) == ["None", "a", "b"]
    for marker in (np.nan, pd.NA):
        assert classes_of([1, 2, np.nan], unlabeled=marker) == [1, 2]
    with pytest.raises(mp.InputError, match="one label"):
        classes_of([1, 2, 3], unlabeled=[1, 2])

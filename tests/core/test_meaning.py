"""A value means the same however it was spelled, rounded or ordered."""

import numpy as np
import pandas as pd
import pytest

import metricprop as mp

pytestmark = pytest.mark.filterwarnings("error::metricprop.DataWarning")

RANDOM = np.random.default_rng(0)
CLASS = np.arange(60) % 3
Y = pd.Series(np.where(np.arange(60) < 30, CLASS, np.nan))
X = pd.DataFrame({"a": 3 * CLASS + RANDOM.normal(size=60), "b": RANDOM.normal(size=60)})
PARTS = RANDOM.dirichlet(np.ones(5), 60)


def distances(column):
    return mp.recipe("euclidean").fit(X.assign(c=column), Y).pairwise_distances()


@pytest.mark.parametrize(
    ("noisy", "clean"),
    [
        (PARTS.sum(axis=1), 1.0),
        (PARTS.sum(axis=1) * 1e6, 1.0),
        (PARTS.sum(axis=1) - 1, 0.0),
        (PARTS.astype(np.float32).sum(axis=1), 1.0),
        (np.where(CLASS, PARTS.sum(axis=1), np.nan), 1.0),
        (PARTS.sum(axis=1) * CLASS, 1.0 * CLASS),
    ],
)
def test_rounding_noise_changes_no_distance(noisy, clean):
    assert pd.Series(noisy).nunique() > len(np.unique(clean))
    np.testing.assert_allclose(distances(noisy), distances(clean), atol=1e-6)


@pytest.mark.parametrize("small", [CLASS * 1.6e-19, 1.7e15 + 1000 * CLASS, 1.7e9 + CLASS / 8])
def test_small_differences_are_no_noise(small):
    np.testing.assert_allclose(distances(small), distances(CLASS), atol=1e-6)


@pytest.mark.parametrize("new", [["1.0", "2.0", "3.0"], [1.0, 2.0, 3.0], ["01", "2,0", "3.00"]])
@pytest.mark.parametrize("old", [[1, 2, 3], ["001", "002", "003"], ["1.0", "2.0", "3.0"]])
def test_a_code_matches_its_category(old, new):
    model = mp.recipe("euclidean").fit(pd.DataFrame({"c": pd.Categorical(np.take(old, CLASS))}), Y)
    assert model.predict(pd.DataFrame({"c": new})).tolist() == [0, 1, 2]


def test_codes_that_were_apart_stay_apart():
    codes = pd.DataFrame({"c": pd.Categorical(np.take(["1", "01", "1.10"], CLASS))})
    model = mp.recipe("euclidean").fit(codes, Y)
    assert model.predict(codes[:3]).tolist() == [0, 1, 2]
    assert (model.pairwise_distances(pd.DataFrame({"c": ["1.1", "1.0"]})) > 0).all()


def test_a_column_that_was_empty_changes_nothing_later():
    model = mp.MetricPropagation(preprocess="shared").fit(X.assign(c=np.nan).to_numpy(), Y)
    with pytest.warns(mp.DataWarning, match="'x2' was empty in the fit"):
        filled = model.predict_proba(X.assign(c=50.0).to_numpy())
    np.testing.assert_array_equal(filled, model.predict_proba(X.assign(c=np.nan).to_numpy()))


@pytest.mark.parametrize("model", [mp.MetricPropagation(), mp.MetricPropagationRegressor()])
def test_an_index_in_another_order_is_refused(model):
    shuffled = X.sample(frac=1, random_state=0)
    model.fit(shuffled, Y[shuffled.index]).score(X[30:], Y[:30])
    for call in (model.fit, model.score):
        with pytest.raises(mp.InputError, match="X and y have the same index in different orders"):
            call(shuffled, Y)
    with pytest.raises(mp.InputError, match="X and sample_weight"):
        model.fit(shuffled, Y[shuffled.index], sample_weight=pd.Series(np.ones(60)))


@pytest.mark.parametrize(("name", "fate"), [("row.names", "ignored"), ("no", "counts the rows")])
def test_a_count_of_the_rows_with_holes_is_reported(name, fate):
    with pytest.warns(mp.DataWarning, match=fate):
        mp.recipe("euclidean").fit(X.assign(**{name: np.delete(np.arange(62), [3, 40])}), Y)

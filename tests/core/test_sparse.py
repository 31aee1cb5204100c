"""SciPy's matrices fit and predict without being made dense."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist

import metricprop as mp
from metricprop._encode import fit_encoder

TOPIC = 30


def texts(count, width, seed=0):
    """Return word counts in which each of three topics has its own first words, and the topics."""
    rng, truth = np.random.default_rng(seed), np.arange(count) % 3
    own = TOPIC * truth[:, None] + rng.integers(TOPIC, size=(count, 8))
    words = np.hstack([own, rng.integers(3 * TOPIC, width, size=(count, 20))])
    rows = np.repeat(np.arange(count), words.shape[1])
    return sparse.coo_array(
        (np.ones(words.size, int), (rows, words.ravel())), (count, width)
    ), truth


def hidden(truth):
    return np.where(np.arange(len(truth)) < 60, truth, np.nan)


@pytest.fixture(scope="session")
def fitted():
    X, truth = texts(300, 3_000)
    return mp.MetricPropagation().fit(X, hidden(truth)), X, truth


def test_word_counts_get_labels_and_the_words_that_decide(fitted):
    model, _, truth = fitted
    new, new_truth = texts(90, 3_000, seed=1)
    assert np.mean(model.transduction_ == truth) > 0.97
    assert model.score(new, new_truth) > 0.97
    assert (model.n_features_in_, model.certificate_.ok) == (3_000, True)
    shares = model.explain(new)
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert {*shares.mean().nlargest(50).index} < {f"x{f}" for f in range(3 * TOPIC)}


@pytest.mark.parametrize(
    "form", [sparse.csr_matrix, sparse.csc_array, sparse.dok_array, lambda X: X.toarray()]
)
def test_new_rows_may_come_in_any_form(fitted, form):
    model, X, _ = fitted
    np.testing.assert_allclose(model.predict_proba(form(X)), model.predict_proba(X))


def test_the_matrix_is_left_as_it_was(fitted):
    X = sparse.csr_array(fitted[1], dtype=float)
    before = X.copy()
    fitted[0].predict(X)
    assert not (before != X).nnz


def test_a_saved_model_answers_alike(fitted):
    model, X, _ = fitted
    model.save("model")
    np.testing.assert_array_equal(mp.load("model").predict_proba(X), model.predict_proba(X))


def test_a_million_columns_take_a_sliver_of_their_dense_size(fitted):
    X, truth = texts(300, 1_000_000)
    tracemalloc.start()
    try:
        model = mp.MetricPropagation().fit(X, hidden(truth))
        assert np.mean(model.predict(X) == truth) > 0.97
        assert tracemalloc.get_traced_memory()[1] < 8 * np.prod(X.shape) / 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("padding", [0, 5_000])
def test_few_columns_give_what_the_dense_table_does(padding):
    X, truth = texts(150, 120)
    X = X.toarray()
    padded = sparse.hstack([sparse.csr_array(X), sparse.csr_array((150, padding))])
    ours, dense = (mp.MetricPropagation().fit(table, hidden(truth)) for table in (padded, X))
    np.testing.assert_allclose(ours.label_distributions_, dense.label_distributions_)
    np.testing.assert_allclose(ours.explain().iloc[:, :120], dense.explain())
    np.testing.assert_allclose(dense.predict_proba(sparse.csr_array(X)), dense.predict_proba(X))


def test_a_measurement_among_indicators_keeps_its_say():
    X, _ = texts(300, 3_000)
    income = np.random.default_rng(0).lognormal(10, 1, 300)
    truth, income[5] = income > np.median(income), np.nan
    model = mp.MetricPropagation().fit(sparse.hstack([X, income[:, None]]), hidden(truth))
    assert np.mean(model.transduction_ == truth) > 0.9
    assert model.explain().mean().idxmax() == "x3000"


def test_without_preprocessing_the_distances_of_a_matrix_of_low_rank_are_kept():
    X = texts(100, 3_000)[0].tocsr()
    np.testing.assert_allclose(pdist(fit_encoder(X, None)[1]), pdist(X.toarray()))


def test_the_regressor_and_the_search_take_one(fitted):
    _, X, truth = fitted
    values = mp.MetricPropagationRegressor().fit(X, hidden(truth)).transduction_
    assert np.corrcoef(values, truth)[0, 1] > 0.9
    search = mp.model_selection.MetricSearchCV(
        mp.recipe("euclidean"), {"predictor__n_neighbors": [1, 3]}, cv=2, scoring="accuracy"
    )
    assert search.fit(X, hidden(truth)).score(X, truth) > 0.9


def test_bad_values_and_widths_are_named(fitted):
    model, X, truth = fitted
    spoilt = sparse.lil_array(X, dtype=float)
    spoilt[7, 2] = np.nan
    with pytest.raises(mp.InputError, match="nan in row 7 of the column 'x2'"):
        mp.MetricPropagation().fit(spoilt, hidden(truth))
    with pytest.raises(mp.InputError, match="expecting 3000 features"):
        model.predict(X.tocsr()[:, :-1])


def test_a_matrix_of_zeros_gives_the_commonest_class():
    model = mp.MetricPropagation().fit(sparse.csr_array((7, 2_000)), [0, 0, 0, 0, 1, 1, None])
    assert model.transduction_[-1] == 0

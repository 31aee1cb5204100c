"""New rows are answered in batches, and those of a Dask frame lazily."""

import tracemalloc

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import metricprop as mp
from metricprop._runtime import arrays

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.random((300, 3)), np.arange(300) * 2, ["a", "b", "c"])
KINDS = np.where(FRAME["a"] > 0.5, "high", "low")


@pytest.fixture(scope="session")
def classifier():
    return mp.MetricPropagation().fit(FRAME[:100], KINDS[:100])


@pytest.fixture(scope="session")
def regressor():
    return mp.MetricPropagationRegressor().fit(FRAME[:100], FRAME["a"][:100])


@pytest.mark.parametrize("form", [pd.DataFrame, np.array, sparse.coo_matrix])
def test_batches_give_the_answers_of_one_go(classifier, regressor, monkeypatch, form):
    def answers():
        X = form(FRAME)
        values = regressor.predict(X), regressor.predict_interval(X=X, coverage=0.5)
        return np.column_stack(
            [classifier.predict_proba(X), classifier.predict(X) == "low", *values]
        )

    whole = answers()
    monkeypatch.setattr(arrays, "_BATCH", 600)
    np.testing.assert_allclose(answers(), whole)


def test_an_affinity_is_cut_with_its_rows(monkeypatch):
    edges = sparse.csr_array(np.abs(FRAME["a"].to_numpy()[:, None] - FRAME["a"].to_numpy()) < 0.1)
    model = mp.recipe("isd-l1", graph="precomputed").fit(FRAME, KINDS, affinity=edges)
    whole = model.predict_proba(FRAME + 0.01, affinity=edges)
    monkeypatch.setattr(arrays, "_BATCH", 600)
    np.testing.assert_allclose(model.predict_proba(FRAME + 0.01, affinity=edges), whole)


def test_an_error_names_the_row_of_the_whole_table(classifier, monkeypatch):
    monkeypatch.setattr(arrays, "_BATCH", 600)
    spoilt = FRAME.copy()
    spoilt.iloc[287, 1] = np.inf
    with pytest.raises(mp.InputError, match="in row 287 of the column 'b'"):
        classifier.predict(spoilt)


def test_ten_times_the_rows_take_no_more_memory_beside_the_answer(classifier, monkeypatch):
    monkeypatch.setattr(arrays, "_BATCH", 30_000)

    def peak(count):
        X = RNG.random((count, 3), np.float32)
        tracemalloc.start()
        try:
            labels = classifier.predict(X)
            return tracemalloc.get_traced_memory()[1] - labels.nbytes
        finally:
            tracemalloc.stop()

    few = peak(10_000)
    assert peak(100_000) < 1.2 * few


def test_a_verbose_model_counts_the_batches(classifier, monkeypatch, capsys):
    monkeypatch.setattr(arrays, "_BATCH", 700)
    monkeypatch.setattr(classifier, "verbose", True)
    classifier.predict(FRAME)
    assert "block 1 of 3" in capsys.readouterr().err


def test_a_dask_frame_is_read_only_when_the_answer_is_wanted(classifier):
    read = []

    def part(start):
        read.append(start)
        return FRAME.iloc[start : start + 100]  # the last one is empty

    lazy = dd.from_delayed([dask.delayed(part)(s) for s in (0, 100, 200, 300)], meta=FRAME[:0])
    labels, chances = classifier.predict(lazy), classifier.predict_proba(lazy)
    assert (read, labels.npartitions, list(chances.columns)) == ([], 4, ["high", "low"])
    assert labels.compute().to_dict() == dict(
        zip(FRAME.index, classifier.predict(FRAME), strict=True)
    )
    np.testing.assert_allclose(chances.compute(), classifier.predict_proba(FRAME))
    both = lazy.assign(kind=labels).compute()
    assert (both["kind"] == KINDS).mean() > 0.95


def test_a_lazy_answer_is_that_of_the_model_as_it_was():
    model = mp.MetricPropagation().fit(dd.from_pandas(FRAME, 2), KINDS)
    labels = model.predict(dd.from_pandas(FRAME, 2))
    model.fit(FRAME, KINDS[::-1])
    assert (labels.compute() == KINDS).mean() > 0.95


def test_a_regressor_takes_a_dask_frame(regressor):
    lazy = dd.from_pandas(FRAME, 3)
    np.testing.assert_allclose(regressor.predict(lazy).compute(), regressor.predict(FRAME))
    ends = regressor.predict_interval(lazy, 0.5).compute()
    np.testing.assert_allclose(ends[["low", "high"]], regressor.predict_interval(FRAME, 0.5))

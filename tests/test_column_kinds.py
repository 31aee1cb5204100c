"""Kinds of column that are parts: a plugin's, a scikit-learn transformer, and our own text."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import metricprop as mp
from metricprop.testing import BrokenLawError, check

RNG = np.random.default_rng(0)
WORDS = np.array(["".join(RNG.choice([*"abcdefghiklmnoprstu"], 6)) for _ in range(900)])
TRUTH = np.arange(200) % 2


def notes(pools):
    texts = [" ".join([*RNG.choice(WORDS[:20], 4), *RNG.choice(pool, 3)]) for pool in pools]
    return pd.DataFrame({"note": texts})


X, Y = notes(WORDS[20:60].reshape(2, 20)[TRUTH]), np.where(np.arange(200) < 60, TRUTH, np.nan)


class Vowels(mp.interfaces.ColumnKind):
    def fit(self, cells, targets, groups):
        return "aeiou"

    def transform(self, cells, state):
        return np.array([[cell.count(vowel) for vowel in state] for cell in cells])


class Peeks(Vowels):
    def fit(self, cells, targets, groups):
        return dict(zip(cells, targets[:, 0].tolist(), strict=True))

    def transform(self, cells, state):
        return np.array([[state.get(cell, 0.0)] for cell in cells])


class ByBatch(Vowels):
    def transform(self, cells, state):
        return (found := super().transform(cells, state)) - found.mean(axis=0)


class Unsavable(Vowels):
    def fit(self, cells, targets, groups):
        return {*"aeiou"}


def test_a_registered_kind_serves_a_frame_a_file_and_a_saved_model():
    mp.register("column", "vowels", Vowels)
    rows = X.mask(X.index.to_series().eq(7), axis=0)
    with pytest.warns(mp.DataWarning, match="'note' has no value in 1 rows, such as row 7"):
        model = mp.MetricPropagation(columns={"note": "vowels"}, preprocess=None).fit(rows, Y)
    assert model.columns_.loc["note", "kind"] == "vowels"
    expected = np.transpose([X["note"].str.count(vowel) for vowel in "aeiou"])
    np.testing.assert_array_equal(model.features(X).iloc[:, :5], expected)
    model.save("m")
    np.testing.assert_array_equal(mp.load("m").predict_proba(rows), model.predict_proba(rows))
    X.assign(y=Y).to_csv("t.csv", index=False)
    done = mp.labelling.label("t.csv", target="y", columns={"note": "vowels"})
    assert "Vowels: 'note'" in done.summary
    assert "metricprop-pretrained" not in done.summary
    assert mp.labelling.label("t.csv", target="y").summary.count("metricprop-pretrained") == 1
    with pytest.raises(mp.InputError, match="Did you mean 'vowels'"):
        mp.MetricPropagation(columns={"note": "vowel"}).fit(X, Y)


@pytest.mark.parametrize("ngrams", [(1, 1), (1, 2)])
def test_a_vectorizer_is_a_kind(ngrams):
    model = mp.MetricPropagation(columns={"note": (given := TfidfVectorizer(ngram_range=ngrams))})
    assert np.mean(model.fit(X, Y).transduction_ == TRUTH) > 0.9
    assert model.columns_.loc["note", "features"] == (60 if ngrams == (1, 1) else 100)
    assert not hasattr(given, "vocabulary_")
    with pytest.raises(mp.InputError, match="TransformerKind"):
        model.save("m")


def test_a_transformer_of_numbers_is_a_kind():
    rows = pd.DataFrame({"size": RNG.lognormal(size=200)})
    logs = make_pipeline(FunctionTransformer(np.log), StandardScaler())
    model = mp.MetricPropagation(columns={"size": logs}, preprocess=None).fit(rows, Y)
    np.testing.assert_allclose(model.features(rows), logs.fit_transform(rows))


@pytest.mark.parametrize(
    ("faulty", "law"), [(Peeks, "own_label_hidden"), (ByBatch, "any_batch"), (Unsavable, "vectors")]
)
def test_the_kit_finds_the_fault(faulty, law):
    assert law in check(Vowels(), max_examples=1).held
    with pytest.raises(BrokenLawError, match=law):
        check(faulty(), max_examples=2)


def test_a_text_finds_itself_in_any_letter_case_and_one_off_the_topic_is_novel():
    model = mp.MetricPropagation().fit(X, Y)
    found = model.kneighbors(X.map(str.upper), 1, return_distance=False)
    np.testing.assert_array_equal(found.ravel(), np.arange(200))
    usual, stray = (
        model.review(notes([pool] * 40))["novelty"] for pool in (WORDS[20:40], WORDS[60:])
    )
    assert np.mean(stray.to_numpy()[:, None] > usual.to_numpy()) > 0.9

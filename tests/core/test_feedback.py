"""Searching again after marking some results."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from tables import blobs

import metricprop as mp

X, Y, _ = blobs(60, width=4)
QUERY, MARKS = np.full((1, 4), 0.4), {3: True, 17: False, 20: True, 41: False, 5: True}


@pytest.mark.parametrize("recipe", ["euclidean", "default", "ismets"])
def test_the_distances_are_those_of_the_adjusted_matrix_and_centre(recipe):
    model = mp.recipe(recipe, preprocess=None).fit(X, Y)
    M, rows = model.metrics(QUERY)[0], np.vstack([QUERY, X[list(MARKS)]])
    liked, centred = np.r_[True, list(MARKS.values())], rows - rows.mean(axis=0)
    inverse = np.linalg.inv(M) * (ridge := np.trace(centred @ M @ centred.T) / len(rows))
    slope = np.linalg.solve(centred.T @ centred + inverse, centred.T @ liked)
    gaps = X - rows[liked].mean(axis=0) - inverse @ slope
    spread = rows[liked] - rows[liked].mean(axis=0)
    adjusted = np.linalg.inv((inverse + spread.T @ spread) / ridge)
    expected = np.sqrt(np.einsum("if,fg,ig->i", gaps, adjusted, gaps))
    expected[list(MARKS)] = np.inf
    distances, found = model.kneighbors(QUERY, 55, feedback=MARKS)
    np.testing.assert_array_equal(found[0], np.argsort(expected)[:55])
    np.testing.assert_allclose(distances[0], np.sort(expected)[:55])


def test_marks_raise_the_precision_of_a_collection_without_labels():
    digits, truth = load_digits(return_X_y=True)
    model, before, after = mp.recipe("euclidean").fit(digits[60:660]), [], []
    weights = model.field_.weights.copy()
    for query, label in zip(digits[:60, None], truth[:60], strict=True):
        relevant, first = truth[60:660] == label, model.kneighbors(query, 40)[1][0]
        second = model.kneighbors(query, 20, feedback={i: relevant[i] for i in first[:20]})[1][0]
        assert not set(second) & set(first[:20])
        before.append(relevant[first[20:]].mean())
        after.append(relevant[second].mean())
    assert np.mean(after) > np.mean(before) + 0.1
    np.testing.assert_array_equal(model.field_.weights, weights)


@pytest.mark.parametrize("marks", [{0: True}, {0: False}, {1: 1, 2: -1}, {1: 0, 2: 0}])
def test_any_few_marks_give_finite_distances(marks):
    assert np.isfinite(mp.recipe("euclidean").fit(X).kneighbors(X[:1], feedback=marks)[0]).all()


@pytest.mark.parametrize(
    ("rows", "options", "words"),
    [
        (QUERY, {"feedback": [1, 2]}, "must be a dict"),
        (QUERY, {"feedback": {60: True}}, "names 60"),
        (QUERY, {"feedback": {-1: True}}, "names -1"),
        (QUERY, {"feedback": {1: "yes"}}, "True or False"),
        (QUERY, {"feedback": MARKS, "n_neighbors": 56}, "from 1 to 55"),
        (X[:2], {"feedback": MARKS}, "one row"),
        (None, {"feedback": MARKS}, "one row"),
    ],
)
def test_unusable_feedback_is_explained(rows, options, words):
    with pytest.raises(mp.InputError, match=words):
        mp.recipe("euclidean").fit(X).kneighbors(rows, **options)

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from tables import blobs

import metricprop as mp

X, Y, _ = blobs(30)
ONES = np.ones((30, 30))
RECIPES = ("default", "isd-l1", "isd-l2", "fsm", "fssm", "ismets", "euclidean")


@pytest.mark.parametrize(
    ("settings", "given", "words"),
    [
        ({}, {"X": np.where(X[4, 1] == X, np.inf, X)}, "infinity.*row 4.*'x1'.*Replace"),
        ({}, {"X": X * 1e200}, "too large"),
        ({}, {"X": X[:0], "y": Y[:0]}, "no rows"),
        ({}, {"X": X[:, 0]}, "Reshape"),
        ({}, {"y": None}, "y is None.*pairs or triplets"),
        ({}, {"y": [None] * 30}, "no labels.*Label rows"),
        ({}, {"y": ["a", None] * 15}, "one class, 'a'.*two classes"),
        ({}, {"y": Y[1:]}, r"30 labels.*\(29,\)"),
        ({}, {"y": X[:, 0]}, "continuous"),
        ({"graph": "precomputed"}, {}, "affinity= to fit"),
        ({"graph": "precomputed"}, {"affinity": -ONES}, "negative.*Set them to 0"),
        ({"graph": "precomputed"}, {"affinity": np.triu(ONES)}, r"not symmetric.*G \+ G.T"),
        ({"graph": "precomputed"}, {"affinity": ONES[1:]}, r"shape \(29, 30\)"),
        ({}, {"affinity": ONES}, "cannot use the affinity.*'precomputed'"),
        ({}, {"pairs": [(0, 30, 1)]}, r"pairs\[0\].*outside 0..29"),
        ({}, {"pairs": [(0, 1, 1), (-1, 2, 1)]}, r"pairs\[1\].*outside"),
        ({}, {"pairs": [(2, 2, 1)]}, "against itself"),
        ({}, {"pairs": [(0, 1, 0)]}, r"\+1 for alike"),
        ({}, {"pairs": [(0, 1)]}, "rows of three"),
        ({}, {"triplets": [(0, 1, 1)]}, "against itself"),
        ({}, {"triplets": [(0, 1, 2.5)]}, "whole numbers"),
        ({"loss": "ismets"}, {"pairs": [(0, 1, 1)]}, "'ismets' cannot use the pairs.*'pair'"),
        ({"solver": "natve"}, {}, "Did you mean 'native'"),
        ({"loss": mp.create("graph", "knn")}, {}, "instance of a loss"),
        ({"loss__lam": -1}, {}, "loss 'given', lam must be.*above 0"),
        ({"loss__penalty": "hnge"}, {}, "Did you mean 'hinge'"),
        ({"graph__n_neighbors": 2.5}, {}, "whole number"),
        ({"solver__tol": 0}, {}, "tol must be"),
        ({"preprocess": "minmx"}, {}, "Did you mean 'minmax'"),
        ({"n_jobs": 0}, {}, "n_jobs"),
        ({"n_refinements": -1}, {}, "n_refinements"),
        ({"random_state": "seed"}, {}, "random_state"),
    ],
)
def test_the_error_names_the_cause_and_the_model_stays_as_it_was(settings, given, words):
    model = mp.MetricPropagation().fit(X, Y)
    before, field = model.predict_proba(X), model.field_
    model.set_params(**settings)
    with pytest.raises(mp.MetricPropError, match=words) as caught:
        model.fit(**{"X": X, "y": Y, **given})
    assert isinstance(caught.value, ValueError)
    assert model.field_ is field
    np.testing.assert_array_equal(model.set_params(n_jobs=None).predict_proba(X), before)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: mp.recipe("isd-l3"), "Did you mean 'isd-l"),
        (
            lambda: mp.recipe("default", loss__lamb=1).fit(X, Y),
            "'given' has no parameter 'lamb'.*'lam'",
        ),
        (lambda: mp.recipe("default", solvr="osqp"), "Did you mean 'solver'"),
        (lambda: mp.create("los", "pair"), "Did you mean 'loss'"),
        (lambda: mp.recipe("default").fit(X, Y).kneighbors(n_neighbors=30), "from 1 to 29"),
        (lambda: mp.recipe("default").fit(X, Y).kneighbors(direction="ref"), "reference"),
        (lambda: mp.recipe("default").fit(X, Y).predict(X[:, :2]), "2 features"),
        (
            lambda: mp.recipe("isd-l1", graph="precomputed").fit(X, Y, affinity=ONES).predict(X),
            "Pass affinity=",
        ),
    ],
)
def test_other_mistakes(call, words):
    with pytest.raises(mp.InputError, match=words):
        call()


@pytest.mark.parametrize("method", ["predict", "kneighbors", "metrics", "explain", "save"])
def test_an_unfitted_model_says_so(method):
    with pytest.raises(NotFittedError):
        getattr(mp.MetricPropagation(), method)(X)


@pytest.mark.filterwarnings("ignore::metricprop.DataWarning")
@pytest.mark.filterwarnings("error::RuntimeWarning", "error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize(
    ("rows", "labels"),
    [
        (np.repeat(X[:3], 20, axis=0), np.arange(60) % 2),
        (np.hstack([X, np.full((30, 2), 0.1)]), Y),
        (np.ones((8, 2)), [0, 1, 0, 1, 0, 1, None, None]),
        (X, np.where(np.arange(30) == 0, 7, Y)),
        (X[:2], [0, 1]),
        (X[:3, :1], [0, 1, None]),
        blobs(9, 80)[:2],
    ],
    ids=["duplicates", "constant", "all-equal", "lone-member", "two-rows", "one-column", "wide"],
)
def test_awkward_tables_simply_work(recipe, rows, labels):
    model = mp.recipe(recipe).fit(rows, labels)
    if recipe == "ismets":  # which proves nothing, but whose every sweep must improve its bound
        history = np.array(model.solution_.history)
        assert len(history) == 20
        assert (np.diff(history) <= 1e-9 * np.abs(history[1:])).all()
    else:
        assert model.certificate_.is_proof == (model.problem_.n_rows > 0)
        assert model.certificate_.ok
    for probabilities in (model.label_distributions_, model.predict_proba(rows + 1e6)):
        np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert np.isfinite(model.pairwise_distances(rows)).all()
    np.testing.assert_allclose(model.explain(rows).sum(axis=1), 1)


@pytest.mark.parametrize("method", ["predict", "transform", "explain", "kneighbors"])
def test_a_warning_points_at_the_caller_s_line(method):
    rows = np.arange(6.0)[:, None]
    model = mp.MetricPropagation().fit(pd.DataFrame(rows, columns=["a"]), [0, 0, 0, 1, 1, 1])
    with pytest.warns(mp.DataWarning, match="by position") as caught:
        getattr(model, method)(rows)
    assert {warning.filename for warning in caught} == {__file__}

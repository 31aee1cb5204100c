"""Duplicates, singular metrics, lone rows and distant queries get finite answers."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from tables import two_classes

import metricprop as mp

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:The label -1 was read")

RECIPES = ["default", "isd-l1", "isd-l2", "fsm", "fssm", "ismets", "euclidean"]
X, Y, TRUTH = two_classes()


def assert_probabilities(shares):
    assert np.isfinite(shares).all()
    assert (shares >= 0).all()
    np.testing.assert_allclose(shares.sum(axis=1), 1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("recipe", RECIPES)
def test_duplicates_with_conflicting_labels_give_finite_metrics(recipe):
    twice, y = np.vstack([X, X[:4]]), np.r_[Y, Y[:2], 1 - Y[2:4]]
    model = mp.recipe(recipe).fit(twice, y)
    assert np.isfinite(model.metrics()).all()
    assert_probabilities(model.predict_proba(twice))


def test_a_pair_of_identical_rows_is_a_constant_term():
    def fit(pairs):
        return mp.MetricPropagation().fit(np.vstack([X, X[:1]]), np.r_[Y, -1], pairs=pairs)

    with_pair, without = fit([(0, 24, -1), (1, 24, -1)]), fit([(1, 24, -1)])
    np.testing.assert_allclose(with_pair.field_.weights, without.field_.weights, atol=1e-2)


def test_singular_metrics_serve_every_later_call():
    flat = np.column_stack([X, X[:, 0], np.ones(24)])
    model = mp.recipe("default", loss="self-training", graph__prior=0.0).fit(flat, Y)
    assert np.linalg.matrix_rank(model.metrics()).min() < 5
    for answer in (model.pairwise_distances(flat), model.kneighbors(flat)[0], model.explain(flat)):
        assert np.isfinite(np.asarray(answer)).all()


@pytest.mark.parametrize("recipe", RECIPES)
def test_far_more_features_than_rows(recipe):
    wide, y, _ = two_classes(12, 60)
    model = mp.recipe(recipe).fit(wide, y)
    assert model.certificate_.ok
    assert_probabilities(model.predict_proba(wide))


def test_a_component_without_labels_is_counted_and_keeps_the_prior():
    island = np.vstack([X, X[:7] + 1000])
    model = mp.MetricPropagation(loss="self-training", preprocess=None)
    model.set_params(graph__n_neighbors=5, graph__prior=2.0)
    with pytest.warns(mp.DataWarning, match="7 rows have no path"):
        model.fit(island, np.r_[Y, [-1] * 7])
    problem = model.problem_
    np.testing.assert_array_equal(
        model.field_.weights[24:], 2 * problem.data.guess.sensitivities[24:]
    )
    assert_probabilities(model.label_distributions_)


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_distant_query_gets_probabilities(recipe):
    model = mp.recipe(recipe).fit(X, Y)
    assert_probabilities(model.predict_proba([[1e6] * 3, [-1e6] * 3, [1e30] * 3]))


def test_a_distant_query_borrows_the_metric_of_the_nearest_rows():
    model = mp.MetricPropagation(preprocess=None, basis="identity").fit(X, Y)
    weights = np.diag(model.metrics([[1e6] * 3])[0])
    assert (model.field_.weights.min(axis=0) - 1e-12 <= weights).all()
    assert (weights <= model.field_.weights.max(axis=0) + 1e-12).all()
    assert weights.any()


@pytest.mark.filterwarnings("ignore::metricprop.DataWarning")
def test_isolated_rows_get_probabilities():
    edges = np.exp(-cdist(X, X))
    edges[-3:], edges[:, -3:] = 0, 0
    model = mp.recipe("isd-l2", graph="precomputed")
    assert_probabilities(model.fit(X, Y, affinity=edges).label_distributions_)
    assert_probabilities(model.predict_proba(X[:2], affinity=np.zeros((2, 24))))


def test_duplicates_skip_themselves_by_position_and_keep_their_order():
    model = mp.recipe("euclidean").fit([[0], [0], [0], [5], [5]], [0, 0, 0, 1, 1])
    assert model.kneighbors(None, 2)[1].tolist() == [[1, 2], [0, 2], [0, 1], [4, 0], [3, 0]]
    assert model.kneighbors([[0]], 3)[1].tolist() == [[0, 1, 2]]


@pytest.mark.parametrize("recipe", ["euclidean", "default"])
def test_a_large_offset_changes_no_distance(recipe):
    grid = np.round(X * 64) / 64  # These stay exact beside the offset.
    near, far = (mp.recipe(recipe, preprocess=None).fit(grid + shift, Y) for shift in (0, 1.7e9))
    np.testing.assert_allclose(far.pairwise_distances(), near.pairwise_distances(), rtol=1e-3)
    np.testing.assert_array_equal(far.kneighbors()[1], near.kneighbors()[1])

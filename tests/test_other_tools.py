"""scikit-learn's clusterers, transformers and searches get what they need."""

import numpy as np
import pytest
from scipy.sparse.csgraph import minimum_spanning_tree
from sklearn.cluster import DBSCAN, HDBSCAN, SpectralClustering
from sklearn.datasets import load_iris, make_blobs
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import adjusted_rand_score, log_loss
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.random_projection import GaussianRandomProjection

import metricprop as mp
from metricprop.interfaces import Piece, PiecewisePenalty
from metricprop.model_selection import MetricSearchCV
from metricprop.testing import check

X, TRUTH = load_iris(return_X_y=True)
Y = np.where(np.arange(150) % 3 == 0, -1, TRUTH)


@pytest.fixture(scope="session")
def islands():
    """Five far clusters, each with a pair of equal rows."""
    centres = 30 * np.random.default_rng(0).normal(size=(5, 3))
    points, y = make_blobs(150, centers=centres, shuffle=False, random_state=0)
    points[1::30] = points[::30]
    return mp.MetricPropagation().fit(points, y), y


@pytest.mark.filterwarnings("ignore:The default value of `copy`")
def test_clusterers_take_the_undirected_graph(islands):
    model, y = islands
    lengths = model.kneighbors_graph(n_neighbors=10, mode="distance", undirected=True)
    edges = model.kneighbors_graph(n_neighbors=10, undirected=True)
    reach = model.kneighbors(n_neighbors=10)[0].max()
    for found in (
        HDBSCAN(min_cluster_size=20, min_samples=5, metric="precomputed").fit_predict(
            lengths.copy()
        ),
        DBSCAN(reach, metric="precomputed").fit_predict(lengths),
        SpectralClustering(5, affinity="precomputed", random_state=0).fit_predict(edges),
    ):
        assert adjusted_rand_score(y, found) == 1


def test_the_undirected_graph_of_one_neighbour_is_a_minimum_spanning_tree(islands):
    model, k = islands[0], 1
    graph = model.kneighbors_graph(n_neighbors=k, mode="distance", undirected=True)
    dense, distances = graph.toarray(), model.pairwise_distances()
    assert (dense == dense.T).all()
    assert (dense > 0)[model.kneighbors_graph(n_neighbors=k).toarray() > 0].all()
    np.testing.assert_allclose(dense, distances * (dense > 0), atol=1e-9)
    shortest = minimum_spanning_tree(distances + 1).sum() - (len(dense) - 1)
    assert minimum_spanning_tree(graph.copy()).sum() == pytest.approx(shortest)


def test_an_undirected_graph_of_new_rows_is_refused(islands):
    with pytest.raises(mp.InputError, match="X=None"):
        islands[0].kneighbors_graph(np.zeros((2, 3)), undirected=True)


@pytest.mark.parametrize(
    ("basis", "rows"),
    [
        (make_pipeline(StandardScaler(), LinearDiscriminantAnalysis()), Y >= 0),
        (make_pipeline(SelectKBest(k=3), PCA(2)), Y >= 0),
        (SelectKBest(k=2), Y >= 0),
        (make_pipeline(StandardScaler(), PCA(2)), slice(None)),
    ],
)
def test_a_basis_is_fitted_on_the_labelled_rows_if_any_step_needs_labels(basis, rows):
    model = mp.recipe("isd-l1", basis=basis, preprocess=None).fit(X, Y)
    expected = basis.fit(X[rows], Y[rows]).transform(X)
    np.testing.assert_allclose(model.field_.points, expected, atol=1e-9)


def test_the_seed_reaches_a_wrapped_estimator_that_has_none():
    def points(seed, own=None):
        basis = make_pipeline(GaussianRandomProjection(2, random_state=own))
        return mp.recipe("euclidean", basis=basis, random_state=seed).fit(X, Y).field_.points

    assert (points(1) == points(1)).all()
    assert (points(None) == points(None)).all()
    assert (points(1) != points(2)).any()
    assert (points(1, own=5) == points(2, own=5)).all()


class Either(PiecewisePenalty):
    kind: str = "linear"

    def pieces(self):
        return [Piece(hi=1.0) if self.kind == "linear" else Piece(hi=np.inf, curvature=0.5)]


def test_a_part_may_have_a_parameter_called_kind():
    mp.register("penalty", "either", Either)
    model = mp.recipe("isd-l1", loss__penalty="either", loss__penalty__kind="square").fit(X, Y)
    same = mp.recipe("isd-l1", loss__penalty="squared-hinge").fit(X, Y)
    assert model.solution_.objective == pytest.approx(same.solution_.objective)
    model.save("model")
    assert mp.load("model").loss.penalty.kind == "square"
    check(Either(kind="square"))


@pytest.mark.parametrize("gap", [-1, None])
def test_a_search_scores_by_its_scoring(gap):
    y, weights = np.where(Y < 0, gap, Y), np.arange(150.0)
    search = MetricSearchCV(mp.MetricPropagation(), {}, scoring="neg_log_loss", cv=None).fit(X, y)
    assert "split4_test_score" in search.cv_results_
    chances, known = search.predict_proba(X + 0.1), Y >= 0
    expected = -log_loss(Y[known], chances[known], sample_weight=weights[known])
    assert search.score(X + 0.1, y, weights) == pytest.approx(expected)


def test_a_search_hands_groups_to_its_splitter():
    groups, model = np.arange(150) % 4, mp.recipe("euclidean")
    search = MetricSearchCV(model, {}, cv=GroupKFold(4)).fit(X, Y, groups=groups)
    listed = MetricSearchCV(model, {}, cv=list(GroupKFold(4).split(X, Y, groups))).fit(X, Y)
    assert search.best_score_ == listed.best_score_
    with pytest.raises(mp.InputError, match="5 folds need as many labelled groups"):
        MetricSearchCV(model, {}).fit(X, Y, groups=groups)

"""What every graph gives, whether built in or not."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from tables import two_classes

import metricprop as mp
from metricprop._plugins import registry
from metricprop.graphs import AffinityGraph, Edges

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:The label -1 was read")

X, Y, TRUTH = two_classes()


@pytest.mark.parametrize("graph", ["knn", "dense", "precomputed"])
def test_a_graph_is_symmetric_without_self_loops(graph):
    twice, y = np.vstack([X, X[:4]]), np.r_[Y, Y[:4]]
    given = np.ones((28, 28)) if graph == "precomputed" else None
    coupling = mp.MetricPropagation(graph=graph).fit(twice, y, affinity=given).problem_.coupling
    edges = coupling.affinity.toarray()
    assert not edges.diagonal().any()
    np.testing.assert_array_equal(edges, edges.T)
    assert (coupling.neighbors != np.arange(28)[:, None]).all()


class Laplace(AffinityGraph):
    dense: bool = True

    def edges(self, data, field):
        edges = np.exp(-cdist(data.X, data.X))
        return Edges(affinity=edges if self.dense else sparse.coo_matrix(edges * (edges > 0.4)))


@pytest.mark.parametrize("dense", [True, False])
def test_a_plugin_graph_goes_through_fit_predict_and_save(dense, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "registered", {})
    mp.register("graph", "laplace", Laplace)
    model = mp.recipe("isd-l2", graph="laplace", graph__dense=dense).fit(X, Y)
    model.save(tmp_path / "m")
    loaded = mp.load(tmp_path / "m")
    assert model.score(X + 0.01, TRUTH) > 0.8
    np.testing.assert_array_equal(loaded.predict_proba(X + 0.01), model.predict_proba(X + 0.01))
    assert loaded.graph.dense is dense

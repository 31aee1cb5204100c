from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_iris

import metricprop as mp
from metricprop.testing import suite

X, Y = (array[::5] for array in load_iris(return_X_y=True))

test_laws = suite(mp.create("scheme", "tv"), max_examples=15)
test_it_is_solved = suite(
    mp.create("solver", "primal-dual"),
    mp.create("solver", "cvxpy"),
    graph=mp.create("graph", "knn", n_neighbors=3, scheme="tv"),
    max_examples=5,
)


def test_the_value_is_the_stated_sum():
    rng = np.random.default_rng(0)
    G, W = np.triu(rng.random((6, 6)), 1), rng.random((6, 3))
    G += G.T
    E = G / np.sqrt(np.outer(G.sum(axis=1), G.sum(axis=1)))
    variation = sum(E[i, j] * np.abs(W[i] - W[j]).sum() for i, j in np.ndindex(6, 6))
    scheme = mp.create("scheme", "tv", strength=3)
    cost = scheme.regularizer(sparse.csr_array(G), ridge=0.5, prior=1)
    assert cost.value(W) == pytest.approx(3 * variation + 0.5 * np.square(W - 1).sum())


def chain_weights(scheme):
    points = np.array([[0, 0.5, 0, 0, 0, 0, 0, 0, 0, 0, 2, 0]]).T
    chain = np.diag([1, 1, 1, 1, 1, 0.3, 1, 1, 1, 1, 1], 1)
    model = mp.MetricPropagation(graph="precomputed", basis="identity", preprocess=None)
    model.set_params(graph__scheme=scheme, graph__ridge=0, loss__lam=100, loss__margin=0)
    model.fit(points, affinity=chain + chain.T, pairs=[[0, 1, -1], [10, 11, 1]])
    assert model.certificate_.ok
    return model.field_.weights.ravel()


def test_metrics_jump_at_the_weak_link_where_pairwise_ramps():
    np.testing.assert_allclose(chain_weights("tv"), [4] * 6 + [0.25] * 6, atol=1e-4)
    assert (np.diff(chain_weights("pairwise")[1:-1]) < -0.2).all()


@pytest.mark.parametrize("ridge", [0.02, 0.0])
def test_the_certificate_passes_the_optimum_and_nothing_near_it(ridge):
    model = mp.recipe("default", loss="self-training", graph__scheme="tv", graph__ridge=ridge).fit(
        X, Y
    )
    problem, best = model.problem_, model.solution_
    assert model.certificate_.is_proof

    nudged = best.weights.copy()
    nudged[0, 0] += 0.05
    smooth = mp.recipe("default", loss="self-training", graph__ridge=ridge).fit(X, Y).solution_
    for other in (replace(best, weights=nudged), smooth):
        certificate = problem.certify(other)
        assert not certificate.ok
        value = problem.objective(other)
        assert certificate.residuals["gap"] >= (value - best.objective) / max(1, value) - 1e-9


def test_quadratic_solvers_refuse_it_and_name_one_that_will_do():
    with pytest.raises(mp.IncompatibleError, match=r"QuadraticRegularizer.*solver='primal-dual'"):
        mp.recipe("default", loss="self-training", graph__scheme="tv", solver="native").fit(X, Y)

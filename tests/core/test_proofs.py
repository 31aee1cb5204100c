"""A certificate with a gap is a proof, whatever the matrix and the back end."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import sparse
from scipy.optimize import nnls
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from tables import blobs

import metricprop as mp
from metricprop._methods.convex.margin.certificate import _least_change
from metricprop._methods.propagation.flat_bound import Laplacian
from metricprop._methods.propagation.multigrid import is_definite
from metricprop.interfaces import Backend, Capabilities, Index, Scheme
from metricprop.problems import QuadraticRegularizer
from metricprop.testing._oracle import Oracle

SEARCH = Path(__file__).parents[2] / "benchmarks" / "certificates.py"
X, Y, _ = blobs(60, spread=1.5)
SEEDS = st.integers(0, 10**6)


def random_affinity(rng, count):
    """Often in several components, with edges from 1e-6 to 1."""
    edges = np.triu(
        10 ** rng.uniform(-6, 0, (count, count)) * (rng.random((count, count)) < 0.2), 1
    )
    return sparse.csr_array(edges + edges.T)


@given(SEEDS)
def test_a_flow_s_energy_bounds_that_of_the_pseudoinverse_closely(seed):
    rng = np.random.default_rng(seed)
    G = random_affinity(rng, count := rng.integers(2, 25)).toarray()
    Q = np.diag(G.sum(axis=1)) - G
    voltages = rng.normal(size=(count, 3))
    exact = np.einsum("if,if->", voltages, Q @ voltages)
    found = Laplacian(sparse.csr_array(Q), np.ones(count)).energy(Q @ voltages).sum()
    assert exact * (1 - 1e-9) <= found <= 2.1 * exact


@pytest.mark.parametrize("ridge", [0.0, 0.01])
@pytest.mark.parametrize("scheme", ["pairwise", "normalized", "iterated"])
@given(SEEDS, st.floats(-5, 0))
def test_the_gap_bounds_the_distance_to_a_planted_minimum(scheme, ridge, seed, log_size):
    rng = np.random.default_rng(seed)
    affinity = random_affinity(rng, count := rng.integers(2, 25))
    cost = mp.create("scheme", scheme).regularizer(affinity, ridge=ridge, prior=0.0)
    Q = cost.matrix + ridge * sparse.eye_array(count)
    best = np.maximum(rng.normal(size=(count, 2)), 0)
    force = (best == 0) * rng.random(best.shape) - 2 * Q @ best  # the KKT conditions
    for step in (rng.normal(size=best.shape), 1.0):  # a shift of all rows meets the least curvature
        weights = np.abs(best + 10**log_size * step)
        least, value = ((w * (Q @ w + force)).sum() for w in (best, weights))
        assert cost.residuals(weights, force, 1.0)["gap"] >= value - least - 1e-12


@given(SEEDS)
def test_the_least_change_of_the_duals_is_the_weighted_least_norm_solution(seed):
    rng = np.random.default_rng(seed)
    B, room, wanted = rng.normal(size=(9, 3)), rng.uniform(0.1, 2, 9), rng.normal(size=3)
    expected = np.sqrt(room) * np.linalg.lstsq(B.T * np.sqrt(room), wanted)[0]
    np.testing.assert_allclose(
        _least_change(sparse.csr_array(B), room, wanted), expected, atol=1e-7
    )


@given(SEEDS)
def test_a_definite_matrix_that_is_no_laplacian_gets_a_tight_gap(seed):
    rng = np.random.default_rng(seed)
    root, target = rng.normal(size=(12, 6)), rng.normal(size=12)
    cost = QuadraticRegularizer(matrix=root.T @ root, ridge=0.0, prior=1.0)
    best, force = nnls(root, target)[0][:, None], -2 * (root.T @ target)[:, None]
    excess = np.square(root @ (best + 1).ravel() - target).sum() - nnls(root, target)[1] ** 2
    assert cost.residuals(best, force, 1.0)["gap"] < 1e-10
    assert cost.residuals(best + 1, force, 1.0)["gap"] >= excess


@given(SEEDS, st.sampled_from([-1e-3, 1e-3]))
def test_one_slightly_negative_eigenvalue_is_found(seed, least):
    rng = np.random.default_rng(seed)
    vectors = np.linalg.qr(rng.normal(size=(30, 30)))[0]
    matrix = vectors * np.r_[least, rng.uniform(0.01, 2, 29)] @ vectors.T
    assert is_definite(sparse.csr_array(matrix)) is (least > 0)


@pytest.mark.parametrize("recipe", ["isd-l1", "isd-l2"])
@pytest.mark.parametrize("scheme", ["pairwise", "normalized", "iterated"])
def test_every_scheme_gets_a_proof_without_a_ridge(recipe, scheme):
    model = mp.recipe(recipe, graph__scheme=scheme, loss__lam=10).fit(X, Y)
    assert model.certificate_.is_proof
    assert model.solution_.objective == pytest.approx(Oracle(model.problem_).optimum(), rel=1e-4)


@pytest.mark.skipif(not SEARCH.exists(), reason="the benchmarks are not distributed")
@pytest.mark.parametrize("first", range(0, 48, 12))
def test_a_search_of_hard_problems_finds_no_false_certificate(first):
    trial = runpy.run_path(str(SEARCH))["trial"]
    found = [trial(seed, max_iter=1_000) for seed in range(first, first + 12)]
    assert not any(result["false"] for result in found)
    assert sum(result["certified"] for result in found) >= 6


def test_a_certificate_without_a_gap_says_what_it_leaves_open():
    certificate = (
        mp.recipe("ismets", solver__tol=1e-4, solver__max_iter=5_000).fit(X, Y).certificate_
    )
    assert certificate.ok
    assert not certificate.is_proof
    assert "no bound on the distance" in str(certificate)
    assert "no bound" not in str(mp.recipe("isd-l1").fit(X, Y).certificate_)


class Walk(Scheme):
    """I - P for the random walk P, which is not symmetric, less a multiple of I."""

    less: float = 0.0

    def regularizer(self, affinity, *, ridge, prior):
        walk = sparse.diags_array(1 / affinity.sum(axis=1)) @ affinity
        matrix = (1 - self.less) * sparse.eye_array(walk.shape[0]) - walk
        return QuadraticRegularizer(matrix=matrix, ridge=ridge, prior=prior)


def test_a_matrix_that_is_not_symmetric_counts_by_its_symmetric_part():
    model = mp.recipe("isd-l1", graph__scheme=Walk(), graph__ridge=0.5, loss__lam=10).fit(X, Y)
    problem, weights = model.problem_, model.solution_.weights
    G = problem.coupling.affinity.toarray()
    roughness = np.trace(weights.T @ (weights - G @ weights / G.sum(axis=1, keepdims=True)))
    cost = replace(problem.coupling.regularizer, ridge=0.0)
    assert cost.value(weights) == pytest.approx(roughness)
    assert model.certificate_.is_proof
    assert model.solution_.objective == pytest.approx(Oracle(problem).optimum(), rel=1e-4)


@pytest.mark.parametrize("ridge", [0.0, 0.1])
def test_a_matrix_that_is_not_positive_semidefinite_is_refused(ridge):
    with pytest.raises(mp.InputError, match="not positive semidefinite"):
        mp.recipe("isd-l1", graph__scheme=Walk(less=0.2), graph__ridge=ridge).fit(X, Y)


class EveryOtherPoint(Index):
    def __init__(self, points, groups):
        self.inner = mp.create("backend", "cpu").index(points[::2], groups=groups[::2])

    def nearest(self, queries, k, **options):
        found, distances = self.inner.nearest(queries, k, **options)
        return np.where(found < 0, -1, 2 * found), distances


class Careless(Backend):
    """Its scans miss half the points, and it does not say so."""

    def index(self, points, *, weights=None, groups=None):
        if groups is None:
            return mp.create("backend", "cpu").index(points, weights=weights)
        return EveryOtherPoint(points, groups)


class Frank(Careless):
    capabilities = Capabilities(gives={"approximate search"})


def test_an_approximate_scan_is_checked_by_an_exact_one():
    X, y = make_classification(80, 4, flip_y=0.2, random_state=0)
    settings = {"graph__ridge": 0.1, "loss__lam": 1, "solver": "native", "solver__max_iter": 150}
    with pytest.warns(ConvergenceWarning):
        assert not mp.recipe("isd-l1", backend=Careless(), **settings).fit(X, y).certificate_.ok
    model = mp.recipe("isd-l1", backend=Frank(), **settings).fit(X, y)
    assert model.certificate_.is_proof
    assert model.solution_.objective == pytest.approx(Oracle(model.problem_).optimum(), rel=1e-4)


def test_a_certificate_leaves_the_scheme_s_matrix_as_it_was():
    rng = np.random.default_rng(0)
    data = mp.interfaces.Data(X=rng.normal(size=(15, 2)), y=np.arange(15) % 2)
    graph = mp.create("graph", "knn", n_neighbors=3, ridge=0.0, scheme="iterated")
    cost, weights = graph.build(data).regularizer, rng.random((15, 2))
    indices, product = cost.matrix.indices.copy(), cost.matrix @ weights
    cost.residuals(weights, np.ones((15, 2)), 1.0)
    np.testing.assert_array_equal(cost.matrix.indices, indices)
    np.testing.assert_array_equal(cost.matrix @ weights, product)

"""Newton's method and its multigrid, against dense algebra and Clarabel."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import linalg

import metricprop as mp
from metricprop._methods.convex.solvers.newton import Multigrid, NewtonSteps, hessians
from metricprop.interfaces import Data
from metricprop.testing._oracle import Oracle

SEEDS = st.integers(0, 10**6)


@given(SEEDS, st.sampled_from(["pairwise", "normalized", "iterated"]))
def test_multigrid_gains_nearly_all_that_an_exact_solve_would(seed, scheme):
    rng = np.random.default_rng(seed)
    data = Data(X=rng.normal(size=(80, 2)), y=np.zeros(80, int))
    Q = mp.create("graph", "knn", n_neighbors=5, scheme=scheme).build(data).regularizer.matrix
    roots = rng.normal(size=(80, 3, 1)) * (rng.random((80, 1, 1)) < 0.2)
    blocks, B = roots @ roots.transpose(0, 2, 1) + 1e-3 * np.eye(3), rng.normal(size=(80, 3))
    dense = np.kron(Q.toarray(), np.eye(3)) + linalg.block_diag(*blocks)
    exact = np.linalg.solve(dense, B.ravel())
    error = Multigrid(Q).solve(blocks, B, 150).ravel() - exact
    assert error @ dense @ error < 0.05 * (exact @ dense @ exact)


@given(SEEDS)
def test_an_owner_s_hessian_is_the_schur_complement_of_its_free_margin(seed):
    rng = np.random.default_rng(seed)
    X, compliance = rng.normal(size=(6, 3)), rng.uniform(0.1, 2, (10, 2))
    owners, free = np.repeat([0, 1], 5), np.arange(6) == 0
    near, far = (np.column_stack([owners, rng.integers(6, size=10)]) for _ in range(2))
    blocks, centres = np.zeros((6, 3, 3)), np.zeros((6, 3))
    hessians(X, np.r_[0, 5, [10] * 5], near, far, compliance, 50.0, free, blocks, centres)

    A = (X[owners] - X[near[:, 1]]) ** 2 - (X[owners] - X[far[:, 1]]) ** 2
    k = (1 / (compliance + np.square(A).sum(axis=1, keepdims=True) / 50)).sum(axis=1)
    np.testing.assert_allclose(blocks[1], A[5:].T * k[5:] @ A[5:], atol=1e-9)
    widened = np.column_stack([A[:5], np.ones(5)])
    H = widened.T * k[:5] @ widened
    np.testing.assert_allclose(blocks[0], H[:3, :3] - H[:3, 3:] @ H[3:, :3] / H[3, 3], atol=1e-9)
    np.testing.assert_allclose(centres[0], H[3, :3] / H[3, 3], atol=1e-9)


@pytest.mark.parametrize("recipe", ["isd-l1", "isd-l2"])
def test_a_cluster_that_needs_far_larger_weights_gets_them_in_few_steps(recipe, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 2))
    y = (X[:, 0] > 0) * 1
    X[:24] = 6 + 0.03 * X[:24]
    steps, step = [], NewtonSteps.__call__
    monkeypatch.setattr(NewtonSteps, "__call__", lambda self: steps.append(1) or step(self))
    model = mp.recipe(recipe, solver="native", solver__max_iter=2_000).fit(X, y)
    assert steps
    assert model.certificate_.is_proof
    best = Oracle(model.problem_).optimum()
    assert model.solution_.objective <= best + 1e-4 * max(1, abs(best))

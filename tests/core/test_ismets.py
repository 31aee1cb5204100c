from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy import stats
from scipy.special import digamma, softmax
from tables import blobs

import metricprop as mp
from metricprop.interfaces import Data

VARIANTS = ("exact", "printed", "pooled")
variants, seeds = st.sampled_from(VARIANTS), st.integers(0, 10_000)
few = settings(max_examples=12)


def pose(X, y, variant, **parameters):
    data = Data(X=X, y=y)
    loss = mp.create("loss", "ismets", variant=variant, **{"n_bases": 3, **parameters})
    return loss.problem(data, mp.create("graph", "knn", n_neighbors=4).build(data))


def random_mixture(seed, count=30):
    return np.random.default_rng(seed).dirichlet([0.3] * 3, count)


def run(problem, mixture=None, sweeps=4):
    solution = problem.start(mixture)
    for _ in range(sweeps):
        solution = problem.sweep(solution)
    return solution


def metrics(problem, mixture=None):
    return problem.field(run(problem, mixture)).matrices()


@few
@given(st.sampled_from(["exact", "pooled"]), seeds, st.integers(2, 4), st.booleans())
def test_no_step_lowers_the_bound(variant, seed, n_classes, duplicates):
    X, y, _ = blobs(30, n_classes=n_classes, seed=seed)
    problem = pose(np.round(X * 2) if duplicates else X, y, variant, strength=3)
    now, targets = run(problem, random_mixture(seed), 1), problem._targets
    for _ in range(5):
        following = problem.sweep(now)
        fitted = now._labels.fit_weights(now.mixture[y >= 0], targets)
        for change in (
            {"_bases": following._bases},
            {"_concentration": following._concentration},
            {"_labels": fitted},
            {"_labels": following._labels},
            {"_allocations": following._allocations},
        ):
            before, now = problem.objective(now), replace(now, **change)
            assert problem.objective(now) <= before + 1e-9 * abs(before), list(change)


@few
@given(variants, seeds)
def test_the_counts_add_up(variant, seed):
    problem = pose(*blobs(30, seed=seed)[:2], variant)
    solution = run(problem)
    np.testing.assert_allclose(solution.mixture.sum(axis=1), 1)
    assert solution._concentration.sum() == pytest.approx(30 + 3)
    observed = (problem.field(solution).freedom - problem.prior_freedom).sum()
    assert observed == pytest.approx(30 * (3 if variant == "pooled" else 1))


@few
@given(variants, seeds, st.sampled_from([0.0, 1.0, 1e3]))
def test_every_metric_is_symmetric_and_positive_definite(variant, seed, resolution):
    X, y, _ = blobs(30, seed=seed)
    problem = pose(np.round(X * resolution), y, variant)
    field = problem.field(run(problem))
    for matrices in (field.matrices(), field.extend(9 * X - 4, problem.data.backend).matrices()):
        np.testing.assert_allclose(matrices, matrices.mT, atol=1e-9 * matrices.max())
        assert np.linalg.eigvalsh(matrices).min() > 0


@few
@given(seeds)
def test_the_printed_scatter_is_the_double_sum(seed):
    (X, y, _), mixture = blobs(30, seed=seed), random_mixture(seed)
    gaps = X[:, None] - X
    expected = np.einsum("nk,nia,nib->kab", mixture / 29, gaps, gaps)
    np.testing.assert_allclose(pose(X, y, "printed").start(mixture)._allocations.scatter, expected)


@pytest.mark.parametrize("variant", ["exact", "printed"])
def test_a_new_point_s_metric_is_the_posterior_mean(variant):
    X, y, _ = blobs(30)
    problem, point = pose(X, y, variant, strength=2), np.array([0.3, 0.9, 0.5])
    field = problem.field(run(problem))
    centres = X[np.argsort(np.square(X - point).sum(axis=1))[: 4 if variant == "exact" else 30]]
    shares, means = [], []
    for nu, basis, count in zip(field.freedom, field.bases, field.counts, strict=True):
        V = nu * np.linalg.inv(basis)
        for centre in centres:
            density = stats.multivariate_t(centre, V / (nu - 2), nu - 2).pdf(point)
            shares.append((1 + count) * (density if variant == "exact" else 1))
            means.append((nu + 1) * np.linalg.inv(V + np.outer(point - centre, point - centre)))
    found = field.extend(point[None], problem.data.backend).matrices()[0]
    np.testing.assert_allclose(found, np.average(means, axis=0, weights=shares))


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_allocations_match_a_plain_twin(variant):
    X, _, _ = blobs(30)
    problem = pose(X, np.full(30, -1), variant, strength=2)
    solution = run(problem, random_mixture(0), 1)
    nu, V, a = solution._bases.freedom, solution._bases.V, solution._concentration
    others = np.array([np.delete(np.arange(30), row) for row in range(30)])
    gaps = X[:, None] - X[others if variant == "printed" else problem.centres]
    log_det = digamma((nu[:, None] - np.arange(3)) / 2).sum(axis=1) - np.linalg.slogdet(V)[1]
    densities = (log_det - nu * np.einsum("nia,kab,nib->nik", gaps, np.linalg.inv(V), gaps)) / 2
    if variant == "pooled":
        densities = densities.sum(axis=1, keepdims=True)
    expected = softmax(digamma(a) + densities, axis=(1, 2)).sum(axis=1)
    np.testing.assert_allclose(solution.mixture, expected, atol=1e-12)


@few
@given(variants, seeds, st.floats(0.01, 100))
def test_a_similarity_transform_carries_the_metrics_along(variant, seed, factor):
    (X, y, _), mixture = blobs(30, seed=seed), random_mixture(seed)
    rotation = stats.ortho_group.rvs(3, random_state=seed)
    plain, moved = pose(X, y, variant), pose(factor * X @ rotation + 7, y, variant)
    np.testing.assert_allclose(run(moved, mixture).mixture, run(plain, mixture).mixture, atol=1e-8)
    expected = rotation.T @ metrics(plain, mixture) @ rotation
    np.testing.assert_allclose(factor**2 * metrics(moved, mixture), expected, atol=1e-6)


@few
@given(variants, seeds, st.integers(2, 3))
def test_the_order_of_rows_and_the_names_of_classes_do_not_matter(variant, seed, n_classes):
    (X, y, _), mixture = blobs(30, n_classes=n_classes, seed=seed), random_mixture(seed)
    order = np.random.default_rng(seed).permutation(30)
    renamed = np.where(y < 0, -1, (y + 1) % n_classes)
    found = metrics(pose(X[order], renamed[order], variant), mixture[order])
    np.testing.assert_allclose(found, metrics(pose(X, y, variant), mixture)[order], atol=1e-8)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_strong_prior_gives_euclid(variant):
    X, y, _ = blobs(30)
    lengths = np.sort(np.square(X[:, None] - X).sum(axis=2))[:, 1 : 4 + (variant == "exact")]
    hv = 2 * X.var(axis=0).mean() if variant == "printed" else 3 * lengths.mean() / 3
    found = metrics(pose(X, y, variant, strength=1e9))
    np.testing.assert_allclose(found * hv, np.tile(np.eye(3), (30, 1, 1)), atol=1e-5)


@pytest.mark.parametrize("variant", VARIANTS)
def test_one_basis_is_one_shared_metric(variant):
    found = metrics(pose(*blobs(30)[:2], variant, n_bases=1))
    np.testing.assert_allclose(found, np.tile(found[0], (30, 1, 1)))


def test_users_see_the_bases_and_can_ask_for_a_fixed_point():
    X, y, truth = blobs(90, spread=0.5)
    model = mp.recipe("ismets").fit(X, y)
    assert (model.solution_.status, model.solution_.n_iter) in [
        ("fixed_sweeps", 20),
        ("optimal", 20),
    ]
    assert model.field_.bases.shape == (20, 3, 3)
    assert model.field_.mixture.shape == (90, 20)
    assert 1 <= model.field_.n_active <= 20
    assert model.score(X, truth) > mp.recipe("euclidean").fit(X, y).score(X, truth) - 0.05
    assert not mp.recipe("ismets", solver__max_iter=1).fit(X, y).certificate_.ok
    assert mp.recipe("ismets", solver__tol=1e-4, solver__max_iter=5000).fit(X, y).certificate_.ok

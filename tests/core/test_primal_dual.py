"""The solver `primal-dual` and the bounds that it needs, against Clarabel and plain NumPy."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy import sparse
from scipy.optimize import brentq
from scipy.special import expit
from tables import blobs

import metricprop as mp
from metricprop._methods.convex.margin.objective import dense
from metricprop._methods.convex.solvers.saddle_point import conjugate_prox
from metricprop._methods.propagation.flat_bound import Laplacian
from metricprop._methods.propagation.proximal import bound
from metricprop.interfaces import SolveOptions
from metricprop.problems import ProximalScheme
from metricprop.testing._oracle import Oracle

X, Y, _ = blobs(36, spread=1.6)
SEEDS = st.integers(0, 10**6)


class Variation(ProximalScheme):
    def cost(self, gaps):
        return np.abs(gaps).sum(axis=1)

    def prox(self, gaps, step):
        return gaps - np.clip(gaps, -step, step)

    def expression(self, gaps):
        return cp.sum(cp.abs(gaps), axis=1)


class Trend(Variation):
    """Graph trend filtering: its operator is no set of differences along edges."""

    def operator(self, affinity):
        return sparse.csgraph.laplacian(affinity), np.full(affinity.shape[0], 0.1)


class Quartic(ProximalScheme):
    """A cost whose slopes have no limit."""

    def cost(self, gaps):
        return (gaps**4).sum(axis=1)

    def prox(self, gaps, step):
        root = np.sqrt(3 * step)
        return np.sinh(np.arcsinh(3 * root * gaps) / 3) / root

    def expression(self, gaps):
        return cp.sum(cp.power(gaps, 4), axis=1)


VARIANTS = {
    "variation": {"graph__scheme": Variation()},
    "network-lasso": {"graph__scheme": "network-lasso"},
    "trend": {"graph__scheme": Trend()},
    "quartic": {"graph__scheme": Quartic()},
    "logistic": {"loss__penalty": "logistic"},
    "two-owners": {"loss": mp.create("loss", "triplet", consistent=True, n_neighbors=2)},
    "free-margins": {"graph__scheme": Variation(), "loss__free_margin": True},
    "all-three": {
        "graph__scheme": "network-lasso",
        "loss": mp.create("loss", "triplet", consistent=True, n_neighbors=2, penalty="logistic"),
    },
}


@pytest.fixture(autouse=True)
def _without_clarabel(monkeypatch):
    monkeypatch.setattr("metricprop._methods.convex.solvers.auto._FEW_WEIGHTS", 0)


def fitted(variant, **changes):
    graph = mp.create("graph", "knn", n_neighbors=5, ridge=0.05)
    model = mp.MetricPropagation(graph=graph, loss="pair", basis="identity", predictor="knn")
    return model.set_params(**VARIANTS[variant], **changes).fit(X, Y)


@pytest.mark.parametrize("variant", VARIANTS)
def test_auto_picks_it_and_proves_the_optimum(variant):
    model = fitted(variant)
    own = mp.create("solver", "primal-dual").solve(model.problem_, SolveOptions())
    assert model.solver_ == "primal-dual"
    np.testing.assert_array_equal(model.solution_.weights, own.weights)
    assert model.certificate_.is_proof
    assert model.solution_.objective == pytest.approx(Oracle(model.problem_).optimum(), rel=1e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("ridge", [0.05, 0.0])
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_gap_is_never_below_the_distance_to_the_optimum(variant, ridge):
    problem = fitted(variant, graph__ridge=ridge, solver__max_iter=1).problem_
    best, rng = Oracle(problem).optimum(), np.random.default_rng(0)
    for steps in (3, 60, 600):
        answer = mp.create("solver", "primal-dual", max_iter=steps).solve(problem, SolveOptions())
        edges = answer.edge_duals
        for other in (
            answer,
            replace(answer, weights=answer.weights * 1.01),
            replace(answer, duals=answer.duals * 1.1),
            replace(answer, edge_duals=None if edges is None else 3 * rng.normal(size=edges.shape)),
        ):
            value = problem.objective(other)
            gap = problem.certify(other).residuals.get("gap", np.inf)
            assert gap >= (value - best) / max(1, abs(value)) - 1e-9


@pytest.mark.parametrize("variant", ["variation", "network-lasso"])
def test_there_is_a_proof_without_a_ridge(variant):
    model = fitted(variant, graph__ridge=0.0)
    assert model.certificate_.is_proof
    assert model.solution_.objective == pytest.approx(Oracle(model.problem_).optimum(), rel=1e-4)


@pytest.mark.parametrize("free", [False, True])
def test_a_sample_of_the_implicit_constraints_ends_at_the_optimum_of_all(monkeypatch, free):
    monkeypatch.setattr("metricprop._methods.convex.solvers.primal_dual._ALL_HELD", 0)
    monkeypatch.setattr("metricprop._methods.convex.margin.implicit._SAMPLE", 5)
    model = fitted("logistic", loss__free_margin=free)
    assert model.solution_.rows.max() < len(model.problem_.rows)
    assert model.certificate_.is_proof
    assert model.solution_.objective == pytest.approx(Oracle(model.problem_).optimum(), rel=1e-4)


def test_a_start_at_the_optimum_is_certified_after_one_run():
    model, solver = fitted("network-lasso"), mp.create("solver", "primal-dual")
    again = solver.solve(model.problem_, SolveOptions(start=model.solution_))
    assert again.status == "optimal"
    assert len(again.history) == 1 < len(model.solution_.history)


def test_a_stronger_network_lasso_makes_fewer_regions():
    def regions(strength):
        scheme = mp.create("scheme", "network-lasso", strength=strength)
        model = mp.recipe("isd-l1", graph__scheme=scheme, graph__ridge=0.05, loss__lam=1)
        weights = model.set_params(solver__tol=1e-7).fit(X, Y).solution_.weights
        same = np.abs(weights[:, None] - weights).max(axis=2) < 1e-3
        return sparse.csgraph.connected_components(same)[0]

    assert regions(0.01) > 20 > regions(1) > regions(1000) == 1


def test_a_model_with_a_proximal_scheme_is_saved(tmp_path):
    model = fitted("network-lasso")
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(mp.load(tmp_path / "model").metrics(), model.metrics())


@pytest.mark.parametrize("prices", [[-1.0], [np.nan], [1.0, 1.0]])
def test_a_bad_price_is_refused(prices):
    class Mispriced(Variation):
        def operator(self, affinity):
            return sparse.eye_array(1, affinity.shape[0]), np.array(prices)

    with pytest.raises(mp.InputError, match="a price from 0 for each row"):
        mp.recipe("isd-l1", graph__scheme=Mispriced()).fit(X, Y)


@given(SEEDS)
def test_the_dense_pass_equals_the_sums_over_all_pairs(seed):
    rng = np.random.default_rng(seed)
    data = mp.interfaces.Data(X=X, y=Y, sample_weight=rng.uniform(0.2, 3, len(X)))
    loss = mp.create("loss", "pair", penalty="logistic", margin=0.5)
    problem = loss.problem(data, mp.create("graph", "identity").build(data))
    weights, margins = rng.random(X.shape), rng.normal(size=len(X))
    squares = np.square(X[:, None] - X)
    z = 1.5 + margins[:, None] - np.einsum("ijf,if->ij", squares, weights)
    counts = np.sqrt(np.outer(data.sample_weight, data.sample_weight))
    counts *= (Y[:, None] != Y) & (Y[:, None] >= 0) & (Y >= 0)
    sums = dense(problem, weights, margins)
    assert sums.value == pytest.approx((counts * np.logaddexp(0, z)).sum())
    np.testing.assert_allclose(sums.slopes, (counts * expit(z)).sum(axis=1))
    np.testing.assert_allclose(sums.force, -np.einsum("ij,ijf->if", counts * expit(z), squares))


@given(SEEDS)
def test_the_conjugate_s_prox_is_within_a_fifth_of_its_step(seed):
    rng = np.random.default_rng(seed)
    slopes, values, sigmas = rng.random(20), rng.normal(0, 5, 20), 10 ** rng.uniform(-4, 3, 20)
    found = conjugate_prox(mp.create("penalty", "logistic"), slopes, values, sigmas)
    for root, slope, value, sigma in zip(found, slopes, values, sigmas, strict=True):
        exact = brentq(lambda s, a, z, t: s - expit(z - (s - a) / t), 0, 1, (slope, value, sigma))
        assert abs(root - exact) <= 0.2 * abs(root - slope) + 1e-10


@given(SEEDS)
def test_a_flow_meets_its_demands_with_nearly_the_least_energy(seed):
    rng = np.random.default_rng(seed)
    G = np.triu(10 ** rng.uniform(-4, 0, (15, 15)) * (rng.random((15, 15)) < 0.2), 1)
    Q = sparse.csgraph.laplacian(G + G.T)
    network, demands = Laplacian(sparse.csr_array(Q), np.ones(15)), Q @ rng.normal(size=(15, 2))
    np.testing.assert_allclose(
        network.incidence.T @ (flow := network.flow(demands)), demands, atol=1e-12
    )
    ends = network.incidence.toarray()
    conductances = -Q[ends.argmax(axis=1), ends.argmin(axis=1)]
    least = np.trace(demands.T @ np.linalg.pinv(Q) @ demands)
    assert (flow**2 / conductances[:, None]).sum() <= 1.05 * least + 1e-12


@settings(max_examples=100)
@given(SEEDS, st.floats(-3, 0), st.sampled_from([0.0, 0.1]), st.booleans())
def test_any_slopes_bound_the_distance_to_a_planted_minimum(seed, log_size, ridge, kinked):
    rng = np.random.default_rng(seed)
    G = np.triu(rng.random((8, 8)) * (rng.random((8, 8)) < 0.6), 1)
    scheme = Variation() if kinked else Quartic()
    cost = scheme.regularizer(sparse.csr_array(G + G.T), ridge=ridge, prior=1.0)
    best, D = rng.choice([0.0, 1.0, 1.0, 1.5], (8, 2)), cost.operator
    slopes = np.where(D @ best, np.sign(D @ best), rng.uniform(-0.5, 0.5, (D.shape[0], 2)))
    slopes = slopes if kinked else 4 * (D @ best) ** 3
    force = (best == 0) * rng.random(best.shape) - D.T @ (cost.prices[:, None] * slopes)
    force += 1e-12 - 2 * ridge * (best - 1)  # the KKT conditions, and a hair for rounding
    weights, slopes = (each + 10**log_size * rng.normal(size=each.shape) for each in (best, slopes))
    found = bound(cost.edges, ridge, 1.0, weights := np.abs(weights), force, slopes)
    pull = (force * (weights - best)).sum()
    excess = cost.value(weights) - cost.value(best) + pull
    assert excess <= found.gap + (1 - found.share) * pull + 1e-7

"""The solvers against the objective written from its definition, with nothing of the library's."""

import cvxpy as cp
import numpy as np
import pytest
from formulas import PENALTIES, Formulas
from hypothesis import Phase, given, seed, settings, strategies as st
from tables import blobs

import metricprop as mp
from metricprop.interfaces import SolveOptions, declined

X, Y, _ = blobs(27, spread=1.6)
SOLVERS = ("native", "primal-dual", "osqp", "cvxpy")


def solve(cost):
    return cp.Problem(cp.Minimize(cost)).solve(solver="CLARABEL", max_step_fraction=0.9)


def assert_reached(cost, recipe, solvers, **settings):
    optimum = solve(cost)
    for solver in solvers:
        model = mp.recipe(recipe, solver=solver, preprocess=None, **settings).fit(X, Y)
        assert model.certificate_.ok, solver
        assert model.solution_.objective == pytest.approx(optimum, rel=1e-4, abs=1e-4), solver


@pytest.fixture
def f():
    return Formulas(X, Y)


@st.composite
def assemblies(draw):
    """Draw a table, a model's settings, its weights, and the same objective from the formulas."""

    def one_of(*values):
        return draw(st.sampled_from(values))

    rng = np.random.default_rng(table := draw(st.integers(0, 99)))
    count, width = draw(st.integers(12, 21)), draw(st.integers(1, 3))
    X, y, _ = blobs(count, width, one_of(2, 3), seed=table, spread=1.6)
    weights = one_of(np.ones(count), rng.uniform(0.3, 3, count))
    f = Formulas(X, y, np.where(y < 0, np.nan, weights))
    penalty, lam, k = one_of(*PENALTIES), one_of(1.0, 0.3, 10.0, 100.0), one_of(2, 4)
    if draw(st.booleans()):
        margin, threshold = one_of(0.25, rng.random(count)), one_of(1.0, 0.5 + rng.random(count))
        free = lam >= 10 and draw(st.booleans())
        own = {"margin": margin, "threshold": threshold, "n_same": k, "free_margin": free}
        loss, cost = "pair", f.pair_cost(penalty, lam, **own)
    else:
        own = {"consistent": draw(st.booleans()), "n_neighbors": k}
        own["selection"] = one_of("per-feature", "nearest")
        loss, cost = "triplet", lam * f.triplet_cost(penalty, **own)
    ridge, prior = one_of(0.02, 0.5), one_of(1.0, 0.0, 2 * rng.random(X.shape))
    graph = mp.create("graph", "identity", ridge=ridge, prior=prior)
    if scheme := one_of("pairwise", "normalized", "iterated", "network-lasso", None):
        # So many neighbours leave no unlabelled row without a path to a label.
        shape = {"n_neighbors": one_of(7, 9), "bandwidth": one_of("mean", "local")}
        graph = mp.create("graph", "knn", scheme=scheme, ridge=ridge, prior=prior, **shape)
        cost += f.roughness(scheme, **shape)
    model = mp.recipe(
        "isd-l1", preprocess=None, graph=graph,
        loss=mp.create("loss", loss, penalty=penalty, lam=lam, **own),
    )  # fmt: skip
    return model, f, weights, cost + ridge * cp.sum_squares(f.W - prior)


@pytest.mark.parametrize("shard", range(4))
def test_every_solver_reaches_the_formulas_optimum_on_any_assembly(shard):
    @seed(shard)
    @settings(max_examples=40, phases=[Phase.generate])
    @given(assemblies())
    def run(assembly):
        model, f, weights, cost = assembly
        optimum, problem = solve(cost), model.fit(f.X, f.y, sample_weight=weights).problem_
        for name in SOLVERS:
            if not declined(solver := mp.create("solver", name), problem):
                solution = solver.solve(problem, SolveOptions())
                assert problem.certify(solution).is_proof, name
                assert solution.objective == pytest.approx(optimum, rel=1e-4, abs=1e-4), name
                assert solution.clipped == 0 or name in ("osqp", "cvxpy"), name
                f.W.value, f.margins.value = solution.weights, solution.margins
                assert solution.objective == pytest.approx(cost.value, rel=1e-9, abs=1e-9), name

    run()


@pytest.mark.parametrize("lam", [10, 1000])
@pytest.mark.parametrize("recipe", ["isd-l1", "isd-l2"])
def test_isd(f, recipe, lam):
    free = recipe == "isd-l2"
    cost = f.pair_cost("squared-hinge" if free else "hinge", lam, 0, free)
    assert_reached(cost + f.roughness("pairwise"), recipe, SOLVERS, loss__lam=lam)


@pytest.mark.parametrize("scheme", ["pairwise", "normalized", "iterated"])
@pytest.mark.parametrize("penalty", PENALTIES)
def test_every_penalty_and_scheme_with_a_ridge(f, penalty, scheme):
    cost = f.pair_cost(penalty, 2, 0.5, False) + f.roughness(scheme) + cp.sum_squares(f.W - 1) / 50
    assert_reached(
        cost, "isd-l1", SOLVERS[1::2] if penalty == "logistic" else SOLVERS, loss__penalty=penalty,
        loss__lam=2, loss__margin=0.5, graph__scheme=scheme, graph__ridge=0.02,
    )  # fmt: skip


def test_free_margins_with_a_bounded_penalty(f):
    cost = f.pair_cost("hinge", 1, 0, True) + f.roughness("pairwise") + cp.sum_squares(f.W - 1) / 10
    settings = {"loss__free_margin": True, "loss__lam": 1, "graph__ridge": 0.1}
    assert_reached(cost, "isd-l1", SOLVERS, **settings)


@pytest.mark.parametrize("recipe", ["fsm", "fssm"])
def test_frome(f, recipe):
    assert_reached(
        f.triplet_cost("hinge", consistent=recipe == "fssm") + cp.sum_squares(f.W) / 2,
        recipe,
        SOLVERS,
    )


@pytest.mark.parametrize(("recipe", "solvers"), [("fsm", SOLVERS), ("fssm", SOLVERS[1:])])
def test_propagated_triplets(f, recipe, solvers):
    cost = (
        f.triplet_cost("hinge", consistent=recipe == "fssm")
        + f.roughness("pairwise")
        + cp.sum_squares(f.W - 1) / 50
    )
    graph = mp.create("graph", "knn", n_neighbors=10, bandwidth="mean")
    assert_reached(cost, recipe, solvers, graph=graph)


def test_the_paper_s_l1_sweeps_reach_the_optimum_in_the_end(f):
    cost = f.pair_cost("hinge", 10, 0, False) + f.roughness("pairwise")
    settings = {"loss__lam": 10, "solver__tol": 1e-4, "solver__max_iter": 5000}
    assert_reached(cost, "isd-l1", ["alternating"], **settings)


def test_the_paper_s_l2_sweeps_stop_short_and_the_certificate_says_so(f):
    cost = f.pair_cost("squared-hinge", 1000, 0, True) + f.roughness("pairwise")
    optimum = solve(cost)
    model = mp.recipe("isd-l2", solver="alternating", solver__max_iter=300, preprocess=None)
    model.fit(X, Y)
    assert model.solution_.objective > optimum + 1e-2
    assert model.solution_.status == "fixed_sweeps"
    assert not model.certificate_.ok


def test_side_information_without_labels(f):
    pairs, triplets = [(0, 3, 1), (1, 2, -1), (4, 9, -1)], [(5, 8, 6), (7, 1, 0)]
    z = cp.hstack(
        [
            f.distance([0, 3], [3, 0]) - 1,
            1 - f.distance([1, 2, 4, 9], [2, 1, 9, 4]),
            1 + f.distance([5, 7], [8, 1]) - f.distance([5, 7], [6, 0]),
        ]
    )
    cost = 5 * cp.sum(cp.pos(z)) + f.roughness("pairwise") + cp.sum_squares(f.W - 1) / 10
    optimum = solve(cost)
    model = mp.recipe("isd-l1", preprocess=None, loss__lam=5, graph__ridge=0.1)
    model.fit(X, pairs=pairs, triplets=triplets)
    assert model.solution_.objective == pytest.approx(optimum, rel=1e-4)

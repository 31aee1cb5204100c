"""The built-in parts, through the kit that plugins get."""

import math

import pytest
from hypothesis import Phase, given, seed, settings
from hypothesis import strategies as st
from tables import blobs

import metricprop as mp
from metricprop._plugins import registry
from metricprop._plugins.host import SLOTS
from metricprop.interfaces import SolveOptions, Status, declined
from metricprop.testing import check, problems, suite
from metricprop.testing._laws._loss import require_convex
from metricprop.testing._oracle import Oracle
from metricprop.testing._trial import Subject, Trial

DEFAULTS = [
    mp.create(kind, entry.name)
    for kind in SLOTS
    for entry, plugin in registry.claims(kind)
    if plugin.package == "metricprop" and entry.name != "primal-dual"
]
VARIANTS = [
    mp.create("loss", "pair", free_margin=True, penalty="squared-hinge"),
    mp.create("loss", "triplet", consistent=True, selection="nearest"),
    mp.create("graph", "knn", n_neighbors=3, bandwidth="mean", ridge=0.0),
    mp.create("predictor", "knn", n_neighbors=4, weights="uniform", direction="query"),
]
test_laws = suite(*DEFAULTS, *VARIANTS, max_examples=8)
# Without a ridge its steps may end at their limit, and then `auto` turns to `cvxpy`.
test_primal_dual_with_a_ridge = suite(
    mp.create("solver", "primal-dual"), graph=mp.create("graph", "knn"), max_examples=8
)
test_least_squares_is_solved = suite(
    mp.create("solver", "native"), loss=mp.create("loss", "least-squares"), max_examples=8
)


@pytest.mark.parametrize("variant", ["exact", "printed", "pooled"])
def test_every_mixture_field_keeps_the_laws(variant):
    check(mp.recipe("ismets", loss__variant=variant).fit(*blobs()[:2]).field_, max_examples=8)


@pytest.mark.parametrize("shard", range(6))
def test_every_solver_reaches_the_oracle_on_awkward_data(shard):
    """Each example draws its own loss, penalty, lam, graph, scheme and ridge."""
    unproven = set()

    @seed(shard)
    @settings(max_examples=30, phases=[Phase.generate])
    @given(problems(wide_scales=False).filter(lambda problem: problem.n_rows >= 8), st.data())
    def run(problem, source):
        require_convex(problem, Trial(Subject(None), source))
        oracle = Oracle(problem)
        optimum = oracle.optimum()
        assert optimum is not None
        general = "primal-dual" if problem.coupling.regularizer.ridge else "auto"
        solvers = [mp.create("solver", s) for s in (general, "native", "osqp", "cvxpy")]
        able = [solver for solver in solvers if not declined(solver, problem)]
        assert len(able) >= 2
        for solver in able:
            solution = solver.solve(problem, SolveOptions())
            certificate = problem.certify(solution)
            if not (certificate.is_proof and solution.status == Status.OPTIMAL):
                assert problem.coupling.regularizer.ridge == 0, (solver, certificate)
                unproven.add(problem)
            reached = oracle.objective(solution.weights, solution.margins)
            # Both are objectives at feasible points, and Clarabel's is at times the higher.
            assert reached <= optimum + 1e-4 * max(1, abs(optimum)), solver
            # The certificate's lower bound holds, up to the oracle's own precision.
            gap = certificate.residuals.get("gap", math.inf)
            assert reached - optimum <= (gap + 1e-6) * max(1, abs(reached)), (solver, certificate)

    run()
    assert len(unproven) <= 1  # without a ridge, a cost may be too nearly flat for any bound

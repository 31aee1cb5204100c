"""The built-in parts, through the kit that plugins get."""

from itertools import product

import numpy as np
import pytest
from hypothesis import Phase, given, seed, settings
from hypothesis import strategies as st

import metricprop as mp
from metricprop import _registry
from metricprop._host import PART_KINDS
from metricprop.interfaces import SolveOptions, Status
from metricprop.testing import problems, suite
from metricprop.testing._laws._loss import require_convex
from metricprop.testing._oracle import Oracle
from metricprop.testing._strategies import graphs, margin_losses, with_any_lam
from metricprop.testing._trial import Subject, Trial

DEFAULTS = [
    mp.create(kind, entry.name)
    for kind in PART_KINDS
    for entry, plugin in _registry.claims(kind)
    if plugin.package == "metricprop"
]
VARIANTS = [
    mp.create("loss", "pair", free_margin=True, penalty="squared-hinge"),
    mp.create("loss", "triplet", consistent=True, selection="nearest"),
    mp.create("graph", "knn", n_neighbors=3, bandwidth="mean", ridge=0.0),
    mp.create("predictor", "knn", n_neighbors=4, weights="uniform", direction="query"),
]
test_laws = suite(*DEFAULTS, *VARIANTS, max_examples=8)

ASSEMBLIES = list(product(margin_losses(), graphs()))


@pytest.mark.parametrize(
    ("loss", "graph"), ASSEMBLIES, ids=lambda part: "".join(repr(part).split())
)
def test_every_solver_reaches_the_oracle_on_every_assembly(loss, graph):
    """Every margin loss, penalty, graph and scheme, FSM's and FSSM's included."""
    posed = with_any_lam(loss).flatmap(lambda it: problems(loss=it, graph=graph, wide_scales=False))

    @seed(ASSEMBLIES.index((loss, graph)))
    @settings(max_examples=1, phases=[Phase.generate])
    @given(posed.filter(lambda problem: problem.n_rows >= 8), st.data())
    def run(problem, source):
        require_convex(problem, Trial(Subject(loss), source))
        oracle = Oracle(problem)
        optimum = oracle.optimum()
        assert optimum is not None
        solvers = [mp.create("solver", name) for name in ("native", "osqp", "cvxpy")]
        able = [solver for solver in solvers if solver.unsupported(problem) is None]
        assert able
        for solver in able:
            solution = solver.solve(problem, SolveOptions())
            certificate = problem.certify(solution)
            assert solution.status == Status.OPTIMAL, (solver, certificate)
            assert certificate.ok, (solver, certificate)
            assert np.min(solution.weights) >= 0
            reached = oracle.objective(solution.weights, solution.margins)
            # Both are objectives at feasible points, and Clarabel's is at times the higher.
            assert reached <= optimum + 1e-4 * max(1, abs(optimum)), solver

    run()

"""Every solver reports truly, and in the same way, how it ended."""

import pickle
from dataclasses import replace

import pytest
from sklearn.exceptions import ConvergenceWarning
from tables import two_classes

import metricprop as mp
from metricprop.interfaces import Solver, Status

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:The label -1 was read")

SOLVERS = ["native", "osqp", "cvxpy"]
X, Y, TRUTH = two_classes()


class Careless(Solver):
    """Spoils a good answer and still reports success."""

    shift: float = 0.0

    def unsupported(self, problem):
        return None

    def solve(self, problem, options):
        good = mp.create("solver", "native").solve(problem, options)
        spoiled = problem.solution(
            weights=good.weights + self.shift, rows=good.rows, duals=good.duals, status=good.status
        )
        return replace(spoiled, objective=-1.0, status=Status.OPTIMAL)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("solver", [*SOLVERS, "alternating", Careless(shift=-3.0)], ids=str)
def test_weights_are_never_negative_and_the_objective_is_theirs(solver):
    model = mp.recipe("isd-l1", solver=solver).fit(X, Y)
    assert model.solution_.weights.min() >= 0
    fresh = pickle.loads(pickle.dumps(model.problem_))
    assert model.solution_.objective == pytest.approx(fresh.objective(model.solution_))
    assert model.solution_.objective > 0


def test_a_bad_answer_that_claims_success_is_caught():
    assert mp.MetricPropagation(loss="pair", solver=Careless()).fit(X, Y).certificate_.is_proof
    with pytest.warns(ConvergenceWarning, match="not certified"):
        model = mp.MetricPropagation(loss="pair", solver=Careless(shift=0.5)).fit(X, Y)
    assert model.solution_.status == Status.INACCURATE


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("solver", [*SOLVERS, "alternating"])
def test_no_solver_writes_to_standard_output(solver, capfd):
    mp.recipe("isd-l1", solver=solver, verbose=True).fit(X, Y)
    # With a prior and a tiny lam no constraint is active, which is when OSQP's polishing speaks.
    mp.recipe("isd-l1", solver=solver, loss__lam=1e-9, graph__ridge=1.0).fit(X, Y)
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_tiny_objective_is_still_solved(solver):
    model = mp.recipe("default", loss="pair", solver=solver, loss__lam=1e-10, graph__ridge=1e-10)
    assert 0 <= model.fit(X, Y).solution_.objective < 1e-4


def test_unbounded_is_reported_as_a_failure_of_the_solver(monkeypatch):
    import osqp

    solve = osqp.OSQP.solve

    def unbounded(self, **options):
        result = solve(self, **options)
        result.info.status_val = osqp.SolverStatus.OSQP_DUAL_INFEASIBLE
        return result

    monkeypatch.setattr(osqp.OSQP, "solve", unbounded)
    with pytest.raises(mp.SolverError, match="on a problem that has an optimum"):
        mp.MetricPropagation(loss="pair", solver="osqp").fit(X, Y)


@pytest.mark.parametrize("penalty", ["hinge", "logistic"])
def test_convexity_is_not_left_to_an_eigenvalue_solver(penalty, monkeypatch):
    def fail(*_, **__):
        pytest.fail("cvxpy checked the eigenvalues")

    monkeypatch.setattr("cvxpy.utilities.linalg.is_psd_within_tol", fail)
    model = mp.MetricPropagation(loss="pair", solver="cvxpy").set_params(loss__penalty=penalty)
    assert model.fit(X, Y).certificate_.ok


@pytest.mark.parametrize("solver", [*SOLVERS, "variational"])
def test_the_iteration_limit_is_one_status_and_one_warning(solver):
    recipe = "ismets" if solver == "variational" else "isd-l1"
    model = mp.recipe(recipe, solver=solver, solver__max_iter=1, solver__tol=1e-9)
    with pytest.warns(ConvergenceWarning, match="solver__max_iter") as caught:
        model.fit(*two_classes(60, apart=0.5)[:2])
    assert [warning.category for warning in caught].count(ConvergenceWarning) == 1
    assert model.solution_.status == Status.LIMIT

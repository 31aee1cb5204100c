"""The loop that runs every iterative solver, and how `auto` chooses among solvers."""

from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from tables import blobs

import metricprop as mp
from metricprop.interfaces import (
    Capabilities,
    Certificate,
    IterativeSolver,
    Loss,
    Problem,
    Progress,
    Solution,
    SolveOptions,
    Status,
)
from metricprop.problems import MarginProblem, QuadraticRegularizer
from metricprop.testing._oracle import Oracle

X, Y, _ = blobs(24)
SOLVERS = "metricprop._methods.convex.solvers"

pytestmark = pytest.mark.filterwarnings("error")


@dataclass(frozen=True, kw_only=True, eq=False)
class Weights(Solution):
    weights: np.ndarray


@dataclass(frozen=True, eq=False)
class Smoothing(Problem):
    """A plugin's form of problem: minimise |W - wanted|^2 + regularizer(W)."""

    points: np.ndarray
    wanted: np.ndarray
    cost: QuadraticRegularizer

    @property
    def components(self):
        return self, self.cost

    def gradient(self, W):
        return 2 * (
            W - self.wanted + self.cost.matrix @ W + self.cost.ridge * (W - self.cost.prior)
        )

    def objective(self, solution):
        return np.square(solution.weights - self.wanted).sum() + self.cost.value(solution.weights)

    def certify(self, solution):
        return Certificate(residuals={"gradient": np.abs(self.gradient(solution.weights)).max()})

    def field(self, solution):
        return mp.fields.DiagonalField(points=self.points, weights=solution.weights)


class SmoothingLoss(Loss):
    capabilities = Capabilities(uses={"regularizer"}, gives={Smoothing})

    def problem(self, data, coupling):
        return Smoothing(data.X, 1 + data.X**2, coupling.regularizer)


class Descent(IterativeSolver):
    capabilities = Capabilities(needs={Smoothing, QuadraticRegularizer})

    def steps(self, problem, options):
        now = options.start or Weights(weights=np.zeros(problem.wanted.shape), objective=np.inf)
        while True:
            now = replace(now, weights=now.weights - 0.2 * problem.gradient(now.weights))
            yield replace(now, objective=problem.objective(now))


def smoothing(**settings):
    return mp.recipe("isd-l1", loss=SmoothingLoss(), **settings)


@pytest.fixture
def problem():
    return smoothing(solver=Descent()).fit(X, Y).problem_


def solve(solver, problem, **options):
    reports = []
    options = SolveOptions(report=lambda *report: reports.append(report), **options)
    return solver.solve(problem, options), reports


def test_auto_finds_the_solver_of_a_plugin_s_form_of_problem(tmp_path):
    with pytest.raises(mp.IncompatibleError, match="no solver takes it"):
        smoothing().fit(X, Y)
    mp.register("solver", "smoother", Descent)
    model = smoothing().fit(X, Y)
    Q, wanted = model.problem_.cost.matrix.toarray(), model.problem_.wanted
    exact = np.linalg.solve(np.eye(len(X)) + Q, wanted)
    np.testing.assert_allclose(model.field_.weights, exact, atol=1e-4)
    model.save(tmp_path / "model")
    assert model.solver_ == mp.load(tmp_path / "model").solver_ == "smoother"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"solver": "native"}, "MarginProblem, which the loss 'SmoothingLoss' does not give"),
        ({"solver": Descent(), "loss": "pair"}, "Smoothing, which the loss 'pair' does not give"),
    ],
)
def test_a_plugin_s_form_is_held_against_the_built_in_ones(settings, words):
    with pytest.raises(mp.IncompatibleError, match=words):
        smoothing().set_params(**settings).fit(X, Y)


def test_a_declared_form_is_checked_on_the_problem_if_its_maker_declares_nothing():
    class Undeclared(SmoothingLoss):
        capabilities = Capabilities(uses={"regularizer"})

    class Trusting(Descent):
        capabilities = Capabilities(needs={mp.problems.MarginProblem})

        def unsupported(self, problem):
            return None

    with pytest.raises(mp.IncompatibleError, match=r"it needs a MarginProblem\."):
        mp.recipe("isd-l1", loss=Undeclared(), solver=Trusting()).fit(X, Y)


def test_a_loss_must_return_a_problem():
    class Wrong(Loss):
        def problem(self, data, coupling):
            return data

    with pytest.raises(
        mp.IncompatibleError, match=r"must return a metricprop\.interfaces\.Problem"
    ):
        mp.recipe("isd-l1", loss=Wrong()).fit(X, Y)


def test_auto_goes_by_priority_and_then_by_declared_forms():
    class Vague(Descent):
        capabilities = Capabilities()

    class Preferred(Vague):
        priority = 2

    for name, solver in {"a": Vague, "b": Descent, "c": Preferred}.items():
        mp.register("solver", name, solver)
        assert smoothing().fit(X, Y).solver_ == name
    assert mp.recipe("isd-l1").fit(X, Y).solver_ == "native"


def test_the_loop_stops_at_the_first_certified_candidate(problem):
    solution, reports = solve(Descent(tol=1e-6), problem)
    iterations, objectives, residuals = zip(*reports, strict=True)
    assert solution.status == "optimal"
    assert iterations == tuple(range(1, solution.n_iter + 1))
    assert objectives == solution.history
    assert residuals[-1] <= 1e-6 < min(residuals[:-1])


def test_the_limit_counts_from_a_warm_start(problem):
    start, _ = solve(Descent(max_iter=3), problem)
    again, reports = solve(Descent(max_iter=2), problem, start=start)
    assert (start.status, again.status, again.n_iter, len(reports)) == ("limit", "limit", 2, 2)
    np.testing.assert_array_equal(again.weights, solve(Descent(max_iter=5), problem)[0].weights)


@pytest.mark.parametrize("weight", [0.0, np.nan])
def test_a_solver_that_gives_up_is_not_believed(problem, weight):
    class Boaster(Descent):
        def steps(self, problem, options):
            weights = np.full(problem.wanted.shape, weight)
            yield Weights(weights=weights, objective=0.0, status=Status.OPTIMAL)

    assert solve(Boaster(), problem)[0].status == "inaccurate"


def test_progress_is_reported_but_is_no_answer(problem):
    class Talker(Descent):
        def steps(self, problem, options):
            yield Progress(1, 2.0, 0.0)

    reports = []
    with pytest.raises(mp.SolverError, match="must yield a Solution"):
        Talker().solve(problem, SolveOptions(report=lambda *report: reports.append(report)))
    assert reports == [(1, 2.0, 0.0)]


def test_an_interrupted_solver_releases_what_it_holds(problem):
    released = []

    class Holder(Descent):
        def steps(self, problem, options):
            try:
                yield from (Progress(n, 0.0, 0.0) for n in count())
            finally:
                released.append(True)

    def interrupt(*report):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        Holder().solve(problem, SolveOptions(report=interrupt))
    assert released, caught


def test_only_a_solver_of_fixed_sweeps_goes_without_a_tolerance():
    assert mp.recipe("ismets", solver__tol=None).fit(X, Y).solution_.status == "fixed_sweeps"
    with pytest.raises(mp.InputError, match="tol"):
        mp.recipe("isd-l1", solver="native", solver__tol=None).fit(X, Y)


@pytest.mark.parametrize(
    ("name", "settings", "stall"),
    [
        ("native", {}, "descent.descend"),
        ("primal-dual", {"graph__scheme": "network-lasso"}, "saddle_point.PrimalDualSteps.run"),
    ],
)
def test_only_auto_turns_to_cvxpy_when_a_solver_stalls(name, settings, stall, monkeypatch):
    def stuck(problem, *_):
        none = np.empty(0, int)
        return iter(
            [problem.solution(weights=np.ones(problem.data.X.shape), rows=none, duals=none)]
        )

    monkeypatch.setattr(f"{SOLVERS}.{stall}", stuck if name == "native" else lambda *_: None)
    settings = {**settings, "graph__ridge": 0.1, "loss__lam": 1.0, "solver__max_iter": 5_000}
    with pytest.warns(ConvergenceWarning):
        alone = mp.recipe("isd-l1", solver=name, **settings).fit(X, Y)
    assert (alone.solver_, alone.certificate_.ok) == (name, False)
    helped = mp.recipe("isd-l1", **settings).fit(X, Y)
    assert (helped.solver_, helped.certificate_.ok) == ("cvxpy", True)
    assert helped.solution_.objective == pytest.approx(Oracle(helped.problem_).optimum(), rel=1e-4)


def test_a_solver_that_wraps_another_is_the_one_named():
    class Wrapper(mp.interfaces.Solver):
        capabilities = Capabilities(needs={MarginProblem})

        def solve(self, problem, options):
            return mp.create("solver", "auto").solve(problem, options)

    assert mp.recipe("isd-l1", solver=Wrapper()).fit(X, Y).solver_ == "Wrapper"


def test_a_file_from_before_solvers_were_recorded_names_none():
    path = Path(__file__).parents[1] / "fixtures" / "models" / "0.2.0" / "isd-l1.model"
    assert mp.load(path).solver_ is None


def test_auto_does_not_give_cvxpy_millions_of_constraints(monkeypatch):
    monkeypatch.setattr(f"{SOLVERS}.cvxpy.CvxpySolver.solve", None)
    rows, y = np.random.default_rng(0).normal(size=(2_500, 2)), np.arange(2_500) % 3
    with pytest.raises(mp.IncompatibleError, match=r"not give 4,1\d\d,\d+ constraints.*'hinge'"):
        mp.recipe("isd-l1", loss__penalty="squared").fit(rows, y)


def test_a_scheme_receives_the_prior_of_each_weight():
    class Recording(mp.interfaces.Scheme):
        def regularizer(self, affinity, *, ridge, prior):
            seen.append(prior)
            return mp.create("scheme", "pairwise").regularizer(affinity, ridge=ridge, prior=prior)

    seen, prior = [], np.arange(1.0, X.shape[1] + 1)
    mp.recipe("isd-l1", graph__scheme=Recording(), graph__prior=prior).fit(X, Y)
    np.testing.assert_array_equal(seen, [np.tile(prior, (len(X), 1))])

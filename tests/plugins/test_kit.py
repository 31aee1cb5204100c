"""The kit as its users meet it: strategies, reports and the command."""

import inspect
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import Phase, find, settings
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.datasets import load_wine

import metricprop as mp
from metricprop.graphs import AffinityGraph, Edges
from metricprop.interfaces import Coupling, Data, Piece, PiecewisePenalty, Solver
from metricprop.problems import MarginProblem, QuadraticRegularizer, Rows
from metricprop.testing import BrokenLawError, affinities, check, datasets, problems, suite
from metricprop.testing._oracle import Oracle


class Directed(AffinityGraph):
    def edges(self, data, field):
        nearest, _ = data.backend.neighbors(data.X, 1)
        return Edges(affinity=np.eye(len(data.X))[nearest[:, 0]])


class Elbow(PiecewisePenalty):
    """A rounded hinge that steepens beyond `knee`, and mildly resents slack below -2."""

    knee: float = 0.5

    def pieces(self):
        return [Piece(curvature=0.2), Piece(hi=3, knot=self.knee), Piece(lo=-0.01, hi=0, knot=-2)]


def spread(values):
    return values.max(initial=0) / values[values > 0].min(initial=np.inf)


AWKWARD = {
    "duplicates": (datasets(), lambda d: len(np.unique(d.X, axis=0)) <= len(d.X) / 2),
    "constant-column": (datasets(), lambda d: len(d.X) > 5 and 0 in np.ptp(d.X, axis=0)),
    "tiny-class": (datasets(), lambda d: {1, 4} <= set(np.bincount(d.y[d.labeled]))),
    "unlabelled": (datasets(), lambda d: (d.y < 0).mean() > 0.5),
    "wide": (datasets(), lambda d: d.X.shape[1] > len(d.X)),
    "wide-scales": (datasets(), lambda d: spread(np.ptp(d.X, axis=0)) > 1e3),
    "disconnected": (affinities(8), lambda g: g.nnz > 16 and connected_components(g)[0] > 1),
    "faint-edges": (affinities(8), lambda g: spread(g.data) > 1e5),
    "stranded-rows": (problems(), lambda p: len(p.coupling.stranded) > 1),
    "two-owners": (problems(), lambda p: not p.separable),
    "free-margins": (problems(), lambda p: p.free is not None and p.free.any()),
}


@pytest.mark.parametrize(("strategy", "condition"), AWKWARD.values(), ids=AWKWARD)
def test_the_strategies_reach_the_awkward_cases(strategy, condition):
    budget = settings(max_examples=500, phases=[Phase.generate])
    assert condition(find(strategy, condition, settings=budget))


def test_the_oracle_finds_an_optimum_worked_by_hand():
    # Each of two rows, 2 apart, minimises max(0, 3 - 4 w) / 8 + w^2: w = 1/4, at a cost of 5/16.
    empty = np.zeros((2, 2))
    cost = QuadraticRegularizer(matrix=empty, ridge=1.0, prior=0.0)
    problem = MarginProblem(
        data=Data(X=np.array([[0.0], [2.0]]), y=np.array([0, 1])),
        coupling=Coupling(affinity=empty, regularizer=cost),
        rows=Rows.join(),
        penalty=mp.create("penalty", "hinge"),
        lam=1 / 8,
        separation=3.0,
    )
    assert Oracle(problem).optimum() == pytest.approx(5 / 8)


def test_a_failure_gives_the_law_and_a_shrunk_example_that_can_be_pasted():
    with pytest.raises(BrokenLawError) as caught:
        check(Directed())
    text = str(caught.value)
    assert caught.value.law == "symmetric"
    assert "equals its transpose" in text
    # Two rows are each other's nearest, so three is the least that can fail.
    assert caught.value.example["data"].X.shape == (3, 1)
    pasted = eval(text.partition("data = ")[2].splitlines()[0], {"Data": Data, "np": np})
    np.testing.assert_array_equal(pasted.X, caught.value.example["data"].X)


def test_a_suite_has_a_case_for_each_law_and_fails_only_the_broken_ones():
    test, failed = suite(Directed(), max_examples=5), []
    for case in test.pytestmark[0].args[1]:
        try:
            with suppress(pytest.skip.Exception):
                test(*case.values)
        except BrokenLawError:
            failed.append(case.id)
    assert "Directed()-symmetric" in failed
    assert "Directed()-non_negative" not in failed


def test_a_solver_that_takes_nothing_does_not_pass():
    class Idle(Solver):
        def unsupported(self, problem):
            return "it takes nothing"

        def solve(self, problem, options):
            raise NotImplementedError

    with pytest.raises(BrokenLawError, match="Pass loss= and graph="):
        check(Idle(), max_examples=2)


@pytest.mark.parametrize("wrong", [Elbow, "hinge", mp.MetricPropagation()])
def test_only_instances_of_parts_are_checked(wrong):
    with pytest.raises(mp.InputError, match="an instance of a loss"):
        check(wrong)


def test_the_command_passes_a_sound_part(command):
    status, text = command("check", "knn", "--kind", "predictor", "--max-examples", 3)
    assert status == 0
    assert "ok      any_batch" in text
    assert "graph" not in text


def test_the_command_checks_a_back_end(command):
    status, text = command("check", "cpu", "--max-examples", 2)
    assert (status, "ok      exact_search" in text) == (0, True)


def test_the_command_reports_a_broken_law(command):
    mp.register("graph", "directed", Directed)
    status, text = command("check", "directed", "--max-examples", 5)
    assert status == 1
    assert "BROKEN  symmetric" in text
    assert "data = Data(X=" in text
    assert "ok      non_negative" in text


def test_the_command_takes_a_package_and_explains_a_broken_one(command, install):
    source = """
        from metricprop.hookspecs import Entry, hookimpl
        from metricprop.interfaces import Piece, PiecewisePenalty

        class Steep(PiecewisePenalty):
            def pieces(self):
                return [Piece(hi=2)]

        @hookimpl
        def metricprop_parts():
            return [Entry(kind="penalty", name="steep", target=Steep)]
    """
    install("sound", source)
    install("unsound", "import no_such_module")
    status, text = command("check", "sound", "--max-examples", 2)
    assert (status, "penalty 'steep'" in text) == (0, True)
    status, text = command("check", "unsound")
    assert (status, "no_such_module" in text) == (1, True)
    status, text = command("check", "stepe")
    assert (status, "Did you mean 'steep'" in text) == (1, True)


test_a_short_penalty_keeps_the_laws = suite(Elbow(), max_examples=8)


@pytest.mark.parametrize("solver", ["native", "osqp", "cvxpy"])
def test_a_short_penalty_runs_on_every_solver(solver):
    source = inspect.getsource(Elbow)
    assert len(source.splitlines()) <= 15
    assert "numba" not in source
    assert "cvxpy" not in source
    X, y = load_wine(return_X_y=True)
    mp.register("penalty", "elbow", Elbow)
    model = mp.recipe("default", loss="pair", loss__penalty="elbow", solver=solver)
    assert model.fit(X[::8, :4], y[::8]).certificate_.is_proof
    assert model.solution_.objective == pytest.approx(Oracle(model.problem_).optimum(), rel=1e-4)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.coo_matrix])
def test_a_plugin_s_graph_serves_fit_predict_and_save(form, tmp_path):
    class Cauchy(AffinityGraph):
        def edges(self, data, field):
            return Edges(affinity=form(1 / (1 + np.square(data.X[:, None] - data.X).sum(axis=2))))

    mp.register("graph", "cauchy", Cauchy)
    X, y = load_wine(return_X_y=True)
    model = mp.MetricPropagation(graph="cauchy", predictor="knn")
    model.set_params(predictor__direction="query").fit(X[::3], y[::3]).save(tmp_path / "model")
    assert model.score(X, y) > 0.9
    np.testing.assert_array_equal(
        mp.load(tmp_path / "model").predict_proba(X), model.predict_proba(X)
    )

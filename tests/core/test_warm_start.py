"""A warm refit reuses what holds, redoes what does not, and reaches the cold fit's optimum."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy.spatial.distance import cdist
from sklearn.base import clone
from tables import blobs

import metricprop as mp
from metricprop import _encode
from metricprop.fields import DiagonalField
from metricprop.graphs import AffinityGraph, Edges
from metricprop.interfaces import SolveOptions
from metricprop.problems import QuadraticRegularizer
from metricprop.testing._oracle import Oracle

X, Y, TRUTH = blobs(120, spread=1.5, hidden=1 / 2)
ROWS = np.arange(120)
MORE = np.where(ROWS < 66, TRUTH, -1)
NAMED = {"basis": "discriminant", "graph": "knn", "loss": "pair", "predictor": "kernel"}


class ByLabel(AffinityGraph):
    """As written for 0.1: it reads the labels without saying so."""

    def edges(self, data, field):
        return Edges(affinity=1.0 + ((data.y[:, None] == data.y) & (data.y >= 0)))


@pytest.fixture
def work(monkeypatch):
    counts = Counter()

    def count(owner, method, name):
        original = getattr(owner, method)
        monkeypatch.setattr(
            owner, method, lambda *a, **k: counts.update([name]) or original(*a, **k)
        )

    count(_encode, "fit_encoder", "preprocess")
    count(type(mp.create("basis", "discriminant")), "project", "basis")
    count(AffinityGraph, "build", "graph")
    count(QuadraticRegularizer, "residuals", "certificate")
    count(DiagonalField, "nearest", "search")
    return counts


@pytest.mark.parametrize(
    ("change", "rows", "labels", "redone"),
    [
        ({}, X, MORE, set()),
        ({"loss__lam": 5.0}, X.copy(), Y, set()),
        ({"graph__n_neighbors": 8}, X, Y, {"graph"}),
        ({"graph__scheme": "normalized"}, X, Y, {"graph"}),
        ({"basis__shrinkage": 0.5}, X, Y, {"basis", "graph"}),
        ({"random_state": 5}, X, Y, {"basis", "graph"}),
        ({}, X, TRUTH, {"basis", "graph"}),
        ({}, X, np.where(ROWS == 0, -1, Y), {"basis", "graph"}),
        ({}, X, np.where(ROWS == 0, 1, Y), {"basis", "graph"}),
        ({}, X, np.where(ROWS > 117, 3, Y), {"basis", "graph"}),
        ({"preprocess": "minmax"}, X, Y, {"preprocess", "basis", "graph"}),
        ({}, X[::-1], Y[::-1], {"preprocess", "basis", "graph"}),
        ({}, X[:90], Y[:90], {"preprocess", "basis", "graph"}),
    ],
)
def test_only_what_changed_is_redone(change, rows, labels, redone, work):
    model = mp.MetricPropagation(**NAMED, warm_start=True).set_params(graph__ridge=0.02).fit(X, Y)
    work.clear()
    model.set_params(**change).fit(rows, labels)
    assert set(work) - {"certificate", "search"} == redone
    assert model.certificate_.ok
    if labels is not MORE:  # there the basis is that of the earlier labels
        cold = clone(model).fit(rows, labels)
        assert model.solution_.objective == pytest.approx(cold.solution_.objective, rel=1e-4)
        np.testing.assert_allclose(model.field_.weights, cold.field_.weights, atol=0.05)


def test_labels_that_trickle_in_renew_the_basis_at_last(work):
    model = mp.MetricPropagation(**NAMED, warm_start=True)
    for count in (60, 66, 72, 78):
        model.fit(X, np.where(count > ROWS, TRUTH, -1))
    assert work["basis"] == 2


def test_it_may_be_switched_on_after_the_first_fit_and_is_off_by_default(work):
    model = mp.MetricPropagation(**NAMED).fit(X, Y).fit(X, Y)
    assert work["graph"] == 2
    model.set_params(warm_start=True).fit(X, MORE)
    assert work["graph"] == 2


def test_a_table_changed_in_place_is_noticed():
    rows, model = X.copy(), mp.MetricPropagation(warm_start=True)
    model.fit(rows, Y)
    rows[:, 0] = rows[::-1, 0].copy()
    np.testing.assert_array_equal(
        model.fit(rows, Y).field_.weights, clone(model).fit(rows, Y).field_.weights
    )


def test_a_graph_is_rebuilt_if_it_may_read_the_labels_or_has_a_new_affinity():
    model = mp.recipe("isd-l1", graph=ByLabel(), warm_start=True).fit(X, Y).fit(X, MORE)
    assert model.problem_.coupling.affinity[60, 63] == 2
    model.set_params(graph="precomputed").fit(X, Y, affinity=np.ones((120, 120)))
    model.fit(X, Y, affinity=np.exp(-cdist(X, X)))
    assert model.problem_.coupling.affinity[0, 1] == np.exp(-cdist(X, X))[0, 1]


def test_a_first_label_joins_an_island_and_its_last_strands_it():
    rows = np.where(ROWS[:, None] < 100, X, X + 50)
    model = mp.recipe("isd-l1", warm_start=True)
    with pytest.warns(mp.DataWarning, match="20 rows have no path"):
        model.fit(rows, Y)
    assert not len(model.fit(rows, np.where(ROWS > 115, TRUTH, Y)).problem_.coupling.stranded)
    with pytest.warns(mp.DataWarning, match="20 rows have no path"):
        model.fit(rows, Y)


@pytest.mark.filterwarnings("ignore::metricprop.DataWarning")
@settings(max_examples=40)
@given(
    recipe=st.sampled_from(["default", "isd-l1", "isd-l2", "fsm", "fssm"]),
    penalty=st.sampled_from([None, "huber-hinge", "squared"]),
    lams=st.tuples(*[st.sampled_from([0.5, 3.0, 30.0])] * 2),
    seed=st.integers(0, 99),
)
def test_any_refit_ends_at_the_optimum_of_the_new_problem(recipe, penalty, lams, seed):
    rows, _, truth = blobs(20, 2, seed=seed, spread=1.5)
    model, rng = mp.recipe(recipe, warm_start=True, unlabeled=-1), np.random.default_rng(seed)
    if penalty and recipe != "isd-l2":
        model.set_params(loss__penalty=penalty)
    for lam in lams:
        labels = np.where((rng.random(20) < 0.7) | (np.arange(20) < 6), truth, -1)
        model.set_params(loss__lam=lam).fit(rows, labels)
    assert model.certificate_.ok
    optimum = Oracle(model.problem_).optimum()
    assert model.solution_.objective == pytest.approx(optimum, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("recipe", ["isd-l1", "fsm", "fssm"])
def test_duals_follow_their_constraints_to_the_new_numbers(recipe):
    old, new = mp.recipe(recipe).fit(X, Y), mp.recipe(recipe).fit(X, MORE).problem_

    def by_rows(problem, numbers, duals):
        listed = problem.take(numbers)
        return dict(zip(map(tuple, np.hstack([listed.near, listed.far])), duals, strict=True))

    before = by_rows(old.problem_, old.solution_.rows, old.solution_.duals)
    possible = by_rows(new, new.numbers(), new.numbers())
    start = new.start_from(old.problem_, old.solution_)
    expected = {rows: dual for rows, dual in before.items() if rows in possible}
    assert len(expected) > 20
    assert by_rows(new, start.rows, start.duals) == expected


@pytest.mark.parametrize("recipe", ["default", "isd-l1", "fssm"])
def test_the_same_problem_again_takes_far_fewer_sweeps(recipe):
    model = mp.recipe(recipe, warm_start=True, **{"loss": "pair"} if recipe == "default" else {})
    cold = model.set_params(loss__lam=30).fit(X, Y).solution_.n_iter
    assert model.fit(X, Y).solution_.n_iter <= cold / 3


def test_a_start_with_another_problem_s_numbers_does_no_harm():
    model = mp.recipe("isd-l1").fit(X, Y)
    numbers = np.random.default_rng(0).integers(-50, 2 * 120**2, 5000)
    start = replace(model.solution_, rows=numbers, duals=np.linspace(-1e4, 1e4, 5000))
    found = mp.create("solver", "native").solve(model.problem_, SolveOptions(start=start))
    assert found.status == "optimal"
    assert found.objective == pytest.approx(model.solution_.objective, rel=1e-4)


@pytest.mark.parametrize("settings", [{"loss": "ismets"}, {"solver": "alternating"}])
def test_a_fixed_number_of_sweeps_always_runs_from_its_own_start(settings):
    model = mp.MetricPropagation(**NAMED, warm_start=True).set_params(**settings)
    assert model.fit(X, Y).solution_.objective == model.fit(X, Y).solution_.objective


def test_a_loaded_model_refits_cold():
    mp.MetricPropagation(warm_start=True).fit(X, Y).save("model")
    cold = mp.MetricPropagation().fit(X, MORE)
    np.testing.assert_array_equal(mp.load("model").fit(X, MORE).field_.weights, cold.field_.weights)


def test_no_work_is_done_twice(work):
    model = mp.MetricPropagation(**NAMED, solver="cvxpy").fit(X[::4], Y[::4])
    assert (work["certificate"], work["search"]) == (1, 1)
    model.solution_.weights[0] += 1  # and yet no changed answer gets the remembered verdict
    assert not model.problem_.certify(model.solution_).ok

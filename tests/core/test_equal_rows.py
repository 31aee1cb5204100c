"""Equal rows and equal distances: no answer follows the table's order, and no cost its square."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from typer.testing import CliRunner

import metricprop as mp
from metricprop._cli import app
from metricprop._default.kernels import Kernel
from metricprop._default.regression import regress
from metricprop._methods.geometry import ties
from metricprop.interfaces import Data, SolveOptions
from metricprop.testing._oracle import Oracle

CPU = mp.create("backend", "cpu")
METHODS = {name: mp.recipe(name, unlabeled=-1) for name in mp.available("recipe")} | {
    "kernel": mp.MetricPropagation(predictor="kernel", unlabeled=-1),
    "knn": mp.MetricPropagation(predictor="knn", unlabeled=-1),
    "refined": mp.recipe("isd-l1", n_refinements=1, unlabeled=-1),
    "nearest triplets": mp.recipe("fsm", loss__selection="nearest", unlabeled=-1),
    "pooled": mp.recipe("ismets", loss__variant="pooled", unlabeled=-1),
}


def categories(count, seed=0):
    """Six distinct rows. The best rule is wrong for a sixth of them."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.integers(3, size=count), rng.integers(2, size=count)]) * 1.0
    return X, (rng.random(count) < np.where(X[:, 0] == 0, 0.8, 0.15)) * 1


def lattice(count, seed=0):
    """Few equal rows, but many equal distances."""
    rng = np.random.default_rng(seed)
    X = rng.integers(2, size=(count, 11)) * 1.0
    return X, (X[:, :3].sum(axis=1) + rng.normal(0, 0.7, count) > 1.5) * 1


def sorted_both_ways(model, X, y, new):
    shown = np.where(np.arange(len(y)) % 4 == 0, -1, y)
    for order in (np.argsort(y, kind="stable"), np.argsort(-y, kind="stable")):
        model.fit(X[order], shown[order])
        yield np.r_[model.transduction_[np.argsort(order)][::4], model.predict(new)]


@pytest.mark.parametrize("method", METHODS)
def test_equal_rows_get_their_commonest_label_however_they_are_sorted(method):
    (X, y), (new, _) = categories(600), categories(30, seed=1)
    for labels in sorted_both_ways(METHODS[method], X, y, new):
        np.testing.assert_array_equal(labels, np.r_[X[::4, 0], new[:, 0]] == 0)


@pytest.mark.parametrize("method", METHODS)
def test_equal_distances_favour_no_end_of_the_table(method):
    (X, y), (new, _) = lattice(400), lattice(400, seed=1)
    first, second = sorted_both_ways(METHODS[method], X, y, new)
    # Settled by position, the shares of a class were up to 0.4 apart.
    assert abs(first.mean() - second.mean()) < 0.05


def test_evaluate_s_baseline_is_fair_on_a_sorted_table(tmp_path):
    X, y = categories(600)
    pd.DataFrame(X).add_prefix("x").assign(kind=y).sort_values("kind").to_csv(
        path := tmp_path / "sorted.csv", index=False
    )
    run = CliRunner().invoke(app, ["evaluate", str(path), "--target", "kind", "--json", "--quiet"])
    best = np.mean(y != (X[:, 0] == 0))
    assert json.loads(run.stdout)["euclidean"]["error"] == pytest.approx(best)


def test_a_new_row_s_metric_draws_on_all_the_equal_rows_near_it():
    extension = mp.interfaces.Extension(n_neighbors=50, draws_ties=True)
    weights = np.repeat([[0.0], [1.0]], 500, axis=0)
    field = mp.fields.DiagonalField(points=0 * weights, weights=weights, extension=extension)
    assert field.extend(np.ones((1, 1)), CPU).weights[0, 0] == pytest.approx(0.5, abs=0.2)


@pytest.mark.parametrize("k", [1, 3, 40])
def test_the_neighbours_are_nearest_whatever_settles_their_ties(k):
    X, _ = categories(120)
    found, squares = ties.neighbors(X, k, CPU)
    expected = cdist(X, X, "sqeuclidean") + np.diag(np.full(len(X), np.inf))
    np.testing.assert_array_equal(squares, np.sort(expected)[:, :k])
    np.testing.assert_array_equal(squares, np.take_along_axis(expected, found, axis=1))
    assert all(len(set(row)) == k for row in found)


def test_rows_that_differ_in_a_last_digit_are_not_equal():
    X = np.array([[1e9, 0.0], [1e9, 1e-30], [1e9, 1e-30], [0.0, 0.0], [-0.0, 0.0]])
    numbers = ties.equal_rows(X)
    assert numbers[0] not in numbers[1:]
    assert numbers[3] == numbers[4]


def test_merging_anchors_changes_neither_a_regression_nor_its_left_out_values():
    X, y = categories(40)
    X[:5] += 0.3 * np.arange(1, 6)[:, None]
    targets, K = (y - y.mean())[:, None], np.exp(-cdist(X, X, "cityblock"))
    noises = np.random.default_rng(0).uniform(0.1, 1, 40)
    regression, left_out = regress(Kernel(inverse_lengths=np.ones(1)), X, targets, noises, CPU)
    assert regression.members.size == len(np.unique(X, axis=0))

    def values(rows):
        return K[:, rows] @ np.linalg.solve(K[rows][:, rows] + np.diag(noises[rows]), targets[rows])

    everyone = np.arange(40)
    np.testing.assert_allclose(regression.predict(X, CPU), values(everyone))
    np.testing.assert_allclose(left_out, [values(np.delete(everyone, i))[i] for i in everyone])


def posed(count, **loss):
    X, y = categories(count)
    data = Data(X=X, y=np.where(np.arange(count) % 5 == 0, -1, y))
    coupling = mp.create("graph", "knn", n_neighbors=8).build(data)
    return mp.create("loss", "pair", **loss).problem(data, coupling)


@pytest.mark.parametrize("solver", ["native", "cvxpy"])
@pytest.mark.parametrize(
    "loss", [{}, {"penalty": "squared"}, {"penalty": "squared-hinge", "free_margin": True}], ids=str
)
def test_merged_rows_leave_the_problem_as_it_was(solver, loss):
    problem = posed(36, **loss)
    solution = mp.create("solver", solver).solve(problem, SolveOptions())
    oracle = Oracle(problem)
    assert solution.objective == pytest.approx(oracle.objective(solution.weights, solution.margins))
    assert solution.objective == pytest.approx(oracle.optimum(), rel=1e-4)
    assert problem.certify(solution).is_proof
    assert not problem.certify(replace(solution, duals=solution.duals * 0.9)).ok
    assert solution.duals.max() <= problem.lam * problem.penalty.slopes()[1] * (1 + 1e-6)


def test_the_duals_of_equal_rows_grow_no_faster_than_the_rows():
    problem = posed(5_000)
    solution = mp.create("solver", "native").solve(problem, SolveOptions())
    assert problem.certify(solution).is_proof
    assert problem.n_rows > 7_000_000
    assert len(solution.duals) < 10 * 5_000


@pytest.mark.parametrize("recipe", ["default", "isd-l1", "isd-l2", "fsm"])
def test_a_fitted_row_keeps_its_metric_whatever_the_rounding(recipe):
    # Another processor, or another batch, rounds the projection of the same row otherwise.
    X = np.random.default_rng(0).normal(size=(60, 4))
    model = mp.recipe(recipe).fit(X, X[:, 0] * X[:, 1] > 0)
    found = model.explain(X * (1 + 1e-14))
    np.testing.assert_allclose(found, model.explain(), atol=1e-9)

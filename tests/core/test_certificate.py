from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies as st
from sklearn.exceptions import ConvergenceWarning
from tables import blobs

import metricprop as mp
from metricprop.interfaces import SolveOptions, Solver, Status

X, Y, _ = blobs(45, spread=1.5)
RECIPES = ["self-training", "isd-l1", "isd-l2", "fsm", "fssm"]
MODELS = {}


def fitted(recipe):
    if recipe not in MODELS:
        own = mp.recipe("default", loss=recipe, loss__lam=0.3) if recipe == RECIPES[0] else None
        MODELS[recipe] = (own or mp.recipe(recipe)).set_params(solver__tol=1e-7).fit(X, Y)
    return MODELS[recipe].problem_, MODELS[recipe].solution_


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize(
    "spoil",
    [
        lambda answer: {"weights": answer.weights * 1.05},
        lambda answer: {"weights": answer.weights + 0.05},
        lambda answer: {"weights": answer.weights - answer.weights.min() - 0.01},
        lambda answer: {"weights": answer.weights * np.nan},
        lambda answer: {"margins": answer.margins + 0.05},
        lambda answer: {"duals": answer.duals * 0.9},
        lambda answer: {"duals": -answer.duals},
        lambda answer: {"rows": np.roll(answer.rows, 1)},
        lambda answer: {"rows": answer.rows + 10**9},
        lambda answer: {"rows": np.tile(answer.rows, 2), "duals": np.tile(answer.duals / 2, 2)},
    ],
)
def test_a_perturbed_answer_is_rejected(recipe, spoil):
    problem, answer = fitted(recipe)
    assert problem.certify(answer).ok
    assert not problem.certify(replace(answer, **spoil(answer))).ok


@pytest.mark.parametrize("recipe", RECIPES[:3])
def test_an_answer_that_is_optimal_for_a_working_set_only_is_rejected(recipe):
    problem, answer = fitted(recipe)
    held = np.setdiff1d(problem.numbers(), answer.rows[answer.rows >= len(problem.rows)][::2])
    smaller = replace(problem, rows=problem.take(held), separation=None)
    partial = mp.create("solver", "native").solve(smaller, SolveOptions())
    assert smaller.certify(partial).ok
    certificate = problem.certify(replace(partial, rows=held[partial.rows]))
    assert certificate.residuals["complementarity"] > 1e-4


def test_a_weight_below_zero_is_rejected():
    problem, answer = fitted("fsm")
    weights = answer.weights.copy()
    weights[-1, 0] = -1e-3  # of an unlabelled row, which no constraint holds
    assert problem.certify(replace(answer, weights=weights)).residuals["primal"] == 1e-3


def test_changing_an_answer_in_place_is_noticed():
    problem, answer = fitted("self-training")
    answer = replace(answer, weights=answer.weights.copy())
    before = problem.objective(answer)
    answer.weights[:] = 0
    assert problem.objective(answer) > 2 * before


@given(st.sampled_from(RECIPES), st.integers(0, 999), st.floats(-4, 0))
def test_the_gap_bounds_the_distance_to_the_optimum(recipe, seed, log_size):
    problem, best = fitted(recipe)
    rng, size = np.random.default_rng(seed), 10**log_size
    answer = replace(
        best,
        weights=np.abs(best.weights + size * rng.normal(size=best.weights.shape)),
        duals=best.duals + size * rng.normal(size=best.duals.shape),
    )
    objective = problem.objective(answer)
    gap = problem.certify(answer).residuals["gap"] * max(1, abs(objective))
    assert objective - best.objective <= gap * (1 + 1e-9)


def test_row_kernels_match_the_sparse_matrix():
    for recipe in ("self-training", "fssm"):
        problem, answer = fitted(recipe)
        rows, points = problem.take(answer.rows), problem.data.X
        matrix = rows.matrix(points)
        np.testing.assert_allclose(
            rows.values(points, answer.weights),
            matrix @ answer.weights.ravel() + rows.offset,
            atol=1e-10,
        )
        force = rows.force(points, answer.duals).ravel()
        np.testing.assert_allclose(force, matrix.T @ answer.duals, atol=1e-10)


class Boaster(Solver):
    def unsupported(self, problem):
        return None

    def solve(self, problem, options):
        answer = mp.create("solver", "native", max_iter=1).solve(problem, options)
        return replace(answer, status=Status.OPTIMAL, objective=0.0)


def test_a_solver_s_word_is_not_taken():
    model = mp.recipe("default", solver=Boaster(), loss="self-training", loss__lam=0.3)
    with pytest.warns(ConvergenceWarning, match="not certified"):
        model.fit(X, Y)
    assert model.solution_.status == "inaccurate"
    assert model.solution_.objective > fitted("self-training")[1].objective


def test_a_faint_pull_towards_far_larger_weights_is_noticed():
    # Two classes 0.001 apart need weights of a million, and at 1 the gradient is next to nothing.
    X, y = np.array([[0.0], [0.0], [1e-3], [1e-3]]), [0, 0, 1, 1]
    problem = mp.recipe("isd-l1", preprocess=None, loss__lam=1).fit(X, y).problem_
    unlike = problem.numbers()[len(problem.rows) :]
    stuck = problem.solution(
        weights=np.full((4, 1), 10.0), rows=unlike, duals=np.ones(8), status=Status.OPTIMAL
    )
    residuals = dict(problem.certify(stuck).residuals)
    assert residuals.pop("gap") > 0.99 > 1e-4 > max(residuals.values())

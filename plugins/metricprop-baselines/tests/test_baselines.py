import cvxpy as cp
import numpy as np
import pytest
from scipy.linalg import subspace_angles
from scipy.spatial.distance import cdist
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.preprocessing import minmax_scale

import metricprop as mp
from metricprop import testing
from metricprop.interfaces import Data, SolveOptions
from metricprop_baselines._scml import Triplets, local_discriminants

RECIPES = ["lmnn", "mm-lmnn", "dne", "sda", "scml-global", "scml-local"]
pytestmark = pytest.mark.filterwarnings("ignore::metricprop.DataWarning")

test_laws = testing.suite(
    *(mp.create("basis", name) for name in ("lmnn", "dne", "sda", "scml")),
    *(mp.create("loss", name) for name in ("mm-lmnn", "scml-local")),
    max_examples=5,
)


def project(name, X, y, **parameters):
    return mp.create("basis", name, **parameters).project(Data(X=X, y=y)).matrix


def solve(name, X, y, steps=20):
    problem = mp.create("loss", name).problem(Data(X=X, y=y), None)
    solution = mp.create("solver", "descent", max_iter=steps).solve(problem, SolveOptions())
    return problem, solution


def blobs(n=24, classes=2):
    y = np.arange(n) % classes
    return np.random.default_rng(0).normal(size=(n, 3)) + np.outer(y, [1.5, 0, 0]), y


def triplets(X, y, impostors=None):
    for i, order in enumerate(np.argsort(cdist(X, X))):
        for j in order[y[order] == y[i]][1:4]:
            yield i, j, order[y[order] != y[i]][:impostors]


def lmnn_program(X, y, metric_of):
    """The published semidefinite program, at mu = 1/2."""

    def distances(i, rows):
        gaps = X[rows] - X[i]
        return cp.sum(cp.multiply(gaps @ metric_of[y[rows[0]]], gaps), axis=1)

    terms = [
        distances(i, [j])[0] + cp.sum(cp.pos(1 + distances(i, [j])[0] - distances(i, far)))
        for i, j, far in triplets(X, y)
    ]
    return cp.Problem(cp.Minimize(cp.sum(cp.hstack(terms)) / 2))


def test_lmnn_reaches_the_optimum_of_its_semidefinite_program():
    X, y = blobs()
    metric = cp.Variable((3, 3), PSD=True)
    program = lmnn_program(X, y, [metric, metric])
    best = program.solve(cp.CLARABEL)
    linear = project("lmnn", X, y)
    metric.value = linear @ linear.T
    assert program.objective.value == pytest.approx(best, rel=1e-3)


def test_mm_lmnn_reaches_the_optimum_of_its_semidefinite_program():
    X, y = blobs()
    metrics = [cp.Variable((3, 3), PSD=True) for _ in range(2)]
    program = lmnn_program(X, y, metrics)
    best = program.solve(cp.CLARABEL)
    problem, solution = solve("mm-lmnn", X, y, steps=300)
    for metric, matrix in zip(metrics, problem.field(solution).matrices(), strict=False):
        metric.value = matrix
    assert program.objective.value == pytest.approx(best, rel=1e-3)
    assert len(X) * solution.objective == pytest.approx(best, rel=1e-3)


def test_scml_global_nears_the_optimum_of_its_linear_program():
    X, y = blobs(40)
    data = Data(X=X, y=y)
    found = Triplets(data, local_discriminants(data, 30), len(X))
    Z = X @ found.directions
    rows = np.vstack(
        [(Z[i] - Z[j]) ** 2 - (Z[i] - Z[far]) ** 2 for i, j, far in triplets(X, y, 10)]
    )
    weights = cp.Variable(Z.shape[1], nonneg=True)
    cost = cp.mean(cp.pos(1 + rows @ weights)) + 0.2 / len(X) * cp.sum(weights)
    best = cp.Problem(cp.Minimize(cost)).solve(cp.CLARABEL)
    weights.value = found.global_weights(0.2)
    assert cost.value == pytest.approx(best, rel=1e-2)
    assert np.count_nonzero(weights.value) < Z.shape[1] / 2


@pytest.mark.parametrize("name", ["mm-lmnn", "scml-local"])
def test_gradients_match_differences(name):
    problem, _ = solve(name, *blobs(40, classes=3), steps=1)
    noise, step = np.random.default_rng(1).normal(size=(2, *problem.start.shape))
    point = problem.start + 0.1 * noise
    slope = (problem.cost(point + 1e-7 * step)[0] - problem.cost(point - 1e-7 * step)[0]) / 2e-7
    assert np.vdot(problem.cost(point)[1], step) == pytest.approx(slope, rel=1e-5)


def test_scml_local_finds_each_regions_own_direction():
    # The classes are two close sheets: across the second feature on the left, and across the
    # third on the right. Each side's signal is the other's noise, so no one metric serves both.
    X = np.random.default_rng(0).uniform(-1, 1, (400, 3))
    left, y = np.arange(400) < 200, np.arange(400) % 2
    X[:, 0] = np.where(left, -3, 3) + X[:, 0] / 10
    signal = np.arange(400), np.where(left, 1, 2)
    X[signal] = y / 20 + X[signal] / 200
    problem, solution = solve("scml-local", X, y)
    matrices = problem.field(solution).matrices()
    assert np.median(matrices[left, 1, 1] / matrices[left, 2, 2]) > 10
    assert np.median(matrices[~left, 2, 2] / matrices[~left, 1, 1]) > 10


def two_lines(angle=0.5):
    """Two classes on parallel lines, and the direction across them."""
    along, across = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    y = np.repeat([0, 1], 50)
    return np.outer(np.tile(np.arange(50.0), 2), along) + np.outer(4 * y, across), y, across


def test_dne_keeps_only_the_direction_across_two_lines():
    X, y, across = two_lines()
    assert np.abs(across @ project("dne", X, y)) == pytest.approx([1], abs=1e-3)


def test_dne_solves_its_published_eigenproblem():
    X, y = blobs(30, classes=3)
    signs = np.zeros((30, 30))
    for i, j, far in triplets(X, y, 3):
        signs[i, j] = signs[j, i] = 1
        signs[i, far] = signs[far, i] = -1
    values, vectors = np.linalg.eigh(X.T @ (np.diag(signs.sum(axis=1)) - signs) @ X)
    expected, linear = vectors[:, values < 0], project("dne", X, y)
    assert 0 < expected.shape[1] < 3
    assert linear @ linear.T == pytest.approx(expected @ expected.T)


def test_sda_without_its_graph_is_lda():
    X, y = load_wine(return_X_y=True)
    X = minmax_scale(X)
    expected = LinearDiscriminantAnalysis().fit(X, y).scalings_
    linear = project("sda", X, y, alpha=0, beta=0)
    assert linear.shape == expected.shape
    assert subspace_angles(linear, expected).max() < 1e-6


def test_sda_learns_the_lines_from_unlabelled_rows():
    X, _, across = two_lines()
    y = np.full(len(X), -1)
    y[[10, 90]] = 0, 1
    assert abs(across @ project("sda", X, y, n_neighbors=2)[:, 0]) > 0.99
    assert abs(across @ project("sda", X, y, alpha=0)[:, 0]) < 0.2


@pytest.mark.parametrize("name", ["mm-lmnn", "scml-local"])
def test_a_fields_distances_follow_its_matrices(name):
    X, y = blobs(30, classes=3)
    y[::4] = -1
    problem, solution = solve(name, X, y)
    field = problem.field(solution)
    gaps = X[:, None] - X
    expected = np.einsum("ijf,ifg,ijg->ij", gaps, field.matrices(), gaps)
    assert field.distances(X) == pytest.approx(expected, abs=1e-9)
    new = field.extend(X[::4], mp.create("backend", "cpu"))
    assert new.matrices() == pytest.approx(field.matrices()[::4])


@pytest.mark.parametrize("name", RECIPES)
def test_recipes_halve_euclids_error_among_noise(name):
    rng = np.random.default_rng(0)
    y = np.arange(1200) % 2
    X = np.column_stack([rng.normal(1.2 * y, 0.15), rng.normal(size=(1200, 9))])
    X = X @ np.linalg.qr(rng.normal(size=(10, 10))).Q
    learned, euclid = (
        1 - mp.recipe(recipe).fit(X[:200], y[:200]).score(X[200:], y[200:])
        for recipe in (name, "euclidean")
    )
    assert learned < euclid / 2


@pytest.mark.parametrize("name", RECIPES)
def test_recipes_survive_saving(name, tmp_path):
    X, y = blobs(60, classes=3)
    model = mp.recipe(name).fit(X[:30], y[:30])
    model.save(tmp_path / "model")
    assert np.array_equal(mp.load(tmp_path / "model").metrics(X), model.metrics(X))


AWKWARD = {
    "classes of one": (np.eye(3), [0, 1, 2]),
    "equal rows": (np.ones((6, 2)), [0, 1, 0, 1, 0, None]),
    "duplicates": (np.repeat(np.eye(2), 6, axis=0), [0, 1] * 6),
    "wide": (np.random.default_rng(0).normal(size=(7, 40)), [0, 0, 0, 1, 1, 2, None]),
}


@pytest.mark.parametrize("case", AWKWARD)
@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_awkward_data_gives_finite_metrics(name, case):
    X, y = AWKWARD[case]
    assert np.isfinite(mp.recipe(name).fit(X, y).metrics(X)).all()


@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [
        ("lmnn", "basis__mu", 2),
        ("mm-lmnn", "solver__max_iter", 0),
        ("dne", "basis__n_neighbors", 1.5),
        ("sda", "basis__alpha", -1),
        ("scml-local", "loss__beta", float("nan")),
    ],
)
def test_bad_parameters_are_named(name, parameter, value):
    with pytest.raises(mp.InputError, match=parameter.partition("__")[2]):
        mp.recipe(name, **{parameter: value}).fit(*blobs())


def test_one_class_is_refused():
    X, y = blobs()
    with pytest.raises(mp.InputError, match="two classes"):
        project("lmnn", X, 0 * y)

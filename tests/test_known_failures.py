"""Faults that users have reported in similar libraries, each on a small input of our own."""

import ast
import os
import pickle
import signal
import subprocess
import sys
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score

import metricprop as mp
from metricprop._cli import main
from metricprop._plugins import registry
from metricprop._tables.read import read_table
from metricprop.graphs import AffinityGraph, Edges
from metricprop.interfaces import Solver, Status
from metricprop.model_selection import LabeledKFold

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:The label -1 was read")

RECIPES = ["default", "isd-l1", "isd-l2", "fsm", "fssm", "ismets", "euclidean"]
SOLVERS = ["native", "osqp", "cvxpy"]


def blobs(count=24, width=3, apart=2.0):
    truth = np.arange(count) % 2
    X = np.random.default_rng(0).normal(size=(count, width)) + apart * truth[:, None]
    return X, np.where(np.arange(count) < 2 * count // 3, truth, -1), truth


X, Y, TRUTH = blobs()


def assert_probabilities(shares):
    assert np.isfinite(shares).all()
    assert (shares >= 0).all()
    np.testing.assert_allclose(shares.sum(axis=1), 1)


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def command(*arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code


def test_01_only_public_and_current_scikit_learn_is_used():
    for path in Path(mp.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [f"{getattr(node, 'module', '')}.{alias.name}" for alias in node.names]
                assert not [name for name in names if "sklearn" in name and "._" in name], path
    with warnings.catch_warnings():
        warnings.simplefilter("error", FutureWarning)
        warnings.filterwarnings("error", category=DeprecationWarning, module="metricprop")
        assert mp.MetricPropagation().fit(X, Y).score(X, Y) > 0.9


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("recipe", RECIPES)
def test_02_duplicates_with_conflicting_labels_give_finite_metrics(recipe):
    twice, y = np.vstack([X, X[:4]]), np.r_[Y, Y[:2], 1 - Y[2:4]]
    model = mp.recipe(recipe).fit(twice, y)
    assert np.isfinite(model.metrics()).all()
    assert_probabilities(model.predict_proba(twice))


def test_02_a_pair_of_identical_rows_is_a_constant_term():
    def fit(pairs):
        return mp.MetricPropagation().fit(np.vstack([X, X[:1]]), np.r_[Y, -1], pairs=pairs)

    with_pair, without = fit([(0, 24, -1), (1, 24, -1)]), fit([(1, 24, -1)])
    np.testing.assert_allclose(with_pair.field_.weights, without.field_.weights, atol=1e-2)


def test_03_singular_metrics_serve_every_later_call():
    flat = np.column_stack([X, X[:, 0], np.ones(24)])
    model = mp.MetricPropagation().set_params(graph__prior=0.0).fit(flat, Y)
    assert np.linalg.matrix_rank(model.metrics()).min() < 5
    for answer in (model.pairwise_distances(flat), model.kneighbors(flat)[0], model.explain(flat)):
        assert np.isfinite(np.asarray(answer)).all()


@pytest.mark.filterwarnings("ignore::metricprop.DataWarning")
@pytest.mark.parametrize("size", [1, 3, 4])
def test_04_no_row_is_its_own_target_neighbour(size):
    y = np.where(np.arange(24) < size, 2, Y)
    rows = mp.recipe("default", loss="pair", loss__n_same=3).fit(X, y).problem_.rows
    owners, targets = rows.near.T
    assert (owners != targets).all()
    assert (y[owners] == y[targets]).all()
    assert [(owners == row).sum() for row in range(size)] == [min(3, size - 1)] * size


@pytest.mark.parametrize("recipe", RECIPES)
def test_05_a_class_of_one_member_gets_one_warning_that_names_it(recipe):
    y = np.array(["a", "b", None], dtype=object)[Y]
    y[0] = "rare"
    with pytest.warns(mp.DataWarning) as caught:
        model = mp.recipe(recipe).fit(X, y)
    assert sum("'rare'" in str(warning.message) for warning in caught) == 1
    assert model.transduction_[0] == "rare"


def test_06_memory_grows_with_the_rows_and_not_with_their_square():
    def peak(count):
        many, y, _ = blobs(count, 12)
        return peak_bytes(lambda: mp.MetricPropagation().fit(many, y).kneighbors(many))

    peak(24)  # Compiling is not what is measured.
    small, large = peak(1500), peak(4500)
    assert large < 4 * small
    assert large < 4500 * 4500 * 8


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_07_a_long_solve_has_flat_memory_a_limit_progress_and_ctrl_c(capsys, monkeypatch):
    hard, y, _ = blobs(150, 6, apart=0.3)

    def fit(max_iter, **more):
        model = mp.recipe("isd-l1", solver="native", solver__max_iter=max_iter, solver__tol=1e-15)
        return model.set_params(**more).fit(hard, y)

    assert fit(40, verbose=True).solution_.n_iter <= 40
    assert "objective" in capsys.readouterr().err
    fit(200)
    assert peak_bytes(lambda: fit(200)) < 2 * peak_bytes(lambda: fit(40))
    monkeypatch.setattr(sys.stderr, "write", lambda _: signal.default_int_handler(2, None))
    with pytest.raises(KeyboardInterrupt):
        fit(10**9, verbose=True)


@pytest.mark.parametrize("recipe", RECIPES)
def test_08_far_more_features_than_rows(recipe):
    wide, y, _ = blobs(12, 60)
    model = mp.recipe(recipe).fit(wide, y)
    assert model.certificate_.ok
    assert_probabilities(model.predict_proba(wide))


def test_09_a_component_without_labels_is_counted_and_keeps_the_prior():
    island = np.vstack([X, X[:7] + 1000])
    model = mp.MetricPropagation(preprocess=None).set_params(graph__n_neighbors=5, graph__prior=2.0)
    with pytest.warns(mp.DataWarning, match="7 rows have no path"):
        model.fit(island, np.r_[Y, [-1] * 7])
    np.testing.assert_array_equal(model.field_.weights[24:], 2.0)
    assert_probabilities(model.label_distributions_)


@pytest.mark.parametrize("recipe", RECIPES)
def test_10_a_distant_query_gets_probabilities(recipe):
    model = mp.recipe(recipe).fit(X, Y)
    assert_probabilities(model.predict_proba([[1e6] * 3, [-1e6] * 3, [1e30] * 3]))


def test_10_a_distant_query_borrows_the_metric_of_the_nearest_rows():
    model = mp.MetricPropagation(preprocess=None, basis="identity").fit(X, Y)
    weights = np.diag(model.metrics([[1e6] * 3])[0])
    assert (model.field_.weights.min(axis=0) - 1e-12 <= weights).all()
    assert (weights <= model.field_.weights.max(axis=0) + 1e-12).all()
    assert weights.any()


@pytest.mark.filterwarnings("ignore::metricprop.DataWarning")
def test_11_isolated_rows_get_probabilities():
    edges = np.exp(-cdist(X, X))
    edges[-3:], edges[:, -3:] = 0, 0
    model = mp.recipe("isd-l2", graph="precomputed")
    assert_probabilities(model.fit(X, Y, affinity=edges).label_distributions_)
    assert_probabilities(model.predict_proba(X[:2], affinity=np.zeros((2, 24))))


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, -1])
def test_12_string_labels_beside_any_marker(gap):
    y = [gap if code < 0 else "ab"[code] for code in Y]
    assert mp.recipe("euclidean").fit(X, y).classes_.tolist() == ["a", "b"]
    with pytest.warns(mp.DataWarning, match="'-1' was read as unlabelled"):
        model = mp.recipe("euclidean").fit(X, np.array(["a", "b", -1])[Y])
    assert model.classes_.tolist() == ["a", "b"]


def test_13_minus_one_can_be_a_class_and_the_marker_is_an_option(tmp_path, capfd):
    signs = 2 * TRUTH - 1
    assert mp.recipe("euclidean").fit(X, signs).classes_.tolist() == [-1, 1]
    y = np.where(Y < 0, 0, signs)
    assert mp.recipe("euclidean", unlabeled=0).fit(X, y).classes_.tolist() == [-1, 1]
    pd.DataFrame({"x": X.sum(axis=1), "y": y}).to_csv(tmp_path / "t.csv", index=False)
    assert command("label", tmp_path / "t.csv", "--target=y", "--unlabeled=0") == 0
    assert {line.split(",")[1] for line in capfd.readouterr().out.split()[1:]} == {"-1", "1"}


def test_14_unlabelled_rows_are_never_scored():
    easy, y, _ = blobs(60, apart=20)
    y[20:] = -1
    model = mp.recipe("euclidean")
    assert (
        cross_val_score(model, easy, y, cv=LabeledKFold(), scoring="accuracy").tolist() == [1] * 5
    )
    assert model.fit(easy, y).score(easy, y) == 1


@pytest.mark.parametrize("graph", ["knn", "dense", "precomputed"])
def test_15_a_graph_is_symmetric_without_self_loops(graph):
    twice, y = np.vstack([X, X[:4]]), np.r_[Y, Y[:4]]
    given = np.ones((28, 28)) if graph == "precomputed" else None
    coupling = mp.MetricPropagation(graph=graph).fit(twice, y, affinity=given).problem_.coupling
    edges = coupling.affinity.toarray()
    assert not edges.diagonal().any()
    np.testing.assert_array_equal(edges, edges.T)
    assert (coupling.neighbors != np.arange(28)[:, None]).all()


class Laplace(AffinityGraph):
    dense: bool = True

    def edges(self, data, field):
        edges = np.exp(-cdist(data.X, data.X))
        return Edges(affinity=edges if self.dense else sparse.coo_matrix(edges * (edges > 0.4)))


@pytest.mark.parametrize("dense", [True, False])
def test_16_a_plugin_graph_goes_through_fit_predict_and_save(dense, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "registered", {})
    mp.register("graph", "laplace", Laplace)
    model = mp.recipe("isd-l2", graph="laplace", graph__dense=dense).fit(X, Y)
    model.save(tmp_path / "m")
    loaded = mp.load(tmp_path / "m")
    assert model.score(X + 0.01, TRUTH) > 0.8
    np.testing.assert_array_equal(loaded.predict_proba(X + 0.01), model.predict_proba(X + 0.01))
    assert loaded.graph.dense is dense


@pytest.mark.parametrize("names", [["a", "b"], ["b", "a"]])
def test_17_a_tied_vote_goes_to_the_nearest_whatever_its_name(names):
    model = mp.recipe("euclidean", predictor__n_neighbors=4)
    model.fit([[0], [1], [3], [4]], np.repeat(names, 2))
    assert model.predict([[1.9], [2.1]]).tolist() == names


def test_17_renaming_classes_changes_no_answer():
    overlapping, y, _ = blobs(60, apart=0.5)
    one = mp.MetricPropagation().fit(overlapping, y).transduction_
    other = mp.MetricPropagation().fit(overlapping, np.where(y < 0, -1, 1 - y)).transduction_
    np.testing.assert_array_equal(one, 1 - other)


def test_18_duplicates_skip_themselves_by_position_and_keep_their_order():
    model = mp.recipe("euclidean").fit([[0], [0], [0], [5], [5]], [0, 0, 0, 1, 1])
    assert model.kneighbors(None, 2)[1].tolist() == [[1, 2], [0, 2], [0, 1], [4, 0], [3, 0]]
    assert model.kneighbors([[0]], 3)[1].tolist() == [[0, 1, 2]]


@pytest.mark.parametrize("recipe", ["euclidean", "default"])
def test_19_a_large_offset_changes_no_distance(recipe):
    grid = np.round(X * 64) / 64  # These stay exact beside the offset.
    near, far = (mp.recipe(recipe, preprocess=None).fit(grid + shift, Y) for shift in (0, 1.7e9))
    np.testing.assert_allclose(far.pairwise_distances(), near.pairwise_distances(), rtol=1e-3)
    np.testing.assert_array_equal(far.kneighbors()[1], near.kneighbors()[1])


@pytest.mark.parametrize(
    "parameters", [*({"name": r} for r in RECIPES), *({"solver": s} for s in SOLVERS[1:])], ids=str
)
def test_20_a_model_and_all_it_holds_pickle(parameters):
    parameters = dict(parameters)
    model = mp.recipe(parameters.pop("name", "default"), **parameters).fit(X, Y)
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.predict_proba(X), model.predict_proba(X))
    assert copy.problem_.certify(copy.solution_).ok == model.certificate_.ok


def test_21_each_arff_row_has_its_own_quoting(tmp_path):
    values = ["plain", "'with space'", '"with, comma"', r"'it\'s'", r'"back\\slash"']
    (tmp_path / "t.arff").write_text(
        f"@relation r\n@attribute c {{{','.join(values)}}}\n@data\n" + "\n".join(values)
    )
    expected = ["plain", "with space", "with, comma", "it's", "back\\slash"]
    assert read_table(tmp_path / "t.arff")["c"].tolist() == expected


def test_22_a_sparse_arff_row_omits_zeros_not_gaps(tmp_path):
    (tmp_path / "t.arff").write_text(
        "@relation r\n@attribute x real\n@attribute c {u,v}\n@data\n{}\n{0 2, 1 v}\n{0 ?, 1 ?}\n"
    )
    frame = read_table(tmp_path / "t.arff")
    assert frame[:2].to_numpy().tolist() == [[0, "u"], [2, "v"]]
    assert frame.loc[2].isna().all()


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
def test_23_weights_are_never_negative_and_the_objective_is_theirs(solver):
    model = mp.recipe("isd-l1", solver=solver).fit(X, Y)
    assert model.solution_.weights.min() >= 0
    fresh = pickle.loads(pickle.dumps(model.problem_))
    assert model.solution_.objective == pytest.approx(fresh.objective(model.solution_))
    assert model.solution_.objective > 0


def test_24_a_bad_answer_that_claims_success_is_caught():
    assert mp.MetricPropagation(solver=Careless()).fit(X, Y).certificate_.ok
    with pytest.warns(ConvergenceWarning, match="not certified"):
        model = mp.MetricPropagation(solver=Careless(shift=0.5)).fit(X, Y)
    assert model.solution_.status == Status.INACCURATE


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("solver", [*SOLVERS, "alternating"])
def test_25_no_solver_writes_to_standard_output(solver, capfd):
    mp.recipe("isd-l1", solver=solver, verbose=True).fit(X, Y)
    # With a prior and a tiny lam no constraint is active, which is when OSQP's polishing speaks.
    mp.recipe("isd-l1", solver=solver, loss__lam=1e-9, graph__ridge=1.0).fit(X, Y)
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize("solver", SOLVERS)
def test_26_a_tiny_objective_is_still_solved(solver):
    model = mp.MetricPropagation(solver=solver).set_params(loss__lam=1e-10, graph__ridge=1e-10)
    assert 0 <= model.fit(X, Y).solution_.objective < 1e-4


def test_26_unbounded_is_reported_as_a_failure_of_the_solver(monkeypatch):
    import osqp

    solve = osqp.OSQP.solve

    def unbounded(self, **options):
        result = solve(self, **options)
        result.info.status_val = osqp.SolverStatus.OSQP_DUAL_INFEASIBLE
        return result

    monkeypatch.setattr(osqp.OSQP, "solve", unbounded)
    with pytest.raises(mp.SolverError, match="on a problem that has an optimum"):
        mp.MetricPropagation(solver="osqp").fit(X, Y)


@pytest.mark.parametrize("penalty", ["hinge", "logistic"])
def test_27_convexity_is_not_left_to_an_eigenvalue_solver(penalty, monkeypatch):
    def fail(*_, **__):
        pytest.fail("cvxpy checked the eigenvalues")

    monkeypatch.setattr("cvxpy.utilities.linalg.is_psd_within_tol", fail)
    model = mp.MetricPropagation(solver="cvxpy").set_params(loss__penalty=penalty)
    assert model.fit(X, Y).certificate_.ok


@pytest.mark.parametrize("solver", [*SOLVERS, "variational"])
def test_28_the_iteration_limit_is_one_status_and_one_warning(solver):
    recipe = "ismets" if solver == "variational" else "isd-l1"
    model = mp.recipe(recipe, solver=solver, solver__max_iter=1, solver__tol=1e-9)
    with pytest.warns(ConvergenceWarning, match="solver__max_iter") as caught:
        model.fit(*blobs(60, apart=0.5)[:2])
    assert [warning.category for warning in caught].count(ConvergenceWarning) == 1
    assert model.solution_.status == Status.LIMIT


def test_29_a_broken_plugin_is_named_and_costs_nothing_else(tmp_path, monkeypatch, capfd):
    (about := tmp_path / "wobbly-1.0.dist-info").mkdir()
    (about / "METADATA").write_text("Name: wobbly\nVersion: 1.0\n")
    (about / "entry_points.txt").write_text("[metricprop]\nwobbly = no_such_module_anywhere\n")
    monkeypatch.syspath_prepend(tmp_path)
    registry.plugins.cache_clear()
    try:
        assert mp.MetricPropagation().fit(X, Y).certificate_.ok
        command("plugins")
        assert "no_such_module_anywhere" in "".join(capfd.readouterr())
    finally:
        registry.plugins.cache_clear()


def test_30_no_writable_cache_folder():
    # Root can write anywhere, so the test refuses the call with which numba probes a folder.
    script = """
import tempfile
def refuse(*_, **__):
    print("probed")
    raise PermissionError
tempfile.TemporaryFile = refuse
import metricprop as mp
model = mp.recipe("euclidean").fit([[0], [1], [2], [8], [9], [10]], [0, 0, 0, 1, 1, 1])
print(model.predict([[9]]))
"""
    quick = {**os.environ, "NUMBA_OPT": "0"}
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=quick)
    assert run.returncode == 0, run.stderr
    assert run.stdout.startswith("probed")
    assert run.stdout.endswith("[1]\n")


def test_31_concurrent_fits_in_threads():
    many, y, _ = blobs(300)

    def fit(_):
        return mp.MetricPropagation(n_jobs=2).fit(many, y).field_.weights

    with ThreadPoolExecutor(4) as pool:
        for weights in pool.map(fit, range(4)):
            np.testing.assert_array_equal(weights, fit(0))


@pytest.mark.skipif(sys.platform != "linux", reason="needs a safe fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_32_fit_then_fork_then_fit():
    many, y, _ = blobs(2000)
    expected = mp.MetricPropagation(n_jobs=2).fit(many, y).field_.weights
    if not (child := os.fork()):
        status = 1
        try:
            signal.alarm(120)
            found = mp.MetricPropagation(n_jobs=2).fit(many, y).field_.weights
            status = int(not np.array_equal(found, expected))
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0

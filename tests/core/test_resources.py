"""A fit bounds its memory, and works in threads, forks and other processes."""

import os
import pickle
import signal
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tables import two_classes

import metricprop as mp

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:The label -1 was read")

RECIPES = ["default", "isd-l1", "isd-l2", "fsm", "fssm", "ismets", "euclidean"]
SOLVERS = ["native", "osqp", "cvxpy"]
X, Y, TRUTH = two_classes()


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_memory_grows_with_the_rows_and_not_with_their_square():
    def peak(count):
        many, y, _ = two_classes(count, 12)
        return peak_bytes(lambda: mp.MetricPropagation().fit(many, y).kneighbors(many))

    peak(24)  # Compiling is not what is measured.
    small, large = peak(1500), peak(4500)
    assert large < 4 * small
    assert large < 4500 * 4500 * 8


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_long_solve_has_flat_memory_a_limit_progress_and_ctrl_c(capsys, monkeypatch):
    hard, y, _ = two_classes(150, 6, apart=0.3)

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


@pytest.mark.parametrize(
    "parameters",
    [*({"name": r} for r in RECIPES), *({"loss": "pair", "solver": s} for s in SOLVERS[1:])],
    ids=str,
)
def test_a_model_and_all_it_holds_pickle(parameters):
    parameters = dict(parameters)
    model = mp.recipe(parameters.pop("name", "default"), **parameters).fit(X, Y)
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.predict_proba(X), model.predict_proba(X))
    assert copy.problem_.certify(copy.solution_).ok == model.certificate_.ok


def test_concurrent_fits_in_threads():
    many, y, _ = two_classes(300)

    def fit(_):
        return mp.MetricPropagation(loss="self-training", n_jobs=2).fit(many, y).field_.weights

    with ThreadPoolExecutor(4) as pool:
        for weights in pool.map(fit, range(4)):
            np.testing.assert_array_equal(weights, fit(0))


@pytest.mark.skipif(sys.platform != "linux", reason="needs a safe fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_fit_then_fork_then_fit():
    many, y, _ = two_classes(2000)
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


@pytest.mark.parametrize(
    ("line", "file"), [("0::/a/b", "a/memory.max"), ("4:memory:/a", "memory/memory.limit_in_bytes")]
)
def test_a_container_s_memory_limit_is_heeded(line, file, tmp_path, monkeypatch):
    from metricprop._runtime import limits

    (tmp_path / "a" / "b").mkdir(parents=True), (tmp_path / "memory").mkdir()
    for name, text in {"own": line, "a/b/memory.max": "max", file: "1000000"}.items():
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(limits, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(limits, "_GROUPS", tmp_path)
    mp.recipe("euclidean").fit(np.eye(20))
    with pytest.raises(mp.InputError, match="memory"):
        mp.recipe("euclidean").fit(np.eye(300))

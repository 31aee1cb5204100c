"""Kernels give the same answers whatever has become of numba's cache, or of numba's compiler."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tables import blobs

import metricprop as mp

KERNEL = """
import numpy as np
from metricprop._methods.cpu._cityblock import cityblock
print(cityblock(np.array([[1.0, 2.0]]), np.array([[4.0, 0.0]]), 1).item())
"""
FULL_DISK = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
"""

pytestmark = pytest.mark.slow


def python(code, **environment):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(Path("cache").absolute()), **environment}
    done = subprocess.run(
        [sys.executable, "-B", "-c", code], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_change_to_the_vectors_leaves_no_stale_kernel():
    ignored = shutil.ignore_patterns("__pycache__")
    simd = (
        shutil.copytree(Path(mp.__file__).parent, Path("metricprop"), ignore=ignored)
        / "_runtime/simd.py"
    )
    assert python(KERNEL) == 5
    simd.write_text(simd.read_text().replace("2 ** (size - 1) - 1", "-1"))  # now the sign stays
    assert abs(python(KERNEL)) == 1


def test_a_damaged_cache_is_passed_over():
    python(KERNEL)
    files = list(Path("cache").rglob("*.nb[ic]"))
    assert files
    for path in files:
        path.write_bytes(path.read_bytes()[:40])
    assert python(KERNEL) == 5


@pytest.mark.skipif(sys.platform == "win32", reason="it needs resource limits")
def test_a_cache_that_cannot_be_written_is_passed_over():
    assert python(FULL_DISK + KERNEL) == 5


def test_kernels_run_without_the_compiler():
    X, y, _ = blobs(24)
    recipes = ["default", "isd-l2", "fssm"]
    code = f"""
import metricprop as mp
models = [mp.recipe(name).fit({X.tolist()}, {y.tolist()}) for name in {recipes}]
assert all(model.certificate_.ok for model in models)
print([model.solution_.objective for model in models])
"""
    expected = [mp.recipe(name).fit(X, y).solution_.objective for name in recipes]
    np.testing.assert_allclose(python(code, NUMBA_DISABLE_JIT="1"), expected, rtol=2e-4)


def test_only_a_run_that_compiles_says_why_it_waits():
    environment = os.environ | {"NUMBA_CACHE_DIR": str(Path("cache").absolute())}
    code = f"{KERNEL}import gc; assert gc.isenabled()"
    first, second = (
        subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
        for _ in range(2)
    )
    assert (first.stderr.count(b"compiling"), second.stderr) == (1, b"")


def test_no_writable_cache_folder():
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


@pytest.mark.slow
def test_an_emptied_cache_is_written_again(tmp_path):
    code = (
        "import numpy, metricprop as m; m.create('backend', 'cpu').cityblock(*[numpy.eye(3)] * 2)"
    )

    def compiles():
        settings = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
        done = subprocess.run(
            [sys.executable, "-c", code], env=settings, capture_output=True, check=True
        )
        return b"compiling its kernels" in done.stderr

    assert compiles()
    for index in tmp_path.rglob("*.nbi"):
        index.write_bytes(b"")
    assert [compiles(), compiles()] == [True, False]


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork")
def test_a_child_can_load_a_kernel_while_its_parent_s_thread_did():
    code = """if True:
        import os, signal, threading, time, numpy as np, metricprop as mp
        from numba.core.compiler_lock import global_compiler_lock
        backend, held = mp.create("backend", "cpu"), threading.Event()
        backend.index(np.eye(3))
        def load():
            with global_compiler_lock:
                held.set()
                time.sleep(0.5)
        threading.Thread(target=load).start()
        held.wait()
        if not (child := os.fork()):
            signal.alarm(40)
            backend.cityblock(np.eye(3), np.eye(3))
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    """
    subprocess.run([sys.executable, "-c", code], check=True)

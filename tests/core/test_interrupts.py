"""Ctrl-C reaches the program during and after other libraries' solvers."""

import subprocess
import sys
import warnings
from unittest.mock import Mock

import pytest
from tables import blobs

import metricprop as mp

pytestmark = pytest.mark.slow

START = """
import os, signal, threading, time
from concurrent.futures import ThreadPoolExecutor
from sklearn.datasets import make_classification
import metricprop as mp
signal.signal(signal.SIGINT, signal.default_int_handler)
X, y = make_classification(150, 8, flip_y=0.2, random_state=0)
"""
# The stand-in is deaf to signals as Clarabel is, and never ends by itself.
DURING_CLARABEL = """
import cvxpy
def deaf(*arguments, **options):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    os.kill(os.getpid(), signal.SIGINT)
    threading.Event().wait()
cvxpy.reductions.solvers.conic_solvers.clarabel_conif.CLARABEL.solve_via_data = deaf
try:
    mp.recipe("isd-l1", solver="cvxpy").fit(X, y)
except KeyboardInterrupt:
    print("interrupted")
"""
AFTER_OSQP = """
def fit(limit):
    mp.recipe("isd-l1", solver="osqp", solver__max_iter=limit).fit(X, y)
with ThreadPoolExecutor(3) as pool:
    list(pool.map(fit, [300, 600, 900]))
try:
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(5)
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it sends POSIX signals")
@pytest.mark.parametrize("code", [DURING_CLARABEL, AFTER_OSQP], ids=["clarabel", "osqp"])
def test_ctrl_c_is_seen(code):
    command = [sys.executable, "-c", START + code]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.stdout.strip() == "interrupted", done.stderr


class Opaque(mp.interfaces.Scheme):
    """Its regulariser is of no form that the fast solvers know."""

    def regularizer(self, affinity, *, ridge, prior):
        return Mock(mp.interfaces.Regularizer, ridge=ridge, prior=prior)


def test_auto_says_why_before_it_gives_a_large_problem_to_cvxpy():
    X, y, _ = blobs(300)
    with warnings.catch_warnings():
        warnings.simplefilter("error", mp.DataWarning)
        with pytest.raises(mp.DataWarning, match=r"chosen 'cvxpy'.*ProximalRegularizer"):
            mp.recipe("isd-l1", graph__scheme=Opaque()).fit(X, y)

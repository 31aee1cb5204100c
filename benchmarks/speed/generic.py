"""Our whole fit against the solve alone of OSQP and Clarabel, each on one thread.

The peers race on the same written-out QP, whose assembly is not timed. OSQP is paused now and then,
off the clock, until its objective is within 1e-4 of ours. Clarabel cannot be paused, so it runs to
its own relative gap of 1e-4, and is credited with that time even if its answer is worse.
"""

import multiprocessing
import queue
import time
from functools import partial

import clarabel
import numpy as np
import osqp
from common import timed, warm_up
from scipy import sparse, stats
from threadpoolctl import threadpool_limits

import metricprop as mp
from metricprop.interfaces import Status
from metricprop.problems import QuadraticProgram

CAP = 60.0
SETTINGS = {"default": {}, "lam 1000, no ridge": {"loss__lam": 1000, "graph__ridge": 0}}


def against_generic_solvers(bench):
    yield "set", "settings", "constraints", "our fit, s", "peer", "its solve, s", "ratio"
    ratios = []
    warm_up(mp.MetricPropagation())
    for name, X, y, _ in bench.sets(270, 1000):
        for label, settings in SETTINGS.items():
            model = mp.recipe("default", n_jobs=1, **settings)
            with threadpool_limits(1):
                ours, _ = timed(partial(model.fit, X, y), 3)
                theirs, peer = race(QuadraticProgram.of(model.problem_), model.solution_.objective)
            ratio = f"{theirs / ours:.0f}" if model.certificate_.ok else "not certified"
            ratios += [theirs / ours] * (len(y) >= 300)
            yield name, label, model.problem_.n_rows, f"{ours:.3f}", peer, f"{theirs:.1f}", ratio
    for label, summary in (("geometric mean", stats.gmean), ("least", min)):
        yield label, "300 to 1,000 rows", "", "", "", "", f"{summary(ratios or [np.nan]):.0f}"


def race(qp, objective):
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    runners = [
        context.Process(target=lambda run=run: results.put(run(qp, objective)))
        for run in (run_osqp, run_clarabel)
    ]
    for runner in runners:
        runner.start()
    try:
        seconds, peer = results.get(timeout=CAP + 3)  # the pauses are not the peers' time
    except queue.Empty:
        seconds, peer = CAP, "both stopped"
    for runner in runners:
        crashed = runner.exitcode
        runner.kill()
        runner.join()
        if crashed:
            raise RuntimeError("A peer crashed, so there is no figure.")
    return min(seconds, CAP), peer


def floors(qp):
    return sparse.eye(len(qp.floor), format="csr")[np.flatnonzero(qp.floor == 0)]


def run_osqp(qp, objective):
    bounds, solver = floors(qp), osqp.OSQP()
    P, A = sparse.triu(qp.P, format="csc"), sparse.vstack([qp.A, bounds], format="csc")
    lower = np.r_[qp.lower, np.zeros(bounds.shape[0])]
    upper = np.r_[qp.upper, np.full(bounds.shape[0], np.inf)]
    seconds, _ = timed(
        lambda: solver.setup(
            P, qp.q, A, lower, upper, verbose=False, eps_abs=1e-12, eps_rel=1e-12, max_iter=100
        )
    )
    while True:
        spent, result = timed(lambda: solver.solve(raise_error=False))
        seconds += spent
        reached = qp.solution(result.x, result.y[: len(qp.lower)], status=Status.LIMIT).objective
        if reached <= objective + 1e-4 * max(1, abs(objective)):
            return seconds, "OSQP"


def run_clarabel(qp, objective):
    # The hinge's rows have upper bounds only.
    P, A = sparse.triu(qp.P, format="csc"), sparse.vstack([qp.A, -floors(qp)], format="csc")
    b = np.r_[qp.upper, np.zeros(A.shape[0] - len(qp.upper))]
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads = False, 1
    settings.tol_gap_rel = settings.tol_gap_abs = settings.tol_feas = 1e-4
    start = time.perf_counter()
    clarabel.DefaultSolver(P, qp.q, A, b, [clarabel.NonnegativeConeT(len(b))], settings).solve()
    return time.perf_counter() - start, "Clarabel"

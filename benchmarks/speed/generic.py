"""A whole fit with the loss `pair`, against OSQP and Clarabel on its problem, each on one thread.

The peers race on the same written-out QP, whose assembly is not
timed. OSQP is paused now and then, off the clock, until its objective is within 1e-4 of ours.
Clarabel cannot be paused, so it runs to its own relative gap of 1e-4, and is credited with that
time even if its answer is worse. Peers that are stopped count with the time that they were given.
"""

import multiprocessing
import queue
import time
from functools import partial
from itertools import product
from unittest.mock import patch

import clarabel
import numpy as np
import osqp
from common import MARGINS, timed, warm_up
from scipy import sparse, stats
from threadpoolctl import threadpool_limits

import metricprop as mp
from metricprop._methods.convex.margin import program
from metricprop.interfaces import Status
from metricprop.problems import QuadraticProgram

CAP, MOST_SECONDS = 1_200, 300  # times our fit, and in any case


def against_generic_solvers(bench):
    yield "set", "ridge", "constraints", "whole fit, s", "peer", "its solve, s", "ratio"
    ratios = []
    for (name, X, y, _), ridge in product(bench.sets(400, 650), (0.02, 0.0)):
        model = warm_up(mp.MetricPropagation(n_jobs=1, **MARGINS).set_params(graph__ridge=ridge))
        with threadpool_limits(1):
            whole, _ = timed(partial(model.fit, X, y), 3)
            assert model.certificate_.ok
            with patch.object(program, "_MAX_ENTRIES", np.inf):
                qp = QuadraticProgram.of(model.problem_)
            theirs, peer = race(qp, model.solution_.objective, min(CAP * whole, MOST_SECONDS))
        ratios.append(theirs / whole)
        yield (
            name,
            ridge,
            model.problem_.n_rows,
            f"{whole:.3f}",
            peer,
            f"{theirs:.1f}",
            round(ratios[-1]),
        )
    yield "geometric mean", *[""] * 5, round(stats.gmean(ratios))


def race(qp, objective, cap):
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    runners = [
        context.Process(target=lambda run=run: results.put(run(qp, objective)))
        for run in (run_osqp, run_clarabel)
    ]
    for runner in runners:
        runner.start()
    try:
        seconds, peer = results.get(timeout=1.1 * cap + 3)  # the pauses are not the peers' time
    except queue.Empty:
        seconds = np.inf
    for runner in runners:
        crashed = runner.exitcode
        runner.kill()
        runner.join()
        if crashed:
            raise RuntimeError("A peer crashed, so there is no figure.")
    return (seconds, peer) if seconds < cap else (cap, "both stopped")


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

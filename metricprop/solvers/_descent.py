"""The native solver's schedule: when to sweep, when to scan, and when to certify."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, repeat
from math import inf

from metricprop._errors import MetricPropError
from metricprop._threads import ParallelFor, thread_pool
from metricprop.interfaces import SolveOptions, Status
from metricprop.problems import MarginProblem, MarginSolution, QuadraticRegularizer
from metricprop.solvers._cvxpy import CvxpySolver
from metricprop.solvers._dual_ascent import DualSweeps
from metricprop.solvers._relaxation import ColoredSweeps
from metricprop.solvers._working_set import WorkingSet

_FIRST_INTERVAL = 3  # the first scan is at the prior, so its constraints are soon the wrong ones
_LEAST_INTERVAL = 8  # a scan costs about as much as this many sweeps
_OVERSHOOT = 2.5  # over-relaxed steps are this much longer than the stationarity residual
_OF_WEIGHTS = ("stationarity", "gap")  # the residuals that sweeps lower
_ROUNDING = 1e-30  # a relative squared movement below this is noise
_DUAL_SWEEPS = 100  # an exact step releases one dual at a time: a slow start for thousands
# Sweeps crawl along nearly flat directions. A problem this small can afford Newton's method.
_PATIENCE, _FEW_WEIGHTS = 3_000, 1_000


def descend(
    problem: MarginProblem, options: SolveOptions, tol: float, limit: int
) -> MarginSolution:
    """Alternate runs of sweeps with scans, until the answer is certified to `tol`."""
    working = WorkingSet(problem, options.start)
    objective, missed = working.refresh()
    # A scan at the prior says nothing of which constraints the optimum needs.
    history, missed = [objective], inf if options.start is None else missed
    done, interval, target = 0, _FIRST_INTERVAL, (_OVERSHOOT * tol) ** 2
    next_polish = _PATIENCE if problem.separable and working.weights.size <= _FEW_WEIGHTS else inf
    with thread_pool(options.n_jobs) as parallel_for:
        sweeps = _sweeps(working, parallel_for, options.n_jobs)
        while True:
            scale = max(1.0, abs(history[-1]))
            movement, pause = inf, min(done + interval, limit)
            while done < pause and movement > target:
                movement, done = next(sweeps)() / scale, done + 1
            options.report(done, history[-1], movement**0.5)

            # Certifying costs a scan too, so it waits until few constraints can still be missing.
            if done == limit or (movement <= target and missed <= 10 * tol * scale):
                solution = working.solution(n_iter=done)
                residuals = problem.certify(solution).residuals
                certified = max(residuals.values()) <= tol
                if certified or done == limit or (target < _ROUNDING and not missed):
                    short = Status.LIMIT if done == limit else Status.INACCURATE
                    status = Status.OPTIMAL if certified else short
                    return replace(solution, status=status, history=(*history, solution.objective))
                target = min(target, max(movement, target / 1e3)) * _shrinkage(residuals, tol)

            objective, missed = working.refresh()
            # Scan sooner while the constraints that were missing undo much of the progress.
            if missed > max(history[-1] - objective, tol * scale):
                interval = max(_LEAST_INTERVAL, interval // 2)
            else:
                interval = min(2 * interval, 50 + done // 4)
            history.append(objective)
            if done >= next_polish:
                _polish(working, options.n_jobs)
                next_polish, interval = 1.2 * done, _LEAST_INTERVAL


def _sweeps(
    working: WorkingSet, parallel_for: ParallelFor, n_jobs: int
) -> Iterator[Callable[[], float]]:
    """Return, for each sweep in turn, the method that suits the problem."""
    cost = working.problem.coupling.regularizer
    assert isinstance(cost, QuadraticRegularizer)
    if not working.problem.separable:
        return repeat(DualSweeps(working))
    exact = repeat(ColoredSweeps(working, parallel_for, n_jobs))
    if cost.ridge and not cost.matrix.nnz and not working.holds_all_explicit:
        return chain(repeat(DualSweeps(working), _DUAL_SWEEPS), exact)
    return exact


def _polish(working: WorkingSet, n_jobs: int) -> None:
    """Move to the optimum over the held constraints, if the interior-point solver finds it."""
    smaller = replace(working.problem, rows=working.held, separation=None)
    with suppress(MetricPropError):
        answer = CvxpySolver().solve(smaller, SolveOptions(n_jobs=n_jobs))
        if answer.status == Status.OPTIMAL:
            working.weights[:], working.margins[:] = answer.weights, answer.margins


def _shrinkage(residuals: dict[str, float], tol: float) -> float:
    """Guess how far the movement must fall for the certificate: residuals fall like its root."""
    worst = max(tol, *(residuals.get(name, 0.0) for name in _OF_WEIGHTS))
    return max(0.7 * tol / worst, 0.03) ** 2

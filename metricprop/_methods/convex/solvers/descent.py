"""The native solver's schedule: when to sweep, when to scan, and when to certify."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, repeat
from math import inf

from metricprop._methods.convex.margin.objective import MarginSolution
from metricprop._methods.convex.margin.problem import MarginProblem
from metricprop._methods.convex.solvers.cvxpy import is_small, second_opinion
from metricprop._methods.convex.solvers.dual_ascent import DualSweeps
from metricprop._methods.convex.solvers.newton import NewtonSteps
from metricprop._methods.convex.solvers.relaxation import ColoredSweeps
from metricprop._methods.convex.solvers.working_set import WorkingSet
from metricprop._methods.propagation.regularizers.quadratic import QuadraticRegularizer
from metricprop._runtime.threads import ParallelFor, thread_pool
from metricprop.interfaces import SolveOptions, Status

_FIRST_INTERVAL = 3  # the first scan is at the prior, so its constraints are soon the wrong ones
_LEAST_INTERVAL = 8  # a scan costs about as much as this many sweeps
_OVERSHOOT = 2.5  # over-relaxed steps are this much longer than the stationarity residual
_ROUNDING = 1e-30  # a relative squared movement below this is noise
_DUAL_SWEEPS = 100  # an exact step releases one dual at a time: a slow start for thousands
_STEP_COST = 20  # a Newton step costs about as many sweeps, and one more for each coordinate
_PATIENCE = 10  # the sweeps get as long as so many Newton steps would take
_MOST_IN_BLOCKS = 20_000_000  # entries of Newton's Hessian, which is held about four times
_MOST_IDLE = 20  # Newton steps without a gain: by then the damping has tried all its range
_CRAWLING = 5_000  # sweeps, which on a small problem take about as long as Clarabel


def descend(
    problem: MarginProblem, options: SolveOptions, tol: float, limit: int
) -> MarginSolution:
    """Sweep, and go on with Newton's method if that crawls, until the answer is certified."""
    descent = _Descent(problem, options, tol, limit)
    count, width = problem.data.X.shape
    affordable = problem.separable and count * width**2 <= _MOST_IN_BLOCKS
    small = is_small(problem)
    patience = _PATIENCE * (_STEP_COST + width) if affordable else _CRAWLING if small else inf
    with thread_pool(options.n_jobs) as parallel_for:
        answer = descent.by_sweeps(parallel_for, patience) or (
            descent.by_newton(parallel_for) if affordable else descent.verdict(stalled=True)[0]
        )
    assert answer is not None
    if small and answer.status == Status.INACCURATE:
        return second_opinion(problem, answer, options, tol)
    return answer


class _Descent:
    def __init__(
        self, problem: MarginProblem, options: SolveOptions, tol: float, limit: int
    ) -> None:
        self._working = WorkingSet(problem, options.start)
        self._options, self._tol, self._limit = options, tol, limit
        self._done = 0
        self._history: list[float] = []

    def by_sweeps(self, parallel_for: ParallelFor, patience: float) -> MarginSolution | None:
        """Alternate runs of sweeps with scans. Return None if patience runs out."""
        working, options, tol, history = self._working, self._options, self._tol, self._history
        objective, missed = working.refresh()
        history.append(objective)
        # A scan at the prior says nothing of which constraints the optimum needs.
        missed = inf if options.start is None else missed
        interval, target = _FIRST_INTERVAL, (_OVERSHOOT * tol) ** 2
        sweeps = _sweeps(working, parallel_for, options.n_jobs)
        while self._done < patience:
            scale = max(1.0, abs(history[-1]))
            movement, pause = inf, min(self._done + interval, self._limit)
            while self._done < pause and movement > target:
                movement, self._done = next(sweeps)() / scale, self._done + 1
            options.report(self._done, history[-1], movement**0.5)

            # Certifying costs a scan too, so it waits until few constraints can still be missing.
            if self._done == self._limit or (movement <= target and missed <= 10 * tol * scale):
                answer, residuals = self.verdict(stalled=target < _ROUNDING and not missed)
                if answer:
                    return answer
                target = min(target, max(movement, target / 1e3)) * _shrinkage(residuals, tol)

            objective, missed = working.refresh()
            # Scan sooner while the constraints that were missing undo much of the progress.
            if missed > max(history[-1] - objective, tol * scale):
                interval = max(_LEAST_INTERVAL, interval // 2)
            else:
                interval = min(2 * interval, 50 + self._done // 4)
            history.append(objective)
        return None

    def by_newton(self, parallel_for: ParallelFor) -> MarginSolution:
        """Alternate Newton steps with scans."""
        working, tol = self._working, self._tol
        step = NewtonSteps(working, ColoredSweeps(working, parallel_for, self._options.n_jobs))
        best, idle, certified_last = inf, 0, False
        while True:
            objective, expected, movement = step()
            _, missed = working.refresh()
            self._done = min(self._done + _STEP_COST, self._limit)
            self._history.append(objective)
            scale = max(1.0, abs(objective))
            self._options.report(self._done, objective, (movement / scale) ** 0.5)
            best, idle = (objective, 0) if objective < best - tol**3 * scale else (best, idle + 1)

            near = max(expected, missed) <= tol * scale and movement <= 2 * tol**2 * scale
            certified_last = near and not certified_last  # it costs about as much as a step
            if certified_last or idle > _MOST_IDLE or self._done == self._limit:
                answer, _ = self.verdict(stalled=idle > _MOST_IDLE)
                if answer:
                    return answer

    def verdict(self, *, stalled: bool) -> tuple[MarginSolution | None, dict[str, float]]:
        """Return the answer if this is the end, and its residuals."""
        solution = self._working.solution(n_iter=self._done)
        residuals = self._working.problem.certify(solution).residuals
        if max(residuals.values()) <= self._tol:
            status = Status.OPTIMAL
        elif self._done == self._limit or stalled:
            status = Status.LIMIT if self._done == self._limit else Status.INACCURATE
        else:
            return None, residuals
        history = *self._history, solution.objective
        return replace(solution, status=status, history=history), residuals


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


def _shrinkage(residuals: dict[str, float], tol: float) -> float:
    """Guess how far the movement must fall for the certificate: residuals fall like its root."""
    worst = max(tol, residuals.get("stationarity", 0.0), residuals.get("gap", 0.0))
    return max(0.7 * tol / worst, 0.03) ** 2

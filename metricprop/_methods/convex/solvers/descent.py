"""The native solver's schedule: when to sweep, when to scan, and when to offer a candidate."""

from collections.abc import Callable, Iterator
from itertools import chain, repeat
from math import inf

from metricprop._methods.convex.margin.objective import gathered, merged, shared_out
from metricprop._methods.convex.margin.problem import MarginProblem
from metricprop._methods.convex.solvers.dual_ascent import DualSweeps
from metricprop._methods.convex.solvers.newton import NewtonSteps
from metricprop._methods.convex.solvers.relaxation import ColoredSweeps
from metricprop._methods.convex.solvers.working_set import WorkingSet
from metricprop._methods.propagation.quadratic import QuadraticRegularizer
from metricprop._runtime.threads import ParallelFor, thread_pool
from metricprop.interfaces import Progress, Solution, SolveOptions

_FIRST_INTERVAL = 3  # sweeps before the second scan: the first, at the prior, is soon outdated
_LEAST_INTERVAL = 8  # a scan costs about as much as this many sweeps
_OVERSHOOT = 2.5  # over-relaxed steps are this much longer than the stationarity residual
_ROUNDING = 1e-30  # a relative squared movement below this is noise
_DUAL_SWEEPS = 100  # a warm-up, as exact steps free only one of a row's many duals at a time
_STEP_COST = 20  # a Newton step costs about as many sweeps, and more with the coordinates
_PATIENCE = 10  # Newton's method takes over once the sweeps have cost so many of its steps
_MOST_IN_BLOCKS = 20_000_000  # entries of Newton's Hessian, which is held about four times
_MOST_IDLE = 20  # Newton steps without a gain: by then the damping has tried all its range


def descend(
    problem: MarginProblem, options: SolveOptions, tol: float, limit: int
) -> Iterator[Solution | Progress]:
    """Alternate runs of sweeps with scans, and go on with Newton's method if that is slow."""
    working = WorkingSet(merged(problem), gathered(problem, options.start))
    count, width = problem.data.X.shape
    affordable = problem.separable and count * width**2 <= _MOST_IN_BLOCKS
    patience = _PATIENCE * (_STEP_COST + width + width**3 // 2_500) if affordable else inf
    objective, missed = working.refresh()
    # A scan at the prior says nothing of which constraints the optimum needs.
    missed = inf if options.start is None else missed
    done, interval, target = 0, _FIRST_INTERVAL, (_OVERSHOOT * tol) ** 2
    with thread_pool(options.n_jobs) as parallel_for:
        sweeps = _sweeps(working, parallel_for, options.n_jobs)
        while done < patience:
            scale = max(1.0, abs(objective))
            movement, pause = inf, min(done + interval, limit)
            while done < pause and movement > target:
                movement, done = next(sweeps)() / scale, done + 1
            yield Progress(done, objective, movement**0.5)

            # Certifying costs a scan too, so it waits until few constraints can still be missing.
            if done == limit or (movement <= target and missed <= 10 * tol * scale):
                yield (candidate := shared_out(problem, working.solution(done)))
                if target < _ROUNDING and not missed:
                    return
                residuals = problem.certify(candidate).residuals  # the problem has them cached
                target = min(target, max(movement, target / 1e3)) * _shrinkage(residuals, tol)

            before, (objective, missed) = objective, working.refresh()
            # Scan sooner while the constraints that were missing undo much of the progress.
            if missed > max(before - objective, tol * scale):
                interval = max(_LEAST_INTERVAL, interval // 2)
            else:
                interval = min(2 * interval, 50 + done // 4)

        step = NewtonSteps(working, ColoredSweeps(working, parallel_for, options.n_jobs))
        best, idle, offered = inf, 0, False
        while idle <= _MOST_IDLE:
            objective, expected, movement = step()
            _, missed = working.refresh()
            done, scale = min(done + _STEP_COST, limit), max(1.0, abs(objective))
            yield Progress(done, objective, (movement / scale) ** 0.5)
            best, idle = (objective, 0) if objective < best - tol**3 * scale else (best, idle + 1)

            near = max(expected, missed) <= tol * scale and movement <= 2 * tol**2 * scale
            offered = near and not offered  # every other step: a certificate costs as much as one
            if offered or idle > _MOST_IDLE or done == limit:
                yield shared_out(problem, working.solution(done))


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

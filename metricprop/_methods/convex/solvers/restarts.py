"""The primal-dual solver's schedule: runs of steps, each ending in a certificate and a scan."""

from dataclasses import replace

from metricprop._methods.convex.margin.objective import MarginSolution, is_dense
from metricprop._methods.convex.margin.problem import MarginProblem
from metricprop._methods.convex.solvers.cvxpy import is_small, second_opinion
from metricprop._methods.convex.solvers.saddle_point import PrimalDualSteps
from metricprop._methods.convex.solvers.sampled_set import SampledSet
from metricprop._methods.convex.solvers.working_set import WorkingSet
from metricprop._runtime.threads import thread_pool
from metricprop.interfaces import SolveOptions, Status

_SHORTEST = 40  # steps in a run: a certificate and a scan cost about ten
_GROWTH = 0.2  # a run is this share of all steps so far, if that is more
_CRAWLING = 3_000  # steps, which on a small problem take about as long as Clarabel
_ALL_HELD = 20_000  # so few constraints are not worth a sample


def restart(
    problem: MarginProblem, options: SolveOptions, tol: float, limit: int
) -> MarginSolution:
    """Step until the answer is certified."""
    sampled = is_dense(problem) and problem.n_rows > _ALL_HELD
    working = (SampledSet if sampled else WorkingSet)(problem, options.start)
    steps, history, done = PrimalDualSteps(working, options.start), [], 0
    # A sample holds only near where it was drawn, but Halpern's method needs long runs.
    growth = 0 if sampled and problem.coupling.regularizer.ridge else _GROWTH
    patience = _CRAWLING if is_small(problem) else limit
    with thread_pool(options.n_jobs) as parallel_for:
        while True:
            working.refresh()
            length = min(max(_SHORTEST, int(growth * done)), limit - done)
            steps.run(length, parallel_for)
            done += length
            answer = replace(working.solution(n_iter=done), edge_duals=steps.edge_duals)
            worst = max(problem.certify(answer).residuals.values())
            history.append(answer.objective)
            options.report(done, answer.objective, worst)
            answer = replace(answer, history=tuple(history))
            if worst <= tol or done == limit:
                return replace(answer, status=Status.OPTIMAL if worst <= tol else Status.LIMIT)
            if done >= patience:
                answer, patience = second_opinion(problem, answer, options, tol), limit
                if answer.status == Status.OPTIMAL:
                    return answer

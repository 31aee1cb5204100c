"""OSQP on the written-out QP."""

import math
import signal
from collections.abc import Iterator, Mapping
from threading import Lock
from typing import Any

import numpy as np
from scipy import sparse

from metricprop._methods.convex.margin.problem import MarginProblem
from metricprop._methods.convex.margin.program import PIECEWISE_QUADRATIC, QuadraticProgram
from metricprop._runtime.errors import SolverError
from metricprop.interfaces import IterativeSolver, Problem, Solution, SolveOptions

# OSQP swaps the process's handler of Ctrl-C while it runs. Two at once would never swap it back.
_SIGNALS = Lock()
_ACCURACIES = 10.0 ** -np.arange(0, 8)  # times tol: OSQP's residuals differ from the certificate's
# Without a ridge, OSQP's step rho can swing for ever. So it adapts ever more slowly, and at last
# stays fixed, for which ADMM converges. Each stage lasts until this share of `max_iter` is spent.
_STAGES: tuple[tuple[float, dict[str, object]], ...] = (
    (0.02, {}),
    (0.2, {"adaptive_rho_interval": 2000}),
    # Almost no damping, so that weights can travel far along a flat direction.
    (0.6, {"adaptive_rho": False, "rho": 1e-4, "sigma": 1e-9, "scaling": 0}),
    (1.0, {"adaptive_rho": False, "rho": 1.0}),
)


class OsqpSolver(IterativeSolver):
    """Hands the problem to OSQP, as a second opinion on small tables.

    OSQP is restarted with tighter settings until the answer is certified.

    Formula:
        minimise v' P v / 2 + q' v  with  l <= A v <= u,  where v holds the weights and the slacks

    Attributes:
        tol: The largest residual of the certificate at which it stops.
        max_iter: The most ADMM iterations, over all restarts.
    """

    tol: float = 1e-4
    max_iter: int = 500_000
    capabilities = PIECEWISE_QUADRATIC

    def unsupported(self, problem: Problem) -> str | None:
        return QuadraticProgram.unsupported(problem)

    def steps(self, problem: MarginProblem, options: SolveOptions) -> Iterator[Solution]:
        """Yield ever more accurate answers, each starting from the last."""
        qp = QuadraticProgram.of(problem)
        done, result, accuracies = 0, None, list(self.tol * _ACCURACIES)
        for share, settings in _STAGES:
            engine, limit = _engine(qp, settings), math.ceil(share * self.max_iter)
            if result is not None:
                engine.warm_start(x=result.x, y=result.y)
            while accuracies and done < limit:
                result = _run(engine, accuracies[0], limit - done)
                done += result.info.iter
                if done < limit:
                    accuracies.pop(0)
                yield qp.solution(result.x, result.y[: len(qp.lower)], n_iter=done)


def _engine(qp: QuadraticProgram, settings: Mapping[str, object]) -> Any:
    import osqp

    engine, bounded = osqp.OSQP(), np.flatnonzero(np.isfinite(qp.floor))
    floors = sparse.eye(len(qp.floor), format="csr")[bounded]
    # Polishing stays off, since it prints to standard output from C.
    engine.setup(
        sparse.triu(qp.P, format="csc"), qp.q, sparse.vstack([qp.A, floors], format="csc"),
        np.r_[qp.lower, qp.floor[bounded]], np.r_[qp.upper, np.full(len(bounded), np.inf)],
        verbose=False, polishing=False, eps_prim_inf=1e-12, eps_dual_inf=1e-12, **settings,
    )  # fmt: skip
    return engine


def _run(engine: Any, accuracy: float, max_iter: int) -> Any:
    import osqp

    engine.update_settings(eps_abs=accuracy, eps_rel=accuracy, max_iter=max_iter)
    with _SIGNALS:
        result = engine.solve(raise_error=False)
    outcome = osqp.SolverStatus(result.info.status_val).name
    if outcome == "OSQP_SIGINT":
        signal.raise_signal(signal.SIGINT)  # for the main thread, if this is another
        raise KeyboardInterrupt
    if "_SOLVED" not in outcome and outcome != "OSQP_MAX_ITER_REACHED":
        raise SolverError(
            f"OSQP failed with {result.info.status!r} on a problem that has an optimum. "
            "Scale the data, or use solver='auto'."
        )
    return result

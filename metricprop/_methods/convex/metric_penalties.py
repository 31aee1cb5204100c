"""The built-in penalties on the metrics."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from metricprop.interfaces import Floats, MetricPenalty


class LogDet(MetricPenalty):
    """The LogDet divergence from the identity, as in ITML (Davis et al., 2007).

    It keeps every metric positive definite.

    Formula:
        strength * sum_i (tr M_i - log det M_i - d)
    """

    takes_diagonals = True

    def value(self, metrics: Floats, counts: Floats) -> float:
        try:
            pivots = metrics if metrics.ndim == 2 else _diagonals(np.linalg.cholesky(metrics)) ** 2
        except np.linalg.LinAlgError:
            return np.inf
        if (pivots <= 1e-14 * _diagonals(metrics)).any():  # singular, but for rounding
            return np.inf
        return float(counts @ (_diagonals(metrics) - np.log(pivots) - 1).sum(axis=1))

    def gradient(self, metrics: Floats, counts: Floats) -> Floats:
        return _identity(metrics) - (1 / metrics if metrics.ndim == 2 else np.linalg.inv(metrics))

    def expression(self, metrics: Sequence[Any], counts: Floats) -> Any:
        import cvxpy as cp

        return counts @ cp.hstack([cp.trace(M) - cp.log_det(M) - M.shape[0] for M in metrics])


class Trace(MetricPenalty):
    """The trace, which is the nuclear norm of a metric, and so favours low rank or few coordinates.

    Formula:
        strength * sum_i tr M_i
    """

    takes_diagonals = True

    def value(self, metrics: Floats, counts: Floats) -> float:
        return float(counts @ _diagonals(metrics).sum(axis=1))

    def gradient(self, metrics: Floats, counts: Floats) -> Floats:
        return np.broadcast_to(_identity(metrics), metrics.shape)

    def expression(self, metrics: Sequence[Any], counts: Floats) -> Any:
        import cvxpy as cp

        return counts @ cp.hstack([cp.trace(M) for M in metrics])


class GroupLasso(MetricPenalty):
    """The group lasso (Yuan and Lin, 2006), which drops a coordinate from all metrics at once.

    Formula:
        strength * sum_f sqrt(sum_i M_i[f, f]^2)
    """

    takes_diagonals = True
    strength: float = 1.0

    def value(self, metrics: Floats, counts: Floats) -> float:
        return float(np.sqrt(counts @ _diagonals(metrics) ** 2).sum())

    def prox(self, metrics: Floats, counts: Floats, step: float) -> Floats:
        cuts = step / np.maximum(np.sqrt(counts @ _diagonals(metrics) ** 2), step)
        return np.asarray(metrics * (1 - cuts * _identity(metrics)))

    def expression(self, metrics: Sequence[Any], counts: Floats) -> Any:
        import cvxpy as cp

        diagonals = cp.vstack([cp.vec(cp.diag(M), order="C") for M in metrics])
        return cp.sum(cp.norm(cp.multiply(np.sqrt(counts)[:, None], diagonals), axis=0))


def _diagonals(metrics: Any) -> Floats:
    return np.asarray(metrics if metrics.ndim == 2 else metrics.diagonal(axis1=1, axis2=2))


def _identity(metrics: Floats) -> Floats:
    return np.ones(metrics.shape[1]) if metrics.ndim == 2 else np.eye(metrics.shape[1])

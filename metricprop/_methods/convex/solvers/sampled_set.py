"""The working set for a penalty that is nowhere flat, where no few constraints are enough."""

from dataclasses import replace

import numpy as np

from metricprop._methods.convex.margin.objective import MarginSolution, dense
from metricprop._methods.convex.solvers.working_set import WorkingSet
from metricprop.interfaces import Floats


class SampledSet(WorkingSet):
    """All explicit constraints, and a weighted sample that stands for the implicit ones.

    Each owner's sample is scaled and tilted until its gradient, where it was drawn, is that of the
    whole. So the steps come to rest only at the true optimum, as in a subsampled Newton method.
    """

    def refresh(self) -> tuple[float, float]:
        problem, count, X = self.problem, len(self.problem.rows), self.problem.data.X
        sums, explicit = dense(problem, self.weights, self.margins), self.numbers < count
        if hasattr(self, "_origin"):
            self._stiffen(problem.lam * sums.force, self.weights - self._origin)
        sample = problem.take(sums.numbers)
        values, owners = problem.values(sample, self.weights, self.margins), sample.near[:, 0]
        slopes = sample.weight * problem.penalty.derivative(values)
        estimates = np.bincount(owners, slopes / sums.chances, len(X)).astype(float)
        factors = _ratio(sums.slopes, estimates)
        factors = factors[owners] / sums.chances
        self._tilts = _ratio(sums.force - sample.force(X, factors * slopes), sums.slopes[:, None])
        self._origin: Floats = self.weights.copy()

        duals = np.r_[np.zeros(count), problem.lam * factors * slopes][:, None]
        duals[self.numbers[explicit]] = self.constraints.duals[explicit]
        self.hold(np.r_[np.arange(count), sums.numbers], duals, np.r_[np.ones(count), factors])
        self._drawn, self._owners = self.numbers >= count, self.held.near[:, 0].copy()
        return problem.objective(self.solution(n_iter=0)), 0.0

    def values(self, weights: Floats, margins: Floats) -> Floats:
        shifts = np.einsum("if,if->i", self._tilts, weights - self._origin)
        return np.asarray(super().values(weights, margins) + self._drawn * shifts[self._owners])

    def force(self, duals: Floats) -> Floats:
        return super().force(duals) + self._tilts * self._by_owner(duals)

    def absolute_sums(self, factors: Floats) -> tuple[Floats, Floats]:
        (lengths, loads), sizes = super().absolute_sums(factors), np.abs(self._tilts)
        lengths += self._drawn * sizes.sum(axis=1)[self._owners]
        return lengths, loads + sizes * self._by_owner(factors)

    def solution(self, n_iter: int) -> MarginSolution:
        whole = super().solution(n_iter)
        explicit = whole.rows < len(self.problem.rows)
        return replace(whole, rows=whole.rows[explicit], duals=whole.duals[explicit])

    def _stiffen(self, force: Floats, step: Floats) -> None:
        """Set a proximal term to the curvature that the last sample lacked, by a secant."""
        slopes = self.problem.penalty.derivative(self.values(self.weights, self.margins))
        missed = force - self.force(self.problem.lam * self._drawn * self.held.weight * slopes)
        work, square = ((left * step).sum(axis=1, keepdims=True) for left in (missed, step))
        self.stiffness = _ratio(np.maximum(work, 0.0), square)

    def _by_owner(self, numbers: Floats) -> Floats:
        sums = np.bincount(self._owners, self._drawn * numbers, len(self.weights))
        return np.asarray(sums, np.float64)[:, None]


def _ratio(above: Floats, below: Floats) -> Floats:
    return above / np.maximum(below, np.finfo(float).tiny)

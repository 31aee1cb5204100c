"""The interval that holds the error on the rows to be filled, in 19 cases of 20."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from metricprop._runtime.arrays import Floats, Ints
from metricprop.labelling._shift import Shift

_TAILS = np.array([0.025, 0.975])
_DEPENDENCE = 1.5  # the folds share labels, so their errors vary together (Bates and others, 2024)
_UNSEEN = 6.0  # kurtosis beyond that of the tested errors


@dataclass(frozen=True, kw_only=True, eq=False)
class Sampling:
    """How the tested rows stand for the others.

    Attributes:
        groups: Those of the tested rows, which were hidden together.
        n_others: The rows to be filled. With none, the interval is for very many new ones.
        shown: The share of the labels that a fold's fit had. The full fit may err so much less.
        shift: How the two differ, if they do.
        weights: How much each tested row stands for the others.
    """

    groups: Ints
    n_others: int
    shown: float
    shift: Shift | None
    weights: Floats

    def mean(self, losses: Floats) -> float:
        """Return the loss to expect where some tested row is like the others."""
        return float(np.average(losses, weights=self.weights))

    def error_interval(self, wrong: Floats) -> list[float]:
        """Return Clopper and Pearson's, for as many rows as would vary as much."""
        size, share = self._size(wrong), self.mean(wrong)
        ends = stats.beta.ppf(_TAILS, size * share + np.r_[0, 1], size * (1 - share) + np.r_[1, 0])
        low, high = np.where(np.isnan(ends), [0, 1], ends)
        # The rows that no label stands for may be all right or all wrong.
        uncovered = self.shift.uncovered if self.shift else 0.0
        low, high = low * np.sqrt(self.shown) * (1 - uncovered), high + uncovered * (1 - high)
        if count := self.n_others:  # only whole rows are wrong
            low, high = np.floor(low * count) / count, np.ceil(high * count) / count
        return [float(low), float(high)]

    def rmse_interval(self, squares: Floats) -> list[float | None]:
        """Return one that is even in the logarithm. Without labels like the rows, it is open."""
        mean, size = self.mean(squares), self._size(squares)
        # A few large errors make most of the mean, and the largest are seldom among those tested.
        error = np.sqrt((self.mean((squares / (mean or 1.0)) ** 2) + _UNSEEN) / size)
        low, high = np.sqrt(mean * np.exp(stats.t.ppf(_TAILS, len(squares) - 1) * error))
        if self.shift and not self.shift.correctable:
            return [0.0, None]
        return [float(low * np.sqrt(self.shown)), float(high)]

    def _size(self, losses: Floats) -> float:
        """Allow for the weights (Kish, 1965), the groups, and the luck of the rows to be filled."""
        gaps = losses - losses.mean()
        together = np.square(np.bincount(self.groups, gaps)).sum() / (gaps @ gaps or 1.0)
        together = max(together if gaps.any() else len(gaps) / len(np.unique(self.groups)), 1)
        count = min(self.weights.sum() ** 2 / (self.weights @ self.weights), len(gaps) / together)
        return float(1 / (_DEPENDENCE / count + together / (self.n_others or np.inf)))

"""Normalised conformal intervals (Papadopoulos and others, 2002), within a target's limits.

    value + deviation * side * q,   q = the conformal quantile of |held-out error| / side

A new row's error is as likely to take any rank among the held-out ones, which gives the coverage.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import binom

from metricprop._methods.extrapolation import LabelledRange
from metricprop._methods.holdout import hold_out
from metricprop.interfaces import Data, Floats, Record

_FEWEST, _PILED = 3, 0.03  # of the labels, at an end that is a limit
_CLOSE = 0.05  # of the labels' range: labels crowd a limit if they are denser this close to it
_LARGE, _STEADY = 0.8, 40  # a quantile, and the errors that show half of the sides' difference


@dataclass(frozen=True, kw_only=True, eq=False)
class Intervals(Record):
    """The least and the most that a target can be, and how sure its intervals are to be.

    Attributes:
        limits: 0 if no label is past it, 1 for fractions that come close to it, and an end of
            the labels' range at which they pile up. Any other end may be passed.
        values: The same, but for a target that is never 0, whose values then stay clear of it.
        beyond: Those that the labels crowd against, and so vouch for outside their range too.
        assurance: The chance that the coverage is at most 0.05 short (Vovk, 2012).
    """

    limits: Floats
    values: Floats
    beyond: Floats
    labelled_range: LabelledRange | None = None
    assurance: float = 0.0

    @classmethod
    def of(cls, data: Data) -> Self:
        """Read them from the labels."""
        assert data.targets is not None
        given, unlimited = data.targets[data.labeled], np.array([-np.inf, np.inf])
        ends = np.array([given.min(), given.max()])
        limits = np.where([ends[0] >= 0, ends[1] <= 0], 0.0, unlimited)
        if ends[0] >= 0 and 0 <= 1 - ends[1] <= ends[1] - np.quantile(given, 0.9):
            limits[1] = 1.0

        def piled(targets: Floats) -> Floats:
            counts = (targets[:, None] == ends).sum(axis=0)
            return np.asarray(counts >= max(_FEWEST, _PILED * len(targets)))

        if (piles := piled(given)).any():
            piles = piled(given[hold_out(data).originals])  # copies of one row are no pile
        limits = np.where(piles, ends, limits)
        close = np.abs(given[:, None] - limits) <= _CLOSE * np.ptp(ends)
        crowded = close.mean(axis=0) > 1.5 * _CLOSE
        return cls(
            limits=limits, assurance=0.95, values=np.where(limits == 0, ends / 2, limits),
            beyond=np.where(piles | crowded, limits, unlimited),
            labelled_range=LabelledRange.of(data, np.ones(data.X.shape[1])),
        )  # fmt: skip

    def limits_at(self, features: Floats) -> Floats:
        """Return the limits of some rows' intervals."""
        box = self.labelled_range
        outside = box.excess(features) > 0 if box else np.zeros(len(features), bool)
        return np.where(outside[:, None], self.beyond, self.limits)

    def margins(self, errors: Floats, coverage: float) -> Floats:
        """Return the factors on a standard deviation that give an interval's low and high."""
        sizes, sides = np.abs(errors), np.ones(2)
        if errors.min(initial=0) < 0 < errors.max(initial=0):  # a side is as wide as its errors are
            usual, split = np.quantile(sizes, _LARGE) or 1.0, (errors < 0, errors > 0)
            ratios = np.array([np.quantile(sizes[side], _LARGE) / usual for side in split])
            sides = ratios ** (len(errors) / (len(errors) + _STEADY))
        ranked = np.append(np.sort(sizes / sides[1 * (errors > 0)]), np.inf)
        rank = binom.ppf(self.assurance, len(errors), max(coverage - 0.05, 0)) + 1
        assured = min(rank, len(errors))
        rank = max(np.ceil(coverage * len(ranked) - 1e-9), assured)
        return np.asarray(sides * [-1, 1] * ranked[int(rank) - 1])

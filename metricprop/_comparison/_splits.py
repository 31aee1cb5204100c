"""Which rows a method is taught, and on which it is tested."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from metricprop._runtime.arrays import Floats, Ints

_SERIES = 1_000_003  # more than any number of repeats


@dataclass(frozen=True, kw_only=True, eq=False)
class Task:
    """All that a method may see.

    Attributes:
        X: Every row, as an array or a data frame.
        y: The given classes, and -1 for every other row.
        test: The rows to label.
        seed: The seed for any randomness.
        targets: In a regression, the given numbers, and NaN for every other row.
    """

    X: Any
    y: Ints
    test: Ints
    seed: int
    targets: Floats | None = None

    @property
    def labeled(self) -> Ints:
        """The positions of the labelled rows."""
        return np.flatnonzero(self.y >= 0)

    def folds(self, count: int) -> list[Self]:
        """Return stratified folds: tasks that each hide, and ask for, some of the given labels."""
        rows = self.labeled[_by_class(self.y[self.labeled], np.random.default_rng(self.seed))]
        held = [np.sort(rows[fold::count]) for fold in range(min(count, len(rows)))]
        return [replace(self, y=_hide(self.y, test), test=test) for test in held]


@dataclass(frozen=True, kw_only=True)
class Split:
    """A way to split a set at random. A repeat's split is the same for every method.

    Attributes:
        train: The share of rows that are for training or, if `per_class`, the number of each class.
        labeled: The share of those that keep their labels.
        stratified: Whether every class is split in these shares, to within one row.
        tested: The share of the other rows that are tested.
        seed: Chooses the series of splits.
    """

    train: float
    labeled: float = 1.0
    stratified: bool = True
    per_class: bool = False
    tested: float = 1.0
    seed: int = 0

    def task(self, X: Any, y: Ints, repeat: int) -> Task:
        """Draw the split of one repeat."""
        seed = (repeat + _SERIES * self.seed) % 2**32
        rng = np.random.default_rng(seed)
        rows = _by_class(y, rng) if self.stratified else rng.permutation(len(y))
        rows = rows[y[rows] >= 0]
        if self.per_class:
            train = rows[np.arange(len(rows)) - np.searchsorted(y[rows], y[rows]) < self.train]
        else:
            train = _evenly(rows, self.train, rng)
        given = _evenly(train, self.labeled, rng)
        test = np.sort(_evenly(rows[~np.isin(rows, train)], self.tested, rng))
        return Task(X=X, y=_hide(y, np.setdiff1d(rows, given)), test=test, seed=seed)


def _by_class(y: Ints, rng: np.random.Generator) -> Ints:
    shuffled = rng.permutation(len(y))
    return shuffled[np.argsort(y[shuffled], kind="stable")]


def _evenly(rows: Ints, share: float, rng: np.random.Generator) -> Ints:
    # Unlike scikit-learn's stratified splits, even steps allow a class of one row.
    steps = np.floor(np.arange(len(rows) + 1) * share + rng.uniform())
    return rows[np.diff(steps) > 0]


def _hide(y: Ints, rows: Ints) -> Ints:
    y = y.copy()
    y[rows] = -1
    return y

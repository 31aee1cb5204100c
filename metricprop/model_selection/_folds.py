"""Which rows a fit is taught, and on which it is tested."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_random_state

from metricprop import _encode
from metricprop._runtime.arrays import Ints
from metricprop._runtime.checks import check_count
from metricprop._runtime.errors import InputError
from metricprop.model_selection._task import Task

_SERIES = 1_000_003  # more than any number of repeats


class LabeledKFold(BaseCrossValidator):
    """Stratified folds of the labelled rows. Unlabelled rows are in every training set.

    A test set holds only labelled rows, so any scorer of scikit-learn is right on it. Numeric
    targets are stratified by their quartiles.

    Parameters:
        n_splits: The number of folds. A class may have fewer members.
        unlabeled: The marker of unlabelled rows; give it the model's.
        random_state: The seed that shuffles the rows.

    Examples:
        >>> folds = mp.model_selection.LabeledKFold(2).split(np.eye(5), [0, 0, 1, 1, None])
        >>> [(len(train), len(test), 4 in train) for train, test in folds]
        [(3, 2, True), (3, 2, True)]
    """

    def __init__(
        self, n_splits: int = 5, *, unlabeled: Any = "auto", random_state: Any = 0
    ) -> None:
        self.n_splits = n_splits
        self.unlabeled = unlabeled
        self.random_state = random_state
        check_count(self, "n_splits", minimum=2)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds."""
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Ints, Ints]]:
        """Yield the positions of each fold's training rows and test rows.

        The labelled rows of one of the `groups` are tested together.
        """
        count = X.shape[0] if hasattr(X, "shape") else len(X)
        codes = _encode.strata(y, count, self.unlabeled)
        labeled = check_random_state(self.random_state).permutation(np.flatnonzero(codes >= 0))
        numbers = np.arange(count) if groups is None else _encode.read_groups(groups, X, codes)
        assert numbers is not None
        firsts = labeled[np.sort(np.unique(numbers[labeled], return_index=True)[1])]
        if len(firsts) < self.n_splits:
            units = "rows" if groups is None else "groups"
            raise InputError(
                f"{self.n_splits} folds need as many labelled {units}, and y has {len(firsts)}. "
                "Lower n_splits, or label more rows."
            )
        # Classes go in order of appearance, so that renaming them changes no fold.
        for dealt in _deal(firsts, pd.factorize(codes[firsts])[0], self.n_splits):
            test = np.flatnonzero(np.isin(numbers, numbers[dealt]) & (codes >= 0))
            yield np.setdiff1d(np.arange(count), test), test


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
        """Draw the split of one repeat. Its fit sees every row."""
        seed = (repeat + _SERIES * self.seed) % 2**32
        rng = np.random.default_rng(seed)
        rows = rng.permutation(len(y))
        rows = rows[y[rows] >= 0]
        if self.stratified:
            rows = rows[np.argsort(y[rows], kind="stable")]
        if self.per_class:
            train = rows[np.arange(len(rows)) - np.searchsorted(y[rows], y[rows]) < self.train]
        else:
            train = _evenly(rows, self.train, rng)
        given = _evenly(train, self.labeled, rng)
        test = np.sort(_evenly(rows[~np.isin(rows, train)], self.tested, rng))
        everything = np.arange(len(y))
        shown = np.where(np.isin(everything, given), y, -1)
        return Task(X=X, y=shown, train=everything, test=test, seed=seed)


def inner_folds(task: Task, count: int) -> list[Task]:
    """Return tasks that each hide, and ask for, a stratified fold of a task's given labels."""
    rows = np.random.default_rng(task.seed).permutation(task.labeled)
    return [task.hiding(test) for test in _deal(rows, task.y[rows], min(count, len(rows)))]


def _deal(rows: Ints, classes: Ints, count: int) -> list[Ints]:
    """Deal shuffled rows into folds like cards, one class after another."""
    ordered = rows[np.argsort(classes, kind="stable")]
    return [np.sort(ordered[fold::count]) for fold in range(count)]


def _evenly(rows: Ints, share: float, rng: np.random.Generator) -> Ints:
    # Unlike scikit-learn's stratified splits, even steps allow a class of one row.
    steps = np.floor(np.arange(len(rows) + 1) * share + rng.uniform())
    return rows[np.diff(steps) > 0]

"""Folds of the labelled rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_random_state

from metricprop._runtime.arrays import Ints
from metricprop._runtime.checks import check_count
from metricprop._runtime.errors import InputError
from metricprop._tables import encode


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
        """Yield the positions of each fold's training rows and test rows."""
        if groups is not None:
            raise InputError("LabeledKFold would split groups. Use a splitter such as GroupKFold.")
        count = X.shape[0] if hasattr(X, "shape") else len(X)
        codes = encode.strata(y, count, self.unlabeled)
        labeled = check_random_state(self.random_state).permutation(np.flatnonzero(codes >= 0))
        if len(labeled) < self.n_splits:
            raise InputError(
                f"{self.n_splits} folds need as many labelled rows, and y has {len(labeled)}. "
                "Lower n_splits, or label more rows."
            )
        # Classes go in order of appearance, so that renaming them changes no fold.
        dealt = labeled[np.argsort(pd.factorize(codes[labeled])[0], kind="stable")]
        for fold in range(self.n_splits):
            test = np.sort(dealt[fold :: self.n_splits])
            yield np.setdiff1d(np.arange(count), test), test

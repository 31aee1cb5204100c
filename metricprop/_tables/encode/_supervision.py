"""Checks that there is something to learn from."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from metricprop._runtime.errors import InputError, warn
from metricprop.interfaces import Data


def check_supervision(X: Any, y: Any, classes: NDArray[Any], data: Data) -> None:
    """Refuse a fit with nothing to tell apart, and warn of labels that will teach little."""
    if len(classes) < 2 and data.pairs is None and data.triplets is None:
        found = f"only one class, {classes.tolist()[0]!r}" if len(classes) else "no labels"
        found = "the target y is None" if y is None else f"y has {found}"
        raise InputError(
            f"MetricPropagation requires y to be passed, but {found}. Label rows of at least "
            "two classes, or pass pairs or triplets. For searches alone, fit the recipe "
            "'euclidean' without y."
        )
    if lonely := classes[np.bincount(data.y[data.labeled]) == 1].tolist():
        warn(
            f"{len(lonely)} of the classes have one labelled row, so little is learned about "
            f"them: {', '.join(map(repr, lonely[:10]))}."
        )
    check_target(X, y)


def check_target(X: Any, y: Any) -> None:
    """Warn if y is still a column of X, or has X's rows in another order."""
    check_order(X, y)
    named = isinstance(X, pd.DataFrame) and isinstance(y, pd.Series) and y.name in X.columns
    if named and y.equals(X[y.name]):
        warn(f"The column {y.name!r} of X is the target itself. Drop it from X.")


def check_order(X: Any, y: Any, name: str = "y") -> None:
    """Warn if two indexes name the same rows in different orders. Either pairing may be meant."""
    if not (isinstance(X, pd.DataFrame) and isinstance(y, pd.Series | pd.DataFrame)):
        return
    if not X.index.equals(y.index) and Counter(X.index) == Counter(y.index):
        warn(
            f"X and {name} have the same index in different orders, and are paired by position. "
            f"To pair them by index, pass {name}.loc[X.index], and else "
            f"{name}.to_numpy()."
        )

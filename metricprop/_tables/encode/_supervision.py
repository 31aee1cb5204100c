"""Checks that there is something to learn from."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from metricprop._runtime.errors import InputError, warn
from metricprop.interfaces import Data


def check_supervision(y: Any, classes: NDArray[Any], data: Data) -> None:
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


def check_order(X: Any, y: Any, name: str = "y") -> None:
    """Refuse two indexes that name the same rows in two orders: either pairing may be meant."""
    if not (isinstance(X, pd.DataFrame) and isinstance(y, pd.Series | pd.DataFrame)):
        return
    if not X.index.equals(y.index) and Counter(X.index) == Counter(y.index):
        raise InputError(
            f"X and {name} have the same index in different orders. Pass {name}.loc[X.index] to "
            f"pair them by index, or {name}.to_numpy() to pair them by position."
        )

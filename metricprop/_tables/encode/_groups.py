"""Numbers the groups of rows whose labels are held out together."""

from typing import Any

import numpy as np
import pandas as pd

from metricprop._runtime.arrays import Ints
from metricprop._runtime.errors import InputError
from metricprop._tables.encode._supervision import check_order


def read_groups(groups: Any, X: Any, y: Ints) -> Ints | None:
    """Return a number for each row. One that names no group is a group of its own."""
    if groups is None:
        return None
    check_order(X, groups, "groups")
    if np.shape(groups) != y.shape:
        raise InputError(f"groups has shape {np.shape(groups)}, but X has {len(y):,} rows.")
    numbers = pd.factorize(pd.Series(np.asarray(groups, object)))[0]
    numbers = np.where(numbers < 0, numbers.max() + np.cumsum(numbers < 0), numbers)
    if len(np.unique(numbers[y >= 0])) == 1:
        raise InputError("All labels are in one group, so none can be held out. Label another.")
    return numbers

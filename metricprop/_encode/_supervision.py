"""Checks what a fit is given beside its table and labels: groups, weights, pairs and triplets."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from metricprop._runtime.checks import check_weights
from metricprop._runtime.errors import InputError, warn
from metricprop.interfaces import Data, Floats, Ints

Checked = tuple[Ints | None, Floats | None]


def check_supervision(y: Any, classes: NDArray[Any], data: Data) -> None:
    """Refuse a fit with nothing to tell apart, and warn of labels that will teach little."""
    if len(classes) < 2 and data.pairs is None and data.triplets is None:
        found = f"only one class, {classes.tolist()[0]!r}" if len(classes) else "no labels"
        found = "the target y is None" if y is None else f"y has {found}"
        raise InputError(
            f"MetricPropagation requires y to be passed, but {found}. Label rows of at least "
            "two classes, or pass pairs or triplets. To search, or to `suggest` the first rows to "
            "label, fit the recipe 'euclidean'."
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


def weigh_labels(
    classes: NDArray[Any], codes: Ints, sample_weight: Any, class_weight: Any
) -> tuple[NDArray[Any], Ints, Floats | None]:
    """Return the classes and codes without labels of weight 0, and the weights unless all are 1.

    A row without a label takes the mean of the labels' weights, whatever it was given.
    """
    if sample_weight is None and class_weight is None:
        return classes, codes, None
    known = codes >= 0
    weights = check_weights("sample_weight", sample_weight, len(codes))
    weights[known] *= _by_class(class_weight, classes, codes[known], weights[known])[codes[known]]
    counted = (weights > 0) & (known | ~known.any())
    if not counted.any():
        raise InputError("Every label has a weight of zero, so there is nothing to learn from.")
    present = np.unique(codes[counted & known])
    codes = np.where(counted & known, np.searchsorted(present, codes), -1)
    weights[~counted] = weights[counted].mean()
    return classes[present], codes, None if (weights == 1).all() else weights


def _by_class(given: Any, classes: NDArray[Any], codes: Ints, weights: Floats) -> Floats:
    if isinstance(given, str) and given == "balanced":
        totals = np.bincount(codes, weights, len(classes))
        even = totals.sum() / np.count_nonzero(totals)
        return np.asarray(even / np.where(totals, totals, np.inf))
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"class_weight must be None, 'balanced' or a dict, not {given!r}.")
    names, given = classes.tolist(), given or {}
    # As in scikit-learn, a fold may lack a class if all those that it has are named.
    if (unknown := given.keys() - names) and not given.keys() >= set(names):
        raise InputError(f"class_weight names {unknown.pop()!r}, but the classes are {names[:20]}.")
    return check_weights("class_weight", [given.get(name, 1.0) for name in names], len(names))


def check_pairs(pairs: Any, count: int) -> Checked:
    """Return rows of (i, j, +1 or -1) and their weights; each is None if there are none."""
    checked, weights = _positions(pairs, "pairs", "(i, j, +1 or -1)", 2, count)
    if checked is not None and (wrong := np.flatnonzero(np.abs(checked[:, 2]) != 1)).size:
        raise InputError(
            f"pairs[{wrong[0]}] ends in {checked[wrong[0], 2]}. Use +1 for alike and -1 for unlike."
        )
    return _counted(checked, weights)


def check_triplets(triplets: Any, count: int) -> Checked:
    """Return rows of (anchor, near, far) and their weights; each is None if there are none."""
    return _counted(*_positions(triplets, "triplets", "(anchor, near, far)", 3, count))


def _counted(table: Ints | None, weights: Floats | None) -> Checked:
    if table is None or weights is None:
        return table, None
    table, weights = table[weights > 0], weights[weights > 0]
    return table if len(table) else None, None if (weights == 1).all() else weights


def _positions(given: Any, name: str, form: str, n_positions: int, count: int) -> Checked:
    if given is None:
        return None, None
    form += ", and perhaps a weight"
    try:
        table = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be rows of three whole numbers, {form}.") from None
    if not table.size:
        return None, None
    if table.ndim != 2 or table.shape[1] not in (3, 4):
        raise InputError(f"{name} has shape {table.shape}, but needs rows of three: {form}.")
    table, last = table[:, :3], table[:, 3:].ravel()
    weights = check_weights(f"The weight of {name}", last, len(table)) if len(last) else None
    if not (np.isfinite(table) & (table == np.round(table))).all():
        raise InputError(f"{name} must hold whole numbers, {form}.")
    positions = np.sort(table[:, :n_positions], axis=1)
    if (wrong := np.flatnonzero((positions[:, 0] < 0) | (positions[:, -1] >= count))).size:
        raise InputError(
            f"{name}[{wrong[0]}] names a row outside 0..{count - 1}. Rows go by position in X; "
            "to cross-validate, use metricprop.model_selection, which renumbers them."
        )
    if (wrong := np.flatnonzero((np.diff(positions) == 0).any(axis=1))).size:
        raise InputError(f"{name}[{wrong[0]}] sets a row against itself. Remove it.")
    return table.astype(np.intp), weights

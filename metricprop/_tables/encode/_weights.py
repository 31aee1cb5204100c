"""Turns `sample_weight` and `class_weight` into one weight above 0 for each row."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metricprop._runtime.arrays import Floats, Ints
from metricprop._runtime.checks import check_weights
from metricprop._runtime.errors import InputError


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
        return np.asarray(
            totals.sum() / np.count_nonzero(totals) / np.where(totals, totals, np.inf)
        )
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"class_weight must be None, 'balanced' or a dict, not {given!r}.")
    names, given = classes.tolist(), given or {}
    # As in scikit-learn, a fold may lack a class if all those that it has are named.
    if (unknown := given.keys() - names) and not given.keys() >= set(names):
        raise InputError(f"class_weight names {unknown.pop()!r}, but the classes are {names[:20]}.")
    return check_weights("class_weight", [given.get(name, 1.0) for name in names], len(names))

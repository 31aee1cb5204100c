"""Reads numeric targets, and cuts them into slices for the parts that know only classes."""

from typing import Any

import numpy as np
import pandas as pd

from metricprop._runtime.arrays import Floats, Ints
from metricprop._runtime.checks import check_weights
from metricprop._runtime.errors import InputError
from metricprop._tables.encode._labels import as_labels, encode_labels, labeled_mask

_LARGEST = 1e150  # its square is still finite
_MOST_SLICES, _LEAST_IN_SLICE = 4, 5  # more slices give no better directions


def read_targets(y: Any, count: int, unlabeled: Any = None) -> Floats:
    """Return y as numbers, with NaN for a row that has none. -1 is a number like any other."""
    if y is None:
        raise InputError("A regression requires y to be passed, but the target y is None.")
    labels = as_labels(y, count)
    known = labeled_mask(labels, None if unlabeled == "auto" else unlabeled)
    if labels.dtype.kind in "cmM":
        raise InputError(f"y must hold real numbers, not {labels.dtype}. Complex data is refused.")
    targets = np.full(count, np.nan)
    targets[known] = pd.to_numeric(pd.Series(labels[known], dtype=object), errors="coerce")
    if (wrong := np.flatnonzero(known & ~(np.abs(targets) < _LARGEST))).size:
        text = np.isnan(targets[wrong[0]])
        raise InputError(
            f"y has {labels.tolist()[wrong[0]]!r} at position {wrong[0]}, which is "
            + ("no number. For classes, use MetricPropagation." if text else "infinite or huge.")
            + " Use None or NaN for an unlabelled row."
        )
    return targets


def weigh_targets(targets: Floats, sample_weight: Any) -> tuple[Floats, Floats | None]:
    """Return the targets without those of weight 0, and the weights unless all are 1."""
    weights = check_weights("sample_weight", sample_weight, len(targets))
    counted = (weights > 0) & ~np.isnan(targets)
    if counted.sum() < 2:
        zero = " with a weight above zero" * (sample_weight is not None)
        raise InputError(f"y has {counted.sum()} sample(s){zero}, and a regression needs two.")
    weights[~counted] = weights[counted].mean()
    return np.where(counted, targets, np.nan), None if (weights == 1).all() else weights


def strata(y: Any, count: int, unlabeled: Any) -> Ints:
    """Number the classes or, if y has fractions, its slices."""
    if y is not None:
        labels = as_labels(y, count)
        given = labels[labeled_mask(labels, None)]
        numbers = pd.api.types.infer_dtype(given) in ("floating", "mixed-integer-float")
        if numbers and (np.mod(given.astype(float), 1) > 0).any():
            return slices(read_targets(labels, count, unlabeled))
    return encode_labels(y, count, unlabeled)[1]


def slices(targets: Floats) -> Ints:
    """Number ranges of about equally many targets from the lowest up, with -1 for no target."""
    known = ~np.isnan(targets)
    count = int(np.clip(known.sum() // _LEAST_IN_SLICE, 2, _MOST_SLICES))
    # By mean rank, so that equal targets stay together.
    ranks = pd.Series(targets[known]).rank().to_numpy() - 0.5
    codes = np.full(len(targets), -1)
    codes[known] = np.unique((ranks * count / known.sum()).astype(int), return_inverse=True)[1]
    return codes

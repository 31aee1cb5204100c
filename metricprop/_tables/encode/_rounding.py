"""Tells a column that is constant but for rounding, which scaling would stretch to full size."""

import numpy as np

from metricprop._runtime.arrays import Floats

NOISE = 64 * np.finfo(np.float64).eps
"""The share of a number that a few dozen operations, or a spreadsheet's 15 digits, may be off."""

_SINGLE_NOISE = 4 * np.finfo(np.float32).eps
_REMAINDER, _GRAIN = 1e-12, 2.0**-64


def without_rounding_noise(raw: Floats) -> Floats:
    """Return features in which such columns are constant. Gaps stay."""
    low, high = np.fmin.reduce(raw), np.fmax.reduce(raw)
    size, noisy = np.maximum(-low, high), np.zeros(raw.shape[1], bool)
    for f in np.flatnonzero(
        (low < high) & ((high - low <= _SINGLE_NOISE * size) | (size < _REMAINDER))
    ):
        values = raw[~np.isnan(raw[:, f]), f]
        if size[f] < _REMAINDER:  # what is left of a difference of equals has only a few bits
            noisy[f] = not (values % _GRAIN).any()
        elif high[f] - low[f] < 1:  # whole numbers are exact
            single = (values.astype(np.float32) == values).all()
            noisy[f] = single or high[f] - low[f] <= NOISE * size[f]
    return np.where(noisy & ~np.isnan(raw), low, raw) if noisy.any() else raw

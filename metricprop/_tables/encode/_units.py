"""Tells columns that share a unit, whose relative sizes mean something, from those that don't."""

import numpy as np
from scipy.stats import spearmanr

from metricprop._runtime.arrays import Floats

_WIDE = 32  # fewer columns can have like ranges by chance, and lose little by being ranked
_FEWEST_COMPONENTS = 8  # fewer can fall in spread by chance


def share_a_unit(X: Floats) -> bool:
    """Whether numeric columns look like pixels, an embedding or principal components."""
    spans = np.ptp(X, axis=0)
    varies = spans > 1e-9 * spans.max()
    if varies.sum() < _FEWEST_COMPONENTS:
        return False
    lows, spans = X.min(axis=0)[varies], spans[varies]
    narrow, usual, broad = np.quantile(spans, [0.05, 0.5, 0.95])
    # Pixels share a floor, though some hardly leave it. An embedding's columns have like ranges.
    alike = np.mean(lows == np.median(lows)) > 0.6 or broad <= 2.5 * narrow
    if len(spans) >= _WIDE and alike and spans.max() <= 3 * usual:
        return True
    spreads = X.std(axis=0)[varies]
    centred = (np.abs(X.mean(axis=0)[varies]) < 0.25 * spreads).all()
    return bool(centred and spreads[0] > 1.2 * spreads[-1] and _falls(spreads))


def _falls(spreads: Floats) -> bool:
    return bool(spearmanr(spreads, np.arange(len(spreads))).statistic < -0.95)

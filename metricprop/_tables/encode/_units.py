"""Tells columns that share a unit, whose relative sizes mean something, from those that don't."""

import numpy as np
from scipy.stats import rankdata, spearmanr

from metricprop._runtime.arrays import Floats, Mask

_FEWEST, _WIDE = 8, 32  # columns: fewer can pass by chance, and lose little by being ranked
_LEAST_EFFECTIVE = 2.5  # columns: with fewer, one of a large unit would rule the rest
_SAMPLE, _NEIGHBORS = 800, 10
_STRONG, _CHANCE = 0.6, 3.0  # a rank correlation, and in standard errors


def share_a_unit(X: Floats) -> bool:
    """Whether numeric columns look like pixels, an embedding or a transform's coefficients."""
    spans = np.ptp(X, axis=0)
    varies = spans > 1e-9 * spans.max()
    if varies.sum() < _FEWEST:
        return False
    lows, spans = X.min(axis=0)[varies], spans[varies]
    narrow, usual, broad = np.quantile(spans, [0.05, 0.5, 0.95])
    # Pixels share a floor, though some hardly leave it. An embedding's columns have like ranges.
    alike = np.mean(lows == np.median(lows)) > 0.6 or broad <= 2.5 * narrow
    if len(spans) >= _WIDE and alike and spans.max() <= 3 * usual:
        return True
    variances = X.var(axis=0)[varies] / spans.max() ** 2
    if (
        variances.sum() ** 2 < _LEAST_EFFECTIVE * (variances @ variances)
        or len(X) <= 3 * _NEIGHBORS
    ):
        return False
    # With one unit, the narrow columns are mostly noise. With many, spread says nothing of that.
    roughness = _roughness(X, varies)
    agreement = (
        -spearmanr(roughness, variances).statistic if np.ptp(variances) and np.ptp(roughness) else 0
    )
    return bool(agreement > max(_STRONG, _CHANCE / np.sqrt(len(spans))))


def _roughness(X: Floats, kept: Mask) -> Floats:
    """Return how much each column differs among neighbours that all columns choose equally."""
    order = np.argsort(X @ np.random.default_rng(0).random(X.shape[1]), kind="stable")
    ranks = rankdata(X[order[:: 1 + len(X) // _SAMPLE]][:, kept], axis=0)
    ranks -= ranks.mean(axis=0)
    squares = np.square(ranks).sum(axis=1) - 2 * ranks @ ranks.T
    near = np.argpartition(squares, _NEIGHBORS, axis=1)[:, : _NEIGHBORS + 1]
    gaps = sum(np.square(ranks - ranks[others]).sum(axis=0) for others in near.T)
    return np.asarray(gaps / (ranks.var(axis=0) + 1))

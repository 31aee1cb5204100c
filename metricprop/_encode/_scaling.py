"""Chooses what stands in for missing values, and how features are scaled."""

from typing import Any

import numpy as np
from scipy.stats import rankdata, spearmanr

from metricprop._encode._columns import Group
from metricprop._runtime.arrays import Floats, Mask

_KNOTS = 257  # a rank is then right to within 1/256
_VECTOR_VARIANCE = 1 / 3  # in all, as much as four even columns have
NOISE = 64 * np.finfo(np.float64).eps
"""The share of a number that a few dozen operations, or a spreadsheet's 15 digits, may be off."""

_SINGLE_NOISE = 4 * np.finfo(np.float32).eps
_REMAINDER, _GRAIN = 1e-12, 2.0**-64
_FEWEST, _WIDE = 8, 32  # columns: fewer can pass by chance, and lose little by being ranked
_LEAST_EFFECTIVE = 2.5  # columns: with fewer, one of a large unit would rule the rest
_SAMPLE, _NEIGHBORS = 800, 10
_STRONG, _CHANCE = 0.6, 3.0  # a rank correlation, and in standard errors


def filled(raw: Floats, fill: Floats) -> Floats:
    """Return features without gaps."""
    return np.where(gaps, fill, raw) if (gaps := np.isnan(raw)).any() else raw


def stand_ins(raw: Floats, groups: list[Group], *, modes: bool) -> Floats:
    """Return each number's mean. A category's is its mode, or else none of its values."""
    given = ~np.isnan(raw)
    means = raw.sum(axis=0, where=given) / np.maximum(1, given.sum(axis=0))
    # A constant column must stay constant, however its mean was rounded.
    means = np.nan_to_num(np.clip(means, np.fmin.reduce(raw), np.fmax.reduce(raw)))
    for group, own in _spans(groups):
        if group.form == "category":
            means[own] = modes * (np.arange(len(group.names)) == means[own].argmax())
    return np.asarray(means)


def scales(
    raw: Floats, fill: Floats, groups: list[Group], mode: str, fixed: Mask
) -> dict[str, Any]:
    """Return an `Encoder`'s scaling. The `fixed` features have their sizes already."""
    forms = np.repeat([group.form for group in groups], [len(group.names) for group in groups])
    whole, plain = filled(raw, fill), (forms == "number") & ~fixed
    low, span = whole.min(axis=0), np.ptp(whole, axis=0)
    factor, knots, ranks = 1 / np.where(span > 1e-100, span, np.inf), *np.empty((2, 0, 0))
    if mode == "auto":
        numeric = plain.any() and np.isin(forms, ["number", "mark"]).all()
        mode = "shared" if numeric and share_a_unit(whole[:, plain]) else "rank"
    if mode == "shared":
        factor[plain] = 1 / max(span[plain].max(initial=0), 1e-100)
    if mode == "rank":
        knots, ranks = _quantiles(raw, fill)
        factor[plain], ranks = factor[plain] / 2, ranks * plain[:, None] / 2
    for group, own in _spans(groups):
        if group.form == "vector":
            spread = np.sqrt(whole[:, own].var(axis=0).sum() / _VECTOR_VARIANCE)
            factor[own] = 1 / spread if spread > 1e-100 else 0.0
        elif group.form == "category" and not fill[own].any():
            low[own], factor[own] = 0.0, 1.0  # so that a gap is all zeros
    factor[fixed] = 1.0
    shared = mode == "shared"
    return {"low": low, "factor": factor, "knots": knots, "ranks": ranks, "shared": shared}


def _spans(groups: list[Group]) -> list[tuple[Group, slice]]:
    ends = np.cumsum([len(group.names) for group in groups])
    pairs = zip(groups, ends, strict=True)
    return [(g, slice(end - len(g.names), end)) for g, end in pairs if g.form != "number"]


def _quantiles(raw: Floats, fill: Floats) -> tuple[Floats, Floats]:
    """Return evenly ranked values of each feature, and their mid-ranks stretched to [0, 1]."""
    ordered, size = raw.T.copy(), min(len(raw), _KNOTS)
    ordered.sort()  # the gaps come last
    counts = (~np.isnan(ordered)).sum(axis=1)
    ordered[counts == 0, 0] = fill[counts == 0]
    places = (np.linspace(0, 1, size) * np.maximum(counts - 1, 0)[:, None]).round().astype(int)
    knots = np.take_along_axis(ordered, places, axis=1)
    ranks = np.array(
        [
            values.searchsorted(own - slack, "left") + values.searchsorted(own + slack, "right")
            for values, own, slack in zip(ordered, knots, NOISE * np.abs(knots), strict=True)
        ]
    )
    ranks -= ranks[:, :1]
    return knots, ranks / np.maximum(ranks[:, -1:], 1)


def without_rounding_noise(raw: Floats) -> Floats:
    """Return features in which such columns are constant. Gaps stay."""
    low, high = np.fmin.reduce(raw), np.fmax.reduce(raw)
    size, noisy = np.maximum(-low, high), np.zeros(raw.shape[1], bool)
    narrow = (high - low <= _SINGLE_NOISE * size) | (size < _REMAINDER)
    for f in np.flatnonzero((low < high) & narrow):
        values = raw[~np.isnan(raw[:, f]), f]
        if size[f] < _REMAINDER:  # what is left of a difference of equals has only a few bits
            noisy[f] = not (values % _GRAIN).any()
        elif high[f] - low[f] < 1:  # whole numbers are exact
            single = (values.astype(np.float32) == values).all()
            noisy[f] = single or high[f] - low[f] <= NOISE * size[f]
    return np.where(noisy & ~np.isnan(raw), low, raw) if noisy.any() else raw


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
    few = variances.sum() ** 2 < _LEAST_EFFECTIVE * (variances @ variances)
    if few or len(X) <= 3 * _NEIGHBORS:
        return False
    # With one unit, the narrow columns are mostly noise. With many, spread says nothing of that.
    roughness = _roughness(X, varies)
    ranked = np.ptp(variances) and np.ptp(roughness)
    agreement = -spearmanr(roughness, variances).statistic if ranked else 0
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

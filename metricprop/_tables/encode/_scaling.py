"""Chooses what stands in for gaps, and how features are scaled."""

from typing import Any

import numpy as np

from metricprop._runtime.arrays import Floats, Mask
from metricprop._tables.encode._columns import Group
from metricprop._tables.encode._rounding import NOISE
from metricprop._tables.encode._units import share_a_unit

_KNOTS = 257  # a rank is then right to within 1/256
_VECTOR_VARIANCE = 1 / 3  # in all, as much as four even columns have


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
    return {
        "low": low,
        "factor": factor,
        "knots": knots,
        "ranks": ranks,
        "shared": mode == "shared",
    }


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

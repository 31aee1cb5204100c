"""Cuts a table into regions in which different columns matter, by rules on its own columns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeRegressor

from metricprop._encode import Column, Encoder, text_of
from metricprop._estimator import Model, fitted, fitted_features
from metricprop._runtime.arrays import Floats, Ints
from metricprop._runtime.errors import InputError

_MOST_REGIONS, _LEAST_SHARE, _MOST_ROWS, _NAMED = 6, 0.05, 5_000, 4
_LEAST_GAIN = 0.04  # of the variance of the columns' shares
_LEAST_DIFFERENCE, _ERRORS = 0.05, 2.5  # the share that moves between two regions, and in its noise

Bounds = dict[int, tuple[str | None, str | None]]


class _Cut(NamedTuple):
    """Some rows' values in what a rule can speak of, and the name of a place between two."""

    values: Floats
    name: str
    kind: Literal["gap", "category", "range"]
    name_between: Callable[[float, float], str]
    categories: tuple[object, ...] = ()


@dataclass(frozen=True, kw_only=True, eq=False)
class Region:
    """The rows that meet some conditions, by position, and each column's mean share in them."""

    rows: Ints
    conditions: list[str]
    shares: "pd.Series[float]"


def regions(model: Model, X: Any = None) -> pd.DataFrame:
    """Return a row for each region: its `rule`, its `size` as a share, and its main `columns`.

    `shares` has those columns' mean shares in `explain`. Regions differ by more than other labels
    would make them, which takes eight fits to find. X is the fitted table, whose values the rules
    then cut at exactly.

    Examples:
        >>> X = np.random.default_rng(0).random((100, 2))
        >>> mp.labelling.regions(mp.MetricPropagation().fit(X, X[:, 1] > 0.5))["columns"][0][0]
        'x1'
    """
    encoder, result = fitted(model)
    rows = np.sort(np.random.default_rng(0).permutation(len(result.y))[:_MOST_ROWS])
    raw = encoder.unscale(fitted_features(encoder, result)[rows]) if X is None else encoder.read(X)
    if X is not None and len(raw) != len(result.y):
        raise InputError(f"X must be the fitted table, of {len(result.y):,} rows.")
    return pd.DataFrame(
        {
            "rule": " and ".join(region.conditions) or "all rows",
            "size": len(region.rows) / len(rows),
            "columns": region.shares.index[:_NAMED].tolist(),
            "shares": region.shares.head(_NAMED).tolist(),
        }
        for region in find_regions(model, rows, raw if X is None else raw[rows])
    )


def find_regions(model: Model, rows: Ints, raw: Floats) -> list[Region]:
    """Return the leaves of a small tree that predicts `explain` from some rows' raw features.

    A cut stays only if fits on separate halves of the labels bear it out.
    """
    targets, cuts = model.explain().iloc[rows], list(_cuts(fitted(model)[0], raw))
    raw = np.column_stack([np.zeros(len(rows))] * (not cuts) + [cut.values for cut in cuts])
    # Ranks, since the tree's short floats would merge dates.
    ranks = pd.DataFrame(raw).rank(method="dense").to_numpy()
    learner = DecisionTreeRegressor(
        max_leaf_nodes=_MOST_REGIONS,
        min_samples_leaf=_LEAST_SHARE,
        min_impurity_decrease=_LEAST_GAIN * targets.var(ddof=0).mean() + 1e-12,
        random_state=0,
    )
    tree = learner.fit(ranks, targets).tree_

    @cache
    def halves() -> Floats:
        return model._explained_by_halves(None)[:, :, rows]  # noqa: SLF001

    def is_real(left: Ints, right: Ints) -> bool:
        gap = targets.iloc[left].mean().to_numpy() - targets.iloc[right].mean().to_numpy()
        large = bool(np.abs(gap).sum() / 2 >= _LEAST_DIFFERENCE)
        if not large or fitted(model)[1].y.max() < 0:
            return large
        gaps = halves()[:, :, left].mean(axis=2) - halves()[:, :, right].mean(axis=2)
        along = gaps @ np.where(gaps.mean(axis=(0, 1)) * gap > 0, gaps.mean(axis=(0, 1)), 0)
        borne_out = np.abs(gaps.mean(axis=(0, 1))).sum() / 2 >= _LEAST_DIFFERENCE
        error = np.sqrt(np.mean(np.diff(along) ** 2)) / 2
        return bool(borne_out and along.mean() > _ERRORS * error)

    def leaves(node: int, inside: Ints, bounds: Bounds) -> list[Region]:
        means = targets.iloc[inside].mean().sort_values(ascending=False)
        whole = [Region(rows=rows[inside], conditions=_in_words(bounds, cuts), shares=means)]
        if (feature := tree.feature[node]) < 0:
            return whole
        past, own = ranks[inside, feature] > tree.threshold[node], raw[inside, feature]
        cut = cuts[feature].name_between(own[~past].max(), own[past].min())
        # A later bound on the same side is tighter, and replaces the earlier one.
        low, high = bounds.get(feature, (None, None))
        parts = [
            *leaves(tree.children_left[node], inside[~past], bounds | {feature: (low, cut)}),
            *leaves(tree.children_right[node], inside[past], bounds | {feature: (cut, high)}),
        ]
        return parts if len(parts) > 2 or is_real(inside[~past], inside[past]) else whole

    return leaves(0, np.arange(len(rows)), {})


def _in_words(bounds: Bounds, cuts: list[_Cut]) -> list[str]:
    """Return one condition for each column, or each part of a date."""
    found: dict[str, str] = {}
    ruled_out: dict[str, list[str]] = {}
    for feature, (low, high) in bounds.items():
        name, kind, categories = cuts[feature].name, cuts[feature].kind, cuts[feature].categories
        if kind == "gap":
            found[f"{name} is"] = f"{name} is {'missing' if high is None else 'given'}"
        elif kind == "category" and high is None:
            found[name], ruled_out[name] = f"{name} = {low}", [*map(str, categories)]
        elif kind == "category" and len(ruled_out.setdefault(name, [])) < len(categories):
            ruled_out[name].append(str(high))
            left = [str(each) for each in categories if str(each) not in ruled_out[name]]
            fewer = len(left) <= len(ruled_out[name])
            words = (
                f"= {' or '.join(left)}" if fewer and left else f"≠ {', '.join(ruled_out[name])}"
            )
            found[name] = f"{name} {words}"
        elif kind != "category":
            start = "" if low is None else f"{low} < "
            found[name] = f"{name} > {low}" if high is None else f"{start}{name} ≤ {high}"
    return list(found.values())


def _cuts(encoder: Encoder, raw: Floats) -> Iterator[_Cut]:
    """Yield what a rule can speak of."""

    def always(text: object) -> Callable[[float, float], str]:
        return lambda *_: str(text)

    raw = encoder.without_gaps(raw)
    for source, column in enumerate(encoder.columns):
        own, name = raw[:, encoder.sources == source], column.name
        if column.marks_gaps:
            yield _Cut(own[:, -1], name, "gap", always(""))
            own = own[:, :-1]
        if column.kind == "category":
            points = column.points(np.arange(len(column.categories)))
            known = (*column.categories, *["missing"] * column.marks_gaps)
            for category, point in zip(column.categories, points, strict=True):
                members = np.isclose(own, point, atol=1e-6).all(axis=1)
                if members.mean() >= _LEAST_SHARE:
                    yield _Cut(1.0 * members, name, "category", always(category), known)
        elif column.kind in ("number", "date", "ordered"):
            for values, part in zip(own.T, (None, *column.clock), strict=False):
                words = f"the {part} of {name}" if part else name
                yield _Cut(values, words, "range", partial(_between, column, part))


def _between(column: Column, part: str | None, below: float, above: float) -> str:
    """Return the shortest number or time that lies between the two sides of a cut."""
    if column.kind == "ordered":
        return str(column.categories[int(below + 1e-6)])
    below, above = np.add([below, above], -1e-3 * (above - below))  # allows for rounding
    cuts = (float(f"{(below + above) / 2:.{digits}g}") for digits in range(1, 18))
    cut = next((cut for cut in cuts if below <= cut < above), below)
    is_date = column.kind == "date" and not part
    return text_of(pd.Timestamp(round(cut), unit="s") if is_date else cut)

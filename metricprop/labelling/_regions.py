"""Cuts a table into regions in which different columns matter, by rules on its own columns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import splu
from sklearn.tree import DecisionTreeRegressor

from metricprop._estimator import Model, fitted
from metricprop._runtime.arrays import Floats, Ints
from metricprop._runtime.errors import InputError
from metricprop._tables.encode import Column, Encoder
from metricprop._tables.read import text_of

_MOST_REGIONS, _LEAST_SHARE, _MOST_ROWS, _NAMED = 6, 0.05, 5_000, 4
_LEAST_GAIN = 0.04  # of the variance of the columns' shares


@dataclass(frozen=True, kw_only=True, eq=False)
class Region:
    """The rows that meet some conditions, by position, and each column's mean share in them."""

    rows: Ints
    conditions: list[str]
    shares: "pd.Series[float]"


def regions(model: Model, X: Any = None) -> pd.DataFrame:
    """Return a row for each region: its `rule`, its `size` as a share, and its main `columns`.

    `shares` has those columns' mean shares in `explain`. X is the fitted table, and is needed
    only if the basis keeps less than all of its columns.

    Examples:
        >>> X = np.random.default_rng(0).random((100, 2))
        >>> mp.labelling.regions(mp.MetricPropagation().fit(X, X[:, 1] > 0.5))["columns"][0][0]
        'x1'
    """
    encoder, result = fitted(model)
    rows = np.sort(np.random.default_rng(0).permutation(len(result.y))[:_MOST_ROWS])
    raw = _fitted_values(model, rows) if X is None else encoder.read(X)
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
    """Return the leaves of a small tree that predicts `explain` from some rows' raw features."""
    targets, cuts = model.explain().iloc[rows], list(_cuts(fitted(model)[0], raw))
    raw = np.column_stack([np.zeros(len(rows))] * (not cuts) + [values for values, _ in cuts])
    # Ranks, since the tree's short floats would merge dates.
    ranks = pd.DataFrame(raw).rank(method="dense").to_numpy()
    learner = DecisionTreeRegressor(
        max_leaf_nodes=_MOST_REGIONS,
        min_samples_leaf=_LEAST_SHARE,
        min_impurity_decrease=_LEAST_GAIN * targets.var(ddof=0).mean() + 1e-12,
        random_state=0,
    )
    tree = learner.fit(ranks, targets).tree_

    def leaves(node: int, inside: Ints, conditions: dict[tuple[int, str], str]) -> list[Region]:
        if (feature := tree.feature[node]) < 0:
            means = targets.iloc[inside].mean().sort_values(ascending=False)
            return [Region(rows=rows[inside], conditions=list(conditions.values()), shares=means)]
        past = ranks[inside, feature] - tree.threshold[node]
        own = raw[inside, feature]
        low, high = cuts[feature][1](own[past <= 0].max(), own[past > 0].min())
        # A later bound on the same side is tighter, and replaces the earlier one.
        left, right = conditions | {(feature, "low"): low}, conditions | {(feature, "high"): high}
        return [
            *leaves(tree.children_left[node], inside[past <= 0], left),
            *leaves(tree.children_right[node], inside[past > 0], right),
        ]

    return leaves(0, np.arange(len(rows)), {})


def _fitted_values(model: Model, rows: Ints) -> Floats:
    """Undo the basis and the scaling. A row of ones shows whether that can be done."""
    encoder, result = fitted(model)
    varying = encoder.variances > 0
    basis = sparse.csr_array(result.projection.matrix)[varying]
    points = np.vstack([result.field.points[rows] - result.projection.offset, basis.sum(axis=0)])
    square = basis @ basis.T
    square += sparse.diags_array(1e-13 * square.diagonal() + 1e-300)
    features = np.zeros((len(points), len(varying)))
    features[:, varying] = splu(square.tocsc()).solve(basis @ points.T).T
    if not np.allclose(features[-1, varying], 1):
        raise InputError(
            "The model's basis has lost some of the columns. Pass the fitted table as X."
        )
    return encoder.unscale(features[:-1].round(9))


def _cuts(encoder: Encoder, raw: Floats) -> Iterator[tuple[Floats, Callable[..., list[str]]]]:
    """Yield what a rule can speak of, each with the words for the two sides of a cut in it."""

    def either(*sides: str) -> Callable[..., list[str]]:
        return lambda *_: list(sides)

    raw = np.where(np.isnan(raw), encoder.fill, raw) if len(encoder.fill) else raw
    for source, column in enumerate(encoder.columns):
        own, name = raw[:, encoder.sources == source], column.name
        if column.marks_gaps:
            yield own[:, -1], either(f"{name} is given", f"{name} is missing")
            own = own[:, :-1]
        if column.kind == "category":
            points = column.points(np.arange(len(column.categories)))
            for category, point in zip(column.categories, points, strict=True):
                if (
                    members := np.isclose(own, point, atol=1e-6).all(axis=1)
                ).mean() >= _LEAST_SHARE:
                    yield 1.0 * members, either(f"{name} ≠ {category}", f"{name} = {category}")
        elif column.kind in ("number", "date", "ordered"):
            for values, part in zip(own.T, (None, *column.clock), strict=True):
                yield values, partial(_sides, column, part)


def _sides(column: Column, part: str | None, below: float, above: float) -> list[str]:
    """Put a cut into words, by the shortest number or time that lies between its two sides."""
    if column.kind == "ordered":
        return [f"{column.name} {sign} {column.categories[int(below + 1e-6)]}" for sign in "≤>"]
    below, above = np.add([below, above], -1e-3 * (above - below))  # allows for rounding
    cuts = (float(f"{(below + above) / 2:.{digits}g}") for digits in range(1, 18))
    cut = next((cut for cut in cuts if below <= cut < above), below)
    value = pd.Timestamp(round(cut), unit="s") if column.kind == "date" and not part else cut
    name = f"the {part} of {column.name}" if part else column.name
    return [f"{name} {sign} {text_of(value)}" for sign in "≤>"]

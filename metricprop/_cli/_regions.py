"""Cuts a table into regions in which different columns matter, by rules on its own columns."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeRegressor

from metricprop._cli._training import Training
from metricprop._preprocess import Encoder
from metricprop._typing import Floats, Ints

_MOST_REGIONS, _LEAST_SHARE = 6, 0.05
_LEAST_GAIN = 0.04  # of the variance of the columns' shares


@dataclass(frozen=True, kw_only=True, eq=False)
class Region:
    """The rows that meet some conditions, by position, and each column's mean share in them."""

    rows: Ints
    conditions: list[str]
    shares: "pd.Series[float]"


def regions(shares: pd.DataFrame, data: Training, encoder: Encoder, rows: Ints) -> list[Region]:
    """Return the leaves of a small tree that predicts what `explain` says of some rows."""
    # Ranks, since the tree's short floats would merge dates.
    ranks = pd.DataFrame(encoder.read(data.X.iloc[rows])).rank(method="dense").to_numpy()
    targets = shares.iloc[rows]
    model = DecisionTreeRegressor(
        max_leaf_nodes=_MOST_REGIONS,
        min_samples_leaf=_LEAST_SHARE,
        min_impurity_decrease=_LEAST_GAIN * targets.var(ddof=0).mean() + 1e-12,
        random_state=0,
    )
    tree = model.fit(ranks, targets).tree_

    def leaves(node: int, inside: Ints, conditions: dict[tuple[int, str], str]) -> list[Region]:
        if (feature := tree.feature[node]) < 0:
            means = targets.iloc[inside].mean().sort_values(ascending=False)
            return [Region(rows=rows[inside], conditions=list(conditions.values()), shares=means)]
        past = ranks[inside, feature] - tree.threshold[node]
        low, high = _sides(data, encoder, feature, rows[inside], past)
        # A later bound on the same side is tighter, and replaces the earlier one.
        left, right = conditions | {(feature, "low"): low}, conditions | {(feature, "high"): high}
        return [
            *leaves(tree.children_left[node], inside[past <= 0], left),
            *leaves(tree.children_right[node], inside[past > 0], right),
        ]

    return leaves(0, np.arange(len(rows)), {})


def _sides(data: Training, encoder: Encoder, feature: int, rows: Ints, past: Floats) -> list[str]:
    """Put a cut into words, by the nearest cell that is no gap. `past` is each row's distance."""
    column = encoder.columns[source := encoder.sources[feature]]
    if column.categories:
        category = column.categories[feature - np.searchsorted(encoder.sources, source)]
        return [f"{column.name} {sign} {category}" for sign in "≠="]
    edge = np.where(data.X[column.name].iloc[rows].isna(), np.inf, np.abs(past)).argmin()
    value = data.text(rows[edge], column.name)
    return [f"{column.name} {sign} {value}" for sign in ("≤>" if past[edge] <= 0 else "<≥")]

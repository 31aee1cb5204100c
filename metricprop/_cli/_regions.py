"""Cuts a table into regions in which different columns matter, by rules on its own columns."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeRegressor

from metricprop._cli._training import Training
from metricprop._preprocess import Encoder
from metricprop._typing import Ints

_MOST_REGIONS, _LEAST_SHARE = 6, 0.05
_LEAST_GAIN = 0.02  # of the variance of the columns' shares


@dataclass(frozen=True, kw_only=True, eq=False)
class Region:
    """The rows that meet some conditions, by position, and each column's mean share in them."""

    rows: Ints
    conditions: list[str]
    shares: "pd.Series[float]"


def regions(shares: pd.DataFrame, data: Training, encoder: Encoder, rows: Ints) -> list[Region]:
    """Return the leaves of a small tree that predicts what `explain` says of some rows."""
    X, targets = encoder.read(data.X.iloc[rows]), shares.iloc[rows]
    ranks = pd.DataFrame(X).rank(method="dense").to_numpy()  # the tree's floats would merge dates
    tree = (
        DecisionTreeRegressor(
            max_leaf_nodes=_MOST_REGIONS,
            min_samples_leaf=_LEAST_SHARE,
            min_impurity_decrease=_LEAST_GAIN * targets.var(ddof=0).mean() + 1e-12,
            random_state=0,
        )
        .fit(ranks, targets)
        .tree_
    )
    categories = [
        name for column in encoder.columns for name in column.categories or [None] * column.width
    ]

    def leaves(node: int, inside: Ints, conditions: list[str]) -> list[Region]:
        if (feature := tree.feature[node]) < 0:
            means = targets.iloc[inside].mean().sort_values(ascending=False)
            return [Region(rows=rows[inside], conditions=conditions, shares=means)]
        low, name = (
            ranks[inside, feature] <= tree.threshold[node],
            encoder.columns[encoder.sources[feature]].name,
        )
        if (category := categories[feature]) is None:
            # A gap was filled with the mean, and has no text to quote.
            known = inside[data.X[name].iloc[rows[inside]].notna()]
            edge = known[np.abs(ranks[known, feature] - tree.threshold[node] + 0.25).argmin()]
            signs = ("≤", ">") if ranks[edge, feature] <= tree.threshold[node] else ("<", "≥")
            below, above = (f"{name} {sign} {data.text(rows[edge], name)}" for sign in signs)
        else:
            below, above = f"{name} ≠ {category}", f"{name} = {category}"
        return [
            *leaves(tree.children_left[node], inside[low], [*conditions, below]),
            *leaves(tree.children_right[node], inside[~low], [*conditions, above]),
        ]

    return leaves(0, np.arange(len(rows)), [])

"""Chooses the pairs of rows that losses constrain."""

import numpy as np

from metricprop._methods.convex.margin.problem import MarginProblem
from metricprop._methods.convex.rows import Rows
from metricprop._methods.geometry.ties import line_up, neighbors
from metricprop.interfaces import Capabilities, Data, Floats, Ints

MARGIN_LOSS = Capabilities(
    uses={"labels", "pairs", "triplets", "weights", "penalty", "regularizer"},
    gives={MarginProblem},
)


def nearest_alike(data: Data, k: int) -> Ints:
    """Return each row's `k` nearest others of its class, padded with -1."""
    found = np.full((len(data.X), min(k, len(data.X))), -1)
    for label in np.unique(data.y[data.labeled]):
        members = np.flatnonzero(data.y == label)
        nearest, _ = neighbors(data.X[members], k, data.backend)
        found[members, : nearest.shape[1]] = members[nearest]
    return found


def nearest_unlike(data: Data, k: int) -> Ints:
    """Return each row's `k` nearest labelled rows of other classes, padded with -1."""
    found, labeled = np.full((len(data.X), min(k, len(data.X))), -1), data.labeled
    if len(labeled):
        X, y = data.X[labeled], data.y[labeled]
        rows = labeled[line_up(X, k, y)]
        index = data.backend.index(data.X[rows], groups=data.y[rows])
        nearest, _ = index.nearest(X, found.shape[1], exclude=y)
        found[labeled] = np.where(nearest < 0, -1, rows[nearest])
    return found


def given_constraints(
    data: Data, margins: Floats, thresholds: Floats, *, consistent: bool = False
) -> list[Rows]:
    """Return the constraints for the user's own pairs, which both ends own, and triplets."""
    groups = []
    if data.pairs is not None:
        for sign in (1, -1):
            chosen = data.pairs[:, 2] == sign
            i, j = data.pairs[chosen, :2].T.ravel(), data.pairs[chosen, 1::-1].T.ravel()
            weight = 1.0 if data.pair_weight is None else np.tile(data.pair_weight[chosen], 2)
            limits = {"margin": margins[i], "threshold": thresholds[i]}
            groups.append(Rows.pairs(i, j, alike=sign > 0, weight=weight, **limits))
    if data.triplets is not None:
        weight = 1.0 if data.triplet_weight is None else data.triplet_weight
        groups.append(Rows.triplets(data.triplets, consistent=consistent, weight=weight))
    return groups

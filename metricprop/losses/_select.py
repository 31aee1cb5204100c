"""Chooses the pairs of rows that losses constrain."""

import numpy as np

from metricprop._ties import line_up, neighbors
from metricprop.interfaces import Capabilities, Data, Ints
from metricprop.problems import Rows

MARGIN_LOSS = Capabilities(
    uses={"labels", "pairs", "triplets", "penalty", "regularizer"}, gives={"margin problem"}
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


def given_constraints(data: Data, *, margin: float, consistent: bool = False) -> list[Rows]:
    """Return the constraints for the user's own pairs, which both ends own, and triplets."""
    groups = []
    if data.pairs is not None:
        for sign in (1, -1):
            i, j, _ = data.pairs[data.pairs[:, 2] == sign].T
            groups.append(Rows.pairs(np.r_[i, j], np.r_[j, i], alike=sign > 0, margin=margin))
    if data.triplets is not None:
        groups.append(Rows.triplets(data.triplets, consistent=consistent))
    return groups

"""Frome's losses."""

from typing import Literal, final

import numpy as np

from metricprop._methods.convex.losses.select import (
    MARGIN_LOSS,
    given_constraints,
    nearest_alike,
    nearest_unlike,
)
from metricprop._methods.convex.margin.problem import MarginProblem
from metricprop._methods.convex.rows import Rows
from metricprop._methods.geometry.ties import line_up
from metricprop._runtime.arrays import Floats, Ints
from metricprop._runtime.checks import check_choice, check_count, check_number
from metricprop._runtime.errors import InputError
from metricprop.interfaces import Coupling, Data, Loss, Penalty

_MAX_TRIPLETS = 20_000_000  # about a gigabyte of positions
_PAIR_MARGIN = 0.5  # alike and unlike pairs then differ by 1, as in a triplet


@final
class TripletLoss(Loss):
    """Keeps a row of the same class nearer than a row of another class.

    This is the loss of Frome's methods, FSM and FSSM. Each triplet has an anchor i, a classmate j
    and a row k of another class.

    Formula:
        z = 1 + D_i(x_j) - D_i(x_k)
        z = 1 + D_j(x_i) - D_k(x_i)  if consistent

    Attributes:
        penalty: The price of a violation.
        lam: The weight of the penalties against the regulariser.
        consistent: Whether the two distances are measured by the near and far rows' metrics
            (FSSM) instead of the anchor's (FSM).
        selection: `"per-feature"` combines each anchor's nearest rows on every single feature, as
            the ISD paper does; `"nearest"` combines its nearest alike and unlike rows.
        n_neighbors: How many are found by each of those searches.
    """

    penalty: Penalty | str = "hinge"
    lam: float = 1.0
    consistent: bool = False
    selection: Literal["per-feature", "nearest"] = "per-feature"
    n_neighbors: int = 5
    capabilities = MARGIN_LOSS

    def validate(self) -> None:
        check_number(self, "lam", positive=True)
        check_choice(self, "consistent", False, True)
        check_choice(self, "selection", "per-feature", "nearest")
        check_count(self, "n_neighbors")

    def problem(self, data: Data, coupling: Coupling) -> MarginProblem:
        ones = np.ones(len(data.X))
        constraints = Rows.join(
            Rows.triplets(self._triplets(data), consistent=self.consistent),
            *given_constraints(data, _PAIR_MARGIN * ones, ones, consistent=self.consistent),
        )
        penalty = self.part("penalty")
        return MarginProblem(
            data=data, coupling=coupling, rows=constraints, penalty=penalty, lam=float(self.lam)
        )

    def _triplets(self, data: Data) -> Ints:
        k, y = self.n_neighbors, data.y
        if self.selection == "nearest":
            found = np.hstack([nearest_alike(data, k), nearest_unlike(data, k)])
            candidates = [row[row >= 0] for row in found[data.labeled]]
        else:
            rows = data.labeled[line_up(data.X[data.labeled], k + 1, y[data.labeled])]
            candidates = [
                _nearest_on_each_feature(data.X, anchor, rows[rows != anchor], k)
                for anchor in data.labeled
            ]
        sides = [
            ([anchor], rows[y[rows] == y[anchor]], rows[y[rows] != y[anchor]])
            for anchor, rows in zip(data.labeled, candidates, strict=True)
        ]
        if (count := sum(len(near) * len(far) for _, near, far in sides)) > _MAX_TRIPLETS:
            raise InputError(
                f"The loss 'triplet' would need {count:,} triplets, past its limit of "
                f"{_MAX_TRIPLETS:,}. Set loss__selection='nearest' or lower loss__n_neighbors."
            )
        grids = (np.stack(np.meshgrid(*side), axis=-1).reshape(-1, 3) for side in sides)
        return np.asarray(np.concatenate([np.empty((0, 3), np.intp), *grids]))


def _nearest_on_each_feature(X: Floats, anchor: int, others: Ints, k: int) -> Ints:
    if len(others) <= k:
        return others
    # Rounded, so that values which differ from the anchor's by the same step do tie.
    gaps = np.abs(X[others] - X[anchor]).astype(np.float32)
    by_distance = np.argsort(np.square(gaps, dtype=float).sum(axis=1), kind="stable")
    gaps = gaps[by_distance]
    limit = np.partition(gaps, k - 1, axis=0)[k - 1]
    nearer, tied = gaps < limit, gaps == limit
    chosen = nearer | (tied & (np.cumsum(tied, axis=0) <= k - nearer.sum(axis=0)))
    return np.asarray(np.sort(others[by_distance[chosen.any(axis=1)]]))

"""The losses that pose a margin problem: ISD's pairs, Frome's triplets, and their relatives."""

from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np

from metricprop._methods.calibration import doubts
from metricprop._methods.convex.margin.problem import MarginProblem
from metricprop._methods.convex.rows import Rows
from metricprop._methods.geometry.ties import line_up, neighbors
from metricprop._plugins.registry import create
from metricprop._runtime.checks import Count, Flag, Numbers, Positive, check_weights
from metricprop._runtime.errors import InputError
from metricprop.interfaces import Capabilities, Coupling, Data, Floats, Ints, Loss, Penalty

MARGIN_LOSS = Capabilities(
    uses={"labels", "pairs", "triplets", "weights", "penalty", "regularizer"},
    gives={MarginProblem},
)
_MAX_TRIPLETS = 20_000_000  # about a gigabyte of positions
_PAIR_MARGIN = 0.5  # alike and unlike pairs then differ by 1, as in a triplet
_MOST_STRETCH = 9.0  # of a squared distance, so that one wild target cannot rule its neighbours
_NEAR = 0.5  # a squared distance within which a difference of targets is mostly noise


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


class NoLoss(Loss):
    """Has no constraints, so that every row's metric is the graph's prior.

    Use it as a baseline, or to fit without labels.

    Formula:
        w_i = prior
    """

    capabilities = Capabilities(uses={"regularizer"}, gives={MarginProblem})

    def has_constraints(self, data: Data) -> bool:
        return False

    def problem(self, data: Data, coupling: Coupling) -> MarginProblem:
        penalty = create("penalty", "hinge")
        rows = Rows.join()
        return MarginProblem(data=data, coupling=coupling, rows=rows, penalty=penalty, lam=1.0)


class PairConstraints(Loss):
    """What the losses on pairs of rows share.

    Attributes:
        penalty: The price of a violation.
        lam: The weight of the penalties against the regulariser.
        margin: How far inside or outside the threshold the squared distances should be. It is one
            number, or one for each row.
        threshold: The squared distance that parts a row's class from the others. It is one number,
            or one for each row.
        n_same: How many rows of its own class each row keeps near.
        free_margin: Whether each row also learns a margin of its own, as in ISD-L2.
    """

    penalty: Penalty | str = "hinge"
    lam: Positive = 1.0
    margin: Numbers = 0.25
    threshold: Numbers = 1.0
    n_same: Count = 10
    free_margin: Flag = False
    per_row: ClassVar = {"margin": 1, "threshold": 1}
    capabilities = MARGIN_LOSS

    def problem(self, data: Data, coupling: Coupling) -> MarginProblem:
        alike = nearest_alike(data, self.n_same)
        owners, rank = np.nonzero(alike >= 0)
        margins = check_weights("loss__margin", self.margin, len(data.X))
        thresholds = check_weights("loss__threshold", self.threshold, len(data.X))
        limits = {"margin": margins[owners], "threshold": thresholds[owners]}
        near = Rows.pairs(owners, alike[owners, rank], alike=True, **limits)
        constraints = Rows.join(near, *given_constraints(data, margins, thresholds))
        separations = thresholds + margins
        return MarginProblem(
            data=data,
            coupling=coupling,
            rows=constraints,
            penalty=self.part("penalty"),
            lam=float(self.lam),
            separation=separations if np.ptp(separations) else float(separations[0]),
            # Without a partner, nothing would stop a row's margin from growing.
            free=alike[:, 0] >= 0 if self.free_margin else None,
        )


class PairLoss(PairConstraints):
    """Keeps a row's nearest classmates within a threshold, and all other classes beyond it.

    This is the ISD paper's loss. Only labelled rows have constraints; the graph carries their
    metrics to the other rows.

    Formula:
        z = D_i(x_j) - threshold + margin  for the n_same nearest j of i's class
        z = threshold + margin - D_i(x_j)  for every labelled j of another class
    """


class SelfTrainingLoss(PairConstraints):
    """The loss `pair` for every row, where an unlabelled row takes its guessed label.

    Since many labels are only guesses, its margin is wider and its `lam` lower than those of
    `pair`. A given label that is probably wrong is left out.

    Formula:
        z = D_i(x_j) - threshold + margin  for the n_same nearest j of i's given or guessed class
        z = threshold + margin - D_i(x_j)  for every j of another
    """

    lam: float = 0.3
    margin: float | Floats = 0.8
    n_same: int = 15
    capabilities = replace(MARGIN_LOSS, uses={*MARGIN_LOSS.uses, "guess"})

    def problem(self, data: Data, coupling: Coupling) -> MarginProblem:
        if data.guess is not None:
            y, chances = data.guess.labels(data.y), data.guess.probabilities
            judged = data.labeled[y[data.labeled] < chances.shape[1]]  # of classes that it knows
            y[judged[doubts(chances[judged], y[judged]) > 1 / 2]] = -1
            y[coupling.stranded] = -1
            data = replace(data, y=y)
        return super().problem(data, coupling)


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
    lam: Positive = 1.0
    consistent: Flag = False
    selection: Literal["per-feature", "nearest"] = "per-feature"
    n_neighbors: Count = 5
    capabilities = MARGIN_LOSS

    def problem(self, data: Data, coupling: Coupling) -> MarginProblem:
        ones = np.ones(len(data.X))
        own = Rows.triplets(self._triplets(data), consistent=self.consistent)
        given = given_constraints(data, _PAIR_MARGIN * ones, ones, consistent=self.consistent)
        penalty = self.part("penalty")
        rows, lam = Rows.join(own, *given), float(self.lam)
        return MarginProblem(data=data, coupling=coupling, rows=rows, penalty=penalty, lam=lam)

    def _triplets(self, data: Data) -> Ints:
        k, y = self.n_neighbors, data.y
        if self.selection == "nearest":
            found = np.hstack([nearest_alike(data, k), nearest_unlike(data, k)])
            candidates = [row[row >= 0] for row in found[data.labeled]]
        else:
            rows = data.labeled[line_up(data.X[data.labeled], k + 1, y[data.labeled])]
            candidates = [
                _nearest_on_each_feature(data.X, i, rows[rows != i], k) for i in data.labeled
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


class LeastSquaresLoss(Loss):
    """Makes the distance between neighbours follow the difference between their targets.

    This is the plain loss of a regressor. On average the distances keep their size, and no squared
    distance is asked to grow more than about ninefold.

    Formula:
        z = c * (y_i - y_j)^2 - D_i(x_j)  for the n_neighbors nearest j, with one constant c

    Attributes:
        penalty: The price of a squared distance's shortfall; `squared` prices an excess alike.
        lam: The weight of the penalties against the regulariser.
        n_neighbors: How many of its nearest rows each row is held to.
        self_training: Whether an unlabelled row takes part too, with the value the pilot guessed.
    """

    penalty: Penalty | str = "squared"
    lam: Positive = 3.0
    n_neighbors: Count = 15
    self_training: Flag = False

    @property
    def capabilities(self) -> Capabilities:
        uses = {*MARGIN_LOSS.uses, "targets", *["guess"] * bool(self.self_training)} - {"labels"}
        return replace(MARGIN_LOSS, uses=uses, needs={"targets"})

    def problem(self, data: Data, coupling: Coupling) -> MarginProblem:
        assert data.targets is not None
        targets, ones = data.targets, np.ones(len(data.X))
        if self.self_training and data.guess and data.guess.values is not None:
            targets = np.where(data.y >= 0, targets, data.guess.values)
            targets[coupling.stranded] = np.nan
        rows = np.flatnonzero(~np.isnan(targets))
        found, squares = neighbors(data.X[rows], self.n_neighbors, data.backend)
        apart = squares > 0  # no metric can part equal rows
        owners, others, squares = rows[np.nonzero(apart)[0]], rows[found[apart]], squares[apart]
        gaps = np.abs(targets[owners] - targets[others])
        groups = given_constraints(data, _PAIR_MARGIN * ones, ones)
        if gaps.any():
            # On average the distances keep their size, and each is priced by its relative error.
            slopes = gaps / np.sqrt(squares)
            stretches = np.minimum(np.square(slopes / slopes.mean()), _MOST_STRETCH)
            wanted, weight = squares * stretches / stretches.mean(), (squares + _NEAR) ** -2.0
            groups.append(Rows.pairs(owners, others, alike=False, threshold=wanted, weight=weight))
        return MarginProblem(
            data=data, coupling=coupling, rows=Rows.join(*groups), penalty=self.part("penalty"),
            lam=float(self.lam),
        )  # fmt: skip

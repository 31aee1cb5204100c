"""The loss for numeric targets."""

from dataclasses import replace
from typing import final

import numpy as np

from metricprop._methods.convex.losses.select import MARGIN_LOSS, given_constraints
from metricprop._methods.convex.margin.problem import MarginProblem
from metricprop._methods.convex.rows import Rows
from metricprop._methods.geometry.ties import neighbors
from metricprop._runtime.checks import check_choice, check_count, check_number
from metricprop.interfaces import Capabilities, Coupling, Data, Loss, Penalty

_PAIR_MARGIN = 0.5  # as in the loss `triplet`
_MOST_STRETCH = 9.0  # of a squared distance, so that one wild target cannot rule its neighbours
_NEAR = 0.5  # a squared distance within which a difference of targets is mostly noise


@final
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
    lam: float = 3.0
    n_neighbors: int = 15
    self_training: bool = False

    @property
    def capabilities(self) -> Capabilities:
        uses = {*MARGIN_LOSS.uses, "targets", *["guess"] * bool(self.self_training)} - {"labels"}
        return replace(MARGIN_LOSS, uses=uses, needs={"targets"})

    def validate(self) -> None:
        check_number(self, "lam", positive=True)
        check_count(self, "n_neighbors")
        check_choice(self, "self_training", False, True)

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

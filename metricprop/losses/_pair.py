"""ISD's loss."""

from typing import final

import numpy as np

from metricprop._checks import check_choice, check_count, check_number
from metricprop.interfaces import Coupling, Data, Loss, Penalty
from metricprop.losses._select import MARGIN_LOSS, given_constraints, nearest_alike
from metricprop.problems import MarginProblem, Rows


class PairConstraints(Loss):
    """What the losses on pairs of rows share."""

    penalty: Penalty | str = "hinge"
    lam: float = 1.0
    margin: float = 0.25
    n_same: int = 10
    free_margin: bool = False
    capabilities = MARGIN_LOSS

    def validate(self) -> None:
        check_number(self, "lam", positive=True)
        check_number(self, "margin")
        check_count(self, "n_same")
        check_choice(self, "free_margin", False, True)

    def problem(self, data: Data, coupling: Coupling) -> MarginProblem:
        alike = nearest_alike(data, self.n_same)
        owners, rank = np.nonzero(alike >= 0)
        constraints = Rows.join(
            Rows.pairs(owners, alike[owners, rank], alike=True, margin=self.margin),
            *given_constraints(data, margin=self.margin),
        )
        return MarginProblem(
            data=data,
            coupling=coupling,
            rows=constraints,
            penalty=self.part("penalty"),
            lam=float(self.lam),
            separation=1.0 + self.margin,
            # Without a partner, nothing would stop a row's margin from growing.
            free=alike[:, 0] >= 0 if self.free_margin else None,
        )


@final
class PairLoss(PairConstraints):
    """Holds near rows of the same class within distance 1, and all other classes beyond it.

    Attributes:
        penalty: The price of a violation.
        lam: The weight of the penalties against the graph's smoothness.
        margin: How far inside or outside 1 the squared distances should be.
        n_same: How many rows of its own class each labelled row holds near.
        free_margin: Whether each row also learns a margin of its own, as in ISD-L2.
    """

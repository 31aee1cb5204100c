"""ISD's loss."""

from typing import ClassVar, final

import numpy as np

from metricprop._methods.convex.losses.select import MARGIN_LOSS, given_constraints, nearest_alike
from metricprop._methods.convex.margin.problem import MarginProblem
from metricprop._methods.convex.rows import Rows
from metricprop._runtime.checks import (
    check_choice,
    check_count,
    check_number,
    check_numbers,
    check_weights,
)
from metricprop.interfaces import Coupling, Data, Floats, Loss, Penalty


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
    lam: float = 1.0
    margin: float | Floats = 0.25
    threshold: float | Floats = 1.0
    n_same: int = 10
    free_margin: bool = False
    per_row: ClassVar = {"margin": 1, "threshold": 1}
    capabilities = MARGIN_LOSS

    def validate(self) -> None:
        check_number(self, "lam", positive=True)
        check_numbers(self, "margin")
        check_numbers(self, "threshold")
        check_count(self, "n_same")
        check_choice(self, "free_margin", False, True)

    def problem(self, data: Data, coupling: Coupling) -> MarginProblem:
        alike = nearest_alike(data, self.n_same)
        owners, rank = np.nonzero(alike >= 0)
        margins = check_weights("loss__margin", self.margin, len(data.X))
        thresholds = check_weights("loss__threshold", self.threshold, len(data.X))
        limits = {"margin": margins[owners], "threshold": thresholds[owners]}
        constraints = Rows.join(
            Rows.pairs(owners, alike[owners, rank], alike=True, **limits),
            *given_constraints(data, margins, thresholds),
        )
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


@final
class PairLoss(PairConstraints):
    """Keeps a row's nearest classmates within a threshold, and all other classes beyond it.

    This is the ISD paper's loss. Only labelled rows have constraints; the graph carries their
    metrics to the other rows.

    Formula:
        z = D_i(x_j) - threshold + margin  for the n_same nearest j of i's class
        z = threshold + margin - D_i(x_j)  for every labelled j of another class
    """

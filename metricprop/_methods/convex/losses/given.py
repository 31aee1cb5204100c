"""The default's loss."""

from dataclasses import replace
from typing import ClassVar, final

import numpy as np

from metricprop._methods.convex.losses.select import MARGIN_LOSS, given_constraints
from metricprop._methods.convex.margin.problem import MarginProblem
from metricprop._methods.convex.rows import Rows
from metricprop._runtime.checks import check_number, check_numbers, check_weights
from metricprop.interfaces import Coupling, Data, Floats, Loss, Penalty

_WIDTH = 4  # with a narrower margin, the metrics meet it before any label changes


@final
class GivenLoss(Loss):
    """Asks for your own pairs and triplets, and for nothing else.

    This is the default's loss. It leaves the labels to the pilot, whose guess it asks for. Without
    pairs or triplets there is nothing to solve. For margins on the labels, use `self-training`.

    Formula:
        z = D_i(x_j) - (threshold - margin) T  for a pair that is alike, at both its ends
        z = (threshold + margin) T - D_i(x_j)  for a pair that is unlike
        z = T + D_i(x_j) - D_i(x_k)            for a triplet
        T = 4 times the geometric mean of the alike and the unlike rows' median squared distances,
            and at least 4. Each weight is divided by T.

    Attributes:
        penalty: The price of a violation.
        lam: The weight of the penalties against the regulariser.
        margin: As in the loss `pair`, in units of T.
        threshold: Likewise.
    """

    penalty: Penalty | str = "hinge"
    lam: float = 1000.0
    margin: float | Floats = 0.5
    threshold: float | Floats = 0.55
    per_row: ClassVar = {"margin": 1, "threshold": 1}
    capabilities = replace(MARGIN_LOSS, uses={*MARGIN_LOSS.uses, "guess"} - {"labels"})

    def validate(self) -> None:
        check_number(self, "lam", positive=True)
        check_numbers(self, "margin")
        check_numbers(self, "threshold")

    def has_constraints(self, data: Data) -> bool:
        return data.pairs is not None or data.triplets is not None

    def problem(self, data: Data, coupling: Coupling) -> MarginProblem:
        margins = check_weights("loss__margin", self.margin, len(data.X))
        thresholds = check_weights("loss__threshold", self.threshold, len(data.X))
        rows, unit = Rows.join(*given_constraints(data, margins, thresholds)), _WIDTH * _unit(data)
        return MarginProblem(
            data=data, coupling=coupling, penalty=self.part("penalty"), lam=float(self.lam),
            rows=replace(rows, offset=rows.offset * unit, weight=rows.weight / unit),
        )  # fmt: skip


def _unit(data: Data) -> float:
    """Return a squared distance between those of the alike rows and of the unlike.

    One that all the alike exceeded would have them drop the very columns that decide.
    """
    none = np.empty((0, 3), np.intp)
    pairs, triplets = (none if given is None else given for given in (data.pairs, data.triplets))

    def typical(sign: int, otherwise: float) -> float:
        first, second = np.r_[pairs[pairs[:, 2] == sign, :2], triplets[:, [0, 1 + (sign < 0)]]].T
        squares = np.square(data.X[first] - data.X[second]).sum(axis=1)
        return float(np.median(squares)) if len(squares) else otherwise

    # Where a kind is lacking, neighbours stand for the alike and any two rows for the unlike.
    return max(float(np.sqrt(typical(1, 1.0) * typical(-1, 2 * data.X.var(axis=0).sum()))), 1.0)

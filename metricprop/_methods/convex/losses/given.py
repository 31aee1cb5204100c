"""The default loss, while none of its settings is changed."""

from dataclasses import replace
from typing import final

import numpy as np

from metricprop._methods.convex.losses.select import MARGIN_LOSS, given_constraints
from metricprop._methods.convex.margin.problem import MarginProblem
from metricprop._methods.convex.rows import Rows
from metricprop._runtime.checks import check_number
from metricprop.interfaces import Coupling, Data, Loss, Penalty

_WIDTH = 4  # with a narrower margin, the metrics meet it before any label changes


@final
class GivenLoss(Loss):
    """Asks for your own pairs and triplets, and for nothing else.

    This is the default loss, since the default graph's prior has what the labels say already.
    Setting a parameter of the default, such as `loss__lam`, turns it into `self-training`, or for
    numbers into `least-squares`.

    Formula:
        z = D_i(x_j) - 0.05 T        for a pair that is alike, at both its ends
        z = 1.05 T - D_i(x_j)        for a pair that is unlike
        z = T + D_i(x_j) - D_i(x_k)  for a triplet
        T = 4 times the geometric mean of the alike and the unlike rows' median squared distances,
            and at least 4. Each weight is divided by T.

    Attributes:
        penalty: The price of a violation.
        lam: The weight of the penalties against the regulariser.
    """

    penalty: Penalty | str = "hinge"
    lam: float = 1000.0
    capabilities = replace(MARGIN_LOSS, uses=MARGIN_LOSS.uses - {"labels"})

    def validate(self) -> None:
        check_number(self, "lam", positive=True)

    def problem(self, data: Data, coupling: Coupling) -> MarginProblem:
        ones, unit = np.ones(len(data.X)), _WIDTH * _unit(data)
        rows = Rows.join(*given_constraints(data, ones / 2, 0.55 * ones))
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

"""The loss that learns nothing."""

from typing import final

from metricprop._registry import create
from metricprop.interfaces import Capabilities, Coupling, Data, Loss
from metricprop.problems import MarginProblem, Rows


@final
class NoLoss(Loss):
    """No constraints, so that the graph's prior is the metric: a baseline."""

    capabilities = Capabilities(uses={"regularizer"}, gives={"margin problem"})

    def problem(self, data: Data, coupling: Coupling) -> MarginProblem:
        penalty = create("penalty", "hinge")
        return MarginProblem(
            data=data, coupling=coupling, rows=Rows.join(), penalty=penalty, lam=1.0
        )

"""The loss that learns nothing."""

from typing import final

from metricprop._methods.convex.margin.problem import MarginProblem
from metricprop._methods.convex.rows import Rows
from metricprop._plugins.registry import create
from metricprop.interfaces import Capabilities, Coupling, Data, Loss


@final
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
        return MarginProblem(
            data=data, coupling=coupling, rows=Rows.join(), penalty=penalty, lam=1.0
        )

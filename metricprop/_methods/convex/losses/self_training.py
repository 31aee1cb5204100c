"""The loss that trusts the guess."""

from dataclasses import replace
from typing import final

from metricprop._methods.convex.losses.pair import PairConstraints
from metricprop._methods.convex.losses.select import MARGIN_LOSS
from metricprop._methods.convex.margin.problem import MarginProblem
from metricprop._methods.pilot.label_noise import doubts
from metricprop.interfaces import Coupling, Data, Floats


@final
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

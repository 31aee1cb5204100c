"""The default pilot."""

from dataclasses import replace
from typing import final

from metricprop._methods.pilot.classes import guess_classes
from metricprop._methods.pilot.numbers import guess_numbers
from metricprop.interfaces import Capabilities, Data, Guess, Pilot, check_count, check_number


@final
class KernelPilot(Pilot):
    """Guesses by two kernel regressions, and learns how relevant each feature is.

    This is the default pilot. The first regression has a rate v for each feature, chosen by the
    marginal likelihood. For classes, the second uses the basis `discriminant`, and both are blended
    with label spreading. For numbers, the second has a smooth Matern kernel.

    Formula:
        K(x, z) = exp(-sum_f v_f |x_f - z_f|)

    Attributes:
        ridge: The noise of both regressions, against their variance. None learns it.
        n_neighbors: How many neighbours a step of the spreading chooses among.
        n_steps: The mean length of its walks. None makes them longer when labels are few.
    """

    ridge: float | None = None
    n_neighbors: int = 10
    n_steps: int | None = None
    capabilities = Capabilities(uses={"labels", "targets", "weights"})

    def validate(self) -> None:
        check_count(self, "n_neighbors")
        if self.n_steps is not None:
            check_count(self, "n_steps")
        if self.ridge is not None:
            check_number(self, "ridge", positive=True)

    def guess(self, data: Data) -> Guess:
        # An offset would cost digits.
        data = replace(data, X=data.X - data.X.mean(axis=0), features=data.X)
        if data.targets is None:
            return guess_classes(data, self.ridge, self.n_neighbors, self.n_steps)
        return guess_numbers(data, self.ridge)

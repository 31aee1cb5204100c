"""The default pilot."""

from dataclasses import replace
from typing import Any, final

from metricprop._methods.pilot.classes import guess_classes
from metricprop._methods.pilot.experts import tune
from metricprop._methods.pilot.holding_out import hold_out
from metricprop._methods.pilot.numbers import guess_numbers, tune_numbers
from metricprop._methods.pilot.regions import local_factors
from metricprop._methods.pilot.tuning import Tuning, originals
from metricprop._runtime.progress import update
from metricprop.interfaces import (
    Capabilities,
    Data,
    Floats,
    Guess,
    Pilot,
    check_count,
    check_number,
)

_FEWER = 0.8  # of the labels, as sets of copies: then the tuning is worth repeating


@final
class KernelPilot(Pilot):
    """Guesses by two kernel regressions, and learns how relevant each feature is.

    This is the default pilot. The first regression has a rate v for each feature, chosen by the
    marginal likelihood. For classes, the second uses the basis `discriminant`, and both are blended
    with label spreading. For numbers, the second has a smooth Matern kernel. A few trees then cut
    the table into regions, and the rates are tuned again in each.

    Formula:
        K(x, z) = exp(-sum_f v_f |x_f - z_f|),  where a category's |x_f - z_f| is 0 or 1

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
        guess = fit_model(data, **self.get_params())
        if not guess.skill:
            return guess
        update("each neighbourhood's relevance")
        data, tuning = replace(data, features=data.X), guess.state.tuning
        (targets, noises, _), kept = guess.state.lessons(data), tuning.held.originals
        factors = local_factors(
            originals(data, tuning.held), tuning.kernels[0], guess.relevance, targets[kept],
            (noises * tuning.held.weights)[kept], guess.skill,
        )  # fmt: skip
        return replace(guess, sensitivities=factors)


def fit_model(
    data: Data, tuning: Any = None, factors: Floats | None = None, *, ridge: float | None,
    **spreading: Any,
) -> Guess:  # fmt: skip
    """Fit with the same rates in every row: perhaps those of a `tuning`, times `factors`."""
    update("the columns' relevance")
    data, tuning = _centred(data), tuning or tuned(data, ridge)
    tuning = tuning if ridge is None else replace(tuning, ridges=(ridge, ridge))
    tuning = tuning if factors is None else tuning.stretched(factors)
    if data.targets is None:
        return guess_classes(data, tuning, **spreading)
    return guess_numbers(data, tuning)


def tuned(data: Data, ridge: float | None = None) -> Tuning:
    """Tune the kernels, with the labels held out as the learned distances need it too."""
    data, own = _centred(data), tune if data.targets is None else tune_numbers
    tuning: Tuning = own(data, hold_out(data), ridge)
    # Copies that differ much in a few columns show only once the rates have dropped those.
    again = hold_out(data, tuning.kernels[0].rates)
    hidden = len(again.originals) < _FEWER * len(tuning.held.originals)
    return own(data, again, ridge) if hidden else tuning


def _centred(data: Data) -> Data:
    """An offset would cost digits."""
    return replace(data, X=data.X - data.X.mean(axis=0), features=data.X)

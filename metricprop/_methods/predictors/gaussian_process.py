"""The default predictor of numeric targets."""

from dataclasses import dataclass
from typing import final

from metricprop._methods.pilot.numbers import Processes
from metricprop._methods.predictors.piloted import PilotedPredictor, inputs
from metricprop.interfaces import (
    Capabilities,
    Data,
    Floats,
    Guess,
    Ints,
    MetricField,
    Queries,
    Record,
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Posterior(Record):
    """The processes, and whether they read points and not features."""

    processes: Processes
    on_points: bool


@final
class GaussianProcess(PilotedPredictor):
    """Predicts numbers by the mean of a rough and a smooth Gaussian process.

    This is the default predictor for regression. The processes are those of the pilot `kernel`. A
    value's spread follows the errors at the labelled rows around it, and grows away from them. The
    values do not depend on the per-row metrics.

    Formula:
        rough kernel:   exp(-sum_f v_f |x_f - z_f|)
        smooth kernel:  Matern, on the features scaled by the same relevance
        value = (rough mean + smooth mean) / 2

    Attributes:
        ridge: The noise of both processes, against their variance. None learns it.
    """

    ridge: float | None = None
    capabilities = Capabilities(
        uses={"targets", "weights", "guess"}, needs={"targets"}, gives={"guess"}
    )

    def transduce(self, field: MetricField, data: Data) -> tuple[Posterior, Floats]:
        guess, _, on_points = self._carry_on(field, data)
        assert isinstance(guess.model, Processes)
        return Posterior(processes=guess.model, on_points=on_points), guess.state[data.y < 0]

    def scores(self, field: MetricField, y: Ints, queries: Queries, state: Posterior) -> Floats:
        return state.processes.predict(inputs(queries, state.on_points), queries.backend)

    def errors(self, state: Posterior) -> Floats:
        return state.processes.errors

    def _can_use(self, guess: Guess) -> bool:
        model = guess.model
        return isinstance(model, Processes) and self.ridge in (None, model.spreads.noise)

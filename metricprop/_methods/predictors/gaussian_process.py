"""The default predictor of numeric targets."""

from dataclasses import dataclass
from typing import final

import numpy as np

from metricprop._methods.pilot.numbers import Processes
from metricprop._methods.predictors.piloted import Local, PilotedPredictor, inputs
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
    """The processes, whether they read points, and what the metrics' differences add."""

    processes: Processes
    on_points: bool
    local: Local | None = None


@final
class GaussianProcess(PilotedPredictor):
    """Predicts numbers by a rough and a smooth Gaussian process, under the learned metrics.

    This is the default predictor for regression. The processes and the share a are those of the
    pilot `kernel`, with each feature's rate times its mean weight. A local process is the rough one
    under each neighbourhood's own weights. A value's spread follows the errors at the labelled rows
    around it, and grows away from them.

    Formula:
        rough kernel:   exp(-sum_f v_f |x_f - z_f|)
        smooth kernel:  Matern, on the features scaled by the same relevance
        value = (1 - share) * (a * rough + (1 - a) * smooth) + share * local

    Attributes:
        ridge: The noise of both processes, against their variance. None learns it.
    """

    ridge: float | None = None
    capabilities = Capabilities(
        uses={"targets", "weights", "guess"}, needs={"targets"}, gives={"guess"}
    )

    def transduce(self, field: MetricField, data: Data) -> tuple[Posterior, Floats]:
        guess, data, on_points, local = self._carry_on(field, data, locally=data.affinity is None)
        assert isinstance(guess.model, Processes)
        state, rows = (
            Posterior(processes=guess.model, on_points=on_points, local=local),
            np.flatnonzero(data.y < 0),
        )
        values = guess.state.values[:, rows]
        if local and len(rows):
            values = local.corrected(values, data.features[rows], field.take(rows), data.backend)
        return state, np.c_[guess.model.blended(values), guess.state.spreads[rows]]

    def scores(self, field: MetricField, y: Ints, queries: Queries, state: Posterior) -> Floats:
        rows, processes, backend = (
            inputs(queries, state.on_points),
            state.processes,
            queries.backend,
        )
        values = processes.values(rows, backend)
        if state.local:
            values = state.local.corrected(values, rows, queries.field(), backend)
        return np.column_stack([processes.blended(values), processes.spreads.at(rows, backend)])

    def errors(self, state: Posterior) -> Floats:
        return state.processes.errors

    def _can_use(self, guess: Guess) -> bool:
        model = guess.model
        return isinstance(model, Processes) and self.ridge in (None, model.spreads.noise)

"""The default predictor of numeric targets."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import final

import numpy as np

from metricprop._methods.pilot.numbers import Processes
from metricprop._methods.predictors.piloted import Local, PilotedPredictor, inputs
from metricprop.interfaces import (
    Backend,
    Calibration,
    Capabilities,
    Data,
    Floats,
    Ints,
    MetricField,
    Queries,
    Record,
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Posterior(Record):
    """The processes, whether they read points, what the metrics add, and the held-out values."""

    processes: Processes
    on_points: bool
    local: Local | None = None
    calibration: Calibration | None = None

    def scores(
        self, values: Floats, spreads: Floats, rows: Floats, field: Callable[[], MetricField],
        backend: Backend,
    ) -> Floats:  # fmt: skip
        """Return the values under the rows' own metrics, given the processes', and the spreads."""
        usual = self.processes.blended(values)
        if not self.local:
            return np.column_stack([usual, spreads])
        homes = self.local.homes(rows, field(), backend)
        own = self.processes.blended(self.local.corrected(values, rows, homes, backend))
        # The held-out errors are those of the usual values.
        return np.column_stack([own, np.hypot(spreads, own - usual)])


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
        ridge: The noise of both processes, against their variance. None keeps the pilot's.
    """

    capabilities = Capabilities(uses={"targets", "weights", "guess"}, needs={"targets"})

    def transduce(self, field: MetricField, data: Data) -> tuple[Posterior, Floats]:
        guess, data, on_points, local = self._carry_on(field, data, locally=data.affinity is None)
        assert isinstance(guess.model, Processes)
        assert guess.values is not None
        held_out = Calibration(left_out=guess.values[data.labeled, None], class_weights=np.ones(1))
        state = Posterior(
            processes=guess.model, on_points=on_points, local=local, calibration=held_out
        )
        rows = np.flatnonzero(data.y < 0)
        if not len(rows):
            return state, np.empty((0, 2))
        values, spreads = guess.state.values[:, rows], guess.state.spreads[rows]
        own = partial(field.take, rows)
        return state, state.scores(values, spreads, data.features[rows], own, data.backend)

    def scores(self, field: MetricField, y: Ints, queries: Queries, state: Posterior) -> Floats:
        rows, backend = inputs(queries, state.on_points), queries.backend
        values = state.processes.values(rows, backend)
        spreads = state.processes.spreads.at(rows, state.processes.blended(values), backend)
        return state.scores(values, spreads, rows, queries.field, backend)

    def errors(self, state: Posterior) -> Floats:
        return state.processes.errors

    def calibration(self, state: Posterior) -> Calibration | None:
        return state.calibration

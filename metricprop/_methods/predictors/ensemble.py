"""The default predictor."""

from dataclasses import dataclass, replace
from typing import Any, final, get_args

import numpy as np

from metricprop._methods.geometry.ties import nearest
from metricprop._methods.geometry.walks import mean_metric, mean_step, steps_to, stops
from metricprop._methods.pilot.classes import Blend, Evidence
from metricprop._methods.pilot.experts import Experts, corrections
from metricprop._methods.pilot.reach import Reach
from metricprop._methods.pilot.spreading import log_shares, spread, walk_length
from metricprop._methods.pilot.weights import class_weights, discounted
from metricprop._methods.predictors.piloted import Local, PilotedPredictor, inputs
from metricprop._methods.predictors.vote import settle_by_nearest
from metricprop._runtime.memo import remembered
from metricprop.interfaces import (
    Calibration,
    Capabilities,
    Data,
    Direction,
    Floats,
    Ints,
    MetricField,
    Projection,
    Queries,
    Record,
    Sparse,
    check_choice,
    check_count,
)

_LONG = 30_000  # rows
_NEGLECTED = 0.5  # the odds that the labels say nothing of a part of the table that has none


@dataclass(frozen=True, kw_only=True, eq=False)
class Ensemble(Record):
    """What the predictor has learned.

    Attributes:
        experts: The pilot's regressions, and any that correct them for labels added since.
        on_points: Whether they read points, and not features.
        measure: Whose metric finds a row's neighbours, or the coordinates of the mean metric.
        order: The rows at which a walk can stop, in the order that settles ties.
        masses: The labels' mass at each fitted row, by class.
        local: What the metrics' differences from row to row add, if they differ.
        reach: How far the labels' features go.
        homes: In a long table, each fitted row's cell in each regression. A new row then takes
            those of its neighbours, which spares it three searches.
        neglect: Each fitted row's chance of being where the labelling did not go.
    """

    experts: list[Experts]
    on_points: bool
    blend: Blend
    calibration: Calibration
    measure: Direction | Projection
    order: Ints
    masses: Floats
    local: Local | None = None
    reach: Reach | None = None
    homes: Ints | None = None
    neglect: Floats | None = None

    def scores(self, rows: Floats, values: Floats, steps: Sparse, y: Ints) -> Floats:
        """Return the scores of rows with these values and first steps."""
        spreading = log_shares(steps @ self.masses) * (1 - self.experts[0].unknown(rows))
        chances = self.blend.probabilities(values, spreading, y)
        if self.reach and self.neglect is not None:
            odds = _NEGLECTED * (mean_step(steps) @ self.neglect) + self.reach.beyond(rows)
            chances = (chances + odds[:, None] / chances.shape[1]) / (1 + odds[:, None])
        chances *= self.calibration.class_weights
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))


@final
class EnsemblePredictor(PilotedPredictor):
    """Blends kernel regressions and label spreading, all under the learned metrics.

    This is the default predictor for classes. The two regressions and the four factors a are those
    of the pilot `kernel`, with each feature's rate times its mean weight. A third regression is the
    first under each neighbourhood's own weights. Its share grows as the labels bear it out, and
    as the metrics differ from the pilot's. After another pilot, or in a basis that mixes the
    features, this predictor fits the regressions itself, in the basis.

    Formula:
        p = softmax(a1 * first + a2 * second + (a1 + a2) * share * (third - first)
                    + a3 * log(spread labels) + a4 * log(class shares))

    Attributes:
        n_neighbors: How many neighbours a step of the spreading chooses among.
        n_steps: The mean length of its walks. None makes them longer when labels are few.
        direction: Whose metric finds the neighbours, as in the predictor `knn`. None is the
            mean of all the metrics, and `"query"` if the loss has constraints. With your own
            affinity it is `"reference"`, so that new rows need not bring theirs. `"reference"` does
            without the third regression.
        ridge: The ridge of both regressions. None keeps the pilot's.
    """

    n_neighbors: int = 10
    n_steps: int | None = None
    direction: Direction | None = None
    capabilities = Capabilities(uses={"labels", "weights", "guess"})

    def validate(self) -> None:
        super().validate()
        check_count(self, "n_neighbors")
        if self.n_steps is not None:
            check_count(self, "n_steps")
        check_choice(self, "direction", None, *get_args(Direction))

    def transduce(self, field: MetricField, data: Data) -> tuple[Ensemble, Floats]:
        direction = self.direction or (None if data.affinity is None else "reference")
        guess, data, on_points, local = self._carry_on(
            field, data, locally=direction != "reference"
        )
        evidence: Evidence = guess.state
        y, backend, left_out = data.y, data.backend, guess.probabilities[data.labeled]
        calibration = Calibration(left_out=left_out, class_weights=class_weights(data))
        data = discounted(data, evidence.discounts)
        experts, values = [evidence.experts], evidence.values
        if (evidence.y != y).any():  # a warm start has more labels than its guess had
            experts.append(corrections(data, evidence.tuning, values, evidence.y))
            values = values + experts[1].values(data.features, backend)
        order = stops(field.points, self._degree(field), y)
        measure = direction or ("query" if data.constrained else mean_metric(field, order))
        steps = self._steps(field, order, field.as_queries(backend), measure)
        state = Ensemble(
            experts=experts, on_points=on_points, blend=evidence.blend, calibration=calibration,
            measure=measure, order=order, local=local, reach=Reach.of(data, guess.relevance),
            neglect=evidence.neglect,
            masses=spread(steps, data, self.n_steps or walk_length(y)),
        )  # fmt: skip
        rows = np.flatnonzero(y < 0)
        values, features = values[:, rows], data.features[rows]
        if local and len(rows):
            homes = local.homes(features, field.take(rows), backend)
            values = local.corrected(values, features, homes, backend)
        if len(y) > _LONG:
            found = [each.homes(data.features, backend) for each in experts[0].regressions]
            found += [local.homes(data.features, field, backend)] if local else []
            state = replace(state, homes=np.array(found))
        scores = state.scores(features, values, steps[rows], y)
        return state, settle_by_nearest(scores, field.points[y < 0], field, y, backend)

    def scores(self, field: MetricField, y: Ints, queries: Queries, state: Ensemble) -> Floats:
        rows, backend = inputs(queries, state.on_points), queries.backend
        steps = self._steps(field, state.order, queries, state.measure)
        homes = (
            None
            if state.homes is None
            else np.array([_commonest(steps, own) for own in state.homes])
        )
        values = state.experts[0].values(rows, backend, homes)
        for correction in state.experts[1:]:
            values += correction.values(rows, backend)
        if local := state.local:
            own = local.homes(rows, queries.field(), backend) if homes is None else homes[-1]
            values = local.corrected(values, rows, own, backend)
        scores = state.scores(rows, values, steps, y)
        return settle_by_nearest(scores, queries.points, field, y, backend)

    def calibration(self, state: Ensemble) -> Calibration:
        return state.calibration

    def _settings(self) -> dict[str, Any]:
        return {"ridge": self.ridge, "n_neighbors": self.n_neighbors, "n_steps": self.n_steps}

    def _agrees(self, evidence: Evidence) -> bool:
        return super()._agrees(evidence) and evidence.spreading == (self.n_neighbors, self.n_steps)

    def _steps(
        self, field: MetricField, order: Ints, queries: Queries, measure: Direction | Projection
    ) -> Sparse:
        k, count = self._degree(field), len(field.points)
        if isinstance(measure, str):
            return steps_to(*nearest(field, order, queries, k, measure), count)
        points = remembered(measure, "stops", lambda: measure(field.points[order]), field)
        found, squares = queries.backend.index(points).nearest(measure(queries.points), k)
        return steps_to(order[found], squares, count)

    def _degree(self, field: MetricField) -> int:
        return min(self.n_neighbors + 1, len(field.points))  # a fitted row finds itself first


def _commonest(steps: Sparse, numbers: Ints) -> Ints:
    """Return the number that each row's steps most often lead to."""
    theirs, weights = (
        own.reshape(steps.shape[0], -1) for own in (numbers[steps.indices], steps.data)
    )
    votes = np.einsum("ijk,ik->ij", theirs[:, :, None] == theirs[:, None], weights)
    return np.asarray(theirs[np.arange(len(theirs)), votes.argmax(axis=1)])

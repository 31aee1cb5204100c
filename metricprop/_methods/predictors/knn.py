"""The vote of the nearest labelled rows."""

from dataclasses import dataclass, replace
from typing import Literal, final, get_args

import numpy as np

from metricprop._methods.geometry.scales import plain_scales
from metricprop._methods.geometry.ties import even_sample, line_up, nearest
from metricprop._methods.pilot.holding_out import hold_out
from metricprop._methods.pilot.spreads import deviation, standard_errors
from metricprop._methods.pilot.trend import Trend
from metricprop._methods.predictors.vote import tally
from metricprop._runtime.arrays import Floats, Ints
from metricprop._runtime.checks import check_choice, check_count
from metricprop.interfaces import (
    Backend,
    Capabilities,
    Data,
    Direction,
    MetricField,
    Predictor,
    Queries,
    Record,
)

_SIZES = (5, 10, 20, 40)  # from the papers' vote up, by doubling
_SAMPLE = 1_000  # enough left-out rows to tell errors apart by a hundredth


@dataclass(frozen=True, kw_only=True, eq=False)
class Voters(Record):
    """The labelled rows in the order that settles ties, of which `size` vote on a query.

    Attributes:
        unit: The factor that makes their spread a standard deviation.
    """

    rows: Ints
    size: int
    weights: Floats
    targets: Floats | None = None
    errors: Floats | None = None
    trend: Trend | None = None
    unit: float = 1.0

    def mean(self, found: Ints, votes: Floats) -> Floats:
        """Return the voters' mean target, and as its spread theirs with a little of everyone's."""
        assert self.targets is not None
        theirs, everyone = self.targets[found], self.targets[self.rows]
        means = np.average(theirs, axis=1, weights=votes * self.weights[found])
        spreads = np.abs(theirs - means[:, None]).mean(axis=1) + everyone.std() / found.shape[1]
        return np.column_stack([means, self.unit * spreads])


@final
class KnnPredictor(Predictor):
    """Lets the nearest labelled rows vote, or takes the mean of their targets.

    Formula:
        score_c = sum of vote_j over the n_neighbors nearest labelled rows j of class c
        vote_j  = 1, or by distance 1 / (D_j + D_farthest / 10)^2, in squared distances D

    Attributes:
        n_neighbors: How many vote. None picks 5, 10, 20 or 40 by leave-one-out.
        weights: `"uniform"` for equal votes, or `"distance"`.
        direction: Whose metric measures: the `"query"`'s, the labelled `"reference"` row's, or
            the `"symmetric"` mean of both.
    """

    n_neighbors: int | None = None
    weights: Literal["uniform", "distance"] = "distance"
    direction: Direction = "reference"
    capabilities = Capabilities(uses={"labels", "targets", "weights"})

    def validate(self) -> None:
        if self.n_neighbors is not None:
            check_count(self, "n_neighbors")
        check_choice(self, "weights", "uniform", "distance")
        check_choice(self, "direction", *get_args(Direction))

    def prepare(self, field: MetricField, data: Data) -> Voters:
        points, y = field.points[data.labeled], data.y[data.labeled]
        size = min(self.n_neighbors or self._best_size(points, y, data.backend), len(y))
        weights = np.ones(len(data.y)) if data.sample_weight is None else data.sample_weight
        voters = Voters(rows=data.labeled[line_up(points, size, y)], size=size, weights=weights)
        if data.targets is None:
            return voters
        voters = replace(voters, targets=np.nan_to_num(data.targets))
        # By plain distance, since the learned metrics have seen the target that is left out.
        held = hold_out(data)
        found, squares = held.neighbors(points, size, data.backend)
        values, spreads = voters.mean(data.labeled[found], self._votes(squares)).T
        misses = data.targets[data.labeled] - values
        trend = Trend.of(data, plain_scales(data.features))
        unit = deviation(standard_errors(misses, spreads, held)) or 1.0
        spreads = trend.widened(unit * spreads, data.features[data.labeled], values)
        return replace(
            voters, errors=standard_errors(misses, spreads, held), trend=trend, unit=unit
        )

    def scores(self, field: MetricField, y: Ints, queries: Queries, state: Voters) -> Floats:
        found, distances = nearest(field, state.rows, queries, state.size, self.direction)
        if state.targets is None:
            return tally(y[found], state.weights[found] * self._votes(distances), y.max() + 1)
        values, spreads = state.mean(found, self._votes(distances)).T
        if state.trend and queries.features is not None:
            spreads = state.trend.widened(spreads, queries.features, values)
        return np.column_stack([values, spreads])

    def errors(self, state: Voters) -> Floats | None:
        return state.errors

    def _votes(self, distances: Floats) -> Floats:
        if self.weights == "uniform":
            return np.ones_like(distances)
        last = distances[:, -1:]
        return 1 / (distances / np.where(last > 0, last, 1.0) + 0.1) ** 2

    def _best_size(self, points: Floats, y: Ints, backend: Backend) -> int:
        # By plain distance: the learned metrics have seen the label that is left out.
        if len(points) <= _SIZES[0]:
            return _SIZES[0]
        order = line_up(points, len(y), y)
        points, y, sample = points[order], y[order], even_sample(points[order], _SAMPLE)
        found, distances = backend.index(points).nearest(
            points[sample], min(_SIZES[-1], len(points) - 1), exclude=sample
        )

        def squared_error(size: int) -> float:
            scores = tally(y[found[:, :size]], self._votes(distances[:, :size]), y.max() + 1)
            truth = y[sample, None] == np.arange(scores.shape[1])
            return float(np.square(scores / scores.sum(axis=1, keepdims=True) - truth).sum())

        return min(_SIZES, key=squared_error)

"""The vote of the nearest labelled rows."""

from typing import Any, Literal, final, get_args

import numpy as np
from numpy.typing import NDArray

from metricprop._methods.geometry.ties import line_up, nearest, neighbors
from metricprop._methods.pilot.spreads import errors
from metricprop._methods.predictors.vote import even_sample, tally
from metricprop._runtime.arrays import Floats, Ints, State
from metricprop._runtime.checks import check_choice, check_count
from metricprop.interfaces import (
    Backend,
    Capabilities,
    Data,
    Direction,
    MetricField,
    Predictor,
    Queries,
)

_SIZES = (5, 10, 20, 40)  # from the papers' vote up, by doubling
_SAMPLE = 1_000  # enough left-out rows to tell errors apart by a hundredth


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

    def prepare(self, field: MetricField, data: Data) -> dict[str, NDArray[Any]]:
        points, y = field.points[data.labeled], data.y[data.labeled]
        size = min(self.n_neighbors or self._best_size(points, y, data.backend), len(y))
        state: State = {
            "n_voters": np.array([size]),
            "voters": data.labeled[line_up(points, size, y)],
        }
        if data.sample_weight is not None:
            state["weights"] = data.sample_weight
        if data.targets is not None:
            state["targets"] = targets = np.nan_to_num(data.targets)
            # By plain distance, since the learned metrics have seen the target that is left out.
            found, squares = neighbors(points, size, data.backend)
            values, spreads = self._mean(data.labeled[found], squares, state).T
            state["errors"] = errors(np.abs(targets[data.labeled] - values), spreads)
        return state

    def scores(
        self, field: MetricField, y: Ints, queries: Queries, state: dict[str, NDArray[Any]]
    ) -> Floats:
        voters = state.get("voters", np.flatnonzero(y >= 0))  # a model of 0.1 does not list them
        size = int(state["n_voters"][0])
        found, distances = nearest(field, voters, queries, size, self.direction)
        if "targets" in state:
            return self._mean(found, distances, state)
        weights = state["weights"][found] if "weights" in state else 1.0
        return tally(y[found], weights * self._votes(distances), y.max() + 1)

    def _mean(self, found: Ints, distances: Floats, state: State) -> Floats:
        """Return the voters' mean target, and as its spread theirs with a little of everyone's."""
        votes = self._votes(distances) * (state["weights"][found] if "weights" in state else 1.0)
        theirs, everyone = state["targets"][found], state["targets"][state["voters"]]
        means = np.average(theirs, axis=1, weights=votes)
        spreads = np.abs(theirs - means[:, None]).mean(axis=1) + everyone.std() / found.shape[1]
        return np.column_stack([means, spreads])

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

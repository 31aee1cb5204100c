"""A kernel regression with a walk over the learned metrics' neighbours."""

from dataclasses import replace
from functools import lru_cache
from typing import final, get_args

import numpy as np
from scipy import sparse

from metricprop._methods.geometry.ties import line_up, nearest
from metricprop._methods.pilot.regression import Regression, kernel, predict, regress
from metricprop._methods.pilot.weights import class_weights, trust
from metricprop._methods.predictors.knn import KnnPredictor
from metricprop._methods.predictors.vote import WEIGHTED, even_sample, settle_by_nearest
from metricprop._runtime.arrays import Floats, Ints, Sparse, State
from metricprop._runtime.blocks import blocks
from metricprop._runtime.checks import check_choice, check_count, check_number
from metricprop.interfaces import Data, Direction, MetricField, Predictor, Queries

_RIDGES = (0.02, 0.1, 0.3, 1.0)  # from clean labels to noise as large as the kernel's peak
_SAMPLE = 200  # so few that trying every ridge takes milliseconds
_LEAST_SCORE = 1e-4  # a regression can undershoot 0, and no class is impossible
_MAX_LABELED = 2_500  # the joint system costs their cube, and a walk of a column for each


@final
class KernelPredictor(Predictor):
    """A kernel regression of the labels, averaged over short walks between neighbours.

    This was the default predictor of 0.1. The city-block distance d lets single features matter, as
    they do to a tree. S averages over a row's nearest fitted rows by the learned metrics. The
    coefficients a are a ridge regression of the score on the labels; with more than 2,500 labelled
    rows, they are fitted to K alone.

    Formula:
        K_ij  = exp(-d_ij / mean(d))  for each labelled row j
        score = class shares + (K + S^n_steps K) a / 2

    Attributes:
        n_neighbors: How many neighbours a step chooses among.
        n_steps: The length of the walk.
        direction: Whose metric finds the neighbours, as in the predictor `knn`.
        ridge: The ridge of the regression. None picks one by leave-one-out.
    """

    n_neighbors: int = 10
    n_steps: int = 4
    direction: Direction = "reference"
    ridge: float | None = None
    capabilities = WEIGHTED

    def validate(self) -> None:
        check_count(self, "n_neighbors")
        check_count(self, "n_steps")
        check_choice(self, "direction", *get_args(Direction))
        if self.ridge is not None:
            check_number(self, "ridge", positive=True)

    def prepare(self, field: MetricField, data: Data) -> State:
        return self.transduce(field, data)[0]

    def transduce(self, field: MetricField, data: Data) -> tuple[State, Floats]:
        labeled, points, backend = data.labeled, field.points, data.backend
        anchors, order = points[labeled], line_up(points, self.n_neighbors, data.y)
        step = self._step(field, order, field.as_queries(backend))
        sample = even_sample(anchors, _SAMPLE)
        unit = float(backend.cityblock(anchors[sample], anchors[sample]).mean()) or 1.0

        targets = (data.y[labeled, None] == np.arange(data.y.max() + 1)).astype(float)
        prior = targets.mean(axis=0)
        solve = self._jointly if len(labeled) <= _MAX_LABELED else self._in_cells
        state, direct = solve(replace(data, X=points / unit), step, targets - prior, sample)
        spread = self._walk(step, direct) + prior
        state |= {"spread": spread, "unit": np.array([unit]), "order": order}
        state["class weights"] = class_weights(data)
        scores = _weighted((direct + step @ spread)[data.y < 0], state)
        return state, settle_by_nearest(scores, points[data.y < 0], field, data.y, backend)

    def scores(self, field: MetricField, y: Ints, queries: Queries, state: State) -> Floats:
        if "n_voters" in state:  # 0.1 saved a vote for more than 2,500 labels
            return KnnPredictor(direction=self.direction).scores(field, y, queries, state)
        anchors, backend = field.points[y >= 0] / state["unit"], queries.backend
        whole = anchors[:1], np.arange(len(anchors))[None], state["coefficients"][None]
        regression = Regression.of(state) if "members" in state else Regression(*whole)
        scores = predict(regression, queries.points / state["unit"], anchors, backend)
        order = state.get("order", np.arange(len(y)))  # a model of 0.1 has none
        scores += self._step(field, order, queries) @ state["spread"]
        return settle_by_nearest(_weighted(scores, state), queries.points, field, y, backend)

    def _jointly(
        self, data: Data, step: Sparse, targets: Floats, sample: Ints
    ) -> tuple[State, Floats]:
        """Return the coefficients, and half of each fitted row's score before the walk."""
        points, labeled = data.X, data.labeled
        columns, first_step = blocks(len(labeled), len(points)), step[labeled]

        @lru_cache(1)  # most tables make one block
        def block(number: int) -> Floats:
            return kernel(points, points[labeled[columns[number]]], data.backend)

        system = np.hstack(
            [
                (block(number)[labeled] + first_step @ self._walk(step, block(number))) / 2
                for number in range(len(columns))
            ]
        )
        ridge = self.ridge or _best_ridge(system[np.ix_(sample, sample)], targets[sample])
        system[np.diag_indices_from(system)] += ridge / trust(data)[labeled]
        coefficients = np.linalg.solve(system, targets) / 2
        direct = np.zeros((len(points), targets.shape[1]))
        for number, own in enumerate(columns):
            direct += block(number) @ coefficients[own]
        return {"coefficients": coefficients}, direct

    def _in_cells(
        self, data: Data, step: Sparse, targets: Floats, sample: Ints
    ) -> tuple[State, Floats]:
        """Return the same for any number of labels, from a regression that knows of no walk."""
        anchors, backend = data.X[data.labeled], data.backend
        ridge = self.ridge or _best_ridge(
            kernel(anchors[sample], anchors[sample], backend), targets[sample]
        )
        regression, _ = regress(anchors, targets / 2, ridge / trust(data)[data.labeled], backend)
        return regression._asdict(), predict(regression, data.X, anchors, backend)

    def _step(self, field: MetricField, order: Ints, queries: Queries) -> Sparse:
        """Return the chance of stepping from each query to each fitted row."""
        k = min(self.n_neighbors, len(field.points))
        found, _ = nearest(field, order, queries, k, self.direction)
        return sparse.csr_array(
            (np.full(found.size, 1 / k), found.ravel(), np.arange(0, found.size + 1, k)),
            (len(found), len(field.points)),
        )

    def _walk(self, step: Sparse, values: Floats) -> Floats:
        """Average over all the steps but the first, which starts at a query."""
        for _ in range(self.n_steps - 1):
            values = step @ values
        return values


def _weighted(scores: Floats, state: State) -> Floats:
    return np.asarray(np.maximum(scores, _LEAST_SCORE) * state.get("class weights", 1.0))


def _best_ridge(system: Floats, targets: Floats) -> float:
    """Choose by leave-one-out. A sample serves: the ridge stands for noise, whatever the size."""

    def squared_error(ridge: float) -> float:
        inverse = np.linalg.inv(system + ridge * np.eye(len(system)))
        return float(np.square(inverse @ targets / np.diag(inverse)[:, None]).sum())

    return min(_RIDGES, key=squared_error)

"""The default predictor."""

from functools import lru_cache
from typing import Any, final, get_args

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from metricprop._blocks import blocks
from metricprop._checks import check_choice, check_count, check_number
from metricprop._typing import Floats, Ints, Sparse
from metricprop.interfaces import Backend, Data, Direction, MetricField, Predictor, Queries
from metricprop.predictors._knn import KnnPredictor
from metricprop.predictors._vote import even_sample, leading, settle_ties

_RIDGES = (0.02, 0.1, 0.3, 1.0)  # from clean labels to noise as large as the kernel's peak
_SAMPLE = 200  # so few that trying every ridge takes milliseconds
_LEAST_SCORE = 1e-4  # a regression can undershoot 0, and no class is impossible
_MAX_LABELED = 2_500  # the regression costs their cube, and so many vote nearly as well


@final
class KernelPredictor(Predictor):
    """A kernel regression of the labels, spread over the learned metrics' neighbours.

    Half of a row's score is `sum_j a_j exp(-d_j)`, d_j being its city-block distance to labelled
    row j, which lets single features matter as they do to a tree. The other half is the
    mean of that sum over a short random walk among all fitted rows, labelled or not, which steps
    to neighbours by the learned metrics. The coefficients fit the whole score to the labels.
    With more than 2,500 labelled rows, the predictor `knn` answers instead.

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

    def validate(self) -> None:
        check_count(self, "n_neighbors")
        check_count(self, "n_steps")
        check_choice(self, "direction", *get_args(Direction))
        if self.ridge is not None:
            check_number(self, "ridge", positive=True)

    def prepare(self, field: MetricField, data: Data) -> dict[str, NDArray[Any]]:
        return self.transduce(field, data)[0]

    def transduce(self, field: MetricField, data: Data) -> tuple[dict[str, NDArray[Any]], Floats]:
        labeled, points, backend = data.labeled, field.points, data.backend
        if len(labeled) > _MAX_LABELED:
            return KnnPredictor(direction=self.direction).transduce(field, data)
        anchors, step = points[labeled], self._step(field, field.as_queries(backend))
        sample = even_sample(anchors, _SAMPLE)
        unit = float(backend.cityblock(anchors[sample], anchors[sample]).mean()) or 1.0

        @lru_cache(1)  # most tables make one block
        def kernel(block: int) -> Floats:
            return _kernel(points, anchors[columns[block]], unit, backend)

        columns, first_step = blocks(len(anchors), len(points)), step[labeled]
        system = np.hstack(
            [
                (kernel(block)[labeled] + first_step @ self._walk(step, kernel(block))) / 2
                for block in range(len(columns))
            ]
        )
        targets = (data.y[labeled, None] == np.arange(data.y.max() + 1)).astype(float)
        prior = targets.mean(axis=0)
        ridge = self.ridge or _best_ridge(system[np.ix_(sample, sample)], targets[sample] - prior)
        system[np.diag_indices_from(system)] += ridge
        coefficients = np.linalg.solve(system, targets - prior) / 2
        direct = np.zeros((len(points), len(prior)))
        for block, own in enumerate(columns):
            direct += kernel(block) @ coefficients[own]
        spread = self._walk(step, direct) + prior
        state = {"coefficients": coefficients, "spread": spread, "unit": np.array([unit])}
        scores = (direct + step @ spread)[data.y < 0]
        return state, _finished(scores, points[data.y < 0], field, data.y, backend)

    def scores(
        self, field: MetricField, y: Ints, queries: Queries, state: dict[str, NDArray[Any]]
    ) -> Floats:
        if "coefficients" not in state:
            return KnnPredictor(direction=self.direction).scores(field, y, queries, state)
        anchors, backend = field.points[y >= 0], queries.backend
        scores: Floats = self._step(field, queries) @ state["spread"]
        for rows in blocks(len(scores), len(anchors)):
            kernel = _kernel(queries.points[rows], anchors, state["unit"][0], backend)
            scores[rows] += kernel @ state["coefficients"]
        return _finished(scores, queries.points, field, y, backend)

    def _step(self, field: MetricField, queries: Queries) -> Sparse:
        """Return the chance of stepping from each query to each fitted row."""
        k = min(self.n_neighbors, len(field.points))
        found, _ = field.nearest(queries, k, self.direction)
        return sparse.csr_array(
            (np.full(found.size, 1 / k), found.ravel(), np.arange(0, found.size + 1, k)),
            (len(found), len(field.points)),
        )

    def _walk(self, step: Sparse, values: Floats) -> Floats:
        """Average over all the steps but the first, which starts at a query."""
        for _ in range(self.n_steps - 1):
            values = step @ values
        return values


def _kernel(points: Floats, anchors: Floats, unit: float, backend: Backend) -> Floats:
    exponents = backend.cityblock(points, anchors) / -unit
    return np.asarray(np.exp(exponents, out=exponents))


def _finished(
    scores: Floats, points: Floats, field: MetricField, y: Ints, backend: Backend
) -> Floats:
    """Keep scores above 0, and let the nearest labelled row settle a tie."""
    scores, anchors = np.maximum(scores, _LEAST_SCORE), field.points[y >= 0]
    tied = np.flatnonzero(leading(scores).sum(axis=1) > 1)
    for rows in map(tied.take, blocks(len(tied), len(anchors))):
        order = np.argsort(backend.cityblock(points[rows], anchors), kind="stable")
        scores[rows] = settle_ties(scores[rows], y[y >= 0][order])
    return scores


def _best_ridge(system: Floats, targets: Floats) -> float:
    """Choose by leave-one-out. A sample serves: the ridge stands for noise, whatever the size."""

    def squared_error(ridge: float) -> float:
        inverse = np.linalg.inv(system + ridge * np.eye(len(system)))
        return float(np.square(inverse @ targets / np.diag(inverse)[:, None]).sum())

    return min(_RIDGES, key=squared_error)

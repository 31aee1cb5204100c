"""A kernel regression with a walk over the learned metrics' neighbours."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from metricprop._default.classes import LEAST_SCORE, centred
from metricprop._default.kernels import Kernel, decay
from metricprop._default.regression import Regression, regress
from metricprop._methods.calibration import class_weights, label_weights
from metricprop._methods.geometry.ties import even_sample, line_up, nearest
from metricprop._methods.predictors import WEIGHTED, Transductive, settle_by_nearest
from metricprop._runtime.arrays import Floats, Ints, Sparse, blocks
from metricprop._runtime.checks import Count, Positive
from metricprop.interfaces import Data, Direction, MetricField, Queries, Record

_RIDGES = (0.02, 0.1, 0.3, 1.0)  # from clean labels to noise as large as the kernel's peak
_SAMPLE = 200  # so few that trying every ridge takes milliseconds
_MAX_LABELED = 2_500  # the joint system costs their cube, and a walk of a column for each


@dataclass(frozen=True, kw_only=True, eq=False)
class Walks(Record):
    """The regression, and each fitted row's scores after all steps of a walk but the first."""

    regression: Regression
    walked: Floats
    order: Ints
    class_weights: Floats

    def scores(self, direct: Floats, step: Sparse) -> Floats:
        """Return the scores of rows with these values of the regression and first steps."""
        return np.asarray(np.maximum(direct + step @ self.walked, LEAST_SCORE) * self.class_weights)


class KernelPredictor(Transductive):
    """A kernel regression of the labels, averaged over short walks between neighbours.

    It needs no pilot. The city-block distance d lets single features matter, as they do to a
    tree. S averages over a row's nearest fitted rows by the learned metrics. The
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

    n_neighbors: Count = 10
    n_steps: Count = 4
    direction: Direction = "reference"
    ridge: Positive | None = None
    capabilities = WEIGHTED

    def transduce(self, field: MetricField, data: Data) -> tuple[Walks, Floats]:
        labeled, points, backend = data.labeled, field.points, data.backend
        anchors, order = points[labeled], line_up(points, self.n_neighbors, data.y)
        step = self._step(field, order, field.as_queries(backend))
        sample = even_sample(anchors, _SAMPLE)
        unit = float(backend.cityblock(anchors[sample], anchors[sample]).mean()) or 1.0
        kernel, trusted = Kernel(inverse_lengths=np.array([1 / unit])), label_weights(data)[labeled]
        scaled, targets = points / unit, centred(data.y[labeled])
        if len(labeled) <= _MAX_LABELED:
            system = self._system(replace(data, X=scaled), step)
            ridge = self.ridge or _best_ridge(system[np.ix_(sample, sample)], targets[sample])
            system[np.diag_indices_from(system)] += ridge / trusted
            regression = Regression(  # of one cell
                kernel=kernel, anchors=anchors, members=np.arange(len(anchors))[None],
                coefficients=np.linalg.solve(system, targets)[None] / 2, sites=anchors[:0],
            )  # fmt: skip
        else:
            few = scaled[labeled[sample]]
            ridge = self.ridge or _best_ridge(decay(backend.cityblock(few, few)), targets[sample])
            regression, _ = regress(kernel, anchors, targets / 2, ridge / trusted, backend)
        shares = np.bincount(data.y[labeled]) / len(labeled)
        direct, rows = regression.predict(points, backend), np.flatnonzero(data.y < 0)
        walked, weights = self._walk(step, direct) + shares, class_weights(data)
        state = Walks(regression=regression, walked=walked, order=order, class_weights=weights)
        scores = state.scores(direct[rows], step[rows])
        return state, settle_by_nearest(scores, points[rows], field, data.y, backend)

    def scores(self, field: MetricField, y: Ints, queries: Queries, state: Walks) -> Floats:
        direct = state.regression.predict(queries.points, queries.backend)
        scores = state.scores(direct, self._step(field, state.order, queries))
        return settle_by_nearest(scores, queries.points, field, y, queries.backend)

    def _system(self, data: Data, step: Sparse) -> Floats:
        """Return `(K + S^n_steps K) / 2` among the labelled rows."""
        labeled, parts = data.labeled, []
        for columns in blocks(len(labeled), len(data.X)):
            block = decay(data.backend.cityblock(data.X, data.X[labeled[columns]]))
            parts.append((block[labeled] + step[labeled] @ self._walk(step, block)) / 2)
        return np.hstack(parts)

    def _step(self, field: MetricField, order: Ints, queries: Queries) -> Sparse:
        """Return the chance of stepping from each query to each fitted row."""
        k = min(self.n_neighbors, len(field.points))
        found, _ = nearest(field, order, queries, k, self.direction)
        entries = np.full(found.size, 1 / k), found.ravel(), np.arange(0, found.size + 1, k)
        return sparse.csr_array(entries, (len(found), len(field.points)))

    def _walk(self, step: Sparse, values: Floats) -> Floats:
        """Average over all the steps but the first, which starts at a query."""
        for _ in range(self.n_steps - 1):
            values = step @ values
        return values


def _best_ridge(system: Floats, targets: Floats) -> float:
    """Choose by leave-one-out. A sample serves: the ridge stands for noise, whatever the size."""

    def squared_error(ridge: float) -> float:
        inverse = np.linalg.inv(system + ridge * np.eye(len(system)))
        return float(np.square(inverse @ targets / np.diag(inverse)[:, None]).sum())

    return min(_RIDGES, key=squared_error)

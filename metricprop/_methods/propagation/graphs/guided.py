"""The default's graph."""

from dataclasses import replace
from typing import ClassVar, final

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from metricprop._methods.geometry.ties import even_sample
from metricprop._methods.propagation.graphs.identity import IdentityGraph
from metricprop._methods.propagation.graphs.knn import KnnGraph
from metricprop._methods.propagation.graphs.prior import shaped
from metricprop._runtime.arrays import Floats
from metricprop.interfaces import (
    Capabilities,
    Coupling,
    Data,
    Extension,
    Graph,
    MetricField,
    Scheme,
)

_SHARPNESS = 16  # what a change of the prior counts, against one of the coordinates
_SAMPLE, _MAIN = 1_000, 64  # rows and coordinates


@final
class GuidedGraph(Graph):
    """The graph `knn`, with a prior for each row that comes from the pilot's guess.

    This is the default's graph. A row's prior is large on the coordinates that the guess depends on
    at that row. Where no label is near, it is the features' plain distance. That prior is smooth
    already, so there are edges only for a scheme that you name, or to carry a loss's constraints.

    Formula:
        G_ij     as in knn, after lengthening the coordinates along which the prior changes
        prior_if = prior * sensitivity_if

    Attributes:
        n_neighbors: How many rows each row is joined to.
        bandwidth: The lengths s, as in `knn`.
        scheme: What it costs metrics to differ along edges. With None, constraints are carried by
            `pairwise`.
        ridge: How strongly the weights are drawn to the prior. At 3, a row heeds its own prior more
            than all its neighbours.
        prior: A factor on every row's prior, or an array of factors.
    """

    scheme: Scheme | str | None = None
    ridge: float = 3.0
    prior: float | Floats = 1.0
    bandwidth: str | float = "local"
    n_neighbors: int = 15
    per_row: ClassVar = {"prior": 2}
    capabilities = Capabilities(uses={"scheme", "metrics", "guess"})

    def validate(self) -> None:
        self._knn().validate()

    def build(self, data: Data, field: MetricField | None = None) -> Coupling:
        if data.guess is None:
            return self._knn().build(data, field)
        stretch = _stretch(data.X, data.guess.sensitivities)
        prior = shaped(self.prior, data.X.shape) * data.guess.sensitivities
        if not (data.constrained or self.scheme):
            rule = Extension(n_neighbors=self.n_neighbors, draws_ties=True, stretch=stretch)
            return replace(IdentityGraph(ridge=self.ridge, prior=prior).build(data), extension=rule)
        graph = self._knn().set_params(prior=prior)
        if field:
            return graph.build(data, field)
        coupling = graph.build(replace(data, X=data.X * stretch))
        return replace(coupling, extension=replace(coupling.extension, stretch=stretch))

    def _knn(self) -> KnnGraph:
        return KnnGraph(**self.get_params(deep=False) | {"scheme": self.scheme or "pairwise"})


def _stretch(points: Floats, prior: Floats) -> Floats:
    """Lengthen the coordinates along which the prior changes, so that edges keep within regions."""
    variances, stretch = points.var(axis=0), np.sqrt(prior.mean(axis=0))
    rows, main = even_sample(points, _SAMPLE), np.argsort(-variances, kind="stable")[:_MAIN]
    weights = prior[np.ix_(rows, main)] * np.sqrt(variances[main] / (variances.sum() or 1.0))
    tree = DecisionTreeRegressor(min_samples_leaf=0.05, random_state=0)
    changes = tree.fit(points[np.ix_(rows, main)], weights.round(4)).feature_importances_
    added = _SHARPNESS * changes * weights.var(axis=0).sum() * variances.sum()
    stretch[main] = np.sqrt(
        stretch[main] ** 2 + added / np.maximum(variances[main], np.finfo(float).tiny)
    )
    # Rounded, or noise in the last digits would choose among equally near neighbours.
    return np.asarray(stretch.round(3))

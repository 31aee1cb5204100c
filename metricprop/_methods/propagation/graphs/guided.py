"""The default graph, with its edges and without."""

from dataclasses import replace
from typing import final

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from metricprop._methods.geometry.ties import even_sample
from metricprop._methods.propagation.graphs.identity import IdentityGraph
from metricprop._methods.propagation.regularizers.proximal import ProximalRegularizer
from metricprop._methods.propagation.regularizers.quadratic import QuadraticRegularizer
from metricprop._plugins.registry import create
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

_RIDGE = 3.0  # a row then heeds its own prior more than all its neighbours
_SHARPNESS = 16  # what a change of the prior counts, against one of the coordinates
_SAMPLE, _MAIN = 1_000, 64  # rows and coordinates


@final
class GuidedGraph(Graph):
    """The graph `knn`, with a prior for each row that comes from the guess.

    A row's prior is large on the coordinates that the guess depends on
    at that row. Where no label is near, it is the features' plain distance. Without labels, or
    with a scheme that is neither quadratic nor proximal, all rows share a prior.

    Formula:
        G_ij     as in knn, after lengthening the coordinates along which the prior changes
        prior_if = prior * sensitivity_if

    Attributes:
        n_neighbors: How many rows each row is joined to.
        bandwidth: The lengths s, as in `knn`.
        scheme: What it costs metrics to differ along edges.
        ridge: How strongly the weights are drawn to the prior. None is 3 where each row has its
            own prior, and otherwise 0.02.
        prior: A factor on every row's prior, or an array of factors.
    """

    scheme: Scheme | str = "pairwise"
    ridge: float | None = None
    prior: float | Floats = 1.0
    bandwidth: str | float = "local"
    n_neighbors: int = 15
    capabilities = Capabilities(uses={"scheme", "metrics", "guess"}, refuses={"affinity"})

    def validate(self) -> None:
        self._knn().validate()

    def build(self, data: Data, field: MetricField | None = None) -> Coupling:
        if data.guess is None:
            return self._knn().build(data, field)
        prior = data.guess.sensitivities
        stretch, ridge = _stretch(data.X, prior), _RIDGE if self.ridge is None else self.ridge
        coupling = self._knn().build(data if field else replace(data, X=data.X * stretch), field)
        if not field:
            coupling = replace(coupling, extension=replace(coupling.extension, stretch=stretch))
        if not isinstance(cost := coupling.regularizer, QuadraticRegularizer | ProximalRegularizer):
            return coupling
        ridge = ridge if self.ridge is None else cost.ridge
        return replace(coupling, regularizer=replace(cost, ridge=ridge, prior=cost.prior * prior))

    def _knn(self) -> Graph:
        given = self.get_params(deep=False)
        if self.ridge is None:
            del given["ridge"]
        graph: Graph = create("graph", "knn", **given)
        return graph


@final
class LazyGraph(Graph):
    """The graph `guided`, whose edges are made only if there are pairs or triplets to carry.

    This is the default graph, since the prior is smooth already. Setting a parameter of the default
    graph, another loss or another shape turns it into `guided`. A refinement has edges too.

    Formula:
        regulariser = 3 * sum_i |w_i - sensitivity_i|^2
    """

    capabilities = Capabilities(uses={"metrics", "guess"}, refuses={"affinity"})

    def build(self, data: Data, field: MetricField | None = None) -> Coupling:
        graph = GuidedGraph()
        if data.guess is None or data.pairs is not None or data.triplets is not None or field:
            return graph.build(data, field)
        prior = data.guess.sensitivities
        stretch = _stretch(data.X, prior)
        rule = Extension(n_neighbors=graph.n_neighbors, draws_ties=True, stretch=stretch)
        return replace(IdentityGraph(ridge=_RIDGE, prior=1.0 * prior).build(data), extension=rule)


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

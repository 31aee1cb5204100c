"""The default graph."""

from dataclasses import replace
from typing import final

import numpy as np

from metricprop._methods.propagation.regularizers.proximal import ProximalRegularizer
from metricprop._methods.propagation.regularizers.quadratic import QuadraticRegularizer
from metricprop._plugins.registry import create
from metricprop._runtime.arrays import Floats
from metricprop.interfaces import Capabilities, Coupling, Data, Graph, Guess, MetricField, Scheme

_RIDGE = 1.0  # a row then heeds its own prior about as much as all its neighbours
_FINENESS = 4.0  # a row in even doubt between two classes gets 7 times a sure one's weights


@final
class GuidedGraph(Graph):
    """The graph `knn`, with a prior for each row that comes from the guess.

    This is the default graph. A row's prior is large on the coordinates that the guess depends on
    at that row. An uncertain row gets larger weights, so that only very similar rows are near it.
    Without labels, or with a scheme that is neither quadratic nor proximal, all rows share a prior.

    Formula:
        G_ij     as in knn
        u_i      = 1 - the highest class probability of row i
        prior_if = prior * sensitivity_if * exp(4 * (u_i - mean(u)))

    Attributes:
        n_neighbors: How many rows each row is joined to.
        bandwidth: The lengths s, as in `knn`.
        scheme: What it costs metrics to differ along edges.
        ridge: How strongly the weights are drawn to the prior. None is 1 where each row has its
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
        coupling = self._knn().build(data, field)
        cost = coupling.regularizer
        if data.guess is None or not isinstance(cost, QuadraticRegularizer | ProximalRegularizer):
            return coupling
        ridge = _RIDGE if self.ridge is None else cost.ridge
        prior = _prior(data.guess, data)
        prior[coupling.stranded] = 1.0  # the guess knows nothing of rows so far from any label
        cost = replace(cost, ridge=ridge, prior=cost.prior * prior)
        return replace(coupling, regularizer=cost)

    def _knn(self) -> Graph:
        given = self.get_params(deep=False)
        if self.ridge is None:
            del given["ridge"]
        graph: Graph = create("graph", "knn", **given)
        return graph


def _prior(guess: Guess, data: Data) -> Floats:
    """Scale each row's sensitivities to keep distances as they are, and then by its doubt."""
    variances = data.X.var(axis=0) + np.finfo(float).eps
    shapes = guess.sensitivities / (guess.sensitivities @ variances / variances.sum())[:, None]
    if data.targets is not None:  # the borders between slices mean nothing
        return np.asarray(shapes)
    given = data.y[:, None] == np.arange(guess.probabilities.shape[1])
    beliefs = (guess.probabilities + given) / (1 + given.any(axis=1, keepdims=True))
    doubt = 1 - beliefs.max(axis=1)
    return np.asarray(shapes * np.exp(_FINENESS * (doubt - doubt.mean()))[:, None])

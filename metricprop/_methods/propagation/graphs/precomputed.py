"""The user's own graph."""

from typing import ClassVar, final

from metricprop._methods.propagation.graphs.affinity import AffinityGraph, Edges
from metricprop._runtime.errors import InputError
from metricprop.interfaces import Capabilities, Data, Extension, MetricField


@final
class PrecomputedGraph(AffinityGraph):
    """Uses your own graph, passed as `fit(X, y, affinity=...)`.

    The affinity is a symmetric, non-negative matrix, dense or sparse. Its diagonal is ignored.

    Formula:
        G_ij = affinity[i, j]  for i != j
    """

    takes_affinity: ClassVar[bool] = True
    capabilities = Capabilities(uses={"scheme", "affinity"}, needs={"affinity"})

    def edges(self, data: Data, field: MetricField | None) -> Edges:
        if data.affinity is None:
            raise InputError("The graph 'precomputed' needs yours: call fit(X, y, affinity=G).")
        return Edges(affinity=data.affinity, extension=Extension(precomputed=True))

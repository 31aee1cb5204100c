"""Graphs whose edges fade as exp(-d_ij^2 / (s_i s_j))."""

from abc import abstractmethod
from typing import Literal

import numpy as np
from scipy import sparse

from metricprop._methods.geometry import ties
from metricprop._methods.propagation.graphs.affinity import AffinityGraph, Edges
from metricprop._runtime.arrays import Floats
from metricprop._runtime.checks import check_choice, check_number
from metricprop.interfaces import Capabilities, Data, Extension, MetricField

_LOCAL_RANK = 7  # as in self-tuning spectral clustering (Zelnik-Manor and Perona, 2004)
_MAX_EXPONENT = 30.0  # an outlier's edges would underflow, and cut it off
_NEIGHBORS_OF_NEW_ROWS = 50  # on a dense graph, farther rows add cost and almost no weight


class GaussianGraph(AffinityGraph):
    """Gaussian edges to each row's nearest others, kept if either end asks for them.

    Attributes:
        bandwidth: The lengths s. `"local"` is each row's distance to its 7th neighbour, `"mean"`
            is the root mean square length of all edges, and a number is used as it is.
    """

    bandwidth: Literal["local", "mean"] | float = "local"
    capabilities = Capabilities(uses={"scheme", "metrics"})

    def validate(self) -> None:
        super().validate()
        if isinstance(self.bandwidth, str):
            check_choice(self, "bandwidth", "local", "mean")
        else:
            check_number(self, "bandwidth", positive=True)

    @abstractmethod
    def _degree(self, count: int) -> int:
        """Return how many neighbours each of `count` rows asks for."""

    def edges(self, data: Data, field: MetricField | None) -> Edges:
        count = len(data.X)
        k = min(self._degree(count), count - 1)
        neighbors, distances = ties.neighbors(data.X, k, data.backend)
        scales = self._scales(distances)
        # A new row has no metric yet, so it always finds its neighbours by plain distance.
        size = max(1, min(k, _NEIGHBORS_OF_NEW_ROWS))
        extension = Extension(n_neighbors=size, scales=scales, draws_ties=True)
        if field is not None and k:
            rows, own = ties.line_up(data.X, k + 1), np.full(count, -1)
            own[rows] = np.arange(len(rows))
            queries = field.as_queries(data.backend)
            found, distances = field.take(rows).nearest(queries, k, "symmetric", exclude=own)
            neighbors, scales = rows[found], self._scales(distances)
        strengths = np.exp(
            -np.minimum(distances / (scales[:, None] * scales[neighbors]), _MAX_EXPONENT)
        )
        directed = sparse.csr_array(
            (strengths.ravel(), neighbors.flatten(), k * np.arange(count + 1)), (count, count)
        )
        return Edges(
            affinity=directed.maximum(directed.T), neighbors=neighbors, extension=extension
        )

    def _scales(self, distances: Floats) -> Floats:
        if not isinstance(self.bandwidth, str):
            return np.full(len(distances), float(self.bandwidth))
        if not distances.any():
            return np.ones(len(distances))
        if self.bandwidth == "mean":
            return np.full(len(distances), np.sqrt(distances.mean()))
        local = distances[:, min(_LOCAL_RANK, distances.shape[1]) - 1]
        # Duplicates have a local scale of 0.
        typical = np.median(local[local > 0]) if local.any() else distances.mean()
        return np.asarray(np.sqrt(np.maximum(local, 1e-2 * typical)))

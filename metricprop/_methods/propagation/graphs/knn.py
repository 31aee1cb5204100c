"""The graph of nearest neighbours."""

from typing import final

from metricprop._methods.propagation.graphs.gaussian import GaussianGraph
from metricprop._runtime.checks import check_count


@final
class KnnGraph(GaussianGraph):
    """Joins each row to its nearest rows, with Gaussian edges.

    An edge is kept if either end asks for it. Its strength is never below exp(-30), so that an
    outlier stays connected.

    Formula:
        G_ij = exp(-|x_i - x_j|^2 / (s_i s_j))  if i or j is among the other's nearest

    Attributes:
        n_neighbors: How many rows each row is joined to.
    """

    n_neighbors: int = 15

    def validate(self) -> None:
        super().validate()
        check_count(self, "n_neighbors")

    def _degree(self, count: int) -> int:
        return self.n_neighbors

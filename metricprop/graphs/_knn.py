"""The graph of nearest neighbours."""

from typing import final

from metricprop._checks import check_count
from metricprop.graphs._gaussian import GaussianGraph


@final
class KnnGraph(GaussianGraph):
    """Gaussian edges to each row's `n_neighbors` nearest others."""

    n_neighbors: int = 15

    def validate(self) -> None:
        super().validate()
        check_count(self, "n_neighbors")

    def _degree(self, count: int) -> int:
        return self.n_neighbors

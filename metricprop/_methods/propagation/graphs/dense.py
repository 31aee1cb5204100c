"""The complete graph."""

from typing import final

from metricprop._methods.propagation.graphs.gaussian import GaussianGraph
from metricprop._runtime.errors import InputError

_MAX_ROWS = 5_000  # 25 million edges, which take about 2 GB to build


@final
class DenseGraph(GaussianGraph):
    """Joins all rows with Gaussian edges.

    It takes up to 5,000 rows. `knn` is much faster.

    Formula:
        G_ij = exp(-|x_i - x_j|^2 / (s_i s_j))  for all i != j
    """

    def _degree(self, count: int) -> int:
        if count > _MAX_ROWS:
            raise InputError(
                f"The graph 'dense' takes up to {_MAX_ROWS:,} rows, and there are {count:,}. "
                "Use the graph 'knn'."
            )
        return count - 1

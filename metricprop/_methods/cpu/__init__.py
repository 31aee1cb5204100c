"""The built-in back end."""

from typing import ClassVar, final

import numpy as np

from metricprop._methods.convex.rows import Rows
from metricprop.interfaces import Backend, Capabilities, Floats, Index, Ints, Pairs, Sparse


class CpuBackend(Backend):
    """Runs exact searches on the CPU.

    Bounding boxes rule out distant groups of points, float32 arithmetic with a proven error bound
    rules out most of the rest, and float64 decides. Below, u holds the query's weights and v the
    point's.

    Formula:
        squared distance = sum_f (u_f + v_jf) (q_f - x_jf)^2
    """

    single_precision: ClassVar[bool] = True
    capabilities = Capabilities(gives={"exact search"})

    def index(
        self, points: Floats, *, weights: Floats | None = None, groups: Ints | None = None
    ) -> Index:
        from metricprop._methods.cpu._index import TiledIndex  # numba loads on first use

        return TiledIndex(points, weights, groups, self.n_jobs)

    def cityblock(self, points: Floats, others: Floats) -> Floats:
        from metricprop._methods.cpu._cityblock import cityblock

        return cityblock(points, others, self.n_jobs)

    def weighted_gaps(self, points: Floats, weights: Floats) -> Floats:
        from metricprop._methods.cpu._cityblock import weighted_gaps

        return weighted_gaps(points, weights)

    def spread(self, edges: Sparse, sources: Floats, factors: Floats) -> Floats:
        from metricprop._methods.cpu._spreading import spread

        return spread(edges, sources, factors, self.n_jobs)

    def pairs(self, points: Floats, pairs: Ints) -> Pairs:
        return _CompiledPairs(points, pairs)

    def matrix_pairs(self, points: Floats, pairs: Ints, mixing: Sparse) -> Pairs:
        from metricprop._methods.cpu._matrices import MatrixPairs

        return MatrixPairs(points, pairs, mixing)


class _CompiledPairs(Pairs):
    def __init__(self, points: Floats, pairs: Ints) -> None:
        super().__init__(points, pairs)
        self._rows = Rows(near=pairs, far=pairs[:, [0, 0]], offset=np.zeros(len(pairs)))

    def distances(self, weights: Floats) -> Floats:
        return self._rows.values(self.points, weights)

    def gradient(self, slopes: Floats) -> Floats:
        return self._rows.force(self.points, slopes)

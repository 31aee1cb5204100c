"""The steps of spreading on a graph, for a vector of columns at a time."""

import numpy as np
from scipy.sparse.csgraph import reverse_cuthill_mckee

from metricprop._runtime.arrays import Floats, Ints, Sparse
from metricprop._runtime.jit import kernel
from metricprop._runtime.simd import DOUBLES, load, padded, store, zeros
from metricprop._runtime.threads import parallel_map

_ROWS_IN_CACHE = 8_192  # with more, it pays to put neighbours side by side
_WORTH_ORDERING = 1_000  # steps by columns
_EDGES_WORTH_THREADS = 1 << 15


def spread(E: Sparse, sources: Floats, factors: Floats, n_jobs: int | None) -> Floats:
    """Do as `Backend.spread` says."""
    order, result = np.arange(len(sources)), np.empty(sources.shape)
    if len(sources) > _ROWS_IN_CACHE and len(factors) * sources.shape[1] > _WORTH_ORDERING:
        order = reverse_cuthill_mckee(E, symmetric_mode=True)
        E = E[order][:, order]
    matrix = E.indptr.astype(np.intp), E.indices.astype(np.intp), np.array(E.data)

    def solve_columns(first: int) -> None:
        columns = slice(first, first + DOUBLES)
        own = padded(sources[order, columns], DOUBLES)
        previous, current = np.zeros(own.shape), own.copy()
        for omega in factors:
            _step(*matrix, own, omega, current, previous)
            previous, current = current, previous
        result[order, columns] = current[:, : sources.shape[1] - first]

    firsts = range(0, sources.shape[1], DOUBLES)
    parallel_map(solve_columns, firsts, n_jobs if E.nnz > _EDGES_WORTH_THREADS else 1)
    return result


@kernel
def _step(
    indptr: Ints, indices: Ints, entries: Floats, sources: Floats, omega: float, current: Floats,
    previous: Floats,
) -> None:  # fmt: skip
    """Replace `previous` by `omega * (E current + sources) + (1 - omega) * previous`."""
    for i in range(len(sources)):
        sums = zeros(sources)
        for edge in range(indptr[i], indptr[i + 1]):
            sums += entries[edge] * load(current, (indices[edge], 0))
        moved = omega * (sums + load(sources, (i, 0))) + (1 - omega) * load(previous, (i, 0))
        store(previous, (i, 0), moved)

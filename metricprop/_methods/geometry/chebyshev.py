"""Chebyshev's iteration for `(I - alpha E) F = sources`, where E's eigenvalues lie in [-1, 1]."""

import numpy as np
from scipy.sparse.csgraph import reverse_cuthill_mckee

from metricprop._runtime.arrays import Floats, Ints, Sparse
from metricprop._runtime.jit import kernel
from metricprop._runtime.simd import DOUBLES, load, padded, store, zeros
from metricprop._runtime.threads import parallel_map

_ROWS_IN_CACHE = 8_192  # with more, it pays to put neighbours side by side
_EDGES_WORTH_THREADS = 1 << 15


def solve(E: Sparse, sources: Floats, alpha: float, n_products: int, n_jobs: int | None) -> Floats:
    """Return F, without negative entries. Each vector of columns is solved by itself."""
    order, result = np.arange(len(sources)), np.empty(sources.shape)
    if len(sources) > _ROWS_IN_CACHE:
        order = reverse_cuthill_mckee(E, symmetric_mode=True)
        E = E[order][:, order]
    matrix = E.indptr.astype(np.intp), E.indices.astype(np.intp), alpha * E.data

    def solve_columns(first: int) -> None:
        columns = slice(first, first + DOUBLES)
        own = padded(sources[order, columns], DOUBLES)
        previous, current, omega = np.zeros(own.shape), own.copy(), 2.0
        for _ in range(n_products):
            omega = 1 / (1 - alpha**2 * omega / 4)
            _step(*matrix, own, omega, current, previous)
            previous, current = current, previous
        result[order, columns] = np.maximum(current[:, : sources.shape[1] - first], 0.0)

    firsts = range(0, sources.shape[1], DOUBLES)
    parallel_map(solve_columns, firsts, n_jobs if E.nnz > _EDGES_WORTH_THREADS else 1)
    return result


@kernel
def _step(
    indptr: Ints, indices: Ints, entries: Floats, sources: Floats, omega: float, current: Floats,
    previous: Floats,
) -> None:  # fmt: skip
    """Replace `previous` by `omega * (alpha E current + sources) + (1 - omega) * previous`."""
    for i in range(len(sources)):
        sums = zeros(sources)
        for edge in range(indptr[i], indptr[i + 1]):
            sums += entries[edge] * load(current, (indices[edge], 0))
        moved = omega * (sums + load(sources, (i, 0))) + (1 - omega) * load(previous, (i, 0))
        store(previous, (i, 0), moved)

"""Random walks over nearest neighbours."""

import numpy as np
from scipy import sparse

from metricprop._threads import count_threads, parallel_map
from metricprop._typing import Floats, Ints, Sparse

_SHARPNESS = 4.0  # a row's last neighbour counts exp(-4), as in Calder et al. (2020)
_TERMS_WORTH_THREADS = 1 << 19  # about a millisecond for each product


def steps_to(found: Ints, squares: Floats, count: int) -> Sparse:
    """Return the weights of edges from queries to their nearest of `count` points."""
    weights = np.exp(-_SHARPNESS * squares / np.maximum(squares[:, -1:], np.finfo(float).tiny))
    starts = np.arange(0, found.size + 1, found.shape[1])
    return sparse.csr_array((weights.ravel(), found.flatten(), starts), (len(found), count))


def diffuse(E: Sparse, sources: Floats, n_steps: int, n_jobs: int | None = 1) -> Floats:
    """Solve `(I - alpha E) F = sources`, `alpha = n / (n + 1)`, by Chebyshev's iteration.

    It is linear in the sources, and needs only about the root of the walk's length in products.
    """
    alpha = n_steps / (n_steps + 1)

    def solve(own: Floats) -> Floats:
        previous, current, omega = np.zeros(own.shape), own.copy(), 2.0
        for _ in range(round(4 * np.sqrt(n_steps))):
            omega = 1 / (1 - alpha**2 * omega / 4)
            following = (E @ current) * (omega * alpha)
            following += omega * own + (1 - omega) * previous
            previous, current = current, following
        return np.maximum(current, 0.0)

    n_parts = count_threads(n_jobs) if E.nnz * sources.shape[1] > _TERMS_WORTH_THREADS else 1
    parts = np.array_split(sources, min(n_parts, sources.shape[1]), axis=1)
    return np.hstack(parallel_map(solve, parts, n_jobs))

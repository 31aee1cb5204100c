"""Label spreading (Zhou et al., 2004): `F = (I - alpha E)^-1 Y` over nearest neighbours."""

import numpy as np
from scipy import sparse

from metricprop._threads import count_threads, parallel_map
from metricprop._weights import trust
from metricprop.interfaces import Data, Floats, Ints, Sparse
from metricprop.predictors._stacking import N_FOLDS, folds

_SHARPNESS = 4.0  # a row's last neighbour counts exp(-4), as in Calder et al. (2020)
_FLOOR = 1e-3  # of an even share: no walk makes a class impossible
_TERMS_WORTH_THREADS = 1 << 19  # about a millisecond for each product


def steps_to(found: Ints, squares: Floats, count: int) -> Sparse:
    """Return the weights of edges from queries to their nearest of `count` points."""
    weights = np.exp(-_SHARPNESS * squares / np.maximum(squares[:, -1:], np.finfo(float).tiny))
    starts = np.arange(0, found.size + 1, found.shape[1])
    return sparse.csr_array((weights.ravel(), found.flatten(), starts), (len(found), count))


def spread(steps: Sparse, data: Data, n_steps: int) -> Floats:
    """Return F, for walks of a mean length, with each class's total in proportion to its labels."""
    hot = _sources(data)
    return _class_mass(diffuse(_normalized(steps), hot, n_steps, data.backend.n_jobs), hot)


def spread_left_out(steps: Sparse, data: Data, n_steps: int) -> Floats:
    """Return what `log_shares` gives each fitted row, a labelled one's without its own fold."""
    E, hot, y, fold = _normalized(steps), _sources(data), data.y, folds(data.y)
    own, whole = np.zeros(hot.shape), np.zeros(hot.shape)
    for number in range(N_FOLDS):
        hidden = (fold == number) & (y >= 0)
        part = diffuse(E, hot * hidden[:, None], n_steps, data.backend.n_jobs)
        whole += part
        own[hidden] = steps[np.flatnonzero(hidden)] @ part
    # A class keeps its mass, however many of its labels the fold took away.
    sizes = hot.sum(axis=0)
    left = sizes - (np.arange(N_FOLDS)[:, None] == fold) @ hot
    refill = np.where(y[:, None] >= 0, (sizes / np.maximum(left, 1))[fold], 1.0)
    scale = sizes / np.maximum(whole.sum(axis=0), np.finfo(float).tiny)
    return log_shares(np.maximum(steps @ whole - own, 0.0) * refill * scale)


def log_shares(masses: Floats) -> Floats:
    """Return the log of each class's share of a row's mass."""
    shares = masses / np.maximum(masses.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    return np.asarray(np.log(shares + _FLOOR / shares.shape[1]))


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


def _sources(data: Data) -> Floats:
    return np.asarray((data.y[:, None] == np.arange(data.y.max() + 1)) * trust(data)[:, None])


def _normalized(steps: Sparse) -> Sparse:
    edges = steps + steps.T
    edges = edges - sparse.diags_array(edges.diagonal())
    degrees = edges.sum(axis=1)
    scales = sparse.diags_array(1 / np.sqrt(np.where(degrees > 0, degrees, 1.0)))
    return sparse.csr_array(scales @ edges @ scales)


def _class_mass(masses: Floats, hot: Floats) -> Floats:
    """Class mass normalisation (Zhu, Ghahramani and Lafferty, 2003)."""
    return np.asarray(masses * hot.sum(axis=0) / np.maximum(masses.sum(axis=0), 1e-300))

"""Label spreading (Zhou et al., 2004): `F = (I - alpha E)^-1 Y` over nearest neighbours."""

import numpy as np
from scipy import sparse

from metricprop._methods.geometry.walks import diffuse
from metricprop._methods.pilot.holding_out import N_FOLDS
from metricprop._methods.pilot.weights import trust
from metricprop.interfaces import Data, Floats, Ints, Sparse

_FLOOR = 1e-3  # of an even share: no walk makes a class impossible
_ONE_WAY = 0.05
_STEPS = (2, 100)  # a longer walk leaves its class


def spread(steps: Sparse, data: Data, n_steps: int) -> Floats:
    """Return F, for walks of a mean length, with each class's total as in `class_sizes`."""
    masses = diffuse(_normalized(steps), _sources(data), n_steps, data.backend)
    # Class mass normalisation (Zhu, Ghahramani and Lafferty, 2003).
    return np.asarray(masses * class_sizes(data.y) / np.maximum(masses.sum(axis=0), 1e-300))


def spread_left_out(steps: Sparse, data: Data, folds: Ints, n_steps: int) -> Floats:
    """Return what `log_shares` gives each fitted row, a labelled one's without its own fold."""
    E, hot, y, fold = _normalized(steps), _sources(data), data.y, np.full(len(data.y), -1)
    fold[data.labeled] = folds
    own = np.zeros(hot.shape)
    hidden = [fold == number for number in range(N_FOLDS)]
    sources = np.hstack([hot * rows[:, None] for rows in hidden])
    parts = np.hsplit(diffuse(E, sources, n_steps, data.backend), N_FOLDS)
    for rows, part in zip(hidden, parts, strict=True):
        own[rows] = steps[np.flatnonzero(rows)] @ part
    whole = sum(parts[1:], parts[0])
    # A class keeps its mass, however many of its labels the fold took away.
    sizes = hot.sum(axis=0)
    left = sizes - (np.arange(N_FOLDS)[:, None] == fold) @ hot
    refill = np.where(y[:, None] >= 0, (sizes / np.maximum(left, 1))[fold], 1.0)
    scale = class_sizes(y) / np.maximum(whole.sum(axis=0), np.finfo(float).tiny)
    return log_shares(np.maximum(steps @ whole - own, 0.0) * refill * scale)


def walk_length(y: Ints) -> int:
    """Return the mean number of steps at which a walk passes about two labels."""
    return int(np.clip(2 * len(y) / np.count_nonzero(y >= 0), *_STEPS))


def class_sizes(y: Ints) -> Floats:
    """Return the counts of the labels, without the differences that chance would explain.

    Among a few random labels, one class may have four times another's by luck alone, and would
    then flood it. This is James and Stein's shrinkage towards equal counts, by their chi-square.
    """
    counts = np.bincount(y[y >= 0])
    present = counts[counts > 0]
    even = present.mean()
    chi_square = np.square(present - even).sum() / even
    real = max(0.0, 1 - (len(present) - 1) / chi_square) if chi_square else 0.0
    return np.where(counts > 0, even + real * (counts - even), 0.0)


def log_shares(masses: Floats) -> Floats:
    """Return the log of each class's share of a row's mass."""
    shares = masses / np.maximum(masses.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    return np.asarray(np.log(shares + _FLOOR / shares.shape[1]))


def _sources(data: Data) -> Floats:
    return np.asarray((data.y[:, None] == np.arange(data.y.max() + 1)) * trust(data)[:, None])


def _normalized(steps: Sparse) -> Sparse:
    """Favour the edges that both ends ask for: the others lead to hubs, and out of a class."""
    edges = steps.minimum(steps.T) + _ONE_WAY * (steps + steps.T)
    edges = edges - sparse.diags_array(edges.diagonal())
    degrees = edges.sum(axis=1)
    scales = sparse.diags_array(1 / np.sqrt(np.where(degrees > 0, degrees, 1.0)))
    return sparse.csr_array(scales @ edges @ scales)

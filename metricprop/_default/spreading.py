"""Label spreading (Zhou and others, 2004), with class mass normalisation (Zhu and others, 2003).

F = (I - alpha E)^-1 Y,   where E is the normalised affinity of nearest neighbours
"""

import numpy as np
from scipy import sparse

from metricprop._methods.calibration import class_sizes, label_weights
from metricprop._methods.geometry.walks import diffuse
from metricprop._methods.holdout import N_FOLDS
from metricprop.interfaces import Data, Floats, Ints, Sparse

_ONE_WAY = 0.05  # the weight of an edge that only one end asks for: such edges lead to hubs


def spread(steps: Sparse, data: Data, n_steps: int) -> Floats:
    """Return F, for walks of a mean length, with each class's total as in `class_sizes`."""
    masses = diffuse(_affinity(steps), _sources(data), n_steps, data.backend)
    return np.asarray(masses * class_sizes(data.y) / np.maximum(masses.sum(axis=0), 1e-300))


def spread_held_out(
    steps: Sparse, first_steps: Sparse, data: Data, folds: Ints, n_steps: int
) -> Floats:
    """Return `log_fractions` of F after a first step: a labelled row's without its fold."""
    E, Y, y, fold = _affinity(steps), _sources(data), data.y, np.full(len(data.y), -1)
    fold[data.labeled] = folds
    hidden = [fold == number for number in range(N_FOLDS)]
    sources = np.hstack([Y * rows[:, None] for rows in hidden])
    by_fold = np.hsplit(diffuse(E, sources, n_steps, data.backend), N_FOLDS)
    masses = first_steps @ (F := sum(by_fold[1:], by_fold[0]))
    for rows, part in zip(hidden, by_fold, strict=True):
        masses[rows] -= first_steps[np.flatnonzero(rows)] @ part
    # A class keeps its mass, however many of its labels the fold took away.
    totals = Y.sum(axis=0)
    left = totals - np.array(hidden) @ Y
    masses *= np.where(y[:, None] >= 0, (totals / np.maximum(left, 1))[fold], 1.0)
    scale = class_sizes(y) / np.maximum(F.sum(axis=0), np.finfo(float).tiny)
    return log_fractions(np.maximum(masses, 0.0) * scale)


def walk_length(y: Ints) -> int:
    """Return the mean number of steps at which a walk passes about two labels, up to 100."""
    return int(np.clip(2 * len(y) / np.count_nonzero(y >= 0), 2, 100))


def log_fractions(masses: Floats) -> Floats:
    """Return the log of each class's fraction of a row's mass. No class is quite impossible."""
    fractions = masses / np.maximum(masses.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    return np.asarray(np.log(fractions + 1e-3 / fractions.shape[1]))


def _sources(data: Data) -> Floats:
    one_hot = data.y[:, None] == np.arange(data.y.max() + 1)
    return np.asarray(one_hot * label_weights(data)[:, None])


def _affinity(steps: Sparse) -> Sparse:
    edges = steps.minimum(steps.T) + _ONE_WAY * (steps + steps.T)
    edges = edges - sparse.diags_array(edges.diagonal())
    degrees = edges.sum(axis=1)
    scales = sparse.diags_array(1 / np.sqrt(np.where(degrees > 0, degrees, 1.0)))
    return sparse.csr_array(scales @ edges @ scales)

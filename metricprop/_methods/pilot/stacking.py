"""Weighs experts' class scores into calibrated probabilities: `softmax(sum_e w_e * scores_e)`.

With one expert this is temperature scaling (Guo et al., 2017). The weights are fitted to scores
that were made without the row's own label, and drawn to a prior while labels are few.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from metricprop.interfaces import Floats, Ints

N_FOLDS = 4  # each costs a refit, and with fewer the left-out scores are too pessimistic
_MOST_SCORES = 60_000  # rows by classes: far more than a few weights need
_SHARED, _OWN = 0.5, 0.6  # the prior's spread in the log of the temperature, and of each weight
# The labels at which the shrinkage halves, and the prior on the rate of misses: its worth and mean.
_HANDFUL, _PRIOR_LABELS, _PRIOR_RATE = 10, 5, 0.7


def folds(y: Ints) -> Ints:
    """Deal each class's rows to the folds in turn."""
    fold = np.empty_like(y)
    for label in np.unique(y):
        fold[y == label] = np.arange(np.count_nonzero(y == label)) % N_FOLDS
    return fold


def stack(experts: Floats, y: Ints, trust: Floats, prior: Floats) -> Floats:
    """Return the weights, given scores by expert, labelled row and class."""
    # A row that is alone in its class was left with nothing to be told from.
    usable = np.flatnonzero(np.bincount(y)[y] > 1)
    usable = usable[:: 1 + len(usable) * experts.shape[2] // _MOST_SCORES]
    scores, hot = experts[:, usable], y[usable, None] == np.arange(experts.shape[2])
    # Platt's softened targets keep the weights finite where no row is wrong.
    doubt = 1 / (len(usable) + 2)
    targets = (1 - doubt) * hot + doubt / experts.shape[2]
    counts = trust[usable, None]
    precision = np.linalg.inv(_SHARED**2 + _OWN**2 * np.eye(len(prior)))

    def loss(logs: Floats) -> tuple[float, Floats]:
        weights = prior * np.exp(logs)
        chances = log_softmax(np.tensordot(weights, scores, 1), axis=1)
        slopes = np.tensordot(scores, counts * (np.exp(chances) - targets)) * weights
        pull = precision @ logs
        return float(logs @ pull / 2 - (counts * targets * chances).sum()), slopes + pull

    bounds = [(-8.0, 4.0)] * len(prior)
    return np.asarray(prior * np.exp(minimize(loss, 0 * prior, jac=True, bounds=bounds).x))


def shrinkage(left_out: Floats, y: Ints) -> float:
    """Return the share of a probability to leave to the classes' sizes, for lack of labels.

    A handful of labels can be unlike their classes in ways that leaving one out does not show.
    The share falls as labels are added, and as they predict each other better than chance does.
    """
    usable = np.bincount(y)[y] > 1
    misses = np.count_nonzero((left_out.argmax(axis=1) != y) & usable)
    chance = 1 - 1 / max(left_out.shape[1], 2)
    rate = (misses / chance + _PRIOR_LABELS * _PRIOR_RATE) / (usable.sum() + _PRIOR_LABELS)
    return float(min(rate, 1) * _HANDFUL / (_HANDFUL + len(y)))

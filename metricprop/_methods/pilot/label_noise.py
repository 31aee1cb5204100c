"""The chance that a given label is wrong, from what the other rows say of it.

A share e of the labels is taken to be replaced by another class at random (Lawrence and Schölkopf,
2001). With p the chance of the given class without that label, Bayes' rule gives the odds

    wrong : right  =  e (1 - p) / (classes - 1)  :  (1 - e) p.

Wrong labels have flattened the probabilities, so a power that sharpens them is fitted along with e.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax

from metricprop._runtime.arrays import Floats, Ints

_WRONG, _RIGHT = 1, 20  # the prior on e, as labels that were seen
_POWER_SPREAD = 0.5  # of its log
_MOST_SCORES = 60_000  # rows by classes: far more than two numbers need
_FIRST_SHARE, _EM_STEPS = 0.1, 30  # the share of exceptions is then far within its sampling error


def doubts(left_out: Floats, y: Ints) -> Floats:
    """Return each label's chance of being wrong, given its row's probabilities without it."""
    count, n_classes = left_out.shape
    if n_classes < 2:
        return np.zeros(count)
    logits, given = np.log(np.maximum(left_out, 1e-300)), y[:, None] == np.arange(n_classes)
    # No other label says where the class of a lone label lies, so only its rarity counts.
    alone = np.bincount(y)[y] == 1

    def odds(parameters: Floats, rows: slice) -> tuple[Floats, Floats]:
        chances = softmax(logits[rows] * np.exp(parameters[0]), axis=1)
        p = np.where(alone[rows], 1 / count, chances[given[rows]])
        return expit(parameters[1]) * (1 - p) / (n_classes - 1), expit(-parameters[1]) * p

    def loss(parameters: Floats) -> float:
        wrong, right = odds(parameters, slice(None, None, 1 + left_out.size // _MOST_SCORES))
        prior = _WRONG * np.log(expit(parameters[1])) + _RIGHT * np.log(expit(-parameters[1]))
        return float((parameters[0] / _POWER_SPREAD) ** 2 / 2 - prior - np.log(wrong + right).sum())

    wrong, right = odds(minimize(loss, [0, -3], bounds=[(-2, 2), (-12, -1)]).x, slice(None))
    return np.asarray(wrong / (wrong + right))


def exceptions(left_out: Floats, y: Ints, trust: Floats) -> Floats:
    """Return, by class, the share of all labels that are of it whatever their rows say.

    These are the likeliest v in `(1 - sum(v)) p + v`, by expectation maximisation. Each class has
    its own, since an even share would make a rare class far commoner than it is.
    """
    sizes = np.bincount(y)
    # A lone label could not be predicted, which does not make it an exception.
    weights, p = trust * (sizes[y] > 1) / trust.sum(), left_out[np.arange(len(y)), y]
    shares = _FIRST_SHARE * sizes / len(y)
    for _ in range(_EM_STEPS):
        chances = shares[y] + (1 - shares.sum()) * p
        shares = np.bincount(y, weights * shares[y] / np.maximum(chances, 1e-300))
    return np.asarray(shares, np.float64)

"""The chance that a given label is wrong, from what the other rows say of it.

A share e of the labels is taken to be replaced by another class at random (Lawrence and Schölkopf,
2001). With p the chance of the given class without that label, Bayes' rule gives the odds

    wrong : right  =  e (1 - p) / (classes - 1)  :  (1 - e) p.

Wrong labels have flattened the probabilities, so a power sharpens them. Where classes overlap, the
labels cannot tell e from that power, so the doubt is a mean over both, with a prior under which
e may well be tiny.
"""

import numpy as np
from scipy.special import softmax
from scipy.stats import rankdata

from metricprop._runtime.arrays import Floats, Ints

_SHARES, _TILT = np.geomspace(0.001, 0.25, 14)[:, None, None], 0.2
_LOG_POWERS, _POWER_SPREAD = np.linspace(-0.4, 1.2, 9)[:, None], 0.5
_USUAL, _FEW = 0.05, 10  # of a class's labels may be wrong in any case, if it has so many
_FIRST_SHARE, _EM_STEPS = 0.1, 30  # the share of exceptions is then far within its sampling error


def doubts(left_out: Floats, y: Ints) -> Floats:
    """Return each label's chance of being wrong, given its row's probabilities without it."""
    sizes, own = np.bincount(y), (np.arange(len(y)), y)
    if (n_classes := int(np.count_nonzero(sizes))) < 2:
        return np.zeros(len(y))
    logits = np.log(np.maximum(left_out, 1e-300))
    p = np.array([softmax(logits * power, axis=1)[own] for power in np.exp(_LOG_POWERS)])
    likelihoods = np.array(
        [np.log(np.add(*_odds(e, p, n_classes))) @ (sizes[y] > 1) for e in _SHARES]
    )
    prior = _TILT * np.log(_SHARES[:, 0]) - (_LOG_POWERS.T / _POWER_SPREAD) ** 2 / 2
    # A class that cannot be told from the others is no sign that many labels are wrong.
    most = (_USUAL + _gini(left_out, y) ** 2) * sizes * (n_classes - 1) / len(y)
    prior -= (_SHARES[:, 0] / most[sizes >= _FEW].min(initial=1.0)) ** 2
    posterior = softmax(likelihoods + prior)
    found = np.zeros(len(y))
    for share, weights in zip(_SHARES, posterior, strict=True):
        wrong, right = _odds(share, p, n_classes)
        found += weights @ (wrong / (wrong + right))
    return np.asarray(found * (sizes[y] - 3 / 4) / (sizes[y] + 1))  # few may not span their class


def _odds(share: Floats, p: Floats, n_classes: int) -> tuple[Floats, Floats]:
    return share * (1 - p) / (n_classes - 1), (1 - share) * p


def _gini(left_out: Floats, y: Ints) -> Floats:
    """Say from 0 to 1 how well each class's probability picks out its labels."""
    sizes = np.bincount(y)
    ranks = np.bincount(y, rankdata(left_out, axis=0)[np.arange(len(y)), y])
    areas = (ranks - sizes * (sizes + 1) / 2) / np.maximum(sizes * (len(y) - sizes), 1)
    return np.asarray(np.maximum(2 * areas - 1, 0))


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

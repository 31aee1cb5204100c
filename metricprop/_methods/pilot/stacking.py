"""Weighs experts' class scores into calibrated probabilities: `softmax(sum_e w_e * scores_e)`.

With one expert this is temperature scaling (Guo et al., 2017). The weights are fitted to scores
that were made without the row's own label, and drawn to a prior while labels are few.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from metricprop.interfaces import Floats, Ints

_MOST_SCORES = 60_000  # rows by classes: far more than a few weights need
_SPREAD = 0.6  # of the prior, in the log of the temperature and of each weight
_HANDFUL = 3  # labels, of which only half is believed until they bear each other out


def stack(experts: Floats, y: Ints, counts: Floats, prior: Floats) -> Floats:
    """Return the weights, given scores by expert, held-out row and class, and what rows count."""
    usable = np.flatnonzero(counts)
    usable = usable[:: 1 + len(usable) * experts.shape[2] // _MOST_SCORES]
    scores, hot = experts[:, usable], y[usable, None] == np.arange(experts.shape[2])
    counts = counts[usable, None]
    # Platt's softened targets keep the weights finite where no row is wrong.
    doubt = 1 / (counts.sum() + 2)
    targets = (1 - doubt) * hot + doubt / experts.shape[2]
    precision = np.linalg.inv(_SPREAD**2 * (1 + np.eye(len(prior))))

    def loss(logs: Floats) -> tuple[float, Floats]:
        weights = prior * np.exp(logs)
        chances = log_softmax(np.tensordot(weights, scores, 1), axis=1)
        slopes = np.tensordot(scores, counts * (np.exp(chances) - targets)) * weights
        pull = precision @ logs
        return float(logs @ pull / 2 - (counts * targets * chances).sum()), slopes + pull

    bounds = [(-8.0, 4.0)] * len(prior)
    return np.asarray(prior * np.exp(minimize(loss, 0 * prior, jac=True, bounds=bounds).x))


def shrinkage(lifts: Floats, counts: Floats, n_labels: float) -> float:
    """Return the share of a probability to leave to the classes' sizes, as its posterior mean.

    `lifts` has each held-out label's probability over its class's size. The prior is a beta
    distribution, since a handful of labels can be unlike their classes in ways that do not show.
    """
    edges = np.linspace(0, 1, 33) ** 2
    shares, prior = (edges[:-1] + edges[1:]) / 2, np.diff(edges ** (_HANDFUL / n_labels))
    likelihoods = counts @ np.log(lifts[:, None] * (1 - shares) + shares)
    return float(softmax(likelihoods + np.log(prior)) @ shares)

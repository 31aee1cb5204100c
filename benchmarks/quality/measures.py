"""How good an answer for the unlabelled rows is."""

import numpy as np
from sklearn.metrics import roc_auc_score

_BINS, _NEIGHBORS = 10, 10
_LEAST_CHANCE = 1e-15  # as scikit-learn's log-loss clips


def figures(answer, truth):
    """Return whichever figures the answer allows, beside its error."""
    found = {}
    if "ends" in answer:
        low, high = answer["ends"].T
        found["within the interval"] = np.mean((low <= truth) & (truth <= high))
    if "shares" in answer:
        shares = np.pad(answer["shares"], ((0, 0), (0, truth.max())))  # for classes with no label
        chances = np.maximum(shares[np.arange(len(truth)), truth], _LEAST_CHANCE)
        found["log-loss"] = -np.log(chances).mean()
        found["calibration"] = calibration_error(shares, truth)
    for name, key in (("neighbours", "distances"), ("by transform", "transformed")):
        if key in answer:
            found[name] = neighbour_precision(answer[key](), truth)
    return found


def calibration_error(shares, truth):
    """Return the mean gap between confidence and accuracy, over equal bins of confidence."""
    confidence, right = shares.max(axis=1), shares.argmax(axis=1) == truth
    bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    return np.abs(np.bincount(bins, confidence - right)).sum() / len(truth)


def neighbour_precision(distances, truth):
    """Return the share of a row's nearest others that are of its class. Ties fall at random."""
    order = np.random.default_rng(0).permutation(len(truth))
    distances, truth = distances[np.ix_(order, order)], truth[order]
    np.fill_diagonal(distances, np.inf)
    nearest = np.argsort(distances, axis=1, kind="stable")[:, :_NEIGHBORS]
    return np.mean(truth[nearest] == truth[:, None])


def region_auc(shares, decides):
    """Return how well a deciding column's share picks out its region, as a mean over columns."""
    columns = np.flatnonzero(decides.any(axis=0))
    return np.mean([roc_auc_score(decides[:, f], shares[:, f]) for f in columns])

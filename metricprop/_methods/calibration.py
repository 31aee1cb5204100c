"""From held-out scores to probabilities, and to the chance that a given label is wrong.

One map calibrates every model. It is stacking (Wolpert, 1992) by temperature scaling (Guo and
others, 2017), mixed with the class frequencies f and with k equal chances, as in the robust
likelihood of Kim and Ghahramani (2008):

    p = (1 - a - b) softmax(sum over experts of w * scores  +  w_f log f)  +  a f  +  b / k

Weighting a class multiplies its probability afterwards, by Bayes' rule. Within a class, a lighter
label is a noisier one.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special, stats

from metricprop.interfaces import Data, Floats, Ints, Record

_MOST_SCORES = 60_000  # rows by classes: far more than a few weights need
_PRIOR_SCALE = 0.6  # of the log of each weight, and of a factor on them all
# Of the Dirichlet prior of a, b and the rest. A handful of labels may be unlike their classes.
_HANDFUL, _TRUST = 3, 4
_OCCAM = 3.0  # nats, which fitting the weights gains by chance
_STRATA = 0.05, 0.15, 0.4  # quantiles of the confidence: chosen labels crowd at the lowest
_MOST_NOISE = 0.1  # more disagreement there is put down to the classes' overlap
_LEAST_GINI = 0.4  # wrong labels lower it themselves, most of all where they flood a rare class


@dataclass(frozen=True, kw_only=True, eq=False)
class Stacking(Record):
    """The map, with a weight for each expert, and an intercept and `a f + b / k` for each class."""

    weights: Floats
    intercepts: Floats
    floor: Floats

    def __call__(self, scores: Floats) -> Floats:
        """Return the probabilities, given scores by expert, row and class."""
        chances = special.softmax(np.tensordot(self.weights, scores, 1) + self.intercepts, axis=1)
        chances = (1 - self.floor.sum()) * chances + self.floor
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))


def fit_stacking(
    scores: Floats, frequencies: Floats, counts: Floats, *, y: Ints, offsets: Floats, prior: Floats
) -> Stacking:
    """Return the most probable map, given held-out scores and what each label counts.

    Each expert's `offsets` are added to its scores. `prior` has the usual weights, with w_f last.
    """
    rows = np.flatnonzero(counts)
    rows = rows[:: 1 + len(rows) * len(frequencies) // _MOST_SCORES]
    constants = np.vstack([offsets, np.log(np.maximum(frequencies, 1e-300))])
    scores = np.pad(scores[:, rows], ((0, 1), (0, 0), (0, 0))) + constants[:, None]
    precision = np.linalg.inv(_PRIOR_SCALE**2 * (1 + np.eye(len(prior))))
    floors = np.array([frequencies, (frequencies > 0) / np.count_nonzero(frequencies)])
    shapes = np.array([_HANDFUL / len(y), _HANDFUL / len(y) / 10, _TRUST])
    counts, one_hot = counts[rows], y[rows, None] == np.arange(len(frequencies))
    given = floors[:, y[rows]]

    def loss(x: Floats) -> tuple[float, Floats]:
        logs, fractions = x[:-2], special.softmax([*x[-2:], 0])
        chances = special.softmax(np.tensordot(weights := prior * np.exp(logs), scores, 1), axis=1)
        terms = fractions[:, None] * np.vstack([given, chances[one_hot]])
        responsibilities = counts * terms / terms.sum(axis=0)
        slopes = weights * np.tensordot(scores, responsibilities[2, :, None] * (chances - one_hot))
        by_fraction = fractions * (counts.sum() + shapes.sum()) - responsibilities.sum(1) - shapes
        log_prior = shapes @ np.log(fractions) - logs @ precision @ logs / 2
        value = -log_prior - counts @ np.log(terms.sum(axis=0))
        return value, np.append(slopes + precision @ logs, by_fraction[:2])

    start, bounds = np.r_[0 * prior, -3, -3], [(-8, 4)] * len(prior) + [(-14, 8)] * 2
    best = optimize.minimize(loss, start, jac=True, bounds=bounds, options={"ftol": 1e-13}).x
    weights, floor = prior * np.exp(best[:-2]), special.softmax([*best[-2:], 0])[:2] @ floors
    fitted = Stacking(weights=weights[:-1], intercepts=weights @ constants, floor=floor)
    # Bayesian model averaging with the model by which the scores say nothing.
    gain = counts @ np.log(fitted(scores[:-1] - offsets[:, None])[one_hot] / given[0])
    idle = special.expit(_OCCAM - gain) * counts.sum() / (counts.sum() + 10)
    return replace(fitted, floor=floor + idle * (frequencies - floor))


def selection_weights(labelled: Floats, unlabelled: Floats) -> Floats | None:
    """Return how many unlabelled rows each label stands for, if the labels were chosen as hard.

    That is post-stratification by a model's confidence, which for the labels is held out. It is
    None unless they crowd among the least confident rows, as those from active learning do.
    """
    if len(unlabelled) < 1 / _STRATA[0]:
        return None
    if not stats.mannwhitneyu(labelled, unlabelled, alternative="less").pvalue < 1e-4:
        return None
    edges = np.quantile(unlabelled, _STRATA)
    ours, theirs = (np.searchsorted(edges, confidence) for confidence in (labelled, unlabelled))
    weights = np.bincount(theirs, minlength=len(edges) + 1)[ours] / np.bincount(ours)[ours]
    return np.asarray(weights / weights.mean()) if weights.any() else None


def doubts(left_out: Floats, y: Ints) -> Floats:
    """Return each label's chance of being wrong, given its row's held-out probabilities.

    If a fraction e of the labels was replaced by another of the k classes at random, and p is the
    held-out probability of the given class, Bayes' rule gives about `e (1 - p) / (k - 1) / p`. At
    the most confident rows nearly all disagreement is noise, so those anchor points show e (Liu and
    Tao, 2016). That holds only as far as the features pick out the given class.
    """
    sizes, p = np.bincount(y), left_out[np.arange(len(y)), y]
    if not (others := np.count_nonzero(sizes) - 1):
        return np.zeros(len(y))
    unsure = 1 - left_out.max(axis=1)
    anchors = (sizes[y] > 1) & (unsure <= 1.2 * np.quantile(unsure, 0.05))
    contradicted = left_out.argmax(axis=1) != y
    noise = min((contradicted[anchors].sum() + 0.1) / (anchors.sum() + 10), _MOST_NOISE)
    # Gini's coefficient, from each class's area under the ROC curve.
    ranks = np.bincount(y, stats.rankdata(left_out, axis=0)[np.arange(len(y)), y])
    areas = (ranks - sizes * (sizes + 1) / 2) / np.maximum(sizes * (len(y) - sizes), 1)
    gini = np.maximum(2 * areas - 1, _LEAST_GINI)
    # At most about gini^2 of a class is taken to be wrong, or a rare one would be wholly doubted.
    most = gini**2 * sizes / (len(y) - sizes)
    rates = np.minimum(noise / others * np.sqrt(np.minimum(gini / 0.8, 1)), most)
    other_class = np.maximum(1 - noise - p, 0) / (1 - noise - noise / others)
    ratios = rates[y] * other_class / np.maximum(p, 1e-12)
    # It is less where a few labels may not span their class.
    return np.asarray(np.minimum(ratios, 1) * (sizes[y] - 3 / 4) / (sizes[y] + 1))


def class_sizes(y: Ints, worth: float = 1.0) -> Floats:
    """Return the counts of the labels, under James and Stein's shrinkage towards equal counts.

    Among a few random labels, one class may have four times another's by luck, and would flood it.
    Each label has the `worth` of so many independent ones.
    """
    counts = np.bincount(y[y >= 0])
    present = counts[counts > 0]
    even = present.mean()
    chi_square = worth * np.square(present - even).sum() / even
    real = max(0.0, 1 - (len(present) - 1) / chi_square) if chi_square else 0.0
    return np.where(counts > 0, even + real * (counts - even), 0.0)


def class_weights(data: Data) -> Floats:
    """Return the mean weight of each class's labels, over that of all labels."""
    y, weights = data.y[data.labeled], _relative(data)[data.labeled]
    sizes = np.bincount(y)
    return np.where(sizes > 0, np.bincount(y, weights) / np.maximum(sizes, 1), 1.0)


def label_weights(data: Data) -> Floats:
    """Return each label's weight over its class's mean, and 1 for unlabelled rows."""
    if not len(data.labeled):
        return np.ones(len(data.y))
    return np.where(data.y >= 0, _relative(data) / class_weights(data)[data.y], 1.0)


def discounted(data: Data, factors: Floats) -> Data:
    """Return the data with each label's weight multiplied by a factor, and no class weights."""
    weighted = replace(data, sample_weight=label_weights(data) * factors)
    return replace(data, sample_weight=label_weights(weighted))


def _relative(data: Data) -> Floats:
    weights = data.sample_weight
    # Exactly 1 where all are equal, so that no rounding then changes a neighbour.
    if weights is None or not np.ptp(weights[data.labeled]):
        return np.ones(len(data.y))
    return np.asarray(weights / weights[data.labeled].mean())

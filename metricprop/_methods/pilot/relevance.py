"""Automatic relevance determination (Neal, 1996): a rate for each feature, and the noise.

With `K_ij = exp(-sum_f v_f |x_if - x_jf|)`, `A = K + diag(noise / trust)` and centred targets T of
n rows, it lowers minus the log marginal likelihood of a Gaussian process whose amplitude is
profiled out,

    (n / 2) log tr(T' A^-1 T)  +  (1 / 2) log det A,

plus a prior on log v. Each step sees a batch of rows, so the cost does not grow with them.
"""

import numpy as np

from metricprop._methods.geometry.scales import plain_scales
from metricprop._methods.geometry.ties import equal_rows
from metricprop._methods.pilot.gower import Gower
from metricprop.interfaces import Cells, Data, Floats, Placed

_PRIOR_SPREAD = 1.4  # of log v: a feature may well matter 4 times more or less than it first seems
_FIRST_NOISE, _NOISES = 0.1, (0.003, 5.0)  # the least keeps A well conditioned on equal rows
_RATE, _MOMENTUM = 0.5, 0.6  # Adam's; the steps are few, so they are long
BATCH, _STEPS = 500, 24
_WIDE = 64  # cells: with more, a batch shrinks to keep its cost, unless the labels are many
_MOST_EVIDENCE = 4  # batches: more would leave no prior to steady the steps
_RARE = 0.15  # of the rows: a category of up to six even values is left as it is
_FEW_LABELS = 30  # with this many labels, a damping factor has risen to its square root


class Adam:
    """Adam's steps on some logs that start at 0, and have a prior of this spread."""

    def __init__(self, shape: tuple[int, ...], spread: float) -> None:
        self.logs, self._mean, self._square = np.zeros((3, *shape))
        self._spread, self._count = spread, 0

    def pull(self, offsets: Floats) -> Floats:
        """Return the slope of Cauchy's prior: most rates are alike, but a few may be far off."""
        return offsets / (self._spread**2 + offsets**2 / 2)

    def step(self, gradient: Floats) -> None:
        """Move the logs downhill."""
        self._count += 1
        self._mean = _MOMENTUM * self._mean + (1 - _MOMENTUM) * gradient
        self._square += gradient**2
        # Unlike Adam's tiny epsilon, this one lets weak evidence move a rate only a little.
        damping = np.sqrt(self._square / self._count) + 1 / self._spread
        self.logs -= _RATE * self._mean / (1 - _MOMENTUM**self._count) / damping


def determine_relevance(
    data: Data, gower: Gower, targets: Floats, trust: Floats, start: Floats
) -> tuple[Floats, float]:
    """Return the features' rates and the noise, beginning at rates in proportion to `start`."""
    X, backend = gower.cells(data.features[data.labeled]), data.backend
    (count, width), rng = X.shape, np.random.default_rng(data.seed)
    size = int(
        np.clip(max(BATCH * np.sqrt(_WIDE / width), count / _MOST_EVIDENCE), 0.4 * BATCH, BATCH)
    )
    start = start / (mean_gaps(data.X[data.labeled]) @ (start * gower.factors) or 1.0)
    first, vectors = gower.pooled(start), gower.vectors
    evidence = worth(targets) * np.clip(count / size, 1, _MOST_EVIDENCE)
    # Each cell's own log factor, each vector's, one that all share, and the noise's.
    logs = (adam := Adam((width + len(vectors) + 2,), _PRIOR_SPREAD)).logs

    def factors() -> Floats:
        return np.asarray(np.exp(logs[:width] + logs[width:-2] @ vectors + logs[-2]))

    special = gower.special(X)
    anchors, order = gower.placed(X, first, special, X[0]), np.argsort(special, kind="stable")
    # With few labels, the later steps would drop features that do matter.
    for step in range(int(_STEPS * np.clip(count / (3 * BATCH), 1 / 2, 1))):
        own, turns = factors()[order], rng.permutation(count)
        if step % 2 and count > size:  # the rows around one row show what a sparse sample cannot
            around = _from_one(anchors, int(rng.integers(count))) @ own
            turns = turns[np.argsort(around[turns], kind="stable")]
        batch = np.sort(turns[:size])
        cells = Cells(anchors=anchors, members=[batch], factors=own[None])
        (found,) = backend.tune_cells(
            cells, targets, [_FIRST_NOISE * np.exp(logs[-1]) / trust[batch]]
        )
        by_rate, by_noise = found[order.argsort()], found[-1]
        gradient = evidence * np.r_[by_rate, vectors @ by_rate, by_rate.sum(), by_noise]
        gradient[:-2] += adam.pull(np.r_[logs[:width] - logs[:width].mean(), logs[width:-2]])
        adam.step(gradient)
        logs[-1] = np.clip(logs[-1], *np.log(np.divide(_NOISES, _FIRST_NOISE)))
    return start * factors()[gower.owners], float(_FIRST_NOISE * np.exp(logs[-1]))


def _from_one(rows: Placed, row: int) -> Floats:
    """Return each row's differences from one."""
    limited = np.minimum(
        np.abs(rows.codes - rows.codes[row]), np.minimum(rows.limits, rows.limits[row])
    )
    return np.hstack([np.abs(rows.points - rows.points[row]), limited])


def worth(targets: Floats) -> float:
    """One-hot columns are far from independent, so c of them count as the root of c."""
    return float(np.sqrt(max(targets.shape[1] - 1, 1)))


def damping(data: Data) -> Floats:
    """Return factors below 1 for rare indicators, such as the many values of a batch code.

    At full scale each value would make an island of its rows, sure of whichever label is on it.
    The factors rise to 1 as the labels become enough to judge such a feature.
    """
    X, layout, n_labels = data.X, data.layout, len(data.labeled)
    highest = (X.max(axis=0) == X).mean(axis=0)
    rare = (plain_scales(X) < 1) & (highest < 1)
    factors = np.where(rare, np.minimum(np.minimum(highest, 1 - highest) / _RARE, 1), 1.0)
    for group in np.unique(layout.groups[layout.categorical]) if layout else ():
        assert layout is not None
        shares = np.bincount(equal_rows(X[:, own := layout.groups == group])) / len(X)
        factors[own] = min(shares @ shares / _RARE, 1)
    return np.asarray(factors ** (_FEW_LABELS / (_FEW_LABELS + n_labels)))


def relevance(data: Data, rates: Floats, start: Floats) -> Floats:
    """Return the features' scales for a basis: between the learned rates and where they began."""
    # With few labels for each feature, both scalings are mostly noise, which would spoil a graph.
    count, width = len(data.labeled), data.X.shape[1]
    plain, share = plain_scales(data.X) * damping(data), count / (count + width / 2)
    scales = plain * (np.sqrt(rates * start) / plain) ** share
    # Rounded, or noise in the last digits would choose among equally near neighbours.
    return np.asarray(scales.astype(np.float32), np.float64)


def believed(data: Data, relevance: Floats, skill: float) -> Floats:
    """Return the scales. Without skill, they are such that no column counts more than most."""
    if skill == 1:
        return relevance
    columns = data.layout.columns if data.layout else np.arange(len(relevance))
    plain = plain_scales(data.X) * damping(data)
    variances = np.bincount(columns, data.X.var(axis=0) * plain**2)
    usual = np.median(variances[variances > 0]) if variances.any() else 1.0
    even = plain * np.sqrt(usual / np.maximum(variances, usual))[columns]
    return np.asarray((even * (relevance / even) ** skill).astype(np.float32), np.float64)


def mean_gaps(X: Floats) -> Floats:
    """Return each column's mean absolute difference between two rows."""
    count = len(X)
    ordered = np.sort(X - X[0], axis=0)
    return np.asarray((2 * np.arange(count) - count + 1) @ ordered * 2 / count**2)

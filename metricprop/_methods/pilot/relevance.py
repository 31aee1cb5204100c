"""Automatic relevance determination (Neal, 1996): a rate for each feature, and the noise.

With `K_ij = exp(-sum_f v_f |x_if - x_jf|)`, `A = K + diag(noise / trust)` and centred targets T of
n rows, it lowers minus the log marginal likelihood of a Gaussian process whose amplitude is
profiled out,

    (n / 2) log tr(T' A^-1 T)  +  (1 / 2) log det A,

plus a Gaussian prior on log v. Each step sees a batch of rows, so the cost does not grow with them.
"""

import numpy as np
from scipy import linalg

from metricprop._methods.geometry.scales import plain_scales
from metricprop._methods.pilot.kernels import laplacian
from metricprop.interfaces import Backend, Floats

_PRIOR_SPREAD = 2.0  # of log v: a feature may well matter 7 times more or less than it first seems
_FIRST_NOISE, _NOISES = 0.1, (0.003, 5.0)  # the least keeps A well conditioned on equal rows
_RATE, _MOMENTUM, _MEMORY = 0.5, 0.6, 0.99  # Adam's; the steps are few, so they are long
_JITTER = 0.25  # blurs the edge of a local batch
_APART = 1e-12  # so that the blur also draws among equal rows
_MOST_EVIDENCE = 4  # batches: more would leave no prior to steady the steps
_RARE = 0.15  # of the rows: a category of up to six even values is left as it is
_FEW_LABELS = 30  # with this many labels, a damping factor has risen to its square root


def determine_relevance(
    X: Floats, targets: Floats, trust: Floats, start: Floats, seed: int, backend: Backend
) -> tuple[Floats, float]:
    """Return the rates and the noise, beginning at rates in proportion to `start`."""
    (count, width), rng = X.shape, np.random.default_rng(seed)
    size, n_steps = _schedule(count)
    start = start / (mean_gaps(X) @ start or 1.0)
    # One-hot columns are far from independent, so c of them count as the root of c.
    evidence = np.sqrt(max(targets.shape[1] - 1, 1)) * np.clip(count / size, 1, _MOST_EVIDENCE)
    # Each feature's own log factor, one that all share, and the noise's.
    logs, mean, square = np.zeros((3, width + 2))
    for step in range(1, n_steps + 1):
        rates = start * np.exp(logs[:width] + logs[-2])
        order = rng.random(count)
        if step % 2 == 0:  # the rows around one row show what a sparse sample cannot
            around = backend.cityblock(X[rng.integers(count), None] * rates, X * rates)[0]
            order = (around + _APART) * (1 + _JITTER * (2 * order - 1))
        batch = np.sort(np.argsort(order)[:size])
        noises = _FIRST_NOISE * np.exp(logs[-1]) / trust[batch]
        by_rate, by_noise = log_gradient(X[batch] * rates, targets[batch], noises, backend)
        gradient = evidence * np.r_[by_rate, by_rate.sum(), by_noise]
        gradient[:width] += (logs[:width] - logs[:width].mean()) / _PRIOR_SPREAD**2
        mean = _MOMENTUM * mean + (1 - _MOMENTUM) * gradient
        square = _MEMORY * square + (1 - _MEMORY) * gradient**2
        # Unlike Adam's tiny epsilon, this one lets weak evidence move a rate only a little.
        damping = np.sqrt(square / (1 - _MEMORY**step)) + 1 / _PRIOR_SPREAD
        logs -= _RATE * mean / (1 - _MOMENTUM**step) / damping
        logs[-1] = np.clip(logs[-1], *np.log(np.divide(_NOISES, _FIRST_NOISE)))
    return start * np.exp(logs[:width] + logs[-2]), float(_FIRST_NOISE * np.exp(logs[-1]))


def damping(X: Floats, n_labels: int) -> Floats:
    """Return factors below 1 for rare indicators, such as the many values of a batch code.

    At full scale each value would make an island of its rows, sure of whichever label is on it.
    The factors rise to 1 as the labels become enough to judge such a feature.
    """
    highest = (X.max(axis=0) == X).mean(axis=0)
    rare = (plain_scales(X) < 1) & (highest < 1)
    factors = np.where(rare, np.minimum(np.minimum(highest, 1 - highest) / _RARE, 1), 1.0)
    return np.asarray(factors ** (_FEW_LABELS / (_FEW_LABELS + n_labels)))


def relevance(X: Floats, rates: Floats, start: Floats, n_labels: int) -> Floats:
    """Return the features' scales for a basis: between the learned rates and where they began."""
    # With few labels for each feature, both scalings are mostly noise, which would spoil a graph.
    plain, share = plain_scales(X) * damping(X, n_labels), n_labels / (n_labels + X.shape[1] / 2)
    scales = plain * (np.sqrt(rates * start) / plain) ** share
    # Rounded, or noise in the last digits would choose among equally near neighbours.
    return np.asarray(scales.astype(np.float32), np.float64)


def log_gradient(
    points: Floats, targets: Floats, noises: Floats, backend: Backend
) -> tuple[Floats, float]:
    """Return the likelihood's gradient in the log of each coordinate's scale, and of the noise."""
    K, targets = laplacian(points, points, backend), targets - targets.mean(axis=0)
    root = linalg.cholesky(K + np.diag(noises), lower=True, check_finite=False)
    half, _ = linalg.lapack.dpotri(root, lower=True, overwrite_c=True)
    inverse = half + np.tril(half, -1).T
    solved = inverse @ targets
    fit = (targets * solved).sum()
    if fit <= 0:  # a batch of one class says nothing
        return np.zeros(points.shape[1]), 0.0
    by_entry = (inverse - len(K) / fit * solved @ solved.T) / 2
    return -backend.weighted_gaps(points, by_entry * K), float(noises @ by_entry.diagonal())


def mean_gaps(X: Floats) -> Floats:
    """Return each column's mean absolute difference between two rows."""
    count = len(X)
    ordered = np.sort(X - X[0], axis=0)
    return np.asarray((2 * np.arange(count) - count + 1) @ ordered * 2 / count**2)


def _schedule(count: int) -> tuple[int, int]:
    """Return the batch's size and the number of steps. More labels can pay for more of both."""
    return int(np.clip(count // 4, 200, 500)), int(np.clip(count // 70, 12, 24))

"""Automatic relevance determination (Neal, 1996): a length scale for each variable, and the noise.

With the Laplacian kernel K, `A = K + diag(noise / weights)` and centred targets T of n rows, Adam
lowers minus the log marginal likelihood, with the amplitude profiled out,

    (n / 2) log tr(T' A^-1 T)  +  (1 / 2) log det A,

plus a Cauchy prior on the log length scales. Each step sees a minibatch of the labels.

Each label's term in that gradient is its *score*. Where the scores change along a feature, other
features matter on its two sides. So regression trees on the scores cut the table into regions, as
in model-based recursive partitioning (Zeileis, Hothorn and Hornik, 2008), and the length scales are
tuned again in each leaf.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from metricprop._default.kernels import Gower, Kernel, Points, decay
from metricprop._default.regression import in_precision
from metricprop._methods.geometry.bases import plain_scales
from metricprop._methods.geometry.ties import equal_rows
from metricprop._runtime import lapack
from metricprop._runtime.arrays import column_variances
from metricprop._runtime.threads import parallel_map
from metricprop.interfaces import Backend, Data, Floats, Ints, Record

BATCH, _STEPS = 500, 24
_PRIOR_SCALE = 1.4  # of a log length scale: a feature may well matter 4 times more or less
_FIRST_NOISE, _NOISES = 0.1, (0.003, 5.0)  # the least keeps A well conditioned on equal rows
_LEARNING_RATE, _MOMENTUM = 0.5, 0.6  # the steps are few, so they are long
_WIDE = 64  # variables: with more, a batch shrinks to keep its cost, unless the labels are many
_MOST_BATCHES = 4  # worth of evidence: more would leave no prior to steady the steps
_RARE = 0.15  # of the rows: a category of up to six even values is not damped
_TREES, _REGIONAL_STEPS = 4, 6  # the mean over the trees evens out what each leaves untuned
_LEAF = 150  # labels, or a fifth of them
_MOST_VARIABLES, _MOST_LABELS = 32, 5_000  # that regions are made of: more give no better labels


class Adam:
    """Adam (Kingma and Ba, 2015) on logarithms that start at 0, with a Cauchy prior of a scale."""

    def __init__(self, shape: tuple[int, ...], scale: float) -> None:
        self.logs, self._mean, self._squares = np.zeros((3, *shape))
        self._scale, self._count = scale, 0

    def prior_gradient(self, logs: Floats) -> Floats:
        """Return that of minus the log prior: most length scales are alike, but a few are not."""
        return logs / (self._scale**2 + logs**2 / 2)

    def step(self, gradient: Floats) -> None:
        """Move the logarithms downhill."""
        self._count += 1
        self._mean = _MOMENTUM * self._mean + (1 - _MOMENTUM) * gradient
        self._squares += gradient**2
        # With so large an epsilon, weak evidence moves a length scale only a little.
        size = np.sqrt(self._squares / self._count) + 1 / self._scale
        self.logs -= _LEARNING_RATE * self._mean / (1 - _MOMENTUM**self._count) / size


def likelihood_gradient(
    points: Points, targets: Floats, noises: Floats, backend: Backend,
    offsets: Floats | None = None, *, by_row: bool = False,
) -> Floats:  # fmt: skip
    """Return the gradient in the log of each coordinate's scale and, last, of the noise.

    `offsets` are added to the distances. `by_row` gives each label's score, and not their sum.
    """
    count, width = len(noises), points.plain.shape[1] + points.truncated.shape[1]
    if not np.ptp(targets, axis=0).any():  # a batch of one class says nothing
        return np.zeros((count,) * by_row + (width + 1,))
    points, targets = in_precision(points, noises, backend), targets - targets.mean(axis=0)
    K = points.distances(points, backend)
    if offsets is not None:
        K += offsets
    inverse, targets = decay(K).copy(), targets / np.abs(targets).max()
    inverse.reshape(-1)[:: count + 1] += noises
    lapack.cholesky(inverse)
    solved = lapack.solved(inverse, targets)
    lapack.invert_system(inverse)
    # The lower triangle holds the derivative in each distance, and the diagonal twice the noises'.
    slopes = (count / float((targets * solved).sum()) * solved) @ solved.T
    slopes -= inverse
    by_noise = -noises * slopes.diagonal() / 2
    slopes *= K
    slopes *= np.tri(count, dtype=bool)
    if not by_row:
        return np.append(points.weighted_differences(slopes, backend), by_noise.sum())
    slopes = (slopes + slopes.T) / 2
    by_scale = [np.vecdot(points.differences(f), slopes) for f in range(width)]
    return np.transpose([*by_scale, by_noise])


def fit_length_scales(
    data: Data, gower: Gower, targets: Floats, weights: Floats, start: Floats
) -> tuple[Kernel, float]:
    """Return the kernel and the noise variance, from inverse length scales like `start`."""
    X, rng = gower.variables(data.features[data.labeled]), np.random.default_rng(data.seed)
    (count, width), embeddings = X.shape, gower.embeddings
    size = max(BATCH * np.sqrt(_WIDE / width), count / _MOST_BATCHES)
    size = int(np.clip(size, 0.4 * BATCH, BATCH))
    start = start / (mean_differences(data.X[data.labeled]) @ (start * gower.feature_weights) or 1)
    evidence = _effective_outputs(targets) * np.clip(count / size, 1, _MOST_BATCHES)
    # A log factor for each variable, for each embedding, for all together, and for the noise.
    logs = (adam := Adam((width + len(embeddings) + 2,), _PRIOR_SCALE)).logs

    def factors() -> Floats:
        return np.asarray(np.exp(logs[:width] + logs[width:-2] @ embeddings + logs[-2]))

    truncated = gower.is_truncated(X)
    points = gower.points(X, gower.by_variable(start), truncated, X[0])
    order = np.argsort(truncated, kind="stable")
    # Early stopping: with few labels, the later steps would drop features that do matter.
    path = np.empty((int(_STEPS * np.clip(count / (3 * BATCH), 1 / 2, 1)), len(logs)))
    for step in range(len(path)):
        scales, turns = factors()[order], rng.permutation(count)
        if step % 2 and count > size:  # the rows around one show what a sparse sample cannot
            scaled = points.take(turns, scales)
            around = scaled.take(np.arange(1)).distances(scaled, data.backend)[0]
            turns = turns[np.argsort(around, kind="stable")]
        batch = np.sort(turns[:size])
        noises = _FIRST_NOISE * np.exp(logs[-1]) / weights[batch]
        scaled = points.take(batch, scales)
        slopes = likelihood_gradient(scaled, targets[batch], noises, data.backend)
        by_variable = slopes[order.argsort()]
        gradient = np.r_[by_variable, embeddings @ by_variable, by_variable.sum(), slopes[-1]]
        gradient *= evidence
        centred = np.r_[logs[:width] - logs[:width].mean(), logs[width:-2]]
        gradient[:-2] += adam.prior_gradient(centred)
        adam.step(gradient)
        logs[-1] = np.clip(logs[-1], *np.log(np.divide(_NOISES, _FIRST_NOISE)))
        path[step] = logs
    if count > size:  # Polyak's averaging takes out the minibatches' noise
        logs[:] = path[len(path) // 2 :].mean(axis=0)
    kernel = Kernel(inverse_lengths=start * factors()[gower.variable_of], gower=gower)
    return kernel, float(_FIRST_NOISE * np.exp(logs[-1]))


def mean_differences(X: Floats) -> Floats:
    """Return each column's mean absolute difference between two rows (Gini's)."""
    count, ordered = len(X), np.sort(X - X[0], axis=0)
    return np.asarray((2 * np.arange(count) - count + 1) @ ordered * 2 / count**2)


def damping(data: Data) -> Floats:
    """Return factors below 1 for rare indicators, such as the many values of a batch code.

    At full scale each value would make an island of its rows, sure of whichever label is on it.
    The factors rise to 1 as the labels become enough to judge such a feature, half way at 30.
    """
    X, layout = data.X, data.layout
    highest = (X.max(axis=0) == X).mean(axis=0)
    binary = (plain_scales(X) < 1) & (highest < 1)
    factors = np.where(binary, np.minimum(np.minimum(highest, 1 - highest) / _RARE, 1), 1.0)
    for group in np.unique(layout.groups[layout.categorical]) if layout else ():
        assert layout is not None
        frequencies = np.bincount(equal_rows(X[:, layout.groups == group])) / len(X)
        factors[layout.groups == group] = min(frequencies @ frequencies / _RARE, 1)
    return np.asarray(factors ** (30 / (30 + len(data.labeled))))


@dataclass(frozen=True, kw_only=True, eq=False)
class Regions(Record):
    """A forest that gives each row its factors on the inverse length scales.

    Attributes:
        columns: The features that it splits, which are first shifted by `origin`.
        children: Each node's two, for a feature `splits` up to its threshold and above it. Those of
            a leaf are itself.
        logs: Nodes by variables: a leaf's log factors.
        weights: Of the variables. A row's factors have a weighted mean of 1.
    """

    columns: Ints
    origin: Floats
    roots: Ints
    children: Ints
    splits: Ints
    thresholds: Floats
    depth: int
    logs: Floats
    weights: Floats
    variable_of: Ints

    def leaves(self, features: Floats) -> Ints:
        """Return each row's leaf in each tree."""
        X = (features[:, self.columns] - self.origin).clip(-1e30, 1e30).astype(np.float32)
        nodes = np.tile(self.roots, (len(X), 1))
        for _ in range(min(self.depth, len(self.splits))):
            above = np.take_along_axis(X, self.splits[nodes], axis=1) > self.thresholds[nodes]
            nodes = self.children[nodes, 1 * above]
        return nodes

    def factors(self, features: Floats, field: object = None) -> Floats:
        """Return the geometric mean over the trees, rows by features. No field is needed."""
        factors = np.exp(sum(self.logs[leaves] for leaves in self.leaves(features).T))
        factors /= np.einsum("if,f->i", factors, self.weights)[:, None]
        return np.asarray(factors[:, self.variable_of])


def fit_regions(
    data: Data, kernel: Kernel, relevance: Floats, targets: Floats, noises: Floats, strength: float
) -> Regions | None:
    """Return the regions, with their log factors times `strength`, unless there can be none."""
    gower, backend, rng = kernel.gower, data.backend, np.random.default_rng(data.seed)
    assert gower is not None
    variances = np.bincount(gower.variable_of, relevance**2 * column_variances(data.features))
    free = np.argsort(-variances, kind="stable")[: np.count_nonzero(variances)][:_MOST_VARIABLES]
    count, drawn = len(targets), rng.permutation(len(targets))[:_MOST_LABELS]
    if (leaf := min(_LEAF, count // 5)) < 2 or len(free) < 2:
        return None
    features, targets, noises = data.features[data.labeled[drawn]], targets[drawn], noises[drawn]
    X, is_free = gower.variables(features), np.isin(np.arange(len(variances)), free)
    truncated = gower.is_truncated(X)
    plain, codes, caps = gower.points(X, gower.by_variable(kernel.inverse_lengths), truncated, X[0])
    tuned, fixed = (
        Points(plain[:, side[~truncated]], codes[:, side[truncated]], caps[:, side[truncated]])
        for side in (is_free, ~is_free)
    )

    def offsets(rows: Ints) -> Floats | None:
        points = in_precision(fixed.take(rows), noises[rows], backend)
        return None if is_free.all() else points.distances(points, backend)

    def scores(rows: Ints) -> Floats:
        batch = tuned.take(rows), targets[rows], noises[rows]
        return likelihood_gradient(*batch, backend, offsets(rows), by_row=True)[:, :-1]

    def log_factors(rows: Ints) -> Floats:
        """Tune a leaf. With few labels the prior is narrow, so that rows keep near one metric."""
        points, rest, everyone = tuned.take(rows), offsets(rows), np.arange(len(rows))
        adam = Adam((len(free) + 1,), _PRIOR_SCALE / 2 * np.sqrt(count / (count + 2 * _LEAF)))
        # The table's length scales may have dropped the very variables that decide here. So the
        # steps start half way to even ones, at most as far off as they can come back from.
        even = np.full((len(rows),) * 2, len(rows) ** -2.0)
        sizes = np.log(points.weighted_differences(even, backend) + 1e-9)
        furthest = _REGIONAL_STEPS / 2
        adam.logs[:-1] = np.clip(sizes.mean() - sizes, -furthest, furthest) / 2
        for _ in range(_REGIONAL_STEPS):
            factors = np.exp(adam.logs)
            batch = points.take(everyone, factors[:-1]), targets[rows], factors[-1] * noises[rows]
            gradient = _effective_outputs(targets) * likelihood_gradient(*batch, backend, rest)
            adam.step(gradient + adam.prior_gradient(adam.logs))
        return np.asarray(adam.logs[:-1])

    batches = np.array_split(np.arange(len(X)), -(-len(X) // BATCH))
    columns = np.flatnonzero(is_free[gower.variable_of])
    by_label = np.vstack(parallel_map(scores, batches, backend.n_jobs))
    forest = _forest(features, columns, by_label, leaf, rng, backend)
    regions = Regions(
        **forest, logs=np.zeros((len(forest["splits"]), len(variances))),
        weights=variances / variances.sum(), variable_of=gower.variable_of,
    )  # fmt: skip
    leaves = regions.leaves(features)
    members = [np.flatnonzero((leaves == node).any(axis=1))[:BATCH] for node in np.unique(leaves)]
    free = np.r_[np.flatnonzero(is_free & ~truncated), np.flatnonzero(is_free & truncated)]
    logs, n_trees = regions.logs, len(regions.roots)
    logs[np.ix_(np.unique(leaves), free)] = parallel_map(log_factors, members, backend.n_jobs)
    logs *= strength / n_trees
    # Sinkhorn's scaling brings the mean factor of each variable to 1, as that of each row is.
    firsts = np.unique(gower.variable_of, return_index=True)[1]
    factors, balance = regions.factors(data.features)[:, firsts], np.ones(len(variances))
    for _ in range(_REGIONAL_STEPS):
        balance = 1 / (factors / (factors @ (balance * regions.weights))[:, None]).mean(axis=0)
    return replace(regions, logs=logs + np.log(balance) / n_trees)


def _forest(
    features: Floats, columns: Ints, scores: Floats, leaf: int, rng: np.random.Generator,
    backend: Backend,
) -> dict[str, Any]:  # fmt: skip
    """Grow trees on a Bayesian bootstrap of the scores, and return them as fields of `Regions`."""
    # Each variable has a like say in the cuts, unless it hardly matters.
    scores = scores / (scores.std(axis=0) + scores.std() / 3 + np.finfo(np.float32).tiny)
    X = (features[:, columns] - features[0, columns]).astype(np.float32)

    def grow(draw: tuple[int, Floats]) -> Any:
        tree = DecisionTreeRegressor(min_samples_leaf=leaf, max_features=0.6, random_state=draw[0])
        return tree.fit(X, scores, draw[1]).tree_

    n_trees = min(_TREES, 3 * _MOST_LABELS // len(X))  # many leaves need fewer trees
    draws = [(seed, rng.exponential(size=len(X))) for seed in rng.integers(2**31, size=n_trees)]
    trees = parallel_map(grow, draws, backend.n_jobs)
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    children = np.vstack([np.c_[tree.children_left, tree.children_right] for tree in trees])
    shifted, itself = children + np.repeat(roots, sizes)[:, None], np.arange(sum(sizes))[:, None]
    return {
        "columns": columns,
        "origin": features[0, columns],
        "roots": roots,
        "children": np.where(children < 0, itself, shifted),
        "splits": np.concatenate([tree.feature for tree in trees]).clip(0),
        "thresholds": np.concatenate([tree.threshold for tree in trees]),
        "depth": max(tree.max_depth for tree in trees),
    }


def _effective_outputs(targets: Floats) -> float:
    """One-hot columns are far from independent, so c of them count as the root of c."""
    return float(np.sqrt(max(targets.shape[1] - 1, 1)))

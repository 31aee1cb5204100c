"""Each neighbourhood's own rates, as factors on those of the whole table.

Every label has a part in the likelihood's gradient, its *score*, which says which rates it would
raise. Where the scores change along a feature, other features decide on its two sides. So a tree
that predicts the scores cuts the table into regions (Zeileis, Hothorn and Hornik, 2008), and the
rates are tuned again in each. A row takes the mean over a few random trees, as in a forest.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from metricprop._methods.pilot.gower import Gower
from metricprop._methods.pilot.kernels import Kernel
from metricprop._methods.pilot.relevance import BATCH, Adam, likelihood_slopes, worth
from metricprop._runtime.threads import parallel_map
from metricprop.interfaces import Backend, Data, Floats, Ints

_TREES = _STEPS = 6  # the mean over the trees evens out what each leaves untuned
_TRIED = 0.6  # of the features, for each cut
_LEAF = 150  # labels, or a fifth of them
_SPREAD = 0.7  # of a log factor. With few labels it is less, so that all rows keep near one metric.
_MOST_CELLS, _MOST_LABELS = 32, 10_000  # the most relevant, and a sample


@dataclass(frozen=True, kw_only=True, eq=False)
class _Labels:
    """The labelled rows, with the cells whose rates are `free` to differ by region."""

    gower: Gower
    cells: Floats
    rates: Floats
    free: Ints
    targets: Floats
    noises: Floats
    backend: Backend

    def scores(self, rows: Ints) -> Floats:
        """Return each row's part in the gradient."""
        gaps, rest = self._distances(rows)
        slopes, _ = likelihood_slopes(gaps.sum(0) + rest, self.targets[rows], self.noises[rows])
        return np.asarray(np.einsum("fij,ij->if", gaps, slopes.astype(np.float32)))

    def tuned(self, spread: float, rows: Ints) -> Floats:
        """Return the log factors that suit some rows. Their noise is tuned too, and forgotten."""
        (gaps, rest), adam = self._distances(rows), Adam(len(self.free) + 1, spread)
        flat = gaps.reshape(len(gaps), -1)
        # The whole table's rates may have dropped the very cells that decide here. So the steps
        # start half-way to even rates, at most as far off as they can come back from.
        own = np.log(flat.mean(axis=1) + 1e-9)
        adam.logs[:-1] = np.clip(own.mean() - own, -_STEPS / 2, _STEPS / 2) / 2
        for _ in range(_STEPS):
            factors = np.exp(adam.logs, dtype=np.float32)
            distances = (factors[:-1] @ flat).reshape(gaps.shape[1:]) + rest
            noises = factors[-1] * self.noises[rows]
            slopes, by_noise = likelihood_slopes(distances, self.targets[rows], noises)
            gradient = np.r_[factors[:-1] * (flat @ slopes.astype(np.float32).ravel()), by_noise]
            adam.step(worth(self.targets) * gradient + adam.pull(adam.logs))
        return adam.logs[:-1]

    def _distances(self, rows: Ints) -> tuple[Floats, Floats | float]:
        """Return those among some rows in each free cell, and in all others together."""
        cells, fixed = self.cells[rows], self.rates.copy()
        fixed[self.free] = 0.0
        rest = self.gower.distances(cells, cells, fixed, self.backend) if fixed.any() else 0.0
        return self.gower.by_cell(cells, self.rates, self.free), rest


def local_factors(
    data: Data, kernel: Kernel, relevance: Floats, targets: Floats, noises: Floats, skill: float
) -> Floats:
    """Return the factors by row and feature, for a kernel of the labelled rows' targets."""
    gower, rng, count = kernel.gower, np.random.default_rng(data.seed), len(targets)
    assert gower is not None
    variances = np.bincount(gower.owners, relevance**2 * data.X.var(axis=0))
    free = np.argsort(-variances, kind="stable")[: min(_MOST_CELLS, np.count_nonzero(variances))]
    if (leaf := min(_LEAF, count // 5)) < 2 or len(free) < 2:
        return np.ones(data.X.shape)
    drawn = rng.permutation(count)[:_MOST_LABELS]
    rows, n_jobs = data.labeled[drawn], data.backend.n_jobs
    labels = _Labels(
        gower=gower, cells=gower.cells(data.X[rows]), rates=gower.pooled(kernel.rates), free=free,
        targets=targets[drawn], noises=noises[drawn], backend=data.backend,
    )  # fmt: skip
    batches = np.array_split(np.arange(len(rows)), -(-len(rows) // BATCH))
    scores = np.vstack(parallel_map(labels.scores, batches, n_jobs))
    # Each cell has a like say in the cuts, unless it hardly matters.
    scores /= scores.std(axis=0) + scores.std() / 3 + np.finfo(np.float32).tiny
    own = data.X[:, np.isin(gower.owners, free)]
    X, logs = (own - own[0]).astype(np.float32), np.zeros((len(own), len(variances)))
    tune = partial(labels.tuned, _SPREAD * np.sqrt(count / (count + 2 * _LEAF)))
    for seed in rng.integers(2**31, size=_TREES):
        tree = DecisionTreeRegressor(min_samples_leaf=leaf, max_features=_TRIED, random_state=seed)
        tree.fit(X[rows], scores, rng.exponential(size=len(rows)))
        leaves, home = np.unique(tree.apply(X), return_inverse=True)
        members = [np.flatnonzero(home[rows] == own)[:BATCH] for own in range(len(leaves))]
        logs[:, free] += np.array(parallel_map(tune, members, n_jobs))[home] / _TREES
    return _balanced(np.exp(skill * logs), variances / variances.sum())[:, gower.owners]


def _balanced(factors: Floats, shares: Floats) -> Floats:
    """Bring the mean of each cell and the weighted mean of each row to 1 (Sinkhorn, 1964)."""
    for _ in range(_STEPS):
        factors /= factors.mean(axis=0)
        factors /= factors @ shares[:, None]
    return factors

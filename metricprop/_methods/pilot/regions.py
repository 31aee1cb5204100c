"""Each neighbourhood's own rates, as factors on those of the whole table.

Every label has a part in the likelihood's gradient, its *score*, which says which rates it would
raise. Where the scores change along a feature, other features decide on its two sides. So a tree
that predicts the scores cuts the table into regions (Zeileis, Hothorn and Hornik, 2008), and the
rates are tuned again in each. A row takes the mean over a few random trees, as in a forest.
"""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from metricprop._methods.pilot.kernels import Kernel
from metricprop._methods.pilot.relevance import BATCH, Adam, mean_gaps, worth
from metricprop._runtime.threads import parallel_map
from metricprop.interfaces import Backend, Cells, Data, Floats, Ints, Placed

_TREES = _STEPS = 6  # the mean over the trees evens out what each leaves untuned
_TRIED = 0.6  # of the features, for each cut: trees that all cut alike can miss a region
_LEAF = 150  # labels, or a fifth of them
_SPREAD = 0.7  # of a log factor. With few labels it is less, so that all rows keep near one metric.
_MOST_CELLS, _MOST_LABELS = 32, 5_000  # the most relevant, and a sample: more give no better labels


@dataclass(frozen=True, kw_only=True, eq=False)
class _Labels:
    """The labelled rows, placed by the cells whose rates are free to differ, and by the rest."""

    free: Placed
    fixed: Placed
    targets: Floats
    noises: Floats
    backend: Backend

    def scores(self) -> Floats:
        """Return each row's part in the gradient."""
        count = len(self.targets)
        cells = self._cells(np.array_split(np.arange(count), -(-count // BATCH)))
        noises = [self.noises[rows] for rows in cells.members]
        return np.vstack(self.backend.tune_cells(cells, self.targets, noises, by_row=True))[:, :-1]

    def tuned(self, members: list[Ints], spread: float) -> Floats:
        """Return the log factors that suit each set of rows. Its noise is tuned, and forgotten."""
        cells, own = (
            self._cells(members),
            np.log([self._mean_gaps(rows) + 1e-9 for rows in members]),
        )
        adam = Adam((len(members), own.shape[1] + 1), spread)
        # The whole table's rates may have dropped the very cells that decide here. So the steps
        # start half-way to even rates, at most as far off as they can come back from.
        adam.logs[:, :-1] = (
            np.clip(own.mean(axis=1, keepdims=True) - own, -_STEPS / 2, _STEPS / 2) / 2
        )
        for _ in range(_STEPS):
            factors = np.exp(adam.logs)
            noises = [
                f * self.noises[rows] for f, rows in zip(factors[:, -1], members, strict=True)
            ]
            found = self.backend.tune_cells(
                replace(cells, factors=factors[:, :-1]), self.targets, noises
            )
            adam.step(worth(self.targets) * np.array(found) + adam.pull(adam.logs))
        return np.asarray(adam.logs[:, :-1])

    def _cells(self, members: list[Ints]) -> Cells:
        backend = self.backend

        def rest(rows: Ints) -> Floats:
            own = self.fixed.take(rows).astype(kind)
            found = backend.cityblock(own.points, own.points)
            return found + backend.limited_cityblock(own, own) if own.codes.size else found

        kind = np.float32 if backend.single_precision and len(self.targets) > BATCH else float
        wide = self.fixed.points.size + self.fixed.codes.size
        offsets = parallel_map(rest, members, backend.n_jobs) if wide else None
        return Cells(anchors=self.free, members=members, offsets=offsets)

    def _mean_gaps(self, rows: Ints) -> Floats:
        own, even = self.free.take(rows), np.full((len(rows),) * 2, len(rows) ** -2.0)
        by_code = self.backend.limited_gaps(own, even) if own.codes.size else np.empty(0)
        return np.concatenate([mean_gaps(own.points), by_code])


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
    rows, rates = data.labeled[drawn], gower.pooled(kernel.rates)
    cells = gower.cells(data.X[rows])
    special, chosen = gower.special(cells), np.isin(np.arange(len(rates)), free)
    points, codes, limits = gower.placed(cells, rates, special, cells[0])
    plain, coded = chosen[~special], chosen[special]
    labels = _Labels(
        free=Placed(points[:, plain], codes[:, coded], limits[:, coded]),
        fixed=Placed(points[:, ~plain], codes[:, ~coded], limits[:, ~coded]),
        targets=targets[drawn], noises=noises[drawn], backend=data.backend,
    )  # fmt: skip
    free = np.r_[np.flatnonzero(chosen & ~special), np.flatnonzero(chosen & special)]
    scores = labels.scores()
    # Each cell has a like say in the cuts, unless it hardly matters.
    scores /= scores.std(axis=0) + scores.std() / 3 + np.finfo(np.float32).tiny
    own = data.X[:, np.isin(gower.owners, free)]
    X, logs = (own - own[0]).astype(np.float32), np.zeros((len(own), len(variances)))

    def grow(draw: tuple[int, Floats]) -> Ints:
        tree = DecisionTreeRegressor(
            min_samples_leaf=leaf, max_features=_TRIED, random_state=draw[0]
        )
        return np.unique(tree.fit(X[rows], scores, draw[1]).apply(X), return_inverse=True)[1]

    n_trees = min(_TREES, _TREES * _MOST_LABELS // 2 // len(rows))  # many leaves need fewer trees
    draws = [(seed, rng.exponential(size=len(rows))) for seed in rng.integers(2**31, size=n_trees)]
    homes = parallel_map(grow, draws, data.backend.n_jobs)
    leaves = [
        np.flatnonzero(home[rows] == own)[:BATCH] for home in homes for own in range(home.max() + 1)
    ]
    tuned = labels.tuned(leaves, _SPREAD * np.sqrt(count / (count + 2 * _LEAF)))
    firsts = np.cumsum([0, *(home.max() + 1 for home in homes)])
    logs[:, free] = (
        sum(tuned[first + home] for first, home in zip(firsts, homes, strict=False)) / n_trees
    )
    return _balanced(np.exp(skill * logs), variances / variances.sum())[:, gower.owners]


def _balanced(factors: Floats, shares: Floats) -> Floats:
    """Bring the mean of each cell and the weighted mean of each row to 1 (Sinkhorn, 1964)."""
    for _ in range(_STEPS):
        factors /= factors.mean(axis=0)
        factors /= factors @ shares[:, None]
    return factors

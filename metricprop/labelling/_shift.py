"""Whether the labelled rows are typical of the others, and what an error is worth if they are not.

A forest tries to tell the two apart (Lopez-Paz and Oquab, 2017). If it can, each labelled row is
weighted by the odds that a row like it is unlabelled (Shimodaira, 2000).
"""

from dataclasses import dataclass

import numpy as np
from scipy import stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import roc_auc_score

from metricprop._encode import Encoder
from metricprop._methods.holdout import Split, hold_out
from metricprop.interfaces import Data, Floats, Ints, Mask

_FEWEST, _MOST = 5, 5_000  # rows of each kind
_PER_LABEL, _ENOUGH = 3, 300  # unlabelled rows: with more, most leaves would hold no label
_LEVEL, _LEAST_AUC = 0.01, 0.55  # a large table shows differences that are too small to matter
_MOST_UNCOVERED, _LEAST_EFFECTIVE = 0.1, 10
_PER_LEAF = 2  # rows of the rarer kind, on average
_NAMED = 5
_TAILS = np.array([0.025, 0.975])
_DEPENDENCE = 1.5  # the folds share labels, so their errors vary together (Bates and others, 2024)
_UNSEEN = 6.0  # kurtosis beyond that of the tested errors


@dataclass(frozen=True, kw_only=True, eq=False)
class Shift:
    """How the labelled rows differ from the others.

    Attributes:
        auc: How well they can be told apart, from 0.5 to 1.
        found: Whether that is beyond chance, and enough to matter.
        columns: Those that differ most.
        uncovered: The share of the unlabelled rows that no labelled row can stand for.
        weights: How much each labelled row stands for the rest.
    """

    auc: float
    found: bool
    columns: list[str]
    uncovered: float
    weights: Floats

    @property
    def effective_size(self) -> float:
        """How many evenly weighted labels would tell as much, by Kish's formula."""
        return float(self.weights.sum() ** 2 / (np.square(self.weights).sum() or 1.0))

    @property
    def correctable(self) -> bool:
        """Whether the weights can give an estimate."""
        return self.uncovered <= _MOST_UNCOVERED and self.effective_size >= _LEAST_EFFECTIVE


def find_shift(
    data: Data, held: Split, encoder: Encoder, seed: int, n_jobs: int | None
) -> Shift | None:
    """Compare the labelled rows with the others, unless there are too few of either."""
    known, features = data.y >= 0, data.X
    order = np.random.default_rng(seed).permutation(len(known))
    labeled, others = order[np.isin(order, data.labeled[held.originals])], order[~known[order]]
    if len(labeled) < known.sum() and len(others):  # the forest would know a row by its copies
        rows = np.r_[others[:_MOST], labeled]
        swapped = Data(X=features[rows], y=-1 * known[rows], layout=data.layout)
        others = others[hold_out(swapped).originals]
    labeled = labeled[:_MOST]
    others = others[: np.clip(_PER_LABEL * len(labeled), _ENOUGH, _MOST)]
    if min(len(labeled), len(others)) < _FEWEST:
        return None
    rows = np.r_[labeled, others]
    X, hidden = features[rows], ~known[rows]
    leaf = _PER_LEAF * len(rows) // min(len(labeled), len(others))
    forest = RandomForestClassifier(
        200, criterion="entropy", min_samples_leaf=leaf, oob_score=True, random_state=seed,
        n_jobs=n_jobs or -1,
    ).fit(X, hidden)  # fmt: skip
    scores = forest.oob_decision_function_[:, 1]
    # The cube stresses the top ranks, where a part of the table that has no labels shows.
    ranks, auc = stats.rankdata(scores) ** 3, float(roc_auc_score(hidden, scores))
    test = stats.ttest_ind(ranks[hidden], ranks[~hidden], alternative="greater")
    found = bool(test.pvalue < _LEVEL and auc >= _LEAST_AUC)
    chances, weights = IsotonicRegression().fit_transform(scores, hidden), np.zeros(len(known))
    weights[labeled] = chances[~hidden] / (1 - chances[~hidden])
    return Shift(
        auc=auc,
        found=found,
        columns=_columns(X, hidden, encoder, forest.feature_importances_) if found else [],
        uncovered=float(np.mean(chances[hidden] == 1)),
        weights=weights[known],
    )


def _columns(X: Floats, hidden: Mask, encoder: Encoder, importances: Floats) -> list[str]:
    """Name the columns that differ on their own, or else the one that the forest used most."""
    test = stats.ks_2samp(X[hidden], X[~hidden], method="asymp")
    order = np.argsort(-test.statistic, kind="stable")
    differing = order[test.pvalue[order] < _LEVEL / len(order)]
    sources = encoder.sources[differing if len(differing) else [importances.argmax()]]
    return list(dict.fromkeys(encoder.columns[source].name for source in sources))[:_NAMED]


@dataclass(frozen=True, kw_only=True, eq=False)
class Sampling:
    """How the tested rows stand for the others.

    Attributes:
        groups: Those of the tested rows, which were hidden together.
        n_others: The rows to be filled. With none, the interval is for very many new ones.
        shown: The share of the labels that a fold's fit had. The full fit may err so much less.
        shift: How the two differ, if they do.
        weights: How much each tested row stands for the others.
        chosen: Whether the labels were chosen as hard rows, so that only weighted errors hold.
    """

    groups: Ints
    n_others: int
    shown: float
    shift: Shift | None
    weights: Floats
    chosen: bool

    def mean(self, losses: Floats) -> float:
        """Return the loss to expect where some tested row is like the others."""
        return float(np.average(losses, weights=self.weights))

    def error_interval(self, wrong: Floats) -> list[float]:
        """Return Clopper and Pearson's, for as many rows as would vary as much."""
        size, share = self._size(wrong), self.mean(wrong)
        ends = stats.beta.ppf(_TAILS, size * share + np.r_[0, 1], size * (1 - share) + np.r_[1, 0])
        low, high = np.where(np.isnan(ends), [0, 1], ends)
        # The rows that no label stands for may be all right or all wrong.
        uncovered = self.shift.uncovered if self.shift else 0.0
        low, high = low * np.sqrt(self.shown) * (1 - uncovered), high + uncovered * (1 - high)
        if count := self.n_others:  # only whole rows are wrong
            low, high = np.floor(low * count) / count, np.ceil(high * count) / count
        return [float(low), float(high)]

    def rmse_interval(self, squares: Floats) -> list[float | None]:
        """Return one that is even in the logarithm. Without labels like the rows, it is open."""
        mean, size = self.mean(squares), self._size(squares)
        # A few large errors make most of the mean, and the largest are seldom among those tested.
        error = np.sqrt((self.mean((squares / (mean or 1.0)) ** 2) + _UNSEEN) / size)
        low, high = np.sqrt(mean * np.exp(stats.t.ppf(_TAILS, len(squares) - 1) * error))
        if self.shift and not self.shift.correctable:
            return [0.0, None]
        return [float(low * np.sqrt(self.shown)), float(high)]

    def _size(self, losses: Floats) -> float:
        """Allow for the weights (Kish, 1965), the groups, and the luck of the rows to be filled."""
        gaps = losses - losses.mean()
        together = np.square(np.bincount(self.groups, gaps)).sum() / (gaps @ gaps or 1.0)
        together = max(together if gaps.any() else len(gaps) / len(np.unique(self.groups)), 1)
        count = min(self.weights.sum() ** 2 / (self.weights @ self.weights), len(gaps) / together)
        return float(1 / (_DEPENDENCE / count + together / (self.n_others or np.inf)))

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

from metricprop._methods.pilot.holding_out import HeldOut, hold_out
from metricprop._runtime.arrays import Floats, Mask
from metricprop._tables.encode import Encoder
from metricprop.interfaces import Data

_FEWEST, _MOST = 5, 5_000  # rows of each kind
_PER_LABEL, _ENOUGH = 3, 300  # unlabelled rows: with more, most leaves would hold no label
_LEVEL, _LEAST_AUC = 0.01, 0.55  # a large table shows differences that are too small to matter
_MOST_UNCOVERED, _LEAST_EFFECTIVE = 0.1, 10
_PER_LEAF = 2  # rows of the rarer kind, on average
_NAMED = 5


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
    data: Data, held: HeldOut, encoder: Encoder, seed: int, n_jobs: int | None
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

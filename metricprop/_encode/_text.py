"""Turns free text into a few numbers: what its terms say of the target, and its topics.

The terms are words, pairs of words and runs of two to five characters, weighted by tf-idf. A ridge
regression on all of them gives the scores. Its fit to a label would flatter that label's own text,
so a labelled text keeps the scores that it got from the other folds. The topics are the leading
singular directions, as in latent semantic analysis (Deerwester et al., 1990).
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from metricprop._encode._cells import Values, fold, text_of, tidy
from metricprop._methods.holdout import hold_out
from metricprop._runtime.arrays import Floats, Ints, Sparse, spans
from metricprop.interfaces import ColumnKind, Data

_HASHES = 1 << 20  # for words, and as many for characters
_COUNTS = {"n_features": _HASHES, "alternate_sign": False, "norm": None}
_WORDS = {**_COUNTS, "token_pattern": r"\w+"}
_MOST_TERMS, _TOPIC_TERMS, _TOPICS = 100_000, 20_000, 32  # the commonest terms are kept
_MOST_TEXTS = 20_000  # a sample of so many finds them
_FOLDS, _RIDGE, _CHANCE = 10, 1.0, 2.5
_MARKS = ".,;:!?\"'()"
_SPELLINGS: dict[str, Any] = {"strip": str.strip, "tidy": tidy, "fold": fold}
_AT_ONCE = 5_000  # texts, whose terms take about 50 MB


@dataclass(frozen=True, kw_only=True, eq=False)
class Text:
    """The map from texts to their scores and their topics.

    Attributes:
        terms: The hashes of those that are kept, the commonest first.
        rarities: Their inverse document frequencies.
        slopes: Terms by scores.
        axes: The first terms by topics.
        labelled: The hashes of the labelled texts, in order.
        left_out: Their scores, each made without its own label.
        evidence: By how many standard errors those agree with the labels.
        spelling: What is done to a text first, so that its variants are one labelled text.
        n_common: If not None, how many of the terms were in several texts. A last number is then
            the share of a text's words that are not among those, which is high off the topic.
    """

    terms: Ints
    rarities: Floats
    slopes: NDArray[np.float32]
    axes: NDArray[np.float32]
    labelled: NDArray[np.uint64]
    left_out: Floats
    evidence: float = 0.0
    spelling: str = "strip"
    n_common: int | None = None

    def __call__(self, texts: list[str]) -> Floats:
        texts, parts = [*map(_SPELLINGS[self.spelling], texts)], []
        for rows in spans(len(texts), 1, _AT_ONCE):
            parts.append(self._features(self.weighted(_counts(texts[rows]))))
            if self.n_common is not None:
                words = sparse.csr_array(HashingVectorizer(**_WORDS).transform(texts[rows]))
                rare = words * 1.0
                rare.data[np.isin(rare.indices, self.terms[: self.n_common])] = 0
                parts[-1] = np.c_[parts[-1], rare.sum(axis=1) / words.sum(axis=1).clip(1)]
        found = np.vstack(parts)
        places = pd.Index(self.labelled).get_indexer(pd.Index(_hashes(texts)))
        found[places >= 0, : self.slopes.shape[1]] = self.left_out[places[places >= 0]]
        return found

    def weighted(self, counts: Sparse) -> Sparse:
        """Return the kept terms' tf-idf, with words and characters each of length 1."""
        own = counts[:, self.terms]
        own.data = (1 + np.log(own.data)) * self.rarities[own.indices]
        halves = (own * (half == self.terms // _HASHES) for half in (0, 1))
        return sparse.csr_array(sum(normalize(sparse.csr_array(half)) for half in halves))

    def words(self, texts: Iterable[str], count: int) -> list[list[str]]:
        """Return the words that do most for each text's scores or, without any, its topics."""
        split = [text.lower().split() for text in texts]
        places, words = pd.factorize(np.array([word for own in split for word in own], object))
        terms = sparse.csr_array(_counts([*words, ""])[:, self.terms] * self.rarities)
        pulls = self._features(terms)[:, : self.slopes.shape[1] or None]
        wholes = self([" ".join(own) for own in split])[:, : pulls.shape[1]]
        found = []
        by_text = np.split(places, np.cumsum([*map(len, split)]))
        for whole, own in zip(wholes, by_text, strict=False):
            ranked = own[np.argsort(-pulls[own] @ whole, kind="stable")]
            bare = (word.strip(_MARKS) or word for word in words[ranked[pulls[ranked] @ whole > 0]])
            found.append([*dict.fromkeys(bare)][:count])
        return found

    def _features(self, weighted: Sparse) -> Floats:
        return np.hstack([weighted @ self.slopes, weighted[:, : len(self.axes)] @ self.axes])


class TextKind(ColumnKind):
    """Free text, as its terms' scores for the target, its topics, and its share of rare words.

    Formula:
        scores = tf-idf @ the slopes of a cross-fitted ridge regression
        topics = tf-idf @ 32 singular vectors
    """

    def fit(self, cells: Values, targets: Floats, groups: Ints | None) -> Text:
        codes, values = pd.factorize(cells)
        same, texts = pd.factorize(np.array([fold(text_of(value)) for value in values], object))
        return _fit_text(texts.tolist(), same[codes], targets, groups)

    def transform(self, cells: Values, state: Text) -> Floats:
        return state([*map(text_of, cells)])

    def sections(self, state: Text, width: int) -> dict[str, int]:
        # The share of rare words goes with the topics, or it would count as much as all of them.
        topics = state.axes.shape[1] + (state.n_common is not None)
        return {"score": state.slopes.shape[1], "topic": topics}


def _fit_text(texts: list[str], codes: Ints, targets: Floats, groups: Ints | None) -> Text:
    """Learn the map. `codes` has each row's position among the distinct `texts`."""
    known = ~np.isnan(targets).any(axis=1) & bool(targets.shape[1])
    given = pd.DataFrame(targets[known]).groupby(codes[known]).mean()
    labelled, hashes = given.index.to_numpy(np.intp), _hashes(texts)
    drawn = np.argsort(hashes)[:_MOST_TEXTS]  # by their hashes, so that no order matters
    counts = _counts([texts[place] for place in drawn])
    sizes = np.bincount(counts.indices, minlength=1)
    terms = np.argsort(-sizes, kind="stable")[: np.clip(np.count_nonzero(sizes), 1, _MOST_TERMS)]
    none = np.empty((len(terms), 0), np.float32)
    text = Text(
        terms=terms, rarities=1 + np.log((1 + len(drawn)) / (1 + sizes[terms])), axes=none,
        slopes=none, labelled=hashes[:0], left_out=np.empty((0, 0)), spelling="fold",
        n_common=int(np.count_nonzero(sizes[terms] > 1)),
    )  # fmt: skip
    common = text.weighted(counts)[:, :_TOPIC_TERMS]
    _, strengths, axes = randomized_svd(common, _TOPICS, n_iter=3, random_state=0)
    text = replace(text, axes=axes[strengths >= 1e-6 * strengths[0]].T.astype(np.float32))
    if len(labelled) < 2:
        return text
    order = np.argsort(hashes[labelled])
    labelled, goals = labelled[order], (given - given.mean()).to_numpy()[order]
    parts = [labelled[rows] for rows in spans(len(labelled), 1, _AT_ONCE)]
    rows = sparse.vstack([text.weighted(_counts([texts[i] for i in part])) for part in parts])
    # The splitter finds near copies by their topics. A text counts in the group of its first row.
    others = common[np.flatnonzero(~np.isin(drawn, labelled))]
    topics = sparse.vstack([sparse.csr_array(rows)[:, : common.shape[1]], others]) @ text.axes
    y = np.r_[np.zeros(len(labelled), np.intp), np.full(others.shape[0], -1)]
    if groups is not None:
        groups = np.resize(pd.Series(groups[known]).groupby(codes[known]).first()[labelled], len(y))
    split = hold_out(Data(X=topics.astype(float), y=y, groups=groups))
    if not split.groups.any():
        return text
    slopes, left_out = _cross_fitted(sparse.csr_array(rows), goals, split.groups)
    agreement = np.bincount(split.groups, ((left_out - left_out.mean(axis=0)) * goals).sum(axis=1))
    errors = float(agreement.sum() / (np.linalg.norm(agreement) or 1.0))
    # Scores that fit by chance still hold the other rows' labels, which a later step would find.
    if errors >= min(_CHANCE, np.sqrt(len(agreement)) / 4):
        text = replace(
            text, slopes=slopes.astype(np.float32), labelled=hashes[labelled], left_out=left_out
        )
    return replace(text, evidence=errors)


def _cross_fitted(rows: Sparse, goals: Floats, groups: Ints) -> tuple[Floats, Floats]:
    """Return the mean of the folds' slopes, and each row's scores from the other folds."""
    # Like goals go to different folds, or a fold's scores would lean away from its own labels.
    means = pd.DataFrame(goals).groupby(groups).mean().to_numpy()
    folds = np.argsort(np.lexsort(means.T))[groups] % _FOLDS
    slopes, left_out = np.zeros((rows.shape[1], goals.shape[1])), np.empty(goals.shape)
    for hidden in (folds == number for number in np.unique(folds)):
        model = Ridge(_RIDGE, fit_intercept=False, solver="sparse_cg", tol=1e-3)
        own = model.fit(rows[np.flatnonzero(~hidden)], goals[~hidden]).coef_
        slopes += (own := own.reshape(goals.shape[1], -1).T)
        left_out[hidden] = rows[np.flatnonzero(hidden)] @ own
    return slopes / (folds.max() + 1), left_out


def _counts(texts: list[str]) -> Sparse:
    """Count each text's terms. A word's characters are cut up once, however often it occurs."""
    words = HashingVectorizer(ngram_range=(1, 2), **_WORDS).transform(texts)
    split = [text.lower().split() for text in texts]
    places, tokens = pd.factorize(np.array([word for own in split for word in own], object))
    starts = np.cumsum([0, *map(len, split)])
    uses = sparse.csr_array((np.ones(len(places)), places, starts), (len(texts), len(tokens) + 1))
    runs = HashingVectorizer(analyzer="char_wb", ngram_range=(2, 5), **_COUNTS)
    return sparse.csr_array(sparse.hstack([words, uses @ runs.transform([*tokens, ""])], "csr"))


def _hashes(texts: list[str]) -> NDArray[np.uint64]:
    return pd.util.hash_array(np.array(texts, object))

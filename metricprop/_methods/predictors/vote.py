"""What the predictors share: adding up votes, and settling ties."""

from typing import Any

import numpy as np

from metricprop._runtime.blocks import blocks
from metricprop.interfaces import (
    Backend,
    Capabilities,
    Data,
    Floats,
    Ints,
    Mask,
    MetricField,
    Predictor,
)

WEIGHTED = Capabilities(uses={"labels", "weights"})
_NUDGE = 1e-9  # far above rounding, and far below any real difference of votes


class Transductive(Predictor):
    """A predictor that scores the fitted rows as it learns, and so does both in `transduce`."""

    def prepare(self, field: MetricField, data: Data) -> Any:
        return self.transduce(field, data)[0]


def tally(labels: Ints, votes: Floats, n_classes: int) -> Floats:
    """Sum the votes by class. Neighbours come nearest first, and the nearest settles a tie."""
    cells = (np.arange(len(labels))[:, None] * n_classes + labels).ravel()
    scores = np.bincount(cells, votes.ravel(), len(labels) * n_classes).reshape(-1, n_classes)
    return settle_ties(scores.astype(np.float64), labels)


def leading(scores: Floats) -> Mask:
    """Say which scores equal their row's best, up to rounding."""
    return np.asarray(scores >= scores.max(axis=1, keepdims=True) * (1 - _NUDGE / 2))


def settle_ties(scores: Floats, labels: Ints) -> Floats:
    """Nudge ahead, in place, the leading class that comes first in each row of `labels`."""
    leaders = leading(scores)
    tied = np.flatnonzero(leaders.sum(axis=1) > 1)
    first = leaders[tied[:, None], labels[tied]].argmax(axis=1)
    scores[tied, labels[tied, first]] = scores[tied].max(axis=1) * (1 + _NUDGE)
    return scores


def settle_by_nearest(
    scores: Floats, points: Floats, field: MetricField, y: Ints, backend: Backend
) -> Floats:
    """Settle ties, in place, for the class of the nearest labelled row in city blocks."""
    tied, labeled = np.flatnonzero(leading(scores).sum(axis=1) > 1), np.flatnonzero(y >= 0)
    for rows in map(tied.take, blocks(len(tied), len(labeled))):
        order = np.argsort(backend.cityblock(points[rows], field.points[labeled]), kind="stable")
        scores[rows] = settle_ties(scores[rows], y[labeled][order])
    return scores

"""The one splitter: which labels are held out together, by everything that reads labels.

A held-out label should be as far from the remaining ones as the unlabelled rows are from the
labels. So while too many labels are nearer than that, the nearest are joined into groups. This is
nearest-neighbour distance matching (Milà and others, 2022).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from metricprop._methods.geometry.bases import plain_scales
from metricprop._methods.geometry.ties import equal_rows, even_sample, neighbors
from metricprop.interfaces import Backend, Data, Floats, Index, Ints, Mask

N_FOLDS = 4  # each costs a refit, and with fewer the held-out scores are too pessimistic
_FEW = 400  # groups: half of more show an accuracy to about 0.03, and a quarter of thrice as many
_SAMPLE = 500
_CHANCE, _SURE = 4.0, 1.5  # standard errors, to start joining and to go on
_ROUNDS = 4  # each joins about three groups into one
_LARGEST = 8  # labels in a group, or a tenth of them
_ISOLATED = 2  # copies are so many times nearer to each other than to any other row


@dataclass(frozen=True, eq=False)
class Split:
    """Numbers for the labelled rows.

    Attributes:
        y: Their classes.
        groups: Rows that share one are held out together.
        copies: Rows that share one repeat a measurement, and together count as one label.
    """

    y: Ints
    groups: Ints
    copies: Ints

    @property
    def is_grouped(self) -> bool:
        """Whether any labels are held out together."""
        return bool(self.groups.max() + 1 < len(self.groups))

    @cached_property
    def weights(self) -> Floats:
        """What each row counts."""
        return 1 / np.bincount(self.copies)[self.copies]

    @property
    def evidence(self) -> Floats:
        """What each label counts in a calibration. Those of a group are not independent."""
        sizes = np.bincount(self.groups, self.weights)[self.groups]
        return np.asarray(self.weights / np.sqrt(np.maximum(sizes, 1)))

    @cached_property
    def originals(self) -> Ints:
        """One row of each set of copies."""
        return _firsts(self.copies)

    @cached_property
    def comparable(self) -> Mask:
        """Whether a row's class still has a label when the row is held out."""
        pairs = np.unique(self.groups * (self.y.max() + 1) + self.y)
        return np.asarray(np.bincount(pairs % (self.y.max() + 1))[self.y] > 1)

    @cached_property
    def folds(self) -> Ints:
        """Each row's fold. A class's groups are dealt in turn."""
        firsts, fold = _firsts(self.groups), np.empty(self.groups.max() + 1, np.intp)
        turns = pd.Series(firsts).groupby(self.y[firsts]).cumcount()
        fold[self.groups[firsts]] = turns % N_FOLDS
        return fold[self.groups]

    @property
    def hidden(self) -> list[Mask]:
        """The rows of each fold, unless that would leave none."""
        return [self.folds == number for number in np.unique(self.folds) if self.folds.any()]

    @cached_property
    def calibration(self) -> list[Mask]:
        """The parts to hold out for a calibration: every fold, or of many labels one or two."""
        hidden, count = self.hidden, self.groups.max() + 1
        if count <= _FEW:
            return hidden
        return [self.folds < (2 if count < 3 * _FEW else 1)]

    @cached_property
    def cross_fitted(self) -> Mask:
        """The rows of those folds, or all if there is no fold."""
        return np.asarray(np.any(self.calibration, axis=0) | (not self.calibration) | (self.y < 0))

    def neighbors(self, points: Floats, k: int, backend: Backend) -> tuple[Ints, Floats]:
        """Return each row's nearest of other groups, at most `k`, and their squared distances."""
        if (largest := np.bincount(self.groups).max()) == 1:
            return neighbors(points, k, backend)
        index = backend.index(points, groups=self.groups)
        return index.nearest(points, min(k, len(points) - largest), exclude=self.groups)


def hold_out(data: Data, scales: Floats | None = None) -> Split:
    """Match the distances between the scaled features, and keep the user's groups together too."""
    known, scales = data.y >= 0, plain_scales(data.features) if scales is None else scales
    points, others = data.features[known] * scales, data.features[~known]
    if len(others) > _CHANCE:
        others = others[even_sample(others, _SAMPLE)]
        # A gap makes a row unknown, and not far.
        given = ~data.layout.blank_columns(others) if data.layout else np.ones(others.shape)
        index = data.backend.index(points)
        wanted = np.sort(index.nearest(others * scales, 1, weights=given.astype(float))[1][:, 0])
        groups, copies = _matched(points, data, index, wanted)
    else:
        groups = copies = _repeated(points)
    if data.groups is not None:
        groups = _joined(groups, np.arange(len(points)), _first_of_each(data.groups[known]))
    return Split(data.y[known], groups, copies)


def relearned(data: Data, split: Split, relevance: Floats) -> Split | None:
    """Return the split under learned scales, if those show a fifth more of the labels as copies.

    Copies that differ much in a few columns show only once those have been dropped.
    """
    again = hold_out(data, relevance)
    return again if len(again.originals) < 0.8 * len(split.originals) else None


def _matched(points: Floats, data: Data, index: Index, wanted: Floats) -> tuple[Ints, Ints]:
    y, backend = data.y[data.labeled], data.backend
    groups = copies = np.arange(len(points))
    sample, longest = even_sample(points, _SAMPLE), np.zeros(len(points))
    if len(points) < 2 or not _excess(index.nearest(points[sample], 1, exclude=sample)[1], wanted):
        return groups, copies
    if data.targets is not None:
        copies = _first_of_each(groups := _measured_once(points, data.targets[data.labeled], index))
    for left in range(_ROUNDS, -1, -1):
        near, squares = backend.index(points, groups=groups).nearest(points, 1, exclude=groups)
        ends = pd.DataFrame({"within": longest, "to others": squares[:, 0]}).groupby(groups)
        alone = _ISOLATED**2 * ends["within"].transform("max") < ends["to others"].transform("min")
        copies = np.where(alone, _first_of_each(groups), copies)
        share = left and _excess(squares, wanted, _SURE)
        rows = np.argsort(squares[:, 0], kind="stable")[: round(share * len(points))]
        too_large = _too_large(_joined(groups, rows, near[rows, 0]), y)
        rows = rows[~too_large[rows] | (squares[rows, 0] == 0)]
        if not len(rows) or not (joined := _joined(groups, rows, near[rows, 0])).any():
            break
        groups, longest[rows] = joined, squares[rows, 0]
    return groups, copies


def _measured_once(points: Floats, targets: Floats, index: Index) -> Ints:
    """Join near rows that share a rare target. With few columns, distance alone misses them."""
    everyone = np.arange(len(points))
    _, values, sizes = np.unique(targets, return_inverse=True, return_counts=True)
    rare = np.flatnonzero((sizes[values] > 1) & (sizes[values] <= _LARGEST))
    if not len(rare):
        return everyone
    near = index.nearest(points[rare], min(2 * _LARGEST, len(points) - 1), exclude=rare)[0]
    rows, places = np.nonzero(values[near] == values[rare, None])
    return _joined(everyone, rare[rows], near[rows, places])


def _too_large(groups: Ints, y: Ints) -> Mask:
    """Say whose group holds so many labels, or so much of a class, that no row is as far off."""
    own = pd.Series(y).groupby([groups, y]).transform("size").to_numpy()
    whole = np.bincount(groups, own == np.bincount(y)[y]) > 0
    return np.asarray((whole | (np.bincount(groups) > max(_LARGEST, len(y) / 10)))[groups])


def _excess(squares: Floats, wanted: Floats, errors: float = _CHANCE) -> float:
    """Return the share of the labels that are nearer to another than chance explains."""
    ordered = np.sort(squares[:, 0])
    ours, theirs = (np.searchsorted(own, ordered, "right") / len(own) for own in (ordered, wanted))
    # The arcsine gives small shares the same standard error as large ones.
    angles = 2 * (np.arcsin(np.sqrt(ours)) - np.arcsin(np.sqrt(theirs)))
    error = np.sqrt(1 / min(len(ordered), _SAMPLE) + 1 / len(wanted))
    return float((ours - theirs)[angles > errors * error].max(initial=0.0))


def _repeated(points: Floats) -> Ints:
    """With no rows to match, join equal ones, unless they may be equal by chance."""
    numbers = equal_rows(points)
    distinct = points[_firsts(numbers)]
    if 1 < len(distinct) < len(points):
        values = 1 + np.count_nonzero(np.diff(np.sort(distinct, axis=0), axis=0), axis=0)
        if np.log(values).sum() >= 2 * np.log(len(distinct)):
            return numbers
    return np.arange(len(points))


def _joined(groups: Ints, rows: Ints, others: Ints) -> Ints:
    count = groups.max() + 1
    edges = sparse.coo_array((np.ones(len(rows)), (groups[rows], groups[others])), (count, count))
    return np.asarray(connected_components(edges, directed=False)[1][groups], np.intp)


def _firsts(numbers: Ints) -> Ints:
    return np.sort(np.unique(numbers, return_index=True)[1])


def _first_of_each(numbers: Ints) -> Ints:
    _, firsts, places = np.unique(numbers, return_index=True, return_inverse=True)
    return firsts[places]

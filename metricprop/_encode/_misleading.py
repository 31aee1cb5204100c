"""Finds the columns that give the answer away, or that only tell the rows apart."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from metricprop._encode._cells import Values, fold
from metricprop._encode._labels import as_labels
from metricprop._runtime.errors import InputError
from metricprop.interfaces import Data, Floats, Ints, Mask

FEW_ROWS = 8
"""With fewer, a pattern may be chance."""

_COUNTED = 20  # rows
_PERMUTATIONS = 500  # so one table in 500 is refused by chance
_IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?id|id[\W_].*|index|row|(row|record|serial)[\W_]?(no\.?|num|number)"
    r"|row[\W_]?names?)"
    r"|.*[a-z]I[dD]|#|Unnamed: 0"
)
_TIME = re.compile(
    r"(?i)(.*[\W_])?(t|time|step|age|(year|quarter|month|week|day|hour|minute|second)s?)([\W_].*)?"
)
_YEARS = 1_500, 2_200


@dataclass(frozen=True, kw_only=True, eq=False)
class Target:
    """What a fit is to learn.

    Attributes:
        labels: The user's y, as it was given.
        name: Its name, if it has one.
        outputs: Rows by numbers to predict, with NaN where there is no label.
        groups: The user's, whose labels are held out together.
    """

    labels: NDArray[Any]
    name: str | None
    outputs: Floats
    groups: Ints | None

    @classmethod
    def of_classes(cls, y: Any, codes: Ints, groups: Ints | None = None) -> Self:
        """Take one-hot outputs; for two classes one is enough."""
        hot = codes[:, None] == np.arange(codes.max() == 1, codes.max() + 1)
        return cls._of(y, np.where(codes[:, None] < 0, np.nan, hot), groups)

    @classmethod
    def of_numbers(cls, y: Any, targets: Floats, groups: Ints | None = None) -> Self:
        """Take the ranks, which no outlier sways."""
        return cls._of(y, np.array(pd.Series(targets).rank(pct=True), np.float64)[:, None], groups)

    @classmethod
    def _of(cls, y: Any, outputs: Floats, groups: Ints | None) -> Self:
        labels = np.empty(0) if y is None else as_labels(y, len(outputs))
        name = getattr(y, "name", None)
        return cls(
            labels=labels, name=None if name is None else str(name), outputs=outputs, groups=groups
        )


def is_named_as_identifier(name: str) -> bool:
    """Say whether a name is one such as `id` or `Unnamed: 0`."""
    return bool(_IDENTIFIER.fullmatch(name))


def counts_rows(name: str, numbers: Floats, targets: Floats) -> str | None:
    """Say why some numbers mean nothing in other rows, if they do not."""
    targets, numbers = targets[~np.isnan(numbers)], numbers[~np.isnan(numbers)]
    if len(numbers) < FEW_ROWS or not (numbers == np.round(numbers)).all():
        return None
    if is_named_as_identifier(name) and 2 * len(np.unique(numbers)) > len(numbers):
        return "is an identifier"
    # Some rows may have been removed since they were counted.
    steps = np.diff(numbers) * np.sign(numbers[-1] - numbers[0])
    if len(numbers) <= _COUNTED or (steps <= 0).any() or np.median(steps) != 1:
        return None
    if _TIME.fullmatch(name) or _YEARS[0] <= numbers.min() <= numbers.max() <= _YEARS[1]:
        return None
    known = targets[~np.isnan(targets).any(axis=1)]
    # The Cramér-von Mises statistic, which finds trends and blocks.
    if _is_significant(partial(np.cumsum, axis=0), known, np.zeros(len(known), np.intp)):
        raise InputError(
            f"The column {name!r} counts the rows, and yet predicts the target. Pass "
            f"`columns={{{name!r}: 'number'}}` if it is a measurement, or "
            f"`columns={{{name!r}: 'ignored'}}` if the rows were only sorted."
        )
    return "counts the rows"


def tells_apart(texts: Values, outputs: Floats) -> str | None:
    """Name two spellings of one word, if the rows' outputs differ by spelling."""
    known = ~np.isnan(outputs).any(axis=1)
    spellings, distinct = pd.factorize(texts.to_numpy(object)[known])
    words = pd.factorize(np.array([*map(fold, distinct)], object))[0]
    if not (rows := np.flatnonzero(np.bincount(words)[words[spellings]] > 1)).size:
        return None
    own, weights = spellings[rows], np.bincount(spellings)[spellings[rows]] ** -0.5
    sums = sparse.csr_array((weights, (own, np.arange(len(rows)))))
    if not _is_significant(sums.dot, outputs[known][rows], words[own]):
        return None
    return " and ".join(map(repr, distinct[words == np.bincount(words[own]).argmax()][:2]))


def _is_significant(sums: Callable[[Floats], Floats], outputs: Floats, strata: Ints) -> bool:
    """A permutation test of `|sums(outputs)|^2`, within strata, that ends as soon as it fails."""
    outputs = outputs - pd.DataFrame(outputs).groupby(strata).transform("mean").to_numpy()
    observed, rng = np.square(sums(outputs)).sum(), np.random.default_rng(0)
    back = np.argsort(np.argsort(strata, kind="stable"))
    orders = (np.argsort(strata + rng.random(len(strata)))[back] for _ in range(_PERMUTATIONS))
    return all(np.square(sums(outputs[order])).sum() < observed * (1 - 1e-9) for order in orders)


def check_spellings(y: Any, data: Data, kinds: Mapping[str, str]) -> None:
    """Refuse classes that were read as one, if the features tell their spellings apart."""
    if y is None or "y" in kinds or not len(labeled := data.labeled):
        return
    texts = pd.Series(as_labels(y, len(data.y))[labeled]).map(lambda label: str(label).strip())
    if texts.nunique() > data.y.max() + 1 and (pair := tells_apart(texts, data.X[labeled])):
        raise InputError(
            f"The rows of the labels {pair} differ. Pass `columns={{'y': 'code'}}` if letter case "
            "matters, or `columns={'y': 'category'}` if they are one class."
        )


def give_away(names: list[str], table: Any, target: Target | None) -> dict[str, str]:
    """Return the columns that are the target or have values only where it has, with the reason."""
    if not (target and target.outputs.size) or sparse.issparse(table):
        return {}
    known, frame = ~np.isnan(target.outputs[:, 0]), pd.DataFrame(table, copy=False)
    found = dict.fromkeys(_twins(frame, known), "is empty wherever the target is")
    labels, some = target.labels.astype(object), np.flatnonzero(known)[:: 1 + known.sum() // 16]
    # Whole numbers, such as those of a tick, may agree with the classes by right.
    telling = known.sum() >= FEW_ROWS and any(map(_is_telling, labels[known]))
    for place, sample in enumerate(frame.iloc[some].to_numpy(object).T):  # spares most columns
        if all(map(np.isscalar, sample)) and (sample == labels[some]).all():
            cells = frame.iloc[:, place].astype(object).to_numpy(object, na_value=np.nan)
            named = isinstance(table, pd.DataFrame) and (telling or names[place] == target.name)
            marked = (~known).sum() >= FEW_ROWS and (cells[~known] == labels[~known]).all()
            if (named or marked) and (cells[known] == labels[known]).all():
                found[place] = "is the target itself"
    return {names[f]: reason for f, reason in found.items()} if len(found) < len(names) else {}


def _twins(frame: pd.DataFrame, known: Mask) -> list[int]:
    if (~known).sum() < FEW_ROWS:
        return []

    def gaps(rows: pd.DataFrame) -> Mask:
        cells = rows.to_numpy(object)
        empty = [isinstance(cell, str) and not cell.strip() for cell in cells.ravel()]
        return np.asarray(pd.isna(cells) | np.array(empty, bool).reshape(cells.shape))

    suspects = np.flatnonzero(gaps(frame.iloc[[int(known.argmin())]]))
    blank = gaps(frame.iloc[:, suspects])
    return [*suspects[blank[~known].all(axis=0) & (blank[known].mean(axis=0) < 1 / 2)].tolist()]


def _is_telling(label: object) -> bool:
    return isinstance(label, str) or (isinstance(label, float) and not label.is_integer())

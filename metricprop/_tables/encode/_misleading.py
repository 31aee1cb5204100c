"""Finds the columns that give the answer away, or that only tell the rows apart."""

import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from metricprop._runtime.arrays import Floats, Ints, Mask
from metricprop._tables.encode._labels import as_labels

FEW_ROWS = 8
"""With fewer, a pattern may be chance."""

_COUNTED = 20  # rows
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
    """

    labels: NDArray[Any]
    name: str | None
    outputs: Floats

    @classmethod
    def of_classes(cls, y: Any, codes: Ints) -> Self:
        """Take one-hot outputs; for two classes one is enough."""
        hot = codes[:, None] == np.arange(codes.max() == 1, codes.max() + 1)
        return cls._of(y, np.where(codes[:, None] < 0, np.nan, hot))

    @classmethod
    def of_numbers(cls, y: Any, targets: Floats) -> Self:
        """Take the ranks, which no outlier sways."""
        return cls._of(y, np.array(pd.Series(targets).rank(pct=True), np.float64)[:, None])

    @classmethod
    def _of(cls, y: Any, outputs: Floats) -> Self:
        labels = np.empty(0) if y is None else as_labels(y, len(outputs))
        name = getattr(y, "name", None)
        return cls(labels=labels, name=None if name is None else str(name), outputs=outputs)


def is_named_as_identifier(name: str) -> bool:
    """Say whether a name is one such as `id` or `Unnamed: 0`."""
    return bool(_IDENTIFIER.fullmatch(name))


def counts_rows(name: str, numbers: Floats) -> str | None:
    """Say why some numbers mean nothing in other rows, if they do not."""
    if len(numbers) < FEW_ROWS or not (numbers == np.round(numbers)).all():
        return None
    if is_named_as_identifier(name) and 2 * len(np.unique(numbers)) > len(numbers):
        return "is an identifier"
    # Some rows may have been removed since they were counted.
    steps = np.diff(numbers) * np.sign(numbers[-1] - numbers[0])
    counts = len(numbers) > _COUNTED and (steps > 0).all() and np.median(steps) == 1
    dated = _TIME.fullmatch(name) or _YEARS[0] <= numbers.min() <= numbers.max() <= _YEARS[1]
    return "counts the rows" if counts and not dated else None


def give_away(names: list[str], table: Any, target: Target | None) -> dict[str, str]:
    """Return the columns that are the target or have values only where it has, with the reason."""
    if not (target and target.outputs.size) or sparse.issparse(table):
        return {}
    known, frame = ~np.isnan(target.outputs[:, 0]), pd.DataFrame(table, copy=False)
    found = dict.fromkeys(_twins(frame, known), "is empty wherever the target is")
    labels, first = target.labels.astype(object), int(known.argmax())
    # Whole numbers, such as those of a tick, may agree with the classes by right.
    telling = known.sum() >= FEW_ROWS and any(map(_is_telling, labels[known]))
    for place, cell in enumerate(frame.iloc[first : first + 1].to_numpy(object)[0]):
        if np.isscalar(cell) and cell == labels[first]:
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

"""The columns that `label` and `review` add to a table, and what people have typed in them since.

The last of them holds, for each row, a checksum of every cell that was written. So a later run
knows its own guesses, and whatever else stands in these columns is somebody's work.
"""

import re
import zlib
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from metricprop._encode import Distinct, Values, fold
from metricprop._runtime.errors import InputError
from metricprop.labelling.files import (
    Cells,
    Table,
    as_objects,
    as_text,
    distinct_names,
    without_point_zero,
)

Same = TypeVar("Same")

REVIEW_COLUMNS = "review", "order", "guess", "confidence", "reason"
LABEL_COLUMNS = "confidence", "low", "high", "filled", "filled_with"
TASKS = LABEL, CHECK, NOVEL = "label next", "check label", "unlike any label"
CHECKED = "checked"

_SUMMED = "filled_with", "guess", "reason", "order", "confidence", "low", "high"  # in this order
_CHECKSUM = re.compile(rf"x[0-9a-f]{{{4 * len(_SUMMED)}}}")
_NUMBER = re.compile(r"(-?\d+[.,]?\d*(?:[eE][-+]?\d+)?) ?(%?)")


class Earlier:
    """What earlier runs added to a table.

    Attributes:
        names: Their columns, by what they hold. One name alone may be the user's.
    """

    def __init__(self, table: Table, target: str) -> None:
        self._table, self._target = table, target
        kinds = *REVIEW_COLUMNS, *LABEL_COLUMNS, "checksum"
        found = {kind: names[-1] for kind in kinds if (names := named_as(table, target, kind))}
        sums = texts(table, found.get("checksum"))
        valid = np.fromiter(map(_CHECKSUM.fullmatch, sums), bool, len(sums))
        self._sums = np.zeros((len(sums), len(_SUMMED)), ">u2")
        written = bytes.fromhex("".join(text[1:] for text in sums[valid]))
        self._sums[valid] = np.frombuffer(written, ">u2").reshape(-1, len(_SUMMED))
        marks, tasks = (_words(table, found.get(kind)) for kind in ("filled", "review"))
        filled = self._sums[:, 0].any() or marks.isin(["true", "false"]).any()
        reviewed = "guess" in found and len({*found} & {*REVIEW_COLUMNS}) > 2
        ours = LABEL_COLUMNS * bool(filled or "filled_with" in found)
        ours += REVIEW_COLUMNS * bool(reviewed or tasks.isin(TASKS).any())
        ours += ("checksum",) * bool(valid.any())
        self.names = {kind: name for kind, name in found.items() if kind in ours}
        if "checksum" not in self.names:  # it was deleted, so the cells are taken for ours
            self._sums[:] = np.column_stack([self._now(kind) for kind in _SUMMED])
        # A checksum that was typed over is gone, and the cells beside it look typed too.
        self._spoiled = sums.mask(valid | ("checksum" not in self.names), "")

    def typed(self, kind: str) -> Values:
        """Return what people have typed in a column, with "" for the other cells."""
        own = texts(self._table, self.names.get(kind))
        if kind == "review":
            return own.mask(own.isin(["?", *TASKS]), "")
        if kind == "filled":
            return own.mask(own.map(fold).isin([*self._truth_words()]), "")
        ours = self._now(kind) == self._sums[:, _SUMMED.index(kind)]
        return own.mask(ours | (own == "?"), "")

    def guessed(self) -> Values:
        """Say where the target has our guess, and nobody has unmarked or checked it."""
        marks, tasks = (_words(self._table, self.names.get(kind)) for kind in ("filled", "review"))
        marked = marks.isin([word for word, truth in self._truth_words().items() if truth])
        if marked.any() and not {"filled_with", "checksum"} & {*self.names}:
            raise InputError(
                f"Without the column {self._target + '_checksum'!r}, a guess cannot be told from a "
                f"label that was typed over it. In the rows that {self.names['filled']!r} marks, "
                f"such as row {marked.idxmax()}, clear the mark to keep a label, or the label to "
                "have it guessed."
            )
        filled = self._sums[:, 0]
        same = (_checksums("", self._table.data[self._target]) == filled) & (filled > 0)
        return pd.Series(same & (tasks != CHECKED) & (marked | ("filled" not in self.names)))

    def refuse_typed(self) -> None:
        """Refuse what was typed in a column that is written anew, unless the target has it too."""
        label, problems = texts(self._table, self._target), []
        for kind in (kind for kind in self.names if kind not in ("review", "reason")):
            typed = self._spoiled if kind == "checksum" else self.typed(kind)
            # If both changed alike, a program may have respelled them.
            typed = typed[(typed != "") & ((typed != label) | (kind == "filled_with"))]
            if len(typed):
                problems.append(
                    f"Row {typed.index[0]} has {typed.iloc[0][:40]!r} typed in {self.names[kind]!r}"
                    f"{f', and {len(typed) - 1:,} more rows have changed' * (len(typed) > 1)}."
                )
        if problems:
            raise InputError(
                f"{' '.join(problems)} These cells are written anew. Put any label in "
                f"{self._target!r}, and clear them. If a program has only reformatted them, delete "
                f"the column {self._target + '_checksum'!r}."
            )

    def with_checksums(self, added: Mapping[str, Cells]) -> dict[str, Cells]:
        """Return new columns, by what they hold, and the checksums of all of ours."""
        sums = np.zeros((len(self._table.rows), len(_SUMMED)), ">u2")
        sums[data := self._table.rows.isin(self._table.data_rows)] = self._sums
        for place, kind in enumerate(_SUMMED):
            if kind in added:
                sums[:, place] = _checksums(kind, added[kind])
        own = [f"x{row.tobytes().hex()}" for row in sums]
        return {**added, "checksum": pa.chunked_array([pa.array(own, mask=~data)])}

    def _now(self, kind: str) -> Any:
        if kind not in self.names:
            return np.zeros(len(self._sums), int)
        return _checksums(kind, self._table.data[self.names[kind]])

    def _truth_words(self) -> dict[str, bool]:
        """Learn how the spreadsheet spells True and False, from the rows that were given each."""
        marks, filled = _words(self._table, self.names.get("filled")), self._sums[:, 0] > 0
        rows = {truth: marks[(filled == truth) & (marks != "")] for truth in (True, False)}
        usual = {word: truth for truth in rows for word in rows[truth].mode()[:1]}
        return usual | {"true": True, "1": True, "false": False, "0": False, "?": False}


def named(
    table: Table, added: Mapping[str, Same], earlier: Mapping[str, str], prefix: str = ""
) -> dict[str, Same]:
    """Name columns, given by what they hold, as the earlier ones or else as none of the table's."""
    wanted = [prefix + kind for kind in added]
    free = distinct_names([*table.cells, *wanted])[len(table.cells) :]
    return {earlier.get(kind, name): added[kind] for kind, name in zip(added, free, strict=True)}


def named_as(table: Table, target: str, kinds: str) -> list[str]:
    """Return the columns whose names say that they hold some kinds, from however many runs."""
    ours = re.compile(rf"{re.escape(target)}_({kinds})(\.\d+)?")
    return list(filter(ours.fullmatch, table.data))


def texts(table: Table, name: str | None) -> Values:
    """Return a column as text that is the same however a spreadsheet stored it; "" is empty."""
    if name is None:
        return pd.Series("", table.data_rows, object)
    own = pd.Series(as_text(table.data[name]), table.data_rows, object, name)
    return own.map({text: without_point_zero(text) for text in own.unique()}).astype(object)


def _words(table: Table, name: str | None) -> Values:
    own = texts(table, name)
    return own.map({text: fold(text) for text in own.unique()})


def _checksums(kind: str, cells: Cells) -> Any:
    """Return 0 for an empty cell, and 16 bits of any other that outlast its respelling."""

    def checksum(text: str) -> int:
        text = text.removeprefix("'")
        if number := _NUMBER.fullmatch(text):
            value = float(number[1].replace(",", ".")) / (100 if number[2] else 1)
            # A confidence may be shown with fewer digits.
            text = "chance" if kind == "confidence" and 0 <= value <= 1 else f"{value:.12g}"
        text = text.lower() if text.lower() in ("true", "false") else text
        return 0 if text == "?" else 1 + zlib.crc32(text.encode(errors="replace")) % 0xFFFF

    own = Distinct.of(kind, pd.Series(as_objects(cells), dtype=object))
    return own.spread(np.array([*map(checksum, own.texts)], int), 0)

"""Decides what each column is. A file's reader only spells out its cells; nothing else decides."""

import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np
import pandas as pd

from metricprop._runtime.arrays import Floats, Ints
from metricprop._runtime.checks import require_choice
from metricprop._runtime.errors import InputError, suggest, warn
from metricprop._tables.encode._columns import CLOCK, Column, Kind
from metricprop._tables.encode._misleading import FEW_ROWS, counts_rows, is_named_as_identifier
from metricprop._tables.encode._table import plain_numbers
from metricprop._tables.encode._text import fit_text
from metricprop._tables.encode._values import (
    DATES,
    NUMERIC,
    distinct,
    is_list,
    numbers,
    spelled_numbers,
    vectors,
)
from metricprop._tables.read import Column as Values
from metricprop._tables.read import Dates, fold, may_be_gap

KINDS = (*get_args(Kind), "code")
"""What a user can ask for. A code is a category whose letter case matters."""

_FEW = 20  # values: so few are categories, whatever they look like
_MOST_HOT = {
    True: 16,
    False: 1_000,
}  # categories with a feature each: by default, and in the papers
_SAMPLE = 1_000  # distinct texts
_CHANCE = 3  # standard errors
_WORD = re.compile(r"\b[^\W\d_]{2,}\b")


@dataclass(frozen=True, kw_only=True)
class Judge:
    """Decides from the fitted rows.

    Attributes:
        kinds: What the user asked for, by name.
        targets: Rows by outputs, with NaN where there is no label.
        keeps_gaps: False for the papers' encoding.
        screens: Whether to look for identifiers among numbers.
    """

    kinds: Mapping[str, str]
    targets: Floats
    keeps_gaps: bool
    screens: bool

    def columns(self, names: list[str], table: Any, left_out: dict[str, str]) -> list[Column]:
        """Describe a table's columns. Some are `left_out` for a reason, unless the user objects."""
        for name, kind in self.kinds.items():
            if name not in names:
                raise InputError(f"`columns` names {name!r}, which X lacks. {suggest(name, names)}")
            require_choice(f"columns[{name!r}]", kind, *KINDS)
        frame = pd.DataFrame(table, copy=False)
        plain, first = plain_numbers(frame.head(FEW_ROWS))
        if self.screens:
            steps = np.diff(first, axis=0)
            plain &= ~((steps > 0).all(axis=0) | (steps < 0).all(axis=0))
            plain &= [not is_named_as_identifier(name) for name in names]
        found = []
        for place, name in enumerate(names):
            if name in self.kinds:
                found.append(self._asked(name, frame.iloc[:, place], self.kinds[name]))
            elif name in left_out:
                found.append(_ignored(name, left_out[name]))
            else:
                simple = Column(name=name)
                found.append(simple if plain[place] else self._decided(name, frame.iloc[:, place]))
        return found

    def _asked(self, name: str, values: Values, kind: str) -> Column:
        try:
            return replace(self._as(name, values, kind), reason="`columns` says so")
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The column {name!r} cannot be of the kind {kind!r}: {error}"
            ) from None

    def _as(self, name: str, values: Values, kind: str) -> Column:
        """Return a column of a known kind."""
        if kind == "ignored":
            return Column(name=name, kind="ignored")
        if kind == "embedding":
            return Column(name=name, kind="embedding", size=vectors(values).shape[1])
        if kind == "date":
            return _date(name, values, CLOCK if self.keeps_gaps else ())
        codes, texts = distinct(name, values)
        if kind == "number":
            numbers(values, decimal := _decimal_mark(texts))
            return Column(name=name, decimal=decimal)
        if kind == "text":
            return self._text(name, codes, texts)[0]
        if kind == "ordered":
            levels = values.astype("category").cat.categories.to_series()
            ranked = {fold(level): level for level in distinct(name, levels)[1]}
            return Column(name=name, kind="ordered", categories=(*ranked.values(),), folds=True)
        # The commonest spelling names a category.
        sizes, spell = np.bincount(codes[codes >= 0]), str if kind == "code" else fold
        usual = {spell(text): text for _, text in sorted(zip(sizes, texts, strict=True))}
        return Column(
            name=name, kind="category", categories=tuple(sorted(usual.values())),
            folds=kind != "code", compact=len(usual) > _MOST_HOT[self.keeps_gaps],
        )  # fmt: skip

    def _decided(self, name: str, values: Values) -> Column:
        if values.dtype.kind == "O" and any(map(is_list, values.dropna().head(1))):
            with suppress(TypeError, ValueError):
                return self._as(name, values, "embedding")
        inferred = pd.api.types.infer_dtype(values, skipna=True)
        if inferred in DATES:
            return self._as(name, values, "date")
        if inferred in NUMERIC or inferred.startswith("timedelta"):
            whole = self.screens and inferred in ("integer", "floating")
            reason = whole and counts_rows(name, numbers(values.dropna()))
            return _ignored(name, reason) if reason else Column(name=name)
        codes, texts = distinct(name, values)
        if inferred == "categorical" and values.cat.ordered:
            return self._as(name, values, "ordered")
        spelled = None if inferred == "categorical" else self._spelled(name, values, codes, texts)
        return spelled or self._words(name, values, codes, texts)

    def _spelled(self, name: str, values: Values, codes: Ints, texts: list[str]) -> Column | None:
        """Return the column of dates or of numbers that some texts spell, if they do."""
        given = np.array([not may_be_gap(text) for text in texts], bool)
        own = [text for text, keep in zip(texts, given, strict=True) if keep]
        if own and len(Dates(own[:_SAMPLE], str).matches) == len(own[:_SAMPLE]):
            with suppress(ValueError):  # as where the day could come first or second
                return self._as(name, values, "date")
        decimal = _decimal_mark(own)
        if 2 * np.isnan(spelled_numbers(own[:_SAMPLE], decimal)).sum() >= len(own[:_SAMPLE]):
            return None
        found = spelled_numbers(own, decimal)
        odd, sizes = np.isnan(found), np.bincount(codes[codes >= 0])[given]
        if not odd.any():
            # A few whole numbers that someone turned into text are codes.
            if len(own) <= _FEW and not (found % 1).any():
                return None
            read = self._decided(name, pd.Series(numbers(values, decimal)))
            return replace(read, decimal=decimal)
        # Codes such as 1 to 22 and X repeat. Amounts do not, and as categories they would be lost.
        if odd.sum() <= _FEW < (~odd).sum() and (sizes[~odd] == 1).mean() > 1 / 5:
            raise InputError(
                f"The column {name!r} has numbers, but also {own[odd.argmax()][:40]!r}, in "
                f"{sizes[odd].sum():,} rows. Make those numbers or gaps, or pass "
                f"`columns={{{name!r}: 'category'}}` if all are codes."
            )
        return None

    def _words(self, name: str, values: Values, codes: Ints, texts: list[str]) -> Column:
        """Tell categories from free text, and both from identifiers."""
        count, kinds = int((codes >= 0).sum()), len({*map(fold, texts)})
        unique = kinds == count >= FEW_ROWS
        if kinds <= _FEW and not (unique and count == len(values)):
            return self._as(name, values, "category")
        words = [_WORD.findall(text.lower()) for text in texts[:_SAMPLE]]
        uses = Counter(word for own in words for word in own)
        phrases, repeats = uses.total() >= 2 * len(words), 2 * kinds <= count
        if phrases and (not repeats or 2 * len(uses) < uses.total()):
            return self._as(name, values, "text")
        if repeats:
            return self._as(name, values, "category")
        counted = len({re.sub(r"\d+", "0", text) for text in texts}) == 1
        if not (unique and (counted or is_named_as_identifier(name))):
            column, evidence = self._text(name, codes, texts)
            if evidence > _CHANCE or uses.total() > len(words):
                return column
        if kinds < count:
            return self._as(name, values, "category")
        return _ignored(name, "is an identifier")

    def _text(self, name: str, codes: Ints, texts: list[str]) -> tuple[Column, float]:
        if not texts:
            return Column(name=name), 0.0
        same, kept = pd.factorize(np.array(texts, object))  # padding may have told them apart
        text, evidence = fit_text(kept.tolist(), np.append(same, -1)[codes], self.targets)
        return Column(name=name, kind="text", text=text), evidence


def _ignored(name: str, reason: str) -> Column:
    warn(f"The column {name!r} {reason}, so it is ignored. To use it, name its kind in `columns`.")
    return Column(name=name, kind="ignored", reason=f"it {reason}")


def _decimal_mark(texts: list[str]) -> str:
    return min(".,", key=lambda mark: np.isnan(spelled_numbers(texts[:_SAMPLE], mark)).sum())


def _date(name: str, values: Values, parts: tuple[str, ...]) -> Column:
    """Keep the parts of the clock that go round more than once, and so are not the time itself."""
    day_first, zone = None, "UTC"
    if pd.api.types.infer_dtype(values) not in DATES:
        texts = [text for text in distinct(name, values)[1] if not may_be_gap(text)]
        day_first = Dates(texts, lambda i: repr(texts[i])).style((None, None), (None, None))[0]
    elif own := getattr(values.dropna().iloc[0], "tzinfo", None) if values.count() else None:
        with suppress(KeyError, ValueError, TypeError):  # a zone without a name stays UTC
            zone = str(pd.Timestamp(0, tz=str(own)).tz)
    column = Column(name=name, kind="date", day_first=day_first, zone=zone, clock=CLOCK)
    found = pd.DataFrame(column.read(values))
    days, *spans = (found.max() - found.min()).fillna(0) / [86_400, 1, 1, 1]
    clock = [
        part
        for part, span, turn in zip(CLOCK, spans, (1, 7, 365), strict=True)
        if span and days > turn
    ]
    return replace(column, clock=tuple(part for part in clock if part in parts))

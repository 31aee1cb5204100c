"""Decides what each column is, for files and frames alike."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, get_args

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import TruncatedSVD
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags

from metricprop._encode._amounts import MINUTES, PLAIN, SECONDS, Amounts
from metricprop._encode._cells import (
    Distinct,
    Notation,
    Values,
    ambiguous,
    fold,
    is_missing,
    may_be_missing,
)
from metricprop._encode._columns import CLOCK, Column, Kind, as_numbers, stored_as, vectors
from metricprop._encode._dates import Dates, Times, middle_of_century
from metricprop._encode._misleading import (
    FEW_ROWS,
    counts_rows,
    is_named_as_identifier,
    tells_apart,
)
from metricprop._encode._table import plain_numbers
from metricprop._plugins import registry
from metricprop._runtime.arrays import Floats, Ints
from metricprop._runtime.checks import require_choice
from metricprop._runtime.errors import InputError, all_of, suggest, warn, without_warnings
from metricprop.interfaces import ColumnKind

KINDS = (*get_args(Kind), "code")
"""What a user can ask for. A code is a category whose letter case matters."""

_FEW = 20  # values: so few are categories, whatever they look like
_MOST_HOT, _MOST_HOT_IF_PLAIN = 16, 1_000  # categories with a feature each
_MOST_NUMBERS = 3  # in a cell
_COMPONENTS = 100  # of a transformer's sparse output
_CHANCE = 3  # standard errors
# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no space between their words.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|\b[^\W\d_{_UNSPACED}]{{2,}}\b")


@dataclass(frozen=True, kw_only=True)
class Judge:
    """Decides from the fitted rows.

    Attributes:
        kinds: What the user asked for, by name.
        targets: Rows by outputs, with NaN where there is no label.
        groups: The user's, whose labels are held out together.
        plain: Whether to encode as the papers do.
        screens: Whether to look for identifiers among numbers.
    """

    notation: Notation
    kinds: Mapping[str, Any]
    targets: Floats
    groups: Ints | None = None
    plain: bool = False
    screens: bool = False

    def columns(self, names: list[str], table: Any, left_out: dict[str, str]) -> list[Column]:
        """Describe a table's columns. Some are `left_out` for a reason, unless the user objects."""
        for name, kind in self.kinds.items():
            if name not in names:
                raise InputError(f"`columns` names {name!r}, which X lacks. {suggest(name, names)}")
            if not hasattr(kind, "transform") and kind not in KINDS:
                require_choice(f"columns[{name!r}]", kind, *KINDS, *registry.available("column"))
        frame = pd.DataFrame(table, copy=False)
        plain, first = plain_numbers(frame.head(FEW_ROWS))
        if self.screens:
            steps = np.diff(first, axis=0)
            plain &= ~((steps > 0).all(axis=0) | (steps < 0).all(axis=0))
            plain &= [not is_named_as_identifier(name) for name in names]

        def column(place: int, name: str) -> Column:
            if name in self.kinds:
                return self._asked(name, frame.iloc[:, place], self.kinds[name])
            if name in left_out:
                return _ignored(name, left_out[name])
            if plain[place]:
                return self._number(name)
            return self._decided(name, frame.iloc[:, place])

        return all_of(partial(column, *each) for each in enumerate(names))

    def typed(self, name: str, cells: Values) -> Any:
        """Return a column as numbers, dates or lists where that loses nothing, or else None."""
        if (column := self._spelled(name, cells)) is None or column.categories:
            return None
        if column.kind == "embedding":
            return [None if np.isnan(row).all() else row for row in column.read(cells, {})]
        own = Distinct.of(name, cells).without(may_be_missing)
        if column.kind == "date":
            times = column.times(own, self.notation)[0]
            if len(zones := {*times.zones.tolist()}) > 1:
                return None
            utc = times.in_utc("UTC")
            dates = utc if zones == {""} else utc.tz_localize("UTC").tz_convert(column.zone)
            return dates.array.take(own.codes, allow_fill=True)
        numbers = column.read(cells, self.notation)[:, 0]
        if own.values and {*map(str.lower, own.texts)} <= {"true", "false"}:
            return pd.Series(numbers).astype("boolean").array
        if column.unit in (SECONDS, MINUTES) and ":" in "".join(own.texts):
            return pd.to_timedelta(numbers * (60 if column.unit == MINUTES else 1), "s")
        return numbers if column.size < 2 else None

    def _asked(self, name: str, cells: Values, kind: Any) -> Column:
        column: Column | None = Column(name=name, kind="ignored")
        if kind in ("number", "date", "embedding"):
            column = self._spelled(name, cells, kind)
        elif kind == "text" or kind not in KINDS:
            column = self._by_part(Distinct.of(name, cells).without(is_missing), kind)
        elif kind == "ordered":
            levels = Distinct.of(name, cells.astype("category").cat.categories.to_series()).texts
            ranked = {fold(level): level for level in levels}
            column = Column(name=name, kind="ordered", categories=(*ranked.values(),), folds=True)
        elif kind != "ignored":
            column = self._category(_words(name, cells, True), folds=kind != "code")
        if column is None:
            raise InputError(f"The column {name!r} cannot be of the kind {kind!r}: it has none.")
        return replace(column, reason="`columns` says so")

    def _decided(self, name: str, cells: Values) -> Column:
        if not isinstance(cells.dtype, pd.CategoricalDtype):
            column = self._spelled(name, cells) or self._verbal(_words(name, cells, self.plain))
        elif cells.cat.ordered:
            column = replace(self._asked(name, cells, "ordered"), reason="")
        else:
            column = self._category(Distinct.of(name, cells))
        if column.is_plain and self.screens and not column.unit:
            numbers = column.read(cells, self.notation)[:, 0]
            if reason := counts_rows(name, numbers, self.targets):
                return _ignored(name, reason)
        if column.kind == "category":
            own = Distinct.of(name, cells)
            spellings = pd.Series(own.spread(np.array(own.texts, object), ""))
            if pair := tells_apart(spellings, self.targets):
                raise InputError(
                    f"The labels tell {pair} in {name!r} apart. If case matters, pass "
                    f"`columns={{{name!r}: 'code'}}`, or else `columns={{{name!r}: 'category'}}`."
                )
        return column

    def _spelled(self, name: str, cells: Values, asked: str | None = None) -> Column | None:
        """Return a column of numbers, dates or vectors, if most cells are such or that is asked."""
        if stored := stored_as(cells):
            if asked not in (None, stored):
                return None
            return self._date(name, Times.stored(cells)) if stored == "date" else self._number(name)
        if asked in (None, "embedding") and (found := vectors(name, cells)) is not None:
            return Column(name=name, kind="embedding", size=found.shape[1])
        own = Distinct.of(name, cells).without(may_be_missing)
        if not own.values:
            return self._number(name) if asked or not _words(name, cells).values else None
        column = self._dates(own, asked) if asked in (None, "date") else None
        return column or (self._numbers(own, asked) if asked in (None, "number") else None)

    def _number(self, name: str) -> Column:
        return Column(name=name, unit="", decimal=self.notation.get("decimal") or None)

    def _numbers(self, own: Distinct, asked: str | None) -> Column | None:
        """Numbers are such if taking them out leaves few patterns. Codes would leave many."""
        some = own.sample()
        amounts = Amounts(some.values)
        counts, unit = np.array(amounts.counts), amounts.unit(".") if any(amounts.counts) else ""
        patterns = np.where(counts > 0, amounts.read(".", unit, 1)[1], some.texts).tolist()
        few = {*patterns} == {PLAIN} or 2 * len({*patterns}) <= len(patterns)
        sizes = [pattern.count(PLAIN) for pattern, n in zip(patterns, counts, strict=True) if n]
        most = 1 if is_named_as_identifier(own.name) else _MOST_NUMBERS
        if not sizes or not (asked or (few and np.median(sizes) <= most)):
            return None
        amounts = Amounts(own.values)
        mark, size = amounts.mark(own, self.notation), int(np.median(sizes))
        column = Column(name=own.name, decimal=mark, unit=unit, size=size)
        return self._with_patterns(column, amounts.read(mark or ".", unit, size)[1])

    def _dates(self, own: Distinct, asked: str | None) -> Column | None:
        if not (dates := Dates(own.sample().texts)).matches:
            return None
        read = dates.read(True, dates.last_year() or 2068).local.notna()
        if not asked and np.mean(read) <= 1 / 2:
            return None
        dates = Dates(own.texts)
        if (last_year := self.notation.get("last_year") or dates.last_year()) is None:
            cause = f"{own.locate(min(dates.short))} could be in either of two centuries"
            raise ambiguous(cause, "the `last_year` that two digits can mean", self.notation)
        order = dates.day_first(own, self.notation, None)
        times = dates.read(order, last_year)
        column = replace(self._date(own.name, times), day_first=order, last_year=last_year)
        return self._with_patterns(column, np.where(times.local.isna(), own.texts, PLAIN).tolist())

    def _date(self, name: str, times: Times) -> Column:
        """Keep the parts of the clock that go round more than once, and so are not the time."""
        zones = Counter(sorted(filter(None, times.zones.tolist())))
        zone = zones.most_common(1)[0][0] if zones else "UTC"
        column = Column(
            name=name, kind="date", clock=CLOCK, last_year=middle_of_century(times.local),
            zone=zone, converts=len(zones) == 1 and zone[0] not in "+-",
        )  # fmt: skip
        found = pd.DataFrame(column.clocked(times))
        days, *spans = (found.max() - found.min()).fillna(0) / [86_400, 1, 1, 1]
        turns = zip(CLOCK, spans, (1, 7, 365), strict=True)
        clock = [part for part, span, turn in turns if span and days > turn and not self.plain]
        return replace(column, clock=(*clock,))

    def _with_patterns(self, column: Column, patterns: list[str]) -> Column:
        if len(found := sorted({*patterns})) == 1 and not re.search(r"\w", found[0]):
            return column
        return replace(column, categories=(*found,), compact=self._is_compact(len(found)))

    def _is_compact(self, count: int) -> bool:
        return count > (_MOST_HOT_IF_PLAIN if self.plain else _MOST_HOT)

    def _category(self, own: Distinct, *, folds: bool = True) -> Column:
        """The commonest spelling names a category."""
        ranked = sorted(zip(own.sizes, own.texts, strict=True))
        usual = sorted({fold(text) if folds else text: text for _, text in ranked}.values())
        compact = self._is_compact(len(usual))
        return Column(
            name=own.name, kind="category", categories=(*usual,), folds=folds, compact=compact
        )

    def _verbal(self, own: Distinct) -> Column:
        """Tell categories from free text, and both from identifiers."""
        count, kinds = int(own.sizes.sum()), len({*map(fold, own.texts)})
        unique = kinds == count >= FEW_ROWS
        if kinds <= _FEW and not (unique and count == len(own.codes)):
            return self._category(own)
        words = [_WORD.findall(text.lower()) for text in own.sample().texts]
        uses = Counter(word for each in words for word in each)
        phrases, repeats = uses.total() >= 2 * len(words), 2 * kinds <= count
        if phrases and (not repeats or 2 * len(uses) < uses.total()):
            return self._by_part(own, "text")
        if repeats:
            return self._category(own)
        counted = len({re.sub(r"\d+", "0", text) for text in own.texts}) == 1
        if not (unique and (counted or is_named_as_identifier(own.name))):
            column = self._by_part(own, "text")
            if column.state.evidence > _CHANCE or uses.total() > len(words):
                return column
        return self._category(own) if kinds < count else _ignored(own.name, "is an identifier")

    def _by_part(self, own: Distinct, kind: Any) -> Column:
        if not own.values:
            return Column(name=own.name)
        part = registry.create("column", kind) if isinstance(kind, str) else clone(kind)
        part = part if isinstance(part, ColumnKind) else TransformerKind(transformer=part)
        part.validate()
        given, cells = own.codes >= 0, own.cells()
        if kind != "text" and not given.all():
            count, first = np.sum(~given), own.rows[~given][0]
            warn(f"The column {own.name!r} has no value in {count:,} rows, such as row {first}.")
        groups = None if self.groups is None else self.groups[given]
        by_row = cells.iloc[own.codes[given]].set_axis(own.rows[given])
        state = part.fit(by_row, self.targets[given], groups)
        with without_warnings():  # reading all cells will give them
            size = np.shape(part.transform(cells[:1], state))[1]
        name = registry.name_of(part) or type(kind).__name__
        return Column(name=own.name, kind=name, part=part, state=state, size=size, folds=True)


class TransformerKind(ColumnKind):
    """A scikit-learn transformer, fitted without labels. A wide, sparse output is cut by an SVD."""

    transformer: Any = None

    def fit(self, cells: Values, targets: Floats, groups: Ints | None) -> Any:
        found = (fitted := clone(self.transformer)).fit_transform(self._input(cells))
        if sparse.issparse(found) and found.shape[1] > _COMPONENTS:
            return make_pipeline(fitted, TruncatedSVD(_COMPONENTS, random_state=0).fit(found))
        return fitted

    def transform(self, cells: Values, state: Any) -> Floats:
        found = state.transform(self._input(cells))
        return np.asarray(found.toarray() if sparse.issparse(found) else found, np.float64)

    def _input(self, cells: Values) -> Any:
        first = self.transformer
        while hasattr(first, "steps"):
            first = first[0]
        return cells.to_frame() if get_tags(first).input_tags.two_d_array else cells


def typed(frame: pd.DataFrame) -> pd.DataFrame:
    """Return a frame whose columns of text have the types that a fit would see in them."""
    judge = Judge(notation=frame.attrs, kinds={}, targets=np.empty((len(frame), 0)))

    def column(name: str) -> Any:
        cells = frame[name]
        if stored := stored_as(cells):
            return Times.stored(cells).local if stored == "date" else as_numbers(cells)
        if (found := judge.typed(name, cells)) is not None:
            return found
        own = _words(name, cells)
        if "NA" not in own.texts and cells.eq("NA").any():
            warn(f"'NA' was read as missing in {name!r}. To keep it, pass `categorical={name!r}`.")
        return pd.array(own.spread(np.array(own.texts, object), None), "string")

    names = frame.select_dtypes(include=[object, "string"]).columns
    return frame.assign(**dict(zip(names, all_of(partial(column, n) for n in names), strict=True)))


def _words(name: str, cells: Values, keeps_na: bool = False) -> Distinct:
    """Return a column of words. NA is one of them, unless it is how the column says "none"."""
    own = Distinct.of(name, cells)
    keeps_na |= bool((own.without(lambda text: text != "NA" and is_missing(text)).codes < 0).any())
    return own.without(lambda text: is_missing(text) and not (keeps_na and text == "NA"))


def _ignored(name: str, reason: str) -> Column:
    warn(f"The column {name!r} {reason}, so it is ignored. To use it, name its kind in `columns`.")
    return Column(name=name, kind="ignored", reason=f"it {reason}")

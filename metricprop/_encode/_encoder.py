"""The map from a user's table to features, by rules that are plain arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from metricprop._encode._cells import Distinct, Notation, may_be_missing
from metricprop._encode._columns import Column, Group
from metricprop._encode._kinds import Judge
from metricprop._encode._misleading import Target, give_away
from metricprop._encode._scaling import filled, scales, stand_ins, without_rounding_noise
from metricprop._encode._table import (
    Reduction,
    as_sparse,
    as_table,
    column_names,
    fit_reduction,
    plain_numbers,
)
from metricprop._runtime.errors import InputError, RowError, all_of, suggest, warn
from metricprop._runtime.limits import COLUMNS, IN_PARTS, check_memory
from metricprop.interfaces import Floats, Ints, Layout, Sparse

_SQUARE = 10_000  # the default basis factors a square matrix of the rows or of the features
_LARGEST = 1e100  # squared distances must not overflow
_ASIDE = 1e-9 * np.pi  # of a gap from the mean, which a cell may well have
_none: Any = partial(field, default_factory=lambda: np.empty((0, 0)))


@dataclass(frozen=True, kw_only=True, eq=False)
class Encoder:
    """A feature is `(x - low) * factor`, plus its interpolated `ranks` at `knots` if there are any.

    Attributes:
        columns: The user's columns, or those that the `reduction` of a sparse matrix gives.
        named: Whether they have names, by which new rows' columns are then matched.
        fill: What stands in for each feature's gaps; empty if gaps are refused.
        keeps_gaps: Whether a gap can be told from every value, as the `layout` says.
        variances: Each feature's variance over the fitted rows.
        scaled: False if every `low` is 0 and every `factor` 1, on purpose.
        shared: Whether all numbers have one factor, because they share a unit.
        reading: How the command line read the fitted file, for it to read new ones alike.
    """

    columns: tuple[Column, ...]
    named: bool
    fill: Floats
    keeps_gaps: bool = False
    low: Floats
    factor: Floats
    knots: Floats = _none()  # noqa: RUF009
    ranks: Floats = _none()  # noqa: RUF009
    variances: Floats = _none()  # noqa: RUF009
    scaled: bool = True
    shared: bool = False
    reduction: Reduction | None = None
    reading: dict[str, Any] = field(default_factory=dict)

    @property
    def width(self) -> int:
        """How many columns the user's table has."""
        return self.reduction.width if self.reduction else len(self.columns)

    @cached_property
    def sources(self) -> Ints:
        """The column that each feature comes from."""
        return np.repeat(np.arange(len(self.columns)), [column.width for column in self.columns])

    @cached_property
    def groups(self) -> list[Group]:
        """The features, as the columns group them."""
        return [group for column in self.columns for group in column.groups]

    @property
    def names(self) -> list[str]:
        """The features' names."""
        return [name for group in self.groups for name in group.names]

    @property
    def rare_words(self) -> Ints:
        """The features that are a text's share of words which the other texts lack."""
        ends = zip(self.columns, np.cumsum([column.width for column in self.columns]), strict=True)
        lasts = [e - 1 - c.marks_gaps for c, e in ends if c.kind == "text" and c.state.n_common]
        return np.intersect1d(lasts, np.flatnonzero(self.variances)).astype(np.intp)

    @property
    def scaling(self) -> str | None:
        """The `preprocess` that was applied, as "auto" decided it."""
        if len(self.knots) or not (self.scaled and len(self.fill)):
            return "rank" if len(self.knots) else None
        return "shared" if self.shared else "minmax"

    @property
    def read_labels(self) -> bool:
        """Whether other labels could have given other features."""
        return any(column.part or column.kind == "ignored" for column in self.columns)

    @cached_property
    def layout(self) -> Layout | None:
        """What the features say beyond their values, unless gaps are filled in."""
        if not self.keeps_gaps:
            return None
        sizes = [len(group.names) for group in self.groups]
        categorical = np.repeat([group.form == "category" for group in self.groups], sizes)
        aside = _ASIDE * ((self.factor > 0) & ~categorical)
        blanks = self._scaled(self.fill[None])[0] + aside
        groups = np.repeat(np.arange(len(sizes)), sizes)
        return Layout(columns=self.sources, groups=groups, categorical=categorical, blanks=blanks)

    def transform(self, X: object) -> Floats:
        """Return the features of new rows."""
        return self.scale(self.read(X))

    def with_rows(self, X: object) -> Self:
        """Return the encoder that also knows the words of some added rows of a sparse matrix."""
        if not (reduction := self.reduction) or reduction.rows is None:
            return self
        rows = sparse.vstack([reduction.rows, reduction.weighted(as_sparse(self.arranged(X)))])
        return replace(self, reduction=replace(reduction, rows=sparse.csr_array(rows)))

    def read(self, X: object) -> Floats:
        """Return the features of new rows before scaling, with NaN for gaps."""
        table = self.arranged(X)
        if self.reduction:
            table = self.reduction(table if sparse.issparse(table) else _sparse_numbers(table))
        table = _without_late_values(table, self.columns)
        return _read(table, self.columns, _notation(X), allow_gaps=bool(len(self.fill)))

    def arranged(self, X: object) -> Any:
        """Return new rows with their columns in the fitted order, wherever names can tell it."""
        table = as_table(X)
        if isinstance(table, pd.DataFrame) and hasattr(X, "columns"):
            table = self._by_name(table)
        elif self.named:
            warn("X has no column names, but the fit had. Its columns are taken by position.")
        if table.shape[1] != self.width:
            raise InputError(
                f"X has {table.shape[1]} features, but MetricPropagation is expecting "
                f"{self.width} features as input. Pass the columns that it was fitted on."
            )
        return table

    def scale(self, raw: Floats) -> Floats:
        """Scale what `read` returned."""
        if not (gaps := np.isnan(raw)).any():
            return self._scaled(raw)
        features = self._scaled(filled(raw, self.fill))
        return np.where(gaps, self.layout.blanks, features) if self.layout else features

    def without_gaps(self, raw: Floats) -> Floats:
        """Fill the gaps in what `read` returned. An encoder without a `fill` has let none in."""
        return filled(raw, self.fill) if len(self.fill) else raw

    def unscale(self, features: Floats) -> Floats:
        """Undo `scale`, within the range of the fitted rows."""
        raw = features / np.where(self.factor > 0, self.factor, np.inf) + self.low
        scaled = self._scaled(self.knots.T) if len(self.knots) else raw[:0]
        for f in np.flatnonzero(self.ranks.any(axis=1)):
            raw[:, f] = np.interp(features[:, f], scaled[:, f], self.knots[f])
        return np.asarray(raw)

    def _scaled(self, raw: Floats) -> Floats:
        features = raw - self.low
        features *= self.factor
        for f in np.flatnonzero(self.ranks.any(axis=1)):
            features[:, f] += np.interp(raw[:, f], self.knots[f], self.ranks[f])
        return np.clip(features, -_LARGEST, _LARGEST, out=features)

    def _by_name(self, table: pd.DataFrame) -> pd.DataFrame:
        if not self.named:
            if all(position in table.columns for position in range(table.shape[1])):
                return table.sort_index(axis=1)
            warn("X has column names, but the fit had none. Its columns are taken by position.")
            return table
        names = dict.fromkeys(map(str, table.columns))
        missing = [c.name for c in self.columns if c.width and not c.empty and c.name not in names]
        if missing and column_names(table) is None:
            warn("X has no column names, but the fit had. Its columns are taken by position.")
            return table
        if missing:
            raise InputError(
                f"X lacks the column {missing[0]!r}, which the model was fitted on. "
                f"{suggest(missing[0], names)}"
            )
        wanted = [column.name for column in self.columns]
        return table.set_axis(column_names(table) or list(names), axis=1).reindex(columns=wanted)


def fit_encoder(
    X: object, scaling: str | None, kinds: Mapping[str, Any] | None = None,
    target: Target | None = None, plain: bool = False,
) -> tuple[Encoder, Floats]:  # fmt: skip
    """Learn the encoding of a model's `preprocess`, `columns` and `encode`, and apply it."""
    table = as_table(X)
    count, names, keeps_gaps = table.shape[0], column_names(table), not plain
    reduction = fit_reduction(table, weigh=bool(scaling)) if sparse.issparse(table) else None
    labels = reduction.names if reduction else names or [f"x{f}" for f in range(table.shape[1])]
    left_out = give_away(labels, table, target)
    if sparse.issparse(table):
        _check_size(count, len(labels))
        table = reduction(table) if reduction else sparse.csr_array(table).toarray()
    judge = Judge(
        notation=_notation(X), kinds=kinds or {}, plain=plain, screens=bool(names and names[1:]),
        targets=target.outputs if target else np.empty((count, 0)),
        groups=target.groups if target else None,
    )  # fmt: skip
    columns = tuple(judge.columns(labels, table, left_out))
    _check_size(count, sum(column.width for column in columns))
    raw = _read(table, columns, judge.notation, allow_gaps=True)
    raw = without_rounding_noise(raw) if scaling else raw
    columns, raw = _with_gaps_noted(columns, raw, marks=keeps_gaps)
    groups = [group for column in columns for group in column.groups]
    fill = stand_ins(raw, groups, modes=not keeps_gaps)
    rules: dict[str, Any] = {"low": np.zeros(len(fill)), "factor": np.ones(len(fill))}
    if scaling:
        components = reduction.axes.shape[1] if reduction else 0
        fixed = np.arange(raw.shape[1]) >= raw.shape[1] - components
        rules = scales(raw if keeps_gaps else filled(raw, fill), fill, groups, scaling, fixed)
    encoder = Encoder(
        columns=columns, named=bool(names), fill=fill, keeps_gaps=keeps_gaps, reduction=reduction,
        scaled=bool(scaling), **rules,
    )  # fmt: skip
    features = encoder.scale(raw)
    return replace(encoder, variances=features.var(axis=0)), features


def _check_size(count: int, width: int) -> None:
    if not width:
        raise InputError("No column is left to learn from. Add one, or name its kind in `columns`.")
    if width > (most := COLUMNS if count <= _SQUARE else _SQUARE):
        raise InputError(
            f"The columns make {width:,} features, and {count:,} rows can have up to {most:,}. "
            "Drop or reduce some first."
        )
    what = f"A fit on {count:,} rows of {width:,} features"
    check_memory(what, 3 * count * width, IN_PARTS)  # the features, the points and their weights


def _sparse_numbers(table: pd.DataFrame | Floats) -> Sparse:
    try:
        return as_sparse(np.asarray(table, np.float64))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"X must hold numbers, as in the fit on a sparse matrix: {error}"
        ) from None


def _notation(X: object) -> Notation:
    attrs = X.attrs if isinstance(X, pd.DataFrame) else {}
    return {name: attrs[name] for name in ("decimal", "day_first", "last_year") if name in attrs}


def _read(table: Any, columns: tuple[Column, ...], notation: Notation, allow_gaps: bool) -> Floats:
    if sparse.issparse(table):
        table = sparse.csr_array(table).toarray()
    simple = [column.is_plain for column in columns]
    if isinstance(table, np.ndarray) and all(simple):
        raw = table
    else:
        frame = pd.DataFrame(table)
        plain, numbers = plain_numbers(frame)
        rest = np.flatnonzero(~(plain & simple)).tolist()
        read = all_of(partial(columns[f].read, frame.iloc[:, f], notation) for f in rest)
        own = dict(zip(rest, read, strict=True))
        raw = np.hstack([own.get(f, numbers[:, f, None]) for f in range(len(columns))])
    wrong = (raw > _LARGEST) | (raw < -_LARGEST) | (not allow_gaps and np.isnan(raw))
    if wrong.any():
        row, feature = np.argwhere(wrong)[0]
        name = [column.name for column in columns for _ in range(column.width)][feature]
        found = "NaN" if np.isnan(raw[row, feature]) else "infinity or too large a value"
        raise RowError(f"X has {found} in row", int(row), f"of the column {name!r}. Replace it.")
    return np.ascontiguousarray(raw)


def _with_gaps_noted(
    columns: tuple[Column, ...], raw: Floats, *, marks: bool
) -> tuple[tuple[Column, ...], Floats]:
    """Say which columns have no value, and give those with some gaps a feature that marks them."""
    gaps, ends = np.isnan(raw), np.cumsum([column.width for column in columns])
    some, noted, places, added = np.asarray(gaps.any(axis=0)), list(columns), [], []
    for f, (column, end) in enumerate(zip(columns, ends, strict=True)):
        own = slice(end - column.width, end)
        if column.kind != "ignored" and some[own].all():
            if (blank := gaps[:, own].all(axis=1)).all():
                noted[f] = replace(column, empty=True)
            elif marks and blank.any():
                noted[f] = replace(column, marks_gaps=True)
                places.append(end)
                added.append(blank)
    return tuple(noted), np.insert(raw, places, np.transpose(added), axis=1) if added else raw


def _without_late_values(table: Any, columns: tuple[Column, ...]) -> Any:
    """Blank the columns that were empty in the fit, and report those that no longer are."""
    for f in (f for f, column in enumerate(columns) if column.empty and not sparse.issparse(table)):
        table = pd.DataFrame(table).copy(deep=False)
        if Distinct.of(columns[f].name, table.iloc[:, f]).without(may_be_missing).values:
            warn(f"The column {columns[f].name!r} was empty in the fit, so its values are ignored.")
        table.isetitem(f, np.full(len(table), np.nan))
    return table

"""Fills gaps and scales features, by rules that are plain arrays."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from metricprop._runtime.arrays import Floats, Ints, Sparse
from metricprop._runtime.errors import InputError, RowError, suggest
from metricprop._runtime.limits import COLUMNS, IN_PARTS, check_memory
from metricprop._tables.encode._columns import (
    Column,
    as_table,
    describe_all,
    plain_numbers,
    with_empty_marked,
    without_late_values,
)
from metricprop._tables.encode._rounding import NOISE, without_rounding_noise
from metricprop._tables.encode._sparse import Reduction, as_sparse, fit_reduction
from metricprop._tables.encode._units import share_a_unit

_SQUARE = 10_000  # the default basis factors a square matrix of the rows or of the features
_LARGEST = 1e100  # squared distances must not overflow
_KNOTS = 257  # a rank is then right to within 1/256


@dataclass(frozen=True, kw_only=True, eq=False)
class Encoder:
    """The map from a user's table to features.

    A feature is `(x - low) * factor`, plus its interpolated `ranks` at `knots` if there are any.

    Attributes:
        columns: The user's columns, or those that the `reduction` of a sparse matrix gives.
        named: Whether they have names, by which new rows' columns are then matched.
        fill: What stands in for each feature's gaps; empty if gaps are refused.
        variances: Each feature's variance over the fitted rows.
        shared: Whether all features have one factor, because they share a unit.
        reading: How the command line read the fitted file, for it to read new ones alike.
    """

    columns: tuple[Column, ...]
    named: bool
    fill: Floats
    low: Floats
    factor: Floats
    knots: Floats
    ranks: Floats
    variances: Floats
    shared: bool = False
    reduction: Reduction | None = None
    reading: dict[str, Any] = field(default_factory=dict)

    @property
    def width(self) -> int:
        """How many columns the user's table has."""
        return self.reduction.width if self.reduction else len(self.columns)

    @property
    def sources(self) -> Ints:
        """The column that each feature comes from."""
        return np.repeat(np.arange(len(self.columns)), [column.width for column in self.columns])

    @property
    def scaling(self) -> str | None:
        """The `preprocess` that was applied, as "auto" decided it."""
        if len(self.knots) or not len(self.fill):
            return "rank" if len(self.knots) else None
        return "shared" if self.shared else "minmax"

    def transform(self, X: object) -> Floats:
        """Return the features of new rows."""
        return self.scale(self.read(X))

    def read(self, X: object) -> Floats:
        """Return the features of new rows before scaling, with their gaps filled."""
        table = as_table(X)
        if isinstance(table, pd.DataFrame) and hasattr(X, "columns"):
            table = self._arranged(table)
        if table.shape[1] != self.width:
            raise InputError(
                f"X has {table.shape[1]} features, but MetricPropagation is expecting "
                f"{self.width} features as input. Pass the columns that it was fitted on."
            )
        if self.reduction:
            table = self.reduction(table if sparse.issparse(table) else _sparse_numbers(table))
        table = without_late_values(table, self.columns)
        return _filled(_read(table, self.columns, allow_gaps=bool(len(self.fill))), self.fill)

    def scale(self, raw: Floats) -> Floats:
        """Scale what `read` returned."""
        features = raw - self.low
        features *= self.factor
        for f, (knots, ranks) in enumerate(zip(self.knots, self.ranks, strict=True)):
            features[:, f] += np.interp(raw[:, f], knots, ranks)
        return np.clip(features, -_LARGEST, _LARGEST, out=features)

    def unscale(self, features: Floats) -> Floats:
        """Undo `scale`, within the range of the fitted rows."""
        if not len(self.knots):
            return features / np.where(self.factor > 0, self.factor, np.inf) + self.low
        scaled = self.scale(self.knots.T)
        return np.column_stack([*map(np.interp, features.T, scaled.T, self.knots)])

    def _arranged(self, table: pd.DataFrame) -> pd.DataFrame:
        """Put a frame's columns in the fitted order, wherever names can tell it."""
        if not self.named:
            numbered = all(position in table.columns for position in range(table.shape[1]))
            return table.sort_index(axis=1) if numbered else table
        names = dict.fromkeys(map(str, table.columns))
        missing = [c.name for c in self.columns if c.width and not c.empty and c.name not in names]
        if missing and _names(table) is None:
            return table
        if missing:
            raise InputError(
                f"X lacks the column {missing[0]!r}, which the model was fitted on. "
                f"{suggest(missing[0], names)}"
            )
        wanted = [column.name for column in self.columns]
        return table.set_axis(_names(table) or list(names), axis=1).reindex(columns=wanted)


def fit_encoder(X: object, mode: str | None) -> tuple[Encoder, Floats]:
    """Learn the encoding of a model's `preprocess`, and return it with the features."""
    table = as_table(X)
    names = _names(table)
    reduction = fit_reduction(table, weigh=mode is not None) if sparse.issparse(table) else None
    if reduction:
        _check_size(table.shape[0], len(reduction.names))
        table = reduction(table)
    labels = reduction.names if reduction else names or [f"x{f}" for f in range(table.shape[1])]
    if isinstance(table, pd.DataFrame):
        screen = mode is not None and names is not None
        columns = describe_all(labels, table, screen=screen)
    else:
        columns = tuple(Column(name=name) for name in labels)
    if mode is None and (others := [c.name for c in columns if c.kind != "number"]):
        raise InputError(f"The column {others[0]!r} is not numeric. Use preprocess='auto'.")
    width = sum(column.width for column in columns)
    most = COLUMNS if table.shape[0] <= _SQUARE else _SQUARE
    if not 0 < width <= most:
        raise InputError(
            f"The columns make {width:,} features, and {table.shape[0]:,} rows take 1 to {most:,}. "
            + ("Drop or reduce some first." if width else "Add a numeric or categorical column.")
        )
    _check_size(table.shape[0], width)
    raw, none = _read(table, columns, allow_gaps=mode is not None), np.empty((0, 0))
    fill, low, factor, knots, ranks = np.empty(0), np.zeros(width), np.ones(width), none, none
    if mode is not None:
        columns, raw = with_empty_marked(columns, raw), without_rounding_noise(raw)
        fill = _fill(raw, columns)
        raw = _filled(raw, fill)
        low, span = raw.min(axis=0), np.ptp(raw, axis=0)
        factor = 1 / np.where(span > 1e-100, span, np.inf)
        if mode == "auto":
            numeric = all(column.kind == "number" for column in columns if column.width)
            own = raw[:, : len(reduction.kept)] if reduction else raw
            mode = "shared" if numeric and own.size and share_a_unit(own) else "rank"
        if mode == "shared":
            factor = np.full(width, 1 / max(span.max(), 1e-100))
        if mode == "rank":
            knots, ranks = _quantiles(raw)
            factor, ranks = factor / 2, ranks / 2
        if reduction:  # its components have their sizes already
            factor[len(reduction.kept) :], ranks[len(reduction.kept) :] = 1.0, 0.0
    encoder = Encoder(
        columns=columns, named=names is not None, fill=fill, low=low, factor=factor,
        knots=knots, ranks=ranks, variances=np.empty(0), shared=mode == "shared",
        reduction=reduction,
    )  # fmt: skip
    features = encoder.scale(raw)
    return replace(encoder, variances=features.var(axis=0)), features


def _check_size(count: int, width: int) -> None:
    what = f"A fit on {count:,} rows of {width:,} features"
    check_memory(what, 3 * count * width, IN_PARTS)  # the features, the points and their weights


def _names(table: pd.DataFrame | Floats) -> list[str] | None:
    if not isinstance(table, pd.DataFrame) or table.columns.equals(pd.RangeIndex(table.shape[1])):
        return None
    names = list(map(str, table.columns))
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Several columns are named {repeated[0]!r}. Rename them.")
    return names


def _sparse_numbers(table: pd.DataFrame | Floats) -> Sparse:
    try:
        return as_sparse(np.asarray(table, np.float64))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"X must hold numbers, as in the fit on a sparse matrix: {error}"
        ) from None


def _read(
    table: pd.DataFrame | Floats | Sparse, columns: tuple[Column, ...], allow_gaps: bool
) -> Floats:
    if sparse.issparse(table):
        table = sparse.csr_array(table).toarray()
    if isinstance(table, np.ndarray) and all(column.kind == "number" for column in columns):
        raw = table
    else:
        frame = pd.DataFrame(table)
        plain, numbers = plain_numbers(frame)
        raw = np.hstack(
            [
                numbers[:, f, None] if plain[f] and column.kind == "number"
                else column.read(frame.iloc[:, f])
                for f, column in enumerate(columns)
            ]
        )  # fmt: skip
    wrong = (raw > _LARGEST) | (raw < -_LARGEST) | (not allow_gaps and np.isnan(raw))
    if wrong.any():
        row, feature = np.argwhere(wrong)[0]
        name = [column.name for column in columns for _ in range(column.width)][feature]
        remedy = (
            "Fill it, or use preprocess='auto'" if np.isnan(raw[row, feature]) else "Replace it"
        )
        found = "NaN" if np.isnan(raw[row, feature]) else "infinity or too large a value"
        raise RowError(f"X has {found} in row", int(row), f"of the column {name!r}. {remedy}.")
    return np.ascontiguousarray(raw)


def _filled(raw: Floats, fill: Floats) -> Floats:
    return np.where(gaps, fill, raw) if (gaps := np.isnan(raw)).any() else raw


def _fill(raw: Floats, columns: tuple[Column, ...]) -> Floats:
    """Return each number's mean, and each category's mode."""
    given = ~np.isnan(raw)
    means = raw.sum(axis=0, where=given) / np.maximum(1, given.sum(axis=0))
    # A constant column must stay constant, however its mean was rounded.
    means = np.clip(means, np.fmin.reduce(raw, initial=_LARGEST), None)
    means = np.nan_to_num(np.minimum(means, np.fmax.reduce(raw)))
    start = 0
    for column in columns:
        if column.kind == "category" and column.width:
            shares = means[start : start + column.width]
            shares[:] = np.arange(column.width) == shares.argmax()
        start += column.width
    return np.asarray(means)


def _quantiles(raw: Floats) -> tuple[Floats, Floats]:
    """Return evenly ranked values of each feature, and their mid-ranks stretched to [0, 1]."""
    count, ordered = len(raw), raw.T.copy()
    ordered.sort()
    knots = ordered[:, np.linspace(0, count - 1, min(count, _KNOTS)).round().astype(int)]
    ranks = np.array(
        [
            values.searchsorted(places - slack, "left")
            + values.searchsorted(places + slack, "right")
            for values, places, slack in zip(ordered, knots, NOISE * np.abs(knots), strict=True)
        ]
    )
    ranks -= ranks[:, :1]
    return np.ascontiguousarray(knots), ranks / np.maximum(ranks[:, -1:], 1)

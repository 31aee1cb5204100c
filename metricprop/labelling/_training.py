"""A table as a model takes it: features, and the labels that people gave, without our guesses."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from metricprop._encode import (
    MISSING,
    Values,
    is_error,
    is_missing,
    may_be_missing,
    plain_amounts,
    tidy,
)
from metricprop._estimator import Model, fitted
from metricprop._runtime.errors import InputError, all_of, suggest, warn, without_warnings
from metricprop.labelling._arguments import Columns
from metricprop.labelling._earlier import Earlier, named_as, texts
from metricprop.labelling.files import (
    Table,
    as_frame,
    computed_from,
    holds_bytes,
    require_values,
    values,
)

_WHOLE = re.compile(r"0|-?[1-9]\d{0,14}", re.ASCII)
_DECIMAL = re.compile(r"-?\d*[.,]?\d+")
_TO_DO = {"unlabeled", "unlabelled", "tbd", "todo"}
_NO_CLASS = {"nan", "NaN", "<NA>", "NaT", "\\N"}
_FEW_CLASSES, _FIRST_COLUMNS = 20, 100
_MOST_CHECKED = 200  # columns
_RESULTS = "guess|confidence|filled|filled_with|checksum"


def checked_targets(
    table: Table, columns: Columns, starting: bool = False
) -> tuple[Values, set[str]]:
    """Return the `given_targets` as a model takes them, and the texts that stand for none."""
    target = table.find(columns.target)
    require_values(table, [target])
    y, guessed = given_targets(table, columns)
    if guessed.any():
        warn(
            f"{guessed.sum():,} values of {target!r} were filled in by `metricprop label`, and "
            f"count as missing. To keep one, clear its cell in "
            f"{target + '_filled'!r}."
        )
    written = texts(table, target).mask(guessed, "")
    markers = {*written[y.isna()]}
    if columns.task == "regression":
        return _checked_amounts(y), markers
    if columns.unlabeled is None and not _declares_classes(table, target):
        _settle_markers(Counter("" if table.options.names_as_gap(t) else t for t in written), table)
    if len(counts := Counter(y.dropna())) > 1 or not starting:
        _check_classes(counts, target, len(y))
    whole = all(map(_WHOLE.fullmatch, counts))
    labels = [None if pd.isna(text) else int(text) if whole else text for text in y]
    return pd.Series(labels, y.index, object), markers


def given_targets(table: Table, columns: Columns) -> tuple[Values, Values]:
    """Return each row's given label or value, or NA, and whether it holds a guess of ours."""
    target = table.find(columns.target)
    if holds_bytes(table.data[target]):
        raise InputError(f"Column {target!r} holds bytes, not labels. Export it as UTF-8 text.")
    (earlier := Earlier(table, target)).refuse_typed()
    guessed = earlier.guessed() & (written := _read(table, target, columns)).notna()
    return written.mask(guessed), guessed


def _read(table: Table, name: str, columns: Columns) -> Values:
    markers = map(tidy, columns.unlabeled or ())
    options = replace(table.options, missing=["", *table.options.missing, *markers])
    if columns.task == "regression":
        return values(replace(table, options=options), [name])[name]
    usual = columns.unlabeled is None and not _declares_classes(table, name)
    own, is_usual_gap = texts(table, name), is_missing if usual else is_error
    missing = [text for text in own.unique() if is_usual_gap(text) or options.names_as_gap(text)]
    return own.mask(own.isin(missing))


def _checked_amounts(y: Values) -> Values:
    if y.dtype.kind not in "iuf":
        odd = min(y.dropna(), key=lambda cell: np.isfinite(plain_amounts([str(cell)], ".")[0]))
        raise InputError(
            f"Column {y.name!r} has {odd!r}, but `task='regression'` needs numbers. "
            "Leave that out if these are classes."
        )
    if y.count() < 2:
        raise InputError(f"Column {y.name!r} has {y.count()} values. Give at least two.")
    return refuse_infinity(y.astype(float).to_frame())[y.name]


def _declares_classes(table: Table, target: str) -> bool:
    """ARFF does, so that there even '?' can be one."""
    return isinstance(getattr(table.data[target], "type", None), pa.DictionaryType)


def _settle_markers(counts: Counter[str], table: Table) -> None:
    """Refuse a text that could as well be a class as the mark of a row without a label.

    A table has one way to say "no label". So NA is in doubt beside another way, and -1 is in doubt
    where there is no other. Alone, NA is in doubt unless it stands for missing numbers too.
    """
    gaps, problems = {text for text in counts if is_missing(text) and not is_error(text)}, []
    for text in sorted(counts.keys() - {"", "?"}):
        rows, others = f"The label {text!r}, in {counts[text]:,} of the rows,", gaps - {text}
        as_mark, as_class = f"`unlabeled={text!r}`", f"`unlabeled={max(others, default='')!r}`"
        if is_error(text):
            warn(f"{rows} is a spreadsheet's error, and was read as no label.")
        elif not _looks_like_a_marker(text, counts):
            continue
        elif text not in gaps and others and text.lower() not in _TO_DO:
            warn(f"{rows} was read as a class. If it means no label, pass {as_mark}.")
        elif text not in gaps or others or not (text in _NO_CLASS or _among_numbers(text, table)):
            remedy = f"Pass {as_class} if so, or {as_mark} if it is no label."
            problems.append(f"{rows} could be a class. {remedy}")
    if problems:
        raise InputError("\n".join(problems))


def _among_numbers(text: str, table: Table) -> bool:
    """Say whether a text stands in a column that otherwise has only numbers."""
    columns = ({*texts(table, name)} for name in islice(table.data, _FIRST_COLUMNS))
    rests = (own - {text, ""} for own in columns if text in own)
    return any(own and all(map(_DECIMAL.fullmatch, own)) for own in rests)


def _looks_like_a_marker(text: str, counts: Counter[str]) -> bool:
    signs = text == "-" and "+" in counts
    scale = text == "-1" and ("-2" in counts or {*counts} - {""} in ({"-1", "1"}, {"-1", "+1"}))
    is_usual = may_be_missing(text) or text.lower() in {"-1", "-999", *_TO_DO}
    return is_usual and not (signs or scale)


def _check_classes(counts: Counter[str], target: str, n_rows: int) -> None:
    if len(counts) < 2:
        found = f"only the label {next(iter(counts))!r}" if counts else "no labels"
        raise InputError(
            f"Column {target!r} has {found}. Label rows of at least two classes: "
            "`metricprop review` picks some."
        )
    numeric = all(map(_DECIMAL.fullmatch, counts))
    found = f"Column {target!r} has {len(counts):,} different values in {counts.total():,} rows"
    remedy = "If they are amounts, pass `task='regression'`."
    # One example of each of many classes is fine, if most rows wait for a label.
    most = counts.total() / 2 if numeric else 0.9 * max(counts.total(), n_rows / 2)
    if len(counts) > max(_FEW_CLASSES, most):
        raise InputError(
            f"{found}, like a measurement or an identifier. `target` must name a column of "
            f"classes. {remedy}"
        )
    if numeric and len(counts) > min(_FEW_CLASSES, max(2, counts.total() / 2)):
        warn(f"{found}, which were read as classes. {remedy}")


def refuse_infinity(X: pd.DataFrame) -> pd.DataFrame:
    """Return features unless one is infinite, which is then named by its row in the file."""
    floats = X.select_dtypes(["float16", "float32", "float64"])
    for row, place in np.argwhere(np.isinf(floats.to_numpy(float)))[:1]:
        raise InputError(
            f"Row {X.index[row]}, column {floats.columns[place]!r} is infinite. Correct it, or "
            f"pass `missing={str(floats.iloc[row, place])!r}` if it is a gap."
        )
    return X


@dataclass(frozen=True, kw_only=True, eq=False)
class Training:
    """A table ready to fit. As text, it counts its rows, labels and columns.

    Attributes:
        X: The columns to learn from, as a model takes them, indexed by their rows in the file.
        y: The given labels, or None; in a regression the numbers, or NaN.
        target: The name of their column.
        sample_weight: The rows' weights, if the file gives any, as ARFF can.
        groups: Each row's group, if a column was named for that. It is no feature.
        table: The file's cells.
    """

    X: pd.DataFrame
    y: Values
    target: str
    sample_weight: "Values | None"
    groups: "Values | None"
    table: Table

    @property
    def arguments(self) -> dict[str, Any]:
        """The `sample_weight` and the `groups`, as `fit` and `evaluate` take them."""
        return {"sample_weight": self.sample_weight, "groups": self.groups}

    def __str__(self) -> str:
        classes = f" in {self.y.nunique():,} classes" * (self.y.dtype == object)
        return (
            f"{len(self.y):,} rows, {self.y.count():,} labelled{classes}; "
            f"{self.X.shape[1]:,} columns to learn from"
        )


def as_training(table: Table, columns: Columns, *, starting: bool = False) -> Training:
    """Set a table's labels apart, and leave out the columns that no model may learn from.

    It needs two classes, unless the labelling may be just `starting`.
    """
    target = table.find(columns.target)
    ours = Earlier(table, target).names.values()
    grouping = [table.find(columns.groups)] if columns.groups else []
    dropped = {target, *ours, *grouping}
    for given in columns.drop:
        dropped.update(map(table.find, [given] if table.match(given) else given.split(",")))
    for name in sorted({*named_as(table, target, _RESULTS)} - dropped):
        warn(f"Column {name!r} is named as the result of an earlier run, and was not used.")
        dropped.add(name)
    for name in computed_from(table, target):
        if name not in {*dropped, *map(table.match, columns.columns or ())}:
            warn(
                f"Column {name!r} may be computed from {target!r}, and was not used. To use it, "
                "name its kind in `columns`."
            )
            dropped.add(name)
    features = [name for name in table.data if name not in dropped]
    if not features:
        raise InputError(f"There is no column to learn from beside {target!r}. Add or keep one.")
    kinds = (columns.columns or {}).items()
    typed = "number", "date", "ordered", "embedding", "ignored"
    verbatim = [name for name, kind in kinds if isinstance(kind, str) and kind not in typed]
    try:
        y, markers = checked_targets(table, columns, starting)
        X = refuse_infinity(as_frame(table, features, verbatim))
    except InputError:  # list the file's other problems too, which a fit would have found
        with without_warnings():
            each: list[Any] = [partial(values, table, [name]) for name in features[:_MOST_CHECKED]]
            all_of([partial(checked_targets, table, columns, starting), *each])
        raise
    gaps = X.isna() | X.isin(MISSING | {"-"})
    if len(empty := X.columns[gaps.all()]):
        warn(f"There are no values in {', '.join(map(repr, empty[:10]))}.")
    if len(blank := X.index[gaps.all(axis=1)]):
        warn(
            f"Rows with no value to learn from: {len(blank):,}, first row {blank[0]}. "
            "`skip_rows` leaves one out."
        )
    table = replace(table, gaps={**dict.fromkeys(ours, ()), target: markers})
    weights = pd.Series(table.weights, table.rows)[X.index] if table.weights else None
    groups = values(table, grouping).iloc[:, 0] if grouping else None
    return Training(X=X, y=y, target=target, sample_weight=weights, groups=groups, table=table)


def features(table: Table, model: Model) -> pd.DataFrame:
    """Return the columns that a model uses, under its names for them and of its types."""
    encoder = fitted(model)[0]
    if not encoder.named:
        return refuse_infinity(as_frame(table))
    used = {}
    for column in (column for column in encoder.columns if column.width or column.empty):
        if (name := table.match(column.name)) is not None:
            used[name] = column
        elif not column.empty:
            raise InputError(
                f"The table lacks the column {column.name!r}, which the model was fitted on. "
                f"{suggest(column.name, table.data)}"
            )
    X = as_frame(table, list(used), [name for name in used if used[name].kind != "number"])
    for name in (name for name in used if used[name].kind in ("category", "ordered")):
        if len(unseen := X[name][used[name].places(X[name]) == -1]):
            # Each batch of a larger table gives the same warning, which is then shown once.
            where = f" in {len(unseen):,} rows, such as {unseen.iloc[0]!r}" * table.whole
            warn(
                f"Column {name!r} has values that the model has not seen{where}. "
                "They count as none of its categories."
            )
    return refuse_infinity(X.rename(columns={name: column.name for name, column in used.items()}))

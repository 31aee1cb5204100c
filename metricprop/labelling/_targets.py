"""A table's target as classes or as amounts: what people gave, without what we filled in."""

import re
from collections import Counter
from dataclasses import replace

import pandas as pd
import pyarrow as pa

from metricprop._runtime.errors import InputError, warn
from metricprop._tables.read import (
    Column,
    Table,
    Uncomputed,
    holds_bytes,
    is_error,
    is_gap,
    may_be_gap,
    tidy,
    values,
)
from metricprop.labelling._arguments import Columns
from metricprop.labelling._earlier import marked_as_filled, our_columns, texts
from metricprop.labelling._features import refuse_infinity

_WHOLE = re.compile(r"0|-?[1-9]\d{0,14}", re.ASCII)
_DECIMAL = re.compile(r"-?\d*[.,]?\d+")
_TO_DO = {"unlabeled", "unlabelled", "tbd", "todo"}
_FEW_CLASSES = 20


def checked_targets(table: Table, columns: Columns) -> tuple[Column, set[str]]:
    """Return the `given_targets` as a model takes them, and the texts that stand for none."""
    target = table.find(columns.target)
    for row, cell in zip(table.data_rows, table.data[target], strict=True):
        if isinstance(cell, Uncomputed):
            raise InputError(
                f"Row {row}, column {target!r} is a formula with no stored value, so its label is "
                "unknown. Open the workbook in a spreadsheet program, and save it again."
            )
    y, guessed = given_targets(table, columns)
    if guessed.any():
        warn(
            f"{guessed.sum():,} values of {target!r} were filled in by `metricprop label`, and "
            f"count as missing. To keep one, clear its cell in "
            f"{our_columns(table, target)['filled']!r}."
        )
    written = texts(table, target).mask(guessed, "")
    markers = {*written[y.isna()]}
    if columns.task == "regression":
        return _checked_amounts(y), markers
    if columns.unlabeled is None and not _declares_classes(table, target):
        _settle_markers(Counter("" if table.options.names_as_gap(t) else t for t in written))
    _check_classes(counts := Counter(y.dropna()), target, len(y))
    whole = all(map(_WHOLE.fullmatch, counts))
    labels = [None if pd.isna(text) else int(text) if whole else text for text in y]
    return pd.Series(labels, y.index, object), markers


def given_targets(table: Table, columns: Columns) -> tuple[Column, Column]:
    """Return each row's given label or value, or NA, and whether it holds a guess of ours."""
    target = table.find(columns.target)
    if holds_bytes(table.data[target]):
        raise InputError(f"Column {target!r} holds bytes, not labels. Export it as UTF-8 text.")
    ours, written = our_columns(table, target), _read(table, target, columns)
    guessed = marked_as_filled(table, ours) & written.notna()
    if not guessed.any():
        return written, guessed
    if "filled_with" not in ours:
        raise InputError(
            f"Without the column {target + '_filled_with'!r}, a guess cannot be told from a label "
            f"that was typed over it. In the rows that {ours['filled']!r} marks, such as row "
            f"{guessed.idxmax()}, clear the mark to keep a label, or the label to have it guessed."
        )
    guessed &= written == _read(table, ours["filled_with"], columns)
    return written.mask(guessed), guessed


def _read(table: Table, name: str, columns: Columns) -> Column:
    markers = map(tidy, columns.unlabeled or ())
    options = replace(table.options, missing=["", *table.options.missing, *markers])
    if columns.task == "regression":
        return values(replace(table, options=options), [name])[name]
    usual = columns.unlabeled is None and not _declares_classes(table, table.find(columns.target))
    own, is_usual_gap = texts(table, name), is_gap if usual else is_error
    return own.mask(
        own.isin([t for t in own.unique() if is_usual_gap(t) or options.names_as_gap(t)])
    )


def _checked_amounts(y: Column) -> Column:
    if y.dtype.kind not in "iuf":
        raise InputError(
            f"Column {y.name!r} has {y.dropna().iloc[0]!r}, but `task='regression'` needs numbers. "
            "Leave that out if these are classes."
        )
    if y.count() < 2:
        raise InputError(f"Column {y.name!r} has {y.count()} values. Give at least two.")
    return refuse_infinity(y.astype(float).to_frame())[y.name]


def _declares_classes(table: Table, target: str) -> bool:
    """ARFF does, so that there even '?' can be one."""
    return isinstance(getattr(table.data[target], "type", None), pa.DictionaryType)


def _settle_markers(counts: Counter[str]) -> None:
    """Refuse a text that could as well be a class as the mark of a row without a label.

    A table has one way to say "no label". So NA is in doubt beside another way, and -1 is in doubt
    where there is no other.
    """
    gaps = {text for text in counts if is_gap(text) and not is_error(text)}
    for text in sorted(counts.keys() - {"", "?"}):
        rows, others = f"The label {text!r}, in {counts[text]:,} of the rows,", gaps - {text}
        as_mark, as_class = f"`unlabeled={text!r}`", f"`unlabeled={max(others, default='')!r}`"
        if is_error(text):
            warn(f"{rows} is a spreadsheet's error, and was read as no label.")
        elif not _looks_like_a_marker(text, counts):
            continue
        elif (text in gaps) == bool(others) or text.lower() in _TO_DO:
            raise InputError(
                f"{rows} could be a class. Pass {as_class} if so, or {as_mark} if it is no label."
            )
        elif text in gaps:
            warn(f"{rows} was read as no label. If it is a class, pass {as_class}.")
        else:
            warn(f"{rows} was read as a class. If it means no label, pass {as_mark}.")


def _looks_like_a_marker(text: str, counts: Counter[str]) -> bool:
    signs = text == "-" and "+" in counts
    scale = text == "-1" and ("-2" in counts or {*counts} - {""} in ({"-1", "1"}, {"-1", "+1"}))
    return (may_be_gap(text) or text.lower() in {"-1", "-999", *_TO_DO}) and not (signs or scale)


def _check_classes(counts: Counter[str], target: str, n_rows: int) -> None:
    if len(counts) < 2:
        found = f"only the label {next(iter(counts))!r}" if counts else "no labels"
        raise InputError(f"Column {target!r} has {found}. Label rows of at least two classes.")
    numeric = all(map(_DECIMAL.fullmatch, counts))
    found = f"Column {target!r} has {len(counts):,} different values in {counts.total():,} rows"
    remedy = "If they are amounts, pass `task='regression'`."
    # One example of each of many classes is fine, if most rows wait for a label.
    if len(counts) > max(
        _FEW_CLASSES, counts.total() / 2 if numeric else 0.9 * max(counts.total(), n_rows / 2)
    ):
        raise InputError(
            f"{found}, like a measurement or an identifier. `target` must name a column of "
            f"classes. {remedy}"
        )
    if numeric and len(counts) > min(_FEW_CLASSES, max(2, counts.total() / 2)):
        warn(f"{found}, which were read as classes. {remedy}")

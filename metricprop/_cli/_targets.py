"""A table's target as classes or as amounts."""

import re
from collections import Counter
from dataclasses import replace

import pandas as pd
import pyarrow as pa

from metricprop._cli._earlier import guessed, label_columns
from metricprop._cli._features import refuse_infinity
from metricprop._cli._flags import Columns, Task
from metricprop._errors import InputError
from metricprop._io import (
    Cells,
    Column,
    Sheet,
    Table,
    Uncomputed,
    as_text,
    fold,
    is_error,
    is_gap,
    may_be_gap,
    note,
    tidy,
    values,
    without_point_zero,
)

_WHOLE = re.compile(r"0|-?[1-9]\d{0,14}", re.ASCII)
_DECIMAL = re.compile(r"-?\d*[.,]?\d+")
_MARKERS = {"-1", "-999", "unlabeled", "unlabelled", "tbd", "todo"}
_FEW_CLASSES = 20


def checked_targets(table: Table, columns: Columns) -> Column:
    """Return the `given_targets` as a model takes them, unless they cannot be learned from."""
    target = table.find(columns.target)
    if isinstance(table.source, Sheet):
        _refuse_uncomputed(table, target)
    if count := guessed(table, target).sum():
        marks = label_columns(table, target)["filled"]
        note(
            f"{count:,} values of {target!r} were filled in by `metricprop label`, and count as "
            f"missing. If you have typed or checked one, clear its cell in {marks!r}."
        )
    y = given_targets(table, columns)
    return _checked_amounts(y) if columns.task == Task.REGRESSION else _classes(y, table, columns)


def given_targets(table: Table, columns: Columns) -> Column:
    """Return the `written_targets`, but for those that `label` filled in."""
    return written_targets(table, columns).mask(guessed(table, table.find(columns.target)))


def written_targets(table: Table, columns: Columns) -> Column:
    """Return each row's label as text, or in a regression its value, and NA where it has none."""
    target, markers = table.find(columns.target), [*map(tidy, columns.unlabeled or ())]
    options = replace(table.options, missing=[*table.options.missing, *markers])
    if columns.task == Task.REGRESSION:
        return values(replace(table, options=options), [target])[target]
    usual = columns.unlabeled is None and not _declares_classes(table.data[target])
    texts = label_texts(table.data[target]).set_axis(table.data_rows).rename(target)
    gaps = [
        t
        for t in texts.dropna().unique()
        if (is_gap if usual else is_error)(t) or options.names_as_gap(t)
    ]
    return texts.mask(texts.isin(gaps))


def label_texts(cells: Cells) -> Column:
    """Return labels as text that is the same however a spreadsheet stored them."""
    texts = pd.Series(as_text(cells, lambda text: not text), dtype=object)
    return texts.map(without_point_zero, na_action="ignore").astype(object)


def _refuse_uncomputed(table: Table, target: str) -> None:
    for row, cell in zip(table.data_rows, table.data[target], strict=True):
        if isinstance(cell, Uncomputed):
            raise InputError(
                f"Row {row}, column {target!r} is a formula with no stored value, so its label is "
                "unknown. Open the workbook in a spreadsheet program, and save it again."
            )


def _checked_amounts(y: Column) -> Column:
    target = y.name
    if y.dtype.kind not in "iuf":
        raise InputError(
            f"Column {target!r} has {y.dropna().iloc[0]!r}, but --task regression needs numbers. "
            "Leave that flag out if these are classes."
        )
    if y.count() < 2:
        raise InputError(f"Column {target!r} has {y.count()} values. Give at least two.")
    return refuse_infinity(y.astype(float).to_frame())[target]


def _declares_classes(cells: Cells) -> bool:
    """ARFF does, so that there even '?' can be one."""
    return isinstance(cells, pa.ChunkedArray) and pa.types.is_dictionary(cells.type)


def _classes(texts: Column, table: Table, columns: Columns) -> Column:
    cells = table.data[target := table.find(columns.target)]
    if columns.unlabeled is None:
        declared, given = _declares_classes(cells), Counter(label_texts(cells).dropna())
        _report_markers(given, declared=declared)
    counts = Counter(texts.dropna())
    _check_classes(counts, target)
    whole = all(map(_WHOLE.fullmatch, counts))
    labels = [None if pd.isna(text) else int(text) if whole else text for text in texts]
    return pd.Series(labels, index=texts.index, dtype=object)


def _report_markers(counts: Counter[str], *, declared: bool) -> None:
    for text, count in counts.items():
        rows = f"The label {text!r}, in {count:,} of the rows,"
        if is_gap(text) and not declared:
            if is_error(text):
                note(f"{rows} is a spreadsheet's error, and was read as no label.")
            elif text != "?":
                note(f"{rows} was read as no label. If it is a class, pass --unlabeled ''.")
        elif _is_marker(text) and not declared and not _is_one_of_a_scale(text, counts):
            note(f"{rows} was read as a class. If it means no label, pass --unlabeled={text}.")


def _is_marker(text: str) -> bool:
    return may_be_gap(text) or text.lower() in _MARKERS


def _is_one_of_a_scale(text: str, counts: Counter[str]) -> bool:
    signs = text == "-" and "+" in counts
    negatives = text == "-1" and ("-2" in counts or set(counts) in ({"-1", "1"}, {"-1", "+1"}))
    return signs or negatives


def _check_classes(counts: Counter[str], target: str) -> None:
    if len(counts) < 2:
        found = f"only the label {next(iter(counts))!r}" if counts else "no labels"
        raise InputError(f"Column {target!r} has {found}. Label rows of at least two classes.")
    numeric = all(map(_DECIMAL.fullmatch, counts))
    found = f"Column {target!r} has {len(counts):,} different values in {counts.total():,} rows"
    remedy = "If they are amounts, pass --task regression."
    if len(counts) > max(_FEW_CLASSES, (0.5 if numeric else 0.9) * counts.total()):
        raise InputError(
            f"{found}, like a measurement or an identifier. --target must name a column of "
            f"classes. {remedy}"
        )
    if numeric and len(counts) > min(_FEW_CLASSES, max(2, counts.total() / 2)):
        note(f"{found}, which were read as classes. {remedy}")
    spellings: dict[str, str] = {}
    for text, _ in counts.most_common():
        usual = spellings.setdefault(fold(text).rstrip("."), text)
        if usual != text:
            note(
                f"The labels {usual!r} and {text!r} were read as two classes. "
                "If they are one, spell them alike."
            )

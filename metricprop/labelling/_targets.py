"""A table's target as classes or as amounts: what people gave, without what we filled in."""

import re
from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa

from metricprop._encode import Values, is_error, is_missing, may_be_missing, plain_amounts, tidy
from metricprop._runtime.errors import InputError, warn
from metricprop.labelling._arguments import Columns
from metricprop.labelling._earlier import Earlier, texts
from metricprop.labelling.files import Table, holds_bytes, require_values, values

_WHOLE = re.compile(r"0|-?[1-9]\d{0,14}", re.ASCII)
_DECIMAL = re.compile(r"-?\d*[.,]?\d+")
_TO_DO = {"unlabeled", "unlabelled", "tbd", "todo"}
_NO_CLASS = {"nan", "NaN", "<NA>", "NaT", "\\N"}
_FEW_CLASSES, _FIRST_COLUMNS = 20, 100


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

"""The columns that an earlier run added to a table."""

import re
from collections.abc import Mapping
from typing import TypeVar

import pandas as pd

from metricprop._tables.read import Column, Table, as_text, distinct_names, without_point_zero

Same = TypeVar("Same")

REVIEW_COLUMNS = "review", "order", "guess", "confidence", "reason"
LABEL_COLUMNS = "confidence", "low", "high", "filled", "filled_with"
TASKS = LABEL, CHECK, NOVEL = "label next", "check label", "unlike any label"
CHECKED = "checked"

# A spreadsheet saves truth values in its own language.
_TRUE = {"true", "1", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "prawda", "истина"}
_FALSE = {"false", "0", "falsch", "faux", "falso", "onwaar", "fałsz", "ложь"}


def our_columns(table: Table, target: str) -> dict[str, str]:
    """Return the columns that `label` and `review` added, by what they hold.

    The user may have deleted some, or have a column of such a name, so one name proves nothing.
    """
    kinds = REVIEW_COLUMNS + LABEL_COLUMNS
    found = {kind: names[-1] for kind in kinds if (names := named_as(table, target, kind))}
    marks, tasks = ({*_words(table, found.get(kind))} - {""} for kind in ("filled", "review"))
    labelled = "filled_with" in found or ("filled" in found and marks <= _TRUE | _FALSE)
    reviewed = bool(tasks & {*TASKS}) or ("guess" in found and len({*found} & {*kinds[:5]}) > 2)
    ours = REVIEW_COLUMNS * reviewed + LABEL_COLUMNS * labelled
    return {kind: name for kind, name in found.items() if kind in ours}


def named(
    table: Table, added: Mapping[str, Same], earlier: Mapping[str, str], prefix: str = ""
) -> dict[str, Same]:
    """Name columns, given by what they hold, as the earlier ones or else as none of the table's."""
    wanted = [prefix + kind for kind in added]
    free = distinct_names([*table.cells, *wanted])[len(table.cells) :]
    return {earlier.get(kind, name): added[kind] for kind, name in zip(added, free, strict=True)}


def marked_as_filled(table: Table, ours: Mapping[str, str]) -> Column:
    """Say for each row whether `label` marked it, and nobody has cleared or checked it since."""
    marks, tasks = (_words(table, ours.get(kind)) for kind in ("filled", "review"))
    return marks.isin(_TRUE) & (tasks != CHECKED)


def texts(table: Table, name: str | None) -> Column:
    """Return a column as text that is the same however a spreadsheet stored it; "" is empty."""
    if name is None:
        return pd.Series("", table.data_rows, object)
    own = pd.Series(as_text(table.data[name], lambda _: False), table.data_rows, object, name)
    return own.map({text: without_point_zero(text) for text in own.unique()}).astype(object)


def _words(table: Table, name: str | None) -> Column:
    # In pandas 2, `.str` makes a reference cycle, and each batch of a folder would linger.
    return texts(table, name).map(str.lower)


def named_as(table: Table, target: str, kinds: str) -> list[str]:
    """Return the columns whose names say that they hold some kinds, from however many runs."""
    ours = re.compile(rf"{re.escape(target)}_({kinds})(\.\d+)?")
    return list(filter(ours.fullmatch, table.data))

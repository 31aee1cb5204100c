"""The columns that an earlier run added to a table."""

import re
from collections.abc import Mapping
from typing import TypeVar

import pandas as pd

from metricprop._io import Column, Table, as_text, distinct_names

Same = TypeVar("Same")

REVIEW_COLUMNS = "review", "order", "guess", "confidence", "reason"
LABEL_COLUMNS = "confidence", "low", "high", "filled"

# A spreadsheet saves truth values in its own language.
_TRUE = {"true", "1", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "prawda", "истина"}
_FALSE = {"false", "0", "falsch", "faux", "falso", "onwaar", "fałsz", "ложь"}


def review_columns(table: Table, target: str) -> dict[str, str]:
    """Return the columns that `review` added, if it did, by what they hold."""
    found = _last_of_each(table, target, REVIEW_COLUMNS)
    # The user may have deleted some, or have a column of such a name.
    return found if len(found) > len(REVIEW_COLUMNS) / 2 else {}


def label_columns(table: Table, target: str) -> dict[str, str]:
    """Return the columns that `label` added, if it did, by what they hold."""
    found = _last_of_each(table, target, LABEL_COLUMNS)
    ours = "filled" in found and {*_marks(table, found["filled"]).dropna()} <= _TRUE | _FALSE
    return found if ours else {}


def named(
    table: Table, added: dict[str, Same], earlier: Mapping[str, str], prefix: str = ""
) -> dict[str, Same]:
    """Name columns, given by what they hold, as the earlier ones or else as none of the table's."""
    wanted = [prefix + kind for kind in added]
    free = distinct_names([*table.cells, *wanted])[len(table.cells) :]
    return {earlier.get(kind, name): added[kind] for kind, name in zip(added, free, strict=True)}


def results(table: Table, target: str) -> list[str]:
    """Return every column whose name is that of a result of `label`, from however many runs."""
    ends = "|low|high" * bool(_added(table, target, "filled"))
    return _added(table, target, f"confidence|filled{ends}")


def guessed(table: Table, target: str) -> Column:
    """Say for each row whether `label` filled in its target."""
    marked = pd.Series(False, table.data_rows)
    for name in _added(table, target, "filled") * bool(label_columns(table, target)):
        marked |= _marks(table, name).isin(_TRUE)
    return marked


def is_answered(table: Table) -> bool:
    """Say whether a table has the columns that one of the commands adds."""
    ends = {re.sub(r".*_|\.\d+$", "", name) for name in table.cells}
    return bool(ends & {"filled", "review", "prediction"} and ends & {"confidence", "low"})


def _marks(table: Table, name: str) -> Column:
    texts = pd.Series(as_text(table.data[name], lambda text: not text), table.data_rows)
    return texts.str.lower().str.removesuffix(".0")


def _last_of_each(table: Table, target: str, kinds: tuple[str, ...]) -> dict[str, str]:
    return {kind: names[-1] for kind in kinds if (names := _added(table, target, kind))}


def _added(table: Table, target: str, kinds: str) -> list[str]:
    ours = re.compile(rf"{re.escape(target)}_({kinds})(\.\d+)?")
    return list(filter(ours.fullmatch, table.data))

"""A file as features and labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from metricprop._cli._earlier import results, review_columns
from metricprop._cli._features import refuse_infinity
from metricprop._cli._flags import Columns, Reading
from metricprop._cli._targets import checked_targets
from metricprop._errors import InputError
from metricprop._estimator import Model, fitted
from metricprop._io import (
    Cells,
    Column,
    Partition,
    Table,
    as_objects,
    note,
    open_table,
    text_of,
    tidy,
    values,
)

_LONGEST_VALUE = 40


@dataclass(frozen=True, kw_only=True)
class Training:
    """A table ready to fit.

    Attributes:
        table: The file's cells.
        target: The name of the column of labels.
        X: The features, indexed by row number.
        y: The labels, or None; in a regression the numbers, or NaN.
        in_place: Whether the output has each row where the file has it.
    """

    table: Table
    target: str
    X: pd.DataFrame
    y: Column
    in_place: bool = False

    @property
    def cells(self) -> Cells:
        """The target's column as the file has it."""
        return self.table.cells[self.target]

    def text(self, row: int, column: str) -> str:
        """Return a cell for a sentence, by the row's position."""
        text = tidy(text_of(as_objects(self.table.data[column][row : row + 1])[0])) or "nothing"
        return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "..."

    def output_row(self, row: int) -> int:
        """Return the number that a spreadsheet shows for a row of the output, by its position."""
        number = self.y.index[row]
        return int(number if self.in_place else self.table.rows.searchsorted(number) + 2)

    def __str__(self) -> str:
        classes = f" in {self.y.nunique():,} classes" * (self.y.dtype == object)
        return (
            f"{len(self.y):,} rows, {self.y.count():,} labelled{classes}; "
            f"{self.X.shape[1]:,} columns to learn from"
        )


def read_training(file: Path, columns: Columns, reading: Reading) -> Training:
    """Read a file and set its labels apart."""
    return as_training(open_table(file, reading.options(), expected=[columns.target]), columns)


def as_training(table: Table, columns: Columns) -> Training:
    """Do the same with a table that has been read."""
    target, y = table.find(columns.target), checked_targets(table, columns)
    dropped = {target, *review_columns(table, target).values()}
    for given in columns.drop or ():
        dropped.update(map(table.find, [given] if table.match(given) else given.split(",")))
    for name in results(table, target):
        if name not in dropped:
            note(f"Column {name!r} is the result of an earlier run, and was not used.")
        dropped.add(name)
    features = [name for name in table.data if name not in dropped]
    if not features:
        raise InputError(f"There is no column to learn from beside {target!r}. Add or keep one.")
    X = refuse_infinity(values(table, features))
    gaps = X.isna()
    if len(empty := X.columns[gaps.all()]):
        note(f"There are no values in {', '.join(map(repr, empty[:10]))}.")
    if len(blank := X.index[gaps.all(axis=1)]):
        note(
            f"Rows with no value to learn from: {len(blank):,}, first row {blank[0]}. They count "
            "as average rows. --skip-row leaves one out."
        )
    if y.dtype == object:  # so that the classes keep their spelling in any output
        codes = [*table.options.categorical, target]
        table = replace(table, options=replace(table.options, categorical=codes))
    return Training(table=table, target=target, X=X, y=y)


def skipped(table: Table) -> str:
    """Say how many of a file's rows below the header were not read as data."""
    empty, others = len(table.empty_rows), len(table.rows) - len(table.data_rows)
    count = empty + others
    return f"Skipped {count:,} row{'s' * (count != 1)}{f', {empty:,} empty' * (empty > 0)}."


def fit_summary(model: Model, data: Training, files: Sequence[Partition] = ()) -> str:
    """Say what a model was fitted on, and how well its problem was solved."""
    lines = [f"Read {data}. {skipped(data.table)}"]
    if files:
        rows = sum(file.n_rows for file in files)
        lines = [f"Read {rows:,} rows in {len(files):,} files, and fitted {data}."]
    if (model.preprocess, model.scaling_) == ("auto", "shared"):
        lines[0] += (
            " They seem to share a unit, and were scaled together; if not, --set preprocess=rank."
        )
    sample = fitted(model)[1].sample
    solved = "" if sample is None else f", for a sample of {len(sample.points):,} rows"
    return "\n".join([*lines, f"Solution: {model.certificate_}{solved}."])

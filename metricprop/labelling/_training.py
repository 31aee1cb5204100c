"""A table as features and labels."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from metricprop._runtime.errors import InputError, warn
from metricprop._tables.read import Column, Table, values
from metricprop.labelling._arguments import Columns
from metricprop.labelling._earlier import named_as, our_columns
from metricprop.labelling._features import refuse_infinity
from metricprop.labelling._targets import checked_targets

_RESULTS = "guess|confidence|filled|filled_with"


@dataclass(frozen=True, kw_only=True, eq=False)
class Training:
    """A table ready to fit. As text, it counts its rows, labels and columns.

    Attributes:
        X: The features, indexed by their rows' numbers in the file.
        y: The given labels, or None; in a regression the numbers, or NaN.
        target: The name of their column.
        sample_weight: The rows' weights, if the file gives any, as ARFF can.
        groups: Each row's group, if a column was named for that. It is no feature.
        table: The file's cells.

    Examples:
        >>> _ = open("trees.csv", "w").write("height,kind\\n1,ash\\n2,\\n9,oak\\n")
        >>> print(mp.labelling.read("trees.csv", target="kind"))
        3 rows, 2 labelled in 2 classes; 1 columns to learn from
    """

    X: pd.DataFrame
    y: Column
    target: str
    sample_weight: "Column | None"
    groups: "Column | None"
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


def as_training(table: Table, columns: Columns) -> Training:
    """Set a table's labels apart, and leave out the columns that no model may learn from."""
    target = table.find(columns.target)
    (y, markers), ours = checked_targets(table, columns), our_columns(table, target).values()
    grouping = [table.find(columns.groups)] if columns.groups else []
    dropped = {target, *ours, *grouping}
    for given in columns.drop:
        dropped.update(map(table.find, [given] if table.match(given) else given.split(",")))
    for name in sorted({*named_as(table, target, _RESULTS)} - dropped):
        warn(f"Column {name!r} is named as the result of an earlier run, and was not used.")
        dropped.add(name)
    features = [name for name in table.data if name not in dropped]
    if not features:
        raise InputError(f"There is no column to learn from beside {target!r}. Add or keep one.")
    X = refuse_infinity(values(table, features))
    gaps = X.isna()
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

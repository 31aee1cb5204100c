"""A table as a model takes it: features and labels to fit, or new rows to answer."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from metricprop._encode import MISSING, Values
from metricprop._estimator import Model, fitted
from metricprop._runtime.errors import InputError, all_of, suggest, warn, without_warnings
from metricprop.labelling._arguments import Columns
from metricprop.labelling._earlier import Earlier, named_as
from metricprop.labelling._targets import checked_targets, refuse_infinity
from metricprop.labelling.files import Table, as_frame, computed_from, values

_MOST_CHECKED = 200  # columns
_RESULTS = "guess|confidence|filled|filled_with|checksum"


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

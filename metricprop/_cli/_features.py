"""A new table's columns, as a fitted model takes them."""

import pandas as pd

from metricprop._cli._training import refuse_infinity
from metricprop._errors import InputError, suggest
from metricprop._estimator import Model, fitted
from metricprop._io import Table, note


def features(table: Table, model: Model, *, batch: bool = False) -> pd.DataFrame:
    """Return the columns that a model uses, under its names for them and of its types.

    Each `batch` of a larger table gives the same warning, which is then shown once.
    """
    encoder = fitted(model)[0]
    if not encoder.named:
        return refuse_infinity(table.values())
    used = {}
    for column in (column for column in encoder.columns if column.width):
        if (name := table.match(column.name)) is None:
            raise InputError(
                f"The table lacks the column {column.name!r}, which the model was fitted on. "
                f"{suggest(column.name, table.data.columns)}"
            )
        used[name] = column
    categorical = [name for name, column in used.items() if column.kind == "category"]
    X = table.values(list(used), categorical=categorical)
    for name in categorical:
        given = X[name].dropna()
        if len(unseen := given[used[name].read(given).sum(axis=1) == 0]):
            where = "" if batch else f" in {len(unseen):,} rows, such as {unseen.iloc[0]!r}"
            note(
                f"Column {name!r} has values that the model has not seen{where}. "
                "They count as none of its categories."
            )
    return refuse_infinity(X.rename(columns={name: column.name for name, column in used.items()}))

"""A new table's columns, as a fitted model takes them."""

import numpy as np
import pandas as pd

from metricprop._estimator import Model, fitted
from metricprop._runtime.errors import InputError, suggest, warn
from metricprop._tables.files import Table, as_frame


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


def refuse_infinity(X: pd.DataFrame) -> pd.DataFrame:
    """Return features unless one is infinite, which is then named by its row in the file."""
    floats = X.select_dtypes(["float16", "float32", "float64"])
    for row, place in np.argwhere(np.isinf(floats.to_numpy(float)))[:1]:
        raise InputError(
            f"Row {X.index[row]}, column {floats.columns[place]!r} is infinite. Correct it, or "
            f"pass `missing={str(floats.iloc[row, place])!r}` if it is a gap."
        )
    return X

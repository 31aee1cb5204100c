"""Carries the metrics back to the user's columns."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from metricprop._runtime.arrays import Floats
from metricprop._runtime.errors import InputError
from metricprop._tables.encode import Encoder, as_sparse
from metricprop.interfaces import MetricField, Projection


def column_weights(
    encoder: Encoder, projection: Projection, field: MetricField, X: Any
) -> tuple[list[str], Floats]:
    """Return the columns' names, and for each row their metric's diagonal times their variance."""
    by_feature = field.diagonals(projection) * encoder.variances
    if not (reduction := encoder.reduction):
        by_column = by_feature @ sparse.eye_array(len(encoder.columns)).tocsr()[encoder.sources]
        return [column.name for column in encoder.columns], by_column
    by_column, first = np.zeros((len(by_feature), reduction.width)), len(reduction.kept)
    by_column[:, reduction.kept] = by_feature[:, encoder.sources.searchsorted(np.arange(first))]
    if len(reduction.merged):
        through = Projection(
            matrix=reduction.axes @ projection.matrix[-reduction.axes.shape[1] :],
            offset=projection.offset,
        )
        diagonals = field.diagonals(through)
        by_column[:, reduction.merged] = usual = diagonals * reduction.variances
        if (rows := reduction.rows) is not None:  # a row's share goes to the words that it has
            rows = rows if X is None else reduction.weighted(as_sparse(encoder.arranged(X)))
            own = (rows**2).multiply(diagonals).toarray()
            some = np.flatnonzero(own.any(axis=1))
            factors = usual[some].sum(axis=1) / own[some].sum(axis=1)
            by_column[np.ix_(some, reduction.merged)] = own[some] * factors[:, None]
    return [f"x{f}" for f in range(reduction.width)], by_column


def telling_words(encoder: Encoder, X: Any, count: int) -> dict[str, Any]:
    """Return each row's words that count most, for each column of text."""
    if X is None:
        raise InputError("A model does not keep its texts, so `words` needs the rows as X.")
    table = pd.DataFrame(encoder.arranged(X))
    return {
        f"{column.name}: words": column.text.words(
            table.iloc[:, f].astype("string").fillna(""), count
        )
        for f, column in enumerate(encoder.columns)
        if column.text
    }

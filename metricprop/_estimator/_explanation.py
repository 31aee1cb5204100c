"""Carries the metrics back to the user's columns."""

import numpy as np
from scipy import sparse

from metricprop._runtime.arrays import Floats
from metricprop._tables.encode import Encoder
from metricprop.interfaces import MetricField, Projection


def column_weights(
    encoder: Encoder, projection: Projection, field: MetricField
) -> tuple[list[str], Floats]:
    """Return the columns' names, and for each row their metric's diagonal times their variance."""
    by_feature = field.diagonals(projection) * encoder.variances
    if not (reduction := encoder.reduction):
        by_column = by_feature @ sparse.eye_array(len(encoder.columns)).tocsr()[encoder.sources]
        return [column.name for column in encoder.columns], by_column
    by_column, first = np.zeros((len(by_feature), reduction.width)), len(reduction.kept)
    by_column[:, reduction.kept] = by_feature[:, :first]
    if len(reduction.merged):
        through = Projection(
            matrix=reduction.axes @ projection.matrix[first:], offset=projection.offset
        )
        by_column[:, reduction.merged] = field.diagonals(through) * reduction.variances
    return [f"x{f}" for f in range(reduction.width)], by_column

"""Puts the points of one field after those of another."""

import numpy as np
from scipy import sparse

from metricprop._methods.geometry.diagonal_field import DiagonalField
from metricprop._methods.geometry.matrix_field import MatrixField
from metricprop._runtime.limits import check_memory
from metricprop.interfaces import MetricField


def joined(first: MetricField, second: MetricField) -> MetricField:
    """Return a field of both, which is not meant to be extended."""
    points = np.vstack([first.points, second.points])
    if isinstance(first, DiagonalField) and isinstance(second, DiagonalField):
        return DiagonalField(points=points, weights=np.vstack([first.weights, second.weights]))
    one, other = _as_matrices(first), _as_matrices(second)
    if np.array_equal(one.bases, other.bases):
        mixing, bases = sparse.vstack([one.mixing, other.mixing], format="csr"), one.bases
    else:
        mixing = sparse.block_diag([one.mixing, other.mixing], format="csr")
        bases = np.concatenate([one.bases, other.bases])
    return MatrixField(points=points, bases=bases, mixing=mixing)


def _as_matrices(field: MetricField) -> MatrixField:
    if isinstance(field, MatrixField):
        return field
    count, width = field.points.shape
    check_memory(
        "A whole matrix for each row", 2 * count * width**2, "Fit again with the new rows."
    )
    mixing = sparse.eye_array(count, format="csr")
    return MatrixField(points=field.points, bases=field.matrices(), mixing=mixing)

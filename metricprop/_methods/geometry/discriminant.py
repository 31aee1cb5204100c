"""Linear discriminant analysis (Fisher, 1936), with a shrunk covariance, as a basis."""

from typing import final

import numpy as np
from scipy import linalg, sparse

from metricprop._runtime.arrays import column_variances
from metricprop._runtime.errors import InputError
from metricprop.interfaces import Basis, Data, Floats, Ints, Projection, check_number

DIRECTIONS_VARIANCE = 0.5
"""What the directions have in all, against 1 for the features."""


def plain_scales(X: Floats) -> Floats:
    """Halve two-valued features, which only ever move by their whole range and drown the others."""
    return np.where(((X.min(axis=0) == X) | (X.max(axis=0) == X)).all(axis=0), 0.5, 1.0)


def feature_scales(X: Floats, y: Ints) -> Floats:
    """Return a scale for each feature, by the share of its variance between the classes."""
    scales, members = plain_scales(X), _members(y)
    if members.shape[1] > 1:
        known = X[y >= 0] - X[y >= 0].mean(axis=0)
        # A class can differ in a feature's level or in its spread.
        relevance = np.maximum(_explained(known, members), _explained(abs(known), members))
        scales *= (relevance + relevance.mean() / 10 + 1e-9) ** 0.25
    return scales


def directions_and_scales(
    X: Floats, y: Ints, scales: Floats, variance: float, shrinkage: float | None = None
) -> tuple[Floats, Floats]:
    """Return the directions with a total variance, and the scales that give the features 1."""
    members, directions = _members(y), np.empty((X.shape[1], 0))
    if members.shape[1] > 1:
        known = X[y >= 0]
        known -= known.mean(axis=0)
        known *= scales
        shrinkage = shrinkage or usual_shrinkage(*known.shape)
        directions = scales[:, None] * _discriminants(known, members, shrinkage)
    directions /= np.sqrt((X @ directions).var(axis=0).sum() / variance) or 1.0
    return directions, scales / (np.sqrt(column_variances(X) @ scales**2) or 1.0)


def usual_shrinkage(count: int, width: int) -> float:
    """Return that of a covariance, which is more with few rows for each feature."""
    return min(0.9, 0.05 + width / (width + count))


def _members(y: Ints) -> Floats:
    return np.asarray(y[y >= 0, None] == np.unique(y[y >= 0]), float)


def _explained(X: Floats, members: Floats) -> Floats:
    """Return the share of each feature's variance that lies between the classes."""
    centred = X - X.mean(axis=0)
    between = ((members.T @ centred) ** 2 / members.sum(axis=0)[:, None]).sum(axis=0)
    # The small terms keep a constant feature's rounding error from looking relevant.
    return np.asarray(between / ((centred**2 + 1e-9 * X**2).sum(axis=0) + 1e-300))


def _discriminants(centred: Floats, members: Floats, shrinkage: float) -> Floats:
    """Return Fisher's directions, as columns of unit within-class variance."""
    (count, width), sizes = centred.shape, members.sum(axis=0)
    means = members.T @ centred / sizes[:, None]
    spread, span = centred - members @ means, sparse.eye_array(width)
    variances = spread.var(axis=0) + 1e-6 * centred.var(axis=0)
    # A plain mean would be that of many features which were scaled down, and blow them up again.
    level = variances @ variances / (variances.sum() or 1.0) or 1.0
    if width > 1.5 * count:  # the directions lie in the span of the rows, which is then far smaller
        span = linalg.qr(centred.T, mode="economic", check_finite=False)[0]
        means, spread = means @ span, spread @ span
    within = spread.T @ spread / count
    within = (1 - shrinkage) * within + shrinkage * level * np.eye(len(within))
    root = linalg.cholesky(within, lower=True, check_finite=False)
    whitened = linalg.solve_triangular(root, means.T * np.sqrt(sizes / count), lower=True)
    axes, strengths, _ = np.linalg.svd(whitened, full_matrices=False)
    kept = axes[:, strengths > 1e-6 * strengths[0] + 1e-9]
    return np.asarray(span @ linalg.solve_triangular(root.T, kept))


class FisherBasis(Basis):
    """What the bases with discriminant directions share."""

    shrinkage: float | None = None

    def validate(self) -> None:
        if self.shrinkage is not None:
            check_number(self, "shrinkage", positive=True)
            if self.shrinkage > 1:
                raise InputError(f"shrinkage must be at most 1, not {self.shrinkage!r}.")

    def project(self, data: Data) -> Projection:
        scales = feature_scales(data.X, data.y)
        return self._beside_directions(data, scales, DIRECTIONS_VARIANCE, self.shrinkage)

    def _beside_directions(
        self, data: Data, scales: Floats, variance: float, shrinkage: float | None
    ) -> Projection:
        """Put the directions first, with this total variance against the scaled features' 1."""
        directions, scales = directions_and_scales(data.X, data.y, scales, variance, shrinkage)
        parts = [sparse.csr_array(directions), sparse.diags_array(scales)]
        return Projection.unit_scaled(sparse.hstack(parts, format="csr"), data)


@final
class DiscriminantBasis(FisherBasis):
    """Adds the directions that best separate the classes to the scaled features.

    The directions are those of linear discriminant analysis. With them, a metric can follow a
    border that lies across several columns. Features with only two values are halved.

    Formula:
        scale_f     = (share of feature f's variance that lies between the classes) ^ (1/4)
        coordinates = [features @ directions, features * scale], with variances as 1 to 2

    Attributes:
        shrinkage: How far the within-class covariance is drawn towards a multiple of the identity,
            up to 1. None shrinks more when there are few labels for each feature.
    """

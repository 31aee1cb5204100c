"""Fisher's discriminant directions, and the features' scales by how well they part the classes."""

import numpy as np
from scipy import linalg, sparse

from metricprop._methods.geometry.scales import plain_scales
from metricprop._runtime.arrays import Floats, Ints

DIRECTIONS_VARIANCE = 0.5
"""What the directions have in all, against 1 for the features."""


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
    return directions, scales / (np.sqrt(X.var(axis=0) @ scales**2) or 1.0)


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

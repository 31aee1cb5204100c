"""Fisher's discriminant directions, beside the features."""

from typing import final

import numpy as np
from scipy import linalg, sparse

from metricprop._errors import InputError
from metricprop._scales import plain_scales
from metricprop.interfaces import Basis, Data, Floats, Projection, check_number

_DIRECTIONS_VARIANCE = 0.5  # against 1 for the features


class FisherBasis(Basis):
    """What the bases with discriminant directions share."""

    shrinkage: float | None = None

    def validate(self) -> None:
        if self.shrinkage is not None:
            check_number(self, "shrinkage", positive=True)
            if self.shrinkage > 1:
                raise InputError(f"shrinkage must be at most 1, not {self.shrinkage!r}.")

    def project(self, data: Data) -> Projection:
        X, members, scales = data.X, _members(data), plain_scales(data.X)
        if members.shape[1] > 1:
            known = X[data.labeled] - X[data.labeled].mean(axis=0)
            # A class can differ in a feature's level or in its spread.
            relevance = np.maximum(_explained(known, members), _explained(abs(known), members))
            scales *= (relevance + relevance.mean() / 10 + 1e-9) ** 0.25
        return self._beside_directions(data, scales, _DIRECTIONS_VARIANCE)

    def _beside_directions(self, data: Data, scales: Floats, variance: float) -> Projection:
        """Put the directions first, with this total variance against the scaled features' 1."""
        X, members, width = data.X, _members(data), data.X.shape[1]
        directions = np.empty((width, 0))
        if members.shape[1] > 1:
            known = X[data.labeled] - X[data.labeled].mean(axis=0)
            shrinkage = self.shrinkage or min(0.9, 0.05 + width / (width + len(known)))
            directions = scales[:, None] * _discriminants(known * scales, members, shrinkage)
        directions /= np.sqrt((X @ directions).var(axis=0).sum() / variance) or 1.0
        features = sparse.diags_array(scales / (np.sqrt(X.var(axis=0) @ scales**2) or 1.0))
        matrix = sparse.hstack([sparse.csr_array(directions), features], format="csr")
        return Projection.unit_scaled(matrix, data)


@final
class DiscriminantBasis(FisherBasis):
    """The directions that best separate the classes, beside the features scaled by relevance.

    Attributes:
        shrinkage: How far the within-class scatter is drawn to a multiple of the identity. None
            draws it further the fewer labels there are for each feature.
    """


def _members(data: Data) -> Floats:
    labels = data.y[data.labeled]
    return np.asarray(labels[:, None] == np.unique(labels), float)


def _explained(X: Floats, members: Floats) -> Floats:
    """Return the share of each feature's variance that lies between the classes."""
    centred = X - X.mean(axis=0)
    between = ((members.T @ centred) ** 2 / members.sum(axis=0)[:, None]).sum(axis=0)
    # The small terms keep a constant feature's rounding error from looking relevant.
    return np.asarray(between / ((centred**2 + 1e-9 * X**2).sum(axis=0) + 1e-300))


def _discriminants(centred: Floats, members: Floats, shrinkage: float) -> Floats:
    """Return Fisher's directions, as columns of unit within-class variance."""
    (count, width), sizes = centred.shape, members.sum(axis=0)
    span = sparse.eye_array(width)
    if width > count:  # the directions lie in the span of the rows, which is then far smaller
        span = linalg.qr(centred.T, mode="economic", check_finite=False)[0]
        centred = centred @ span
    means = members.T @ centred / sizes[:, None]
    spread = centred - members @ means
    within = spread.T @ spread / count
    level = max(np.trace(within), 1e-6 * centred.var(axis=0).sum()) / width or 1.0
    within = (1 - shrinkage) * within + shrinkage * level * np.eye(len(within))
    root = linalg.cholesky(within, lower=True, check_finite=False)
    whitened = linalg.solve_triangular(root, means.T * np.sqrt(sizes / count), lower=True)
    axes, strengths, _ = np.linalg.svd(whitened, full_matrices=False)
    kept = axes[:, strengths > 1e-6 * strengths[0] + 1e-9]
    return np.asarray(span @ linalg.solve_triangular(root.T, kept))

"""The built-in bases: the features, PCA, a transformer, and LDA (Fisher, 1936)."""

from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.feature_selection import SelectorMixin, VarianceThreshold
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.utils import get_tags

from metricprop._runtime.arrays import column_variances
from metricprop._runtime.checks import Count, Positive
from metricprop._runtime.errors import InputError
from metricprop.interfaces import Basis, Data, Floats, Ints, Projection

DIRECTIONS_VARIANCE = 0.5
"""What the directions have in all, against 1 for the features."""


class IdentityBasis(Basis):
    """Uses the features as they are.

    Each weight of a metric then belongs to one feature, as in the papers.

    Formula:
        coordinates = features
    """

    def project(self, data: Data) -> Projection:
        width = data.X.shape[1]
        return Projection(matrix=sparse.eye_array(width, format="csr"), offset=np.zeros(width))


class PcaBasis(Basis):
    """Uses the principal axes of all rows, and ignores the labels.

    It suits correlated columns. Like the other learned bases, it ends with one factor that puts a
    row's 11th to 30th neighbours at a squared distance of about 1, which the margins assume.

    Formula:
        coordinates = factor * (features - mean) @ axes

    Attributes:
        n_components: How many axes to keep. None keeps all that have any variance.
    """

    n_components: Count | None = None

    def project(self, data: Data) -> Projection:
        _, spreads, axes = np.linalg.svd(data.X - data.X.mean(axis=0), full_matrices=False)
        rank = max(1, int((spreads > 1e-9 * spreads[0]).sum()))
        return Projection.unit_scaled(axes[:rank][: self.n_components].T, data)


class TransformerBasis(Basis):
    """The affine map that a transformer learns: from the labelled rows, if it needs labels.

    A `random_state` of None within it becomes the model's seed.
    """

    transformer: Any = None

    def project(self, data: Data) -> Projection:
        fitted, X = clone(self.transformer), data.X
        own = fitted.get_params()
        seeds = [name for name in own if name.rpartition("__")[2] == "random_state"]
        fitted.set_params(**{name: data.seed for name in seeds if own[name] is None})
        if _needs_labels(fitted):
            y = data.y if data.targets is None or _needs_classes(fitted) else data.targets
            fitted.fit(X[data.labeled], y[data.labeled])
        else:
            fitted.fit(X)

        def transform(rows: Floats) -> Floats:
            return np.asarray(fitted.transform(rows), dtype=np.float64)

        offset = transform(np.zeros((1, X.shape[1])))[0]
        projection = Projection(matrix=transform(np.eye(X.shape[1])) - offset, offset=offset)
        expected = transform(X.copy())
        if not np.allclose(projection(X), expected, atol=1e-6 * np.abs(expected).max()):
            raise InputError(
                f"A basis must be linear, and {type(fitted).__name__} is not. "
                "Put it before the model in a Pipeline instead."
            )
        return projection


def _needs_classes(transformer: Any) -> bool:
    inner = [transformer, *transformer.get_params().values()]
    return any(isinstance(part, ClassifierMixin | NeighborhoodComponentsAnalysis) for part in inner)


def _needs_labels(transformer: Any) -> bool:
    """Ask the estimators inside too: a pipeline's tags, and a selector's, do not say."""
    inner = [transformer, *transformer.get_params().values()]
    return any(
        isinstance(estimator, SelectorMixin | RegressorMixin)
        or get_tags(estimator).target_tags.required
        for estimator in inner
        if isinstance(estimator, BaseEstimator) and not isinstance(estimator, VarianceThreshold)
    )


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

    shrinkage: Positive | None = None

    def validate(self) -> None:
        super().validate()
        if (self.shrinkage or 0) > 1:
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

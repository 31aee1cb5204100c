"""The bases that need no more than a library call."""

from typing import Any, final

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.feature_selection import SelectorMixin, VarianceThreshold
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.utils import get_tags

from metricprop._runtime.errors import InputError
from metricprop.interfaces import Basis, Data, Floats, Projection, check_count


@final
class IdentityBasis(Basis):
    """Uses the features as they are.

    Each weight of a metric then belongs to one feature, as in the papers.

    Formula:
        coordinates = features
    """

    def project(self, data: Data) -> Projection:
        width = data.X.shape[1]
        return Projection(matrix=sparse.eye_array(width, format="csr"), offset=np.zeros(width))


@final
class PcaBasis(Basis):
    """Uses the principal axes of all rows, and ignores the labels.

    It suits correlated columns. Like the other learned bases, it ends with one factor that puts a
    row's 11th to 30th neighbours at a squared distance of about 1, which the margins assume.

    Formula:
        coordinates = factor * (features - mean) @ axes

    Attributes:
        n_components: How many axes to keep. None keeps all that have any variance.
    """

    n_components: int | None = None

    def validate(self) -> None:
        if self.n_components is not None:
            check_count(self, "n_components")

    def project(self, data: Data) -> Projection:
        _, spreads, axes = np.linalg.svd(data.X - data.X.mean(axis=0), full_matrices=False)
        rank = max(1, int((spreads > 1e-9 * spreads[0]).sum()))
        return Projection.unit_scaled(axes[:rank][: self.n_components].T, data)


@final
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

"""A scikit-learn transformer in the basis slot."""

from typing import Any, final

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.feature_selection import SelectorMixin, VarianceThreshold
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.utils import get_tags

from metricprop._runtime.errors import InputError
from metricprop.interfaces import Basis, Data, Floats, Projection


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

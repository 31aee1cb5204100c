"""The scikit-learn estimators, each of which holds the engine's result."""

from metricprop._estimator._base import fitted, kinds_of, portable, remember
from metricprop._estimator._classifier import MetricPropagation, guesses, scored_rows
from metricprop._estimator._factories import Model, assemble, for_rows, fresh_copy, load, recipe
from metricprop._estimator._metrics import MetricEstimator, explained_by_halves
from metricprop._estimator._regressor import MetricPropagationRegressor
from metricprop._estimator._resampling import fitted_features

__all__ = [
    "MetricEstimator",
    "MetricPropagation",
    "MetricPropagationRegressor",
    "Model",
    "assemble",
    "explained_by_halves",
    "fitted",
    "fitted_features",
    "for_rows",
    "fresh_copy",
    "guesses",
    "kinds_of",
    "load",
    "portable",
    "recipe",
    "remember",
    "scored_rows",
]

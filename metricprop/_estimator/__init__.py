"""The scikit-learn estimators, each of which holds the engine's result."""

from metricprop._estimator._base import MetricEstimator, fitted, portable, remember
from metricprop._estimator._classifier import MetricPropagation, guesses, scored_rows
from metricprop._estimator._factories import Model, assemble, for_rows, fresh_copy, load, recipe
from metricprop._estimator._regressor import MetricPropagationRegressor

__all__ = [
    "MetricEstimator",
    "MetricPropagation",
    "MetricPropagationRegressor",
    "Model",
    "assemble",
    "fitted",
    "for_rows",
    "fresh_copy",
    "guesses",
    "load",
    "portable",
    "recipe",
    "remember",
    "scored_rows",
]

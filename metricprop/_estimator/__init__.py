"""The scikit-learn estimators, each of which holds the engine's result."""

from metricprop._estimator._base import fitted
from metricprop._estimator._classifier import MetricPropagation
from metricprop._estimator._factories import fresh_copy, load, recipe

__all__ = ["MetricPropagation", "fitted", "fresh_copy", "load", "recipe"]

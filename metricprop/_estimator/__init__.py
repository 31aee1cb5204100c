"""The scikit-learn estimators, each of which holds the engine's result."""

from metricprop._estimator._base import fitted
from metricprop._estimator._classifier import MetricPropagation, scored_rows
from metricprop._estimator._factories import for_rows, fresh_copy, load, recipe

__all__ = ["MetricPropagation", "fitted", "for_rows", "fresh_copy", "load", "recipe", "scored_rows"]

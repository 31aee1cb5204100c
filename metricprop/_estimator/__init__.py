"""The scikit-learn estimators, each of which holds the engine's result."""

from metricprop._estimator._base import calibrate, encoding_of, fitted, in_words, remember
from metricprop._estimator._classifier import MetricPropagation, guesses, scored_rows
from metricprop._estimator._factories import (
    Model,
    assemble,
    for_rows,
    fresh_copy,
    held_out_by,
    load,
    planned_parts,
    recipe,
)
from metricprop._estimator._metrics import MetricEstimator
from metricprop._estimator._regressor import MetricPropagationRegressor
from metricprop._estimator._resampling import fitted_features
from metricprop._estimator._review import nearest_of_class

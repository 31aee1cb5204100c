"""Cross-validation, parameter search and comparisons, for data in which most rows have no label."""

from metricprop.model_selection._compare import compare
from metricprop.model_selection._comparison import Comparison
from metricprop.model_selection._folds import LabeledKFold
from metricprop.model_selection._search import MetricSearchCV

__all__ = ["Comparison", "LabeledKFold", "MetricSearchCV", "compare"]

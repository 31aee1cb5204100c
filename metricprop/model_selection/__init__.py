"""Cross-validation, parameter search and comparisons, for data in which most rows have no label."""

from metricprop.model_selection import _statistics as statistics  # noqa: F401
from metricprop.model_selection._compare import Comparison, compare
from metricprop.model_selection._folds import LabeledKFold
from metricprop.model_selection._folds import Split as Split
from metricprop.model_selection._folds import inner_folds as inner_folds
from metricprop.model_selection._runs import Answer as Answer
from metricprop.model_selection._runs import Cell as Cell
from metricprop.model_selection._runs import Dataset as Dataset
from metricprop.model_selection._runs import Runner as Runner
from metricprop.model_selection._runs import failures as failures
from metricprop.model_selection._search import MetricSearchCV
from metricprop.model_selection._task import Task as Task
from metricprop.model_selection._task import cross_validate as cross_validate
from metricprop.model_selection._task import predictions as predictions

# The other names serve the rest of the package, and may change.
__all__ = ["Comparison", "LabeledKFold", "MetricSearchCV", "compare"]

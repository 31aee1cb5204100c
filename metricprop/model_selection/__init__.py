"""Cross-validation, parameter search and comparisons, for data in which most rows have no label."""

from metricprop.model_selection import _statistics as statistics  # noqa: F401
from metricprop.model_selection._compare import Comparison, compare
from metricprop.model_selection._folds import (
    LabeledKFold,
    Split as Split,
    inner_folds as inner_folds,
)
from metricprop.model_selection._runs import (
    Answer as Answer,
    Cell as Cell,
    Dataset as Dataset,
    Runner as Runner,
    failures as failures,
)
from metricprop.model_selection._search import MetricSearchCV
from metricprop.model_selection._task import (
    Task as Task,
    cross_validate as cross_validate,
    predictions as predictions,
)

# The other names serve the rest of the package, and may change.
__all__ = ["Comparison", "LabeledKFold", "MetricSearchCV", "compare"]

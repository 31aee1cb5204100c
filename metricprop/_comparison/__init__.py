"""Runs methods on the same splits of some sets, keeps the runs, and tests their differences."""

from metricprop._comparison import _fingerprint as fingerprint
from metricprop._comparison import _statistics as statistics
from metricprop._comparison._estimators import Estimator, innermost
from metricprop._comparison._progress import progress
from metricprop._comparison._runs import Runner, Store, make_folder
from metricprop._comparison._splits import Split, Task
from metricprop._comparison._studies import Cell, Repeats, failures, measure
from metricprop._comparison._trials import Answer, Dataset, Method

__all__ = [
    "Answer",
    "Cell",
    "Dataset",
    "Estimator",
    "Method",
    "Repeats",
    "Runner",
    "Split",
    "Store",
    "Task",
    "failures",
    "fingerprint",
    "innermost",
    "make_folder",
    "measure",
    "progress",
    "statistics",
]

"""Any scikit-learn classifier or regressor as a method."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from metricprop._comparison import _fingerprint
from metricprop._comparison._splits import Task
from metricprop._comparison._trials import Answer
from metricprop._estimator import MetricPropagation, Model, for_rows
from metricprop._runtime.arrays import Ints


class Estimator:
    """Fits a copy of an estimator to what a task shows, and labels the test rows.

    Parameters:
        classes: The labels that the task's numbers stand for.
        semi_supervised: Whether it also gets unlabelled rows, marked -1 or NaN.
        inductive: Whether the test rows are kept from it until it predicts.
    """

    def __init__(
        self, estimator: Any, classes: list[Any], *, semi_supervised: bool, inductive: bool
    ) -> None:
        self._estimator, self._semi_supervised = clone(estimator), semi_supervised
        self._inductive = inductive or not semi_supervised
        for name, value in self._estimator.get_params().items():
            if _last(name) == "class_weight" and isinstance(value, Mapping):
                by_number = {i: value.get(label, 1.0) for i, label in enumerate(classes)}
                self._estimator.set_params(**{name: by_number})
        for part in (self._estimator, *self._estimator.get_params().values()):
            if isinstance(part, Model):
                marker = -1 if isinstance(part, MetricPropagation) else None
                part.set_params(unlabeled=marker, n_jobs=part.n_jobs or 1)
        self._settings, self._code = _fingerprint.of_estimator(self._estimator)

    def __repr__(self) -> str:
        return f"{self._settings} {self._semi_supervised} {self._inductive}"

    def code(self) -> str:
        return self._code

    def __call__(self, task: Task) -> Answer:
        rows = np.arange(len(task.y)) if self._semi_supervised else task.labeled
        rows = np.setdiff1d(rows, task.test) if self._inductive else rows
        ours = isinstance(self._estimator, Model)
        model = for_rows(self._estimator, rows, len(task.y)) if ours else clone(self._estimator)
        unseeded = [
            n for n, v in model.get_params().items() if _last(n) == "random_state" and v is None
        ]
        model.set_params(**dict.fromkeys(unseeded, task.seed))
        start = time.perf_counter()
        model.fit(_take(task.X, rows), (task.y if task.targets is None else task.targets)[rows])
        known = getattr(innermost(model), "transduction_", None)
        # Self-training leaves the rows that it is unsure of at -1.
        if self._inductive or known is None or (task.targets is None and (known < 0).any()):
            classes = model.predict(_take(task.X, task.test))
        else:
            classes = known[task.test]
        classes = np.reshape(classes, len(task.test))
        return Answer(classes=classes, seconds=time.perf_counter() - start)


def innermost(estimator: Any) -> Any:
    """Return a pipeline's last step, a fitted search's best model, or else the estimator."""
    if hasattr(estimator, "steps"):
        return innermost(estimator.steps[-1][1])
    best = getattr(estimator, "best_estimator_", None)
    return estimator if best is None else innermost(best)


def _last(name: str) -> str:
    return name.rpartition("__")[2]


def _take(X: Any, rows: Ints) -> Any:
    return X.iloc[rows] if isinstance(X, pd.DataFrame | pd.Series) else X[rows]

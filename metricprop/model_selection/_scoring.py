"""What a comparison asks of a fitted estimator, and how it scores the answer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.neighbors import NearestNeighbors

from metricprop._runtime.arrays import Ints
from metricprop.model_selection._task import Task

_NEIGHBORS = 10


@dataclass(frozen=True)
class Scoring:
    """A measure of a fit.

    Attributes:
        ask: Takes the fitted estimator and its task.
        score: Takes what `ask` returned, the task, and the truth of every row.
        needs: The methods of which an estimator must have one.
    """

    title: str
    ask: Callable[[Any, Task], Any]
    score: Callable[[Any, Task, Any], float]
    needs: tuple[str, ...] = ()
    higher_is_better: bool = False


def innermost(estimator: Any, X: Any = None) -> tuple[Any, Any]:
    """Unwrap pipelines and fitted searches. Return what is left, and X as it arrives there."""
    if hasattr(estimator, "steps"):
        X = estimator[:-1].transform(X) if X is not None and len(estimator) > 1 else X
        return innermost(estimator[-1], X)
    best = getattr(estimator, "best_estimator_", None)
    return (estimator, X) if best is None else innermost(best, X)


def _inferred(model: Any, task: Task, name: str) -> Any:
    """Return the test rows' part of a fitted attribute, if the fit saw them and has one."""
    found = getattr(innermost(model)[0], name, None) if task.transductive else None
    return None if found is None else found[np.searchsorted(task.train, task.test)]


def predictions(model: Any, task: Task) -> Any:
    """Return the test rows' classes or values."""
    found = _inferred(model, task, "transduction_")
    # Self-training leaves the rows that it is unsure of at -1.
    if found is None or (task.targets is None and (innermost(model)[0].transduction_ < 0).any()):
        found = model.predict(task.features(task.test))
    return np.reshape(found, len(task.test))


def _error(found: Any, task: Task, truth: Any) -> float:
    if task.targets is None:
        return float(np.mean(found != truth[task.test]))
    return float(root_mean_squared_error(truth[task.test], found) / np.nanstd(truth))


def _probabilities(model: Any, task: Task) -> pd.DataFrame:
    found = _inferred(model, task, "label_distributions_")
    found = model.predict_proba(task.features(task.test)) if found is None else found
    return pd.DataFrame(np.asarray(found), columns=model.classes_)


def _log_loss(found: pd.DataFrame, task: Task, truth: Ints) -> float:
    classes = np.arange(truth.max() + 1)  # the fit may have seen no label of a rare one
    shares = found.reindex(columns=classes, fill_value=0.0)
    return float(log_loss(truth[task.test], shares, labels=classes))


def _neighbors(model: Any, task: Task) -> Ints:
    """Return the fitted rows that are nearest to each test row, without the row itself."""
    search, new = innermost(model, None if task.transductive else task.features(task.test))
    if not hasattr(search, "kneighbors"):
        last, fitted = innermost(model, task.features(task.train))
        search = NearestNeighbors().fit(last.transform(fitted))
        new = None if new is None else last.transform(new)
    count = min(_NEIGHBORS, len(task.train) - task.transductive)
    found = task.train[search.kneighbors(new, count, return_distance=False)]
    return np.asarray(found[np.searchsorted(task.train, task.test)] if new is None else found)


def _precision(found: Ints, task: Task, truth: Ints) -> float:
    # A neighbour whose class nobody knows is neither right nor wrong.
    return float(np.mean(truth[found] == truth[task.test, None], where=truth[found] >= 0))


def _by_scorer(scorer: Callable[..., float], model: Any, task: Task, truth: Any) -> float:
    return float(scorer(model, task.features(task.test), truth[task.test]))


def of_scorer(scorer: Callable[..., float]) -> Scoring:
    """Return the scoring of a function such as scikit-learn's scorers."""
    return Scoring("Score", lambda model, task: model, partial(_by_scorer, scorer), (), True)


ERROR = Scoring("Error", predictions, _error)
RMSE = Scoring("RMSE over the targets' spread,", predictions, _error)
NAMED = {
    "log-loss": Scoring("Log-loss", _probabilities, _log_loss, ("predict_proba",)),
    "neighbors": Scoring(
        "Precision of the nearest rows", _neighbors, _precision, ("kneighbors", "transform"), True
    ),
}

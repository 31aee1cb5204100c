"""The loop that fits models to parts of a table and scores them."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from sklearn.neighbors import NearestNeighbors

from metricprop._estimator import Model, for_rows
from metricprop._runtime.arrays import Floats, Ints, spans
from metricprop._runtime.errors import InputError
from metricprop._runtime.progress import within
from metricprop._runtime.workers import completed

Score = TypeVar("Score")
_NEIGHBORS = 10


@dataclass(frozen=True, kw_only=True, eq=False)
class Task:
    """One split of a table: what a fit is shown, and what it is asked.

    Attributes:
        X: Every row.
        y: The number of each given class, and -1 for every other row.
        train: The rows of the fit. They may include the test rows, without their labels.
        test: The rows to answer for.
        targets: What the fit is given in place of `y`, such as the numbers of a regression.
        arguments: The other arguments of `fit`, checked, for every row.
        hidden: The pairs and triplets that the fit is not shown, and on which it is scored.
        seed: The seed for whatever has none.
    """

    X: Any
    y: Ints
    train: Ints
    test: Ints
    targets: Any = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    hidden: Mapping[str, Ints] = field(default_factory=dict)
    seed: int | None = None

    @property
    def labeled(self) -> Ints:
        """The positions of the labelled rows."""
        return np.flatnonzero(self.y >= 0)

    @property
    def transductive(self) -> bool:
        """Whether the fit sees the test rows."""
        return bool(np.isin(self.test, self.train).all())

    def hiding(self, test: Ints) -> Self:
        """Return the task that hides these rows' labels too, and asks for them."""
        y, targets = self.y.copy(), copy(self.targets)
        y[test] = -1
        if targets is not None:
            targets[test] = None  # NaN among numbers
        return replace(self, y=y, targets=targets, test=test)

    def hiding_constraints(self, low: float, high: float, seed: int | None) -> Self:
        """Return the task that hides a stretch, within 0 to 1, of its shuffled pairs and triplets.

        Each sign of pair is shuffled apart. Copies, and a pair in both orders, stay together.
        """
        arguments, hidden, rng = dict(self.arguments), {}, np.random.default_rng(seed)
        for name in sorted(arguments.keys() & {"pairs", "triplets"}):
            table, weights = arguments[name]
            ends = np.sort(table[:, :2]) if name == "pairs" else table
            _, firsts, copies = np.unique(ends, True, True, axis=0)
            signs = pd.Series(table[firsts, 2] * (name == "pairs"))
            shuffled = signs.sample(frac=1, random_state=rng).groupby(signs)
            places = ((shuffled.cumcount() + 0.5) / shuffled.transform("size")).sort_index()
            out = places.between(low, high, "left").to_numpy()[copies]
            arguments[name] = table[~out], None if weights is None else weights[~out]
            hidden[name] = table[out]
        return replace(self, arguments=arguments, hidden=hidden)

    def inductive(self) -> Self:
        """Return the task with the test rows kept out of the fit."""
        return replace(self, train=np.setdiff1d(self.train, self.test))

    def features(self, rows: Ints) -> Any:
        """Return some rows of X."""
        return getattr(self.X, "iloc", self.X)[rows]

    def fit(self, estimator: Any, start: Any = None) -> Any:
        """Return a fitted copy of an estimator. It can take over the fit of `start`."""
        rows, ours = self.train, isinstance(estimator, Model)
        model = for_rows(estimator, rows, len(self.y)) if ours else clone(estimator)
        for name, value in model.get_params().items():
            if name.rpartition("__")[2] == "random_state" and value is None:
                model.set_params(**{name: self.seed})
        if start is not None:
            model = copy(start).set_params(**model.get_params(deep=False))
        y = self.y if self.targets is None else self.targets
        arguments = {name: self._cut(name, value) for name, value in self.arguments.items()}
        return model.fit(self.features(rows), y[rows] if len(self.labeled) else None, **arguments)

    def _cut(self, name: str, value: Any) -> Any:
        if name in ("sample_weight", "groups"):
            return value[self.train]
        if name == "affinity":
            return value[self.train][:, self.train]
        # Pairs and triplets stay if they name only rows of the fit, by their new positions.
        (table, weights), width = value, {"pairs": 2, "triplets": 3}[name]
        if table is None:
            return None
        places = np.full(len(self.y), -1)
        places[self.train] = np.arange(len(self.train))
        moved = places[table[:, :width]]
        weights = np.ones(len(table)) if weights is None else weights
        return np.column_stack([moved, table[:, width:], weights])[(moved >= 0).all(axis=1)]


def certified(model: Any) -> bool | None:
    """Say whether a fit's certificates pass, or None if it has none. A search has its refit's."""
    if hasattr(model, "steps"):
        verdicts = {certified(step) for _, step in model.steps} - {None}
        return all(verdicts) if verdicts else None
    if hasattr(model, "best_estimator_"):
        return certified(model.best_estimator_)
    return getattr(getattr(model, "certificate_", None), "ok", None)


def cross_validate(
    paths: Sequence[Sequence[Any]],
    tasks: Sequence[Task],
    score: Callable[[Any, Task], Score],
    n_jobs: int | None = 1,
) -> list[Score]:
    """Fit and score every model of every path on each task in turn.

    Along a path, a model with `warm_start` starts from the fit before it.
    """
    jobs = list(product(tasks, paths))
    calls = (
        (number, partial(_follow, path, task, score, f"Fit {number + 1} of {len(jobs)}"))
        for number, (task, path) in enumerate(jobs)
    )
    found = dict(completed(calls, n_jobs))
    return [each for number in range(len(jobs)) for each in found[number]]


def _follow(
    path: Sequence[Any], task: Task, score: Callable[[Any, Task], Score], title: str
) -> list[Score]:
    model, scores = None, []
    with within(title):
        for candidate in path:
            model = task.fit(candidate, model)
            scores.append(score(model, task))
    return scores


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


def misordered(model: Any, task: Task) -> float:
    """Return how often a hidden alike pair is no nearer than an unlike one, with ties as half.

    For pairs that is one less the area under the ROC curve. A triplet is one such comparison.
    """
    last, X = innermost(model, task.X)
    points = None if hasattr(last, "field_") else last.transform(X)

    def squares(ends: Ints) -> Floats:
        if points is not None:
            return np.asarray(np.square(points[ends[:, 0]] - points[ends[:, 1]]).sum(axis=1))
        found = [
            np.diag(last.field_.take(i).distances(last.field_.points[j]))
            for i, j in (ends[part].T for part in spans(len(ends), 1, 100))
        ]
        return np.concatenate([np.empty(0), *found])

    errors, none = [], np.empty((0, 3), np.intp)
    pairs, triplets = (task.hidden.get(name, none) for name in ("pairs", "triplets"))
    if len(set(pairs[:, 2])) == 2:
        both = squares(pairs[:, :2]) + squares(pairs[:, 1::-1])
        errors = [roc_auc_score(pairs[:, 2] > 0, both)] * len(pairs)
    errors += list(np.heaviside(squares(triplets[:, :2]) - squares(triplets[:, ::2]), 0.5))
    if not errors:
        raise InputError("Scoring needs a held-out triplet, or held-out pairs of both signs.")
    return float(np.mean(errors))


def _by_scorer(scorer: Callable[..., float], model: Any, task: Task, truth: Any) -> float:
    return float(scorer(model, task.features(task.test), truth[task.test]))


def of_scorer(scorer: Callable[..., float]) -> Scoring:
    """Return the scoring of a function such as scikit-learn's scorers."""
    return Scoring("Score", lambda model, task: model, partial(_by_scorer, scorer), (), True)


ERROR = Scoring("Error", predictions, _error)
RMSE = Scoring("RMSE over the targets' spread,", predictions, _error)
NAMED = {
    "pairs": Scoring(
        "Misordered held-out pairs",
        misordered,
        lambda found, task, truth: found,
        ("embed", "transform"),
    ),
    "log-loss": Scoring("Log-loss", _probabilities, _log_loss, ("predict_proba",)),
    "neighbors": Scoring(
        "Precision of the nearest rows", _neighbors, _precision, ("kneighbors", "transform"), True
    ),
}

"""The methods under comparison: recipes, tuned on the labelled rows alone."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

import metricprop as mp
from metricprop.interfaces import Floats, Ints
from metricprop.model_selection import Answer, Task, cross_validate, inner_folds, predictions

_FOLDS = 5
_warmed_up: set[str] = set()


@dataclass(frozen=True)
class Recipe:
    """A recipe as a method.

    Attributes:
        name: The recipe.
        parameters: Changes to it.
        lams: The values of `loss__lam` to choose from, by five-fold cross-validation.
        ks: The sizes of a plain vote to choose from, likewise. Without any, the recipe predicts.
        inductive: Whether the test rows are kept out of the fit.
    """

    name: str
    parameters: Mapping[str, Any] = field(default_factory=dict)
    lams: tuple[float, ...] = field(default=(), kw_only=True)
    ks: tuple[int, ...] = field(default=(), kw_only=True)
    inductive: bool = field(default=False, kw_only=True)

    def __call__(self, task: Task) -> Answer:
        self._warm_up()
        method = self._tuned(task) if len(self.lams) > 1 or len(self.ks) > 1 else self
        task, start = self._shown(task), time.thread_time()
        model = task.fit(method.models[0])
        seconds = time.thread_time() - start
        chosen = [("lam", method.lams), ("k", method.ks)]
        notes = {name: values[0] for name, values in chosen if values}
        notes["status"] = model.solution_.status
        return Answer(found=method.predict(model, task)[0], seconds=seconds, notes=notes)

    def __getstate__(self) -> dict[str, Any]:
        # The models go along, so that a stored run knows what the recipe's name stood for.
        return {**vars(self), "models": self.models}

    def with_parameters(self, **parameters: Any) -> Self:
        """Return the method with more changes to its recipe."""
        return replace(self, parameters={**self.parameters, **parameters})

    def untuned(self) -> Self:
        """Return the method with its recipe's own lam and vote."""
        return replace(self, lams=(), ks=())

    @cached_property
    def models(self) -> list[Any]:
        """The unfitted model at each lam. The task gives it its seed."""
        common = {**self.parameters, "unlabeled": -1, "random_state": None}
        changes = [{"loss__lam": lam} for lam in self.lams] or [{}]
        return [mp.recipe(self.name, **common).set_params(**change) for change in changes]

    def _shown(self, task: Task) -> Task:
        return task.inductive() if self.inductive else task

    def _tuned(self, task: Task) -> Self:
        def mistakes(model: Any, fold: Task) -> Any:
            return np.sum(self.predict(model, fold) != task.y[fold.test], axis=1)

        folds = [self._shown(fold) for fold in inner_folds(task, _FOLDS)]
        found = cross_validate([[model] for model in self.models], folds, mistakes)
        errors = np.reshape(found, (len(folds), len(self.models), -1)).sum(axis=0)
        lam, k = map(int, np.unravel_index(errors.argmin(), errors.shape))
        return replace(self, lams=self.lams[lam : lam + 1], ks=self.ks[k : k + 1])

    def predict(self, model: Any, task: Task) -> list[Ints]:
        """Label the test rows, once for each size of vote."""
        if self.inductive or not self.ks:
            return [predictions(model, task)]
        queries = model.field_.take(task.test).as_queries(mp.create("backend", "cpu"))
        largest = min(max(self.ks), len(task.labeled))
        # Shuffled, or in a table that is sorted by class the first class would win every tie.
        voters = np.random.default_rng(0).permutation(task.labeled)
        found, _ = model.field_.take(voters).nearest(queries, largest, model.predictor.direction)
        return [vote(task.y[voters[found[:, :k]]]) for k in self.ks]

    def _warm_up(self) -> None:
        """Pay for imports and compilation once in a process, and outside any timed fit."""
        if repr(self) not in _warmed_up:
            X, rows = np.random.default_rng(0).uniform(size=(30, 2)), np.arange(30)
            Task(X=X, y=rows % 3 - 1, train=rows, test=rows[:1], seed=0).fit(self.models[0])
            _warmed_up.add(repr(self))


def vote(classes: Ints, weights: Floats | float = 1.0) -> Ints:
    """Return each row's winner, given its neighbours' classes, nearest first.

    A tie goes to the class of the nearer neighbour.
    """
    rows = np.arange(len(classes))
    totals = np.zeros((len(classes), classes.max() + 1))
    np.add.at(totals, (rows[:, None], classes), weights)
    return np.asarray(classes[rows, np.take_along_axis(totals, classes, axis=1).argmax(axis=1)])

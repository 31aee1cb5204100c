"""The methods under comparison: recipes, tuned on the labelled rows alone."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

import metricprop as mp
from metricprop._comparison import Answer, Task, fingerprint
from metricprop._experiments import votes
from metricprop._methods.geometry.ties import line_up, nearest
from metricprop._runtime.arrays import Ints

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
        start = time.thread_time()
        model = method.fit(task)
        seconds = time.thread_time() - start
        chosen = [("lam", method.lams), ("k", method.ks)]
        notes = {name: values[0] for name, values in chosen if values}
        notes["status"] = model.solution_.status
        return Answer(classes=method.predict(model, task)[0], seconds=seconds, notes=notes)

    def code(self) -> str:
        return self._code

    @cached_property
    def _code(self) -> str:
        harness = fingerprint.of_modules("metricprop_baselines", __name__, votes.__name__)
        return harness + "".join(fingerprint.of_estimator(mp.recipe(self.name)))

    def with_parameters(self, **parameters: Any) -> Self:
        """Return the method with more changes to its recipe."""
        return replace(self, parameters={**self.parameters, **parameters})

    def untuned(self) -> Self:
        """Return the method with its recipe's own lam and vote."""
        return replace(self, lams=(), ks=())

    def _tuned(self, task: Task) -> Self:
        options = [replace(self, lams=(lam,)) for lam in self.lams] or [self]
        errors = np.zeros((len(options), max(1, len(self.ks))), int)
        for fold in task.folds(_FOLDS):
            for row, option in zip(errors, options, strict=True):
                predictions = option.predict(option.fit(fold), fold)
                row += (np.array(predictions) != task.y[fold.test]).sum(axis=1)
        best, k = map(int, np.unravel_index(errors.argmin(), errors.shape))
        return replace(options[best], ks=self.ks[k : k + 1])

    def fit(self, task: Task) -> Any:
        """Return the model, fitted on what the task shows."""
        model = mp.recipe(self.name, **self.parameters, unlabeled=-1, random_state=task.seed)
        if self.lams:
            model.set_params(loss__lam=self.lams[0])
        rows = self._fitted_rows(task)
        return model.fit(task.X.take(rows, axis=0), task.y[rows])

    def _fitted_rows(self, task: Task) -> Ints:
        rows = np.arange(len(task.y))
        return np.setdiff1d(rows, task.test) if self.inductive else rows

    def predict(self, model: Any, task: Task) -> list[Ints]:
        """Label the test rows, once for each size of vote."""
        if self.inductive:
            return [np.asarray(model.predict(task.X.take(task.test, axis=0)), np.intp)]
        if not self.ks:
            return [np.asarray(model.transduction_[task.test], np.intp)]
        queries = model.field_.take(task.test).as_queries(mp.create("backend", "cpu"))
        largest = min(max(self.ks), len(task.labeled))
        known = task.labeled
        voters = known[line_up(model.field_.points[known], largest, task.y[known])]
        found, _ = nearest(model.field_, voters, queries, largest, model.predictor.direction)
        return [votes.vote(task.y[found[:, :k]]) for k in self.ks]

    def _warm_up(self) -> None:
        """Pay for imports and compilation once in a process, and outside any timed fit."""
        if repr(self) not in _warmed_up:
            X, rows = np.random.default_rng(0).uniform(size=(30, 2)), np.arange(30)
            self.fit(Task(X=X, y=rows % 3 - 1, test=rows[:1], seed=0))
            _warmed_up.add(repr(self))

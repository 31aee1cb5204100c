"""What is compared, and on what."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, Self

import joblib
import numpy as np
import pandas as pd
from sklearn.metrics import root_mean_squared_error

from metricprop._comparison._splits import Split, Task
from metricprop._runtime.arrays import Floats, Ints
from metricprop._tables.encode import fit_encoder


@dataclass(frozen=True, kw_only=True, eq=False)
class Dataset:
    """Features, and classes that are numbered from 0. A row of class -1 is never tested.

    For a regression it has `targets` too, whose slices are the classes.
    """

    name: str
    X: Any
    y: Ints
    targets: Floats | None = None

    @cached_property
    def digest(self) -> str:
        """A hash of the contents, by which stored runs know their data."""
        y = self.y if self.targets is None else self.targets
        if not isinstance(self.X, pd.DataFrame):
            return str(joblib.hash((self.X, y)))
        # A frame's pickle depends on how it was put together.
        cells = pd.util.hash_pandas_object(self.X, index=False).to_numpy()
        kinds = repr(self.X.dtypes.to_dict()).encode()
        return hashlib.sha256(kinds + cells.tobytes() + y.tobytes()).hexdigest()

    def task(self, split: Split, repeat: int) -> Task:
        """Return what one repeat shows."""
        task = split.task(self.X, self.y, repeat)
        if self.targets is None:
            return task
        return replace(task, targets=np.where(task.y >= 0, self.targets, np.nan))

    def truth(self, rows: Ints) -> Any:
        """Return some rows' classes or targets."""
        return (self.y if self.targets is None else self.targets)[rows]

    def error(self, answers: Any, rows: Ints) -> float:
        """Return the share that is wrong, or the RMSE over the spread of all the targets."""
        if self.targets is None:
            return float(np.mean(answers != self.y[rows]))
        return float(root_mean_squared_error(self.targets[rows], answers) / np.nanstd(self.targets))

    def preprocessed(self, preprocess: str) -> Self:
        """Return the set as numbers, scaled over all its rows; no label has a say in that."""
        return replace(self, X=fit_encoder(self.X, preprocess)[1])


@dataclass(frozen=True, kw_only=True, eq=False)
class Answer:
    """A method's classes or values for the test rows, the time that it took, and what it chose.

    Attributes:
        figures: Takes the test rows' true classes, and returns more notes.
    """

    classes: Ints
    seconds: float = float("nan")
    notes: Mapping[str, Any] = field(default_factory=dict)
    figures: Callable[[Ints], Mapping[str, float]] = lambda truth: {}


class Method(Protocol):
    """Labels a task's test rows. Its `repr` must hold its whole configuration."""

    def __call__(self, task: Task) -> Answer: ...

    def code(self) -> str:
        """Return the fingerprint of the code that its answers depend on."""

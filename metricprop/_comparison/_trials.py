"""What is compared, and on what."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, Self

import joblib
import pandas as pd

from metricprop._comparison._splits import Task
from metricprop._preprocess import fit_encoder
from metricprop._typing import Ints


@dataclass(frozen=True, kw_only=True, eq=False)
class Dataset:
    """Features, and classes that are numbered from 0. A row of class -1 is never tested."""

    name: str
    X: Any
    y: Ints

    @cached_property
    def digest(self) -> str:
        """A hash of the contents, by which stored runs know their data."""
        if not isinstance(self.X, pd.DataFrame):
            return str(joblib.hash((self.X, self.y)))
        # A frame's pickle depends on how it was put together.
        cells = pd.util.hash_pandas_object(self.X, index=False).to_numpy()
        kinds = repr(self.X.dtypes.to_dict()).encode()
        return hashlib.sha256(kinds + cells.tobytes() + self.y.tobytes()).hexdigest()

    def preprocessed(self, preprocess: str) -> Self:
        """Return the set as numbers, scaled over all its rows; no label has a say in that."""
        return replace(self, X=fit_encoder(self.X, preprocess)[1])


@dataclass(frozen=True, kw_only=True, eq=False)
class Answer:
    """A method's classes for the test rows, the time that it took, and what it chose.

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

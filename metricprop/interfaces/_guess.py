"""What a pilot can tell before any metric is learned."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from metricprop._runtime.arrays import Floats, Ints, Sparse
from metricprop.interfaces._backend import Backend
from metricprop.interfaces._state import Record


@dataclass(frozen=True, kw_only=True, eq=False)
class PilotModel(Record, ABC):
    """A pilot's fitted model, which a predictor can keep in its state and ask about new rows.

    Examples:
        >>> data = mp.interfaces.Data(X=np.array([[0.0], [1], [8], [9]]), y=np.array([0, 0, 1, 1]))
        >>> model = mp.create("pilot", "kernel").guess(data).model
        >>> model.predict(np.array([[0.5], [8.5]]), data.backend).argmax(axis=1)
        array([0, 1])
    """

    @abstractmethod
    def predict(self, features: Floats, backend: Backend) -> Floats:
        """Return scores as a predictor does: by class, or else a value and its spread."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Guess:
    """A pilot's first model of the labels, by which the later parts can be guided.

    A fit makes one if a part `uses` a `"guess"`, and hands it to all parts as `data.guess`.

    Attributes:
        probabilities: Rows by classes. A labelled row's are made without its own label.
        relevance: For each feature, the rate at which distance along it makes labels differ.
        sensitivities: Rows by the columns of `data.X`: how many times more each
            matters at that row than elsewhere. 1 is usual. A predictor gets
            them back as they were made, by features.
        values: In a regression, each row's value, made as the probabilities are.
        skill: From 0 to 1, how surely the features say anything of the labels.
        neglect: For each row, from 0 to 1, how far it is from all that the labels speak for.
        model: What answers for new rows, if the pilot can.
        state: What else a predictor that knows this pilot needs to carry on from it.
        basis: After the basis, its matrix. It is None if that mixes or drops a feature, or adds
            coordinates without asking the guess. A predictor that should follow the basis then
            needs the points.

    Examples:
        >>> X = np.random.default_rng(0).random((80, 3))
        >>> data = mp.interfaces.Data(X=X, y=(X[:, 1] > 0.5).astype(int))
        >>> int(mp.create("pilot", "kernel").guess(data).relevance.argmax())
        1
    """

    probabilities: Floats
    relevance: Floats
    sensitivities: Floats
    values: Floats | None = None
    skill: float = 1.0
    neglect: Floats | None = None
    model: PilotModel | None = None
    state: Any = None
    basis: Floats | Sparse | None = None

    def labels(self, y: Ints) -> Ints:
        """Return the given labels, and the likeliest for the rows that have none."""
        return np.where(y >= 0, y, self.probabilities.argmax(axis=1))

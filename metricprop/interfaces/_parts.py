"""The abstract parts of a few methods each."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from metricprop._runtime.arrays import Floats, Ints, Sparse
from metricprop.interfaces._field import MetricField, Queries
from metricprop.interfaces._part import Capabilities, Part
from metricprop.interfaces._problem import Problem
from metricprop.interfaces._records import (
    Calibration,
    Coupling,
    Data,
    Guess,
    Projection,
    Regularizer,
)


class Pilot(Part):
    """Makes a first model of the labels, by which the later parts can be guided."""

    kind: ClassVar[str] = "pilot"

    @abstractmethod
    def guess(self, data: Data) -> Guess:
        """Model the labels from the features in `data.X`."""


class Basis(Part):
    """Chooses the coordinates in which metrics are learned.

    Examples:
        >>> class FirstFeature(mp.interfaces.Basis):
        ...     def project(self, data):
        ...         return mp.interfaces.Projection.unit_scaled(np.eye(data.X.shape[1], 1), data)
        >>> model = mp.recipe("isd-l1", basis=FirstFeature())
        >>> model.fit([[0, 5], [1, 2], [8, 4], [9, 3]], [0, 0, 1, 1]).field_.points.shape
        (4, 1)
    """

    kind: ClassVar[str] = "basis"

    @abstractmethod
    def project(self, data: Data) -> Projection:
        """Return the map from the features in `data.X` to coordinates."""


class Graph(Part):
    """Says who is near whom, and what smoothness costs."""

    kind: ClassVar[str] = "graph"

    @property
    def capabilities(self) -> Capabilities:
        """Unless it says otherwise, a graph may read the labels and a refinement's metrics."""
        return Capabilities(uses={"labels", "metrics"})

    @abstractmethod
    def build(self, data: Data, field: MetricField | None = None) -> Coupling:
        """Couple the rows. In a refinement, `field` holds the metrics learned so far."""


class Scheme(Part):
    """Turns a graph's affinity into the cost of metrics that differ along its edges."""

    kind: ClassVar[str] = "scheme"

    @abstractmethod
    def regularizer(self, affinity: Sparse, *, ridge: float, prior: Any) -> Regularizer:
        """Return the cost. A row without edges must pay the ridge and nothing else.

        The prior is a number, or an array with one for each weight.
        """


class Loss(Part):
    """Turns labels and a coupling into a problem.

    Attributes:
        convex: Whether its problems are. If not, they are solved to a stationary point, and no
            certificate of theirs is a proof.
    """

    kind: ClassVar[str] = "loss"
    convex: ClassVar[bool] = True

    @property
    def capabilities(self) -> Capabilities:
        """Unless it says otherwise, a loss may read the labels, the coupling and the metrics."""
        return Capabilities(uses={"labels", "metrics", "neighbors", "edges", "regularizer"})

    def has_constraints(self, data: Data) -> bool:
        """Say whether it may ask anything of these rows. Parts find that in `data.constrained`."""
        return True

    def unsupported(self, coupling: Coupling) -> str | None:
        """Say why this loss cannot use a graph's coupling, and which graph would do."""
        return None

    @abstractmethod
    def problem(self, data: Data, coupling: Coupling) -> Problem:
        """Return the problem to solve."""


class Predictor(Part):
    """Gives class scores from a field of metrics."""

    kind: ClassVar[str] = "predictor"

    def prepare(self, field: MetricField, data: Data) -> Any:
        """Return what `scores` needs to remember: a `Record`, or a dict of arrays and records."""
        return {}

    @abstractmethod
    def scores(self, field: MetricField, y: Ints, queries: Queries, state: Any) -> Floats:
        """Return non-negative scores, queries by classes, with ties already broken.

        `y` holds the class of each of the field's points, or -1, and `state` is what `prepare`
        returned. The prediction is the largest score, and the probabilities are their shares.

        In a regression, which is for a predictor that `uses` targets, the two columns are the value
        and its predictive standard deviation.
        """

    def transduce(self, field: MetricField, data: Data) -> tuple[Any, Floats]:
        """Return what `prepare` does, and the scores of the unlabelled rows. A fit calls this.

        Override it if the two share work.
        """
        state, unlabeled = self.prepare(field, data), np.flatnonzero(data.y < 0)
        if not len(unlabeled):
            return state, np.empty((0, data.y.max() + 1 if data.targets is None else 2))
        queries = field.take(unlabeled).as_queries(data.backend, data.features[unlabeled])
        return state, self.scores(field, data.y, queries, state)

    def errors(self, state: Any) -> Floats | None:
        """Return held-out residuals over their standard deviations, which make the intervals.

        By default that is `state["errors"]` of a dict. With None, the model is cross-validated.
        """
        return state.get("errors") if isinstance(state, dict) else None

    def calibration(self, state: Any) -> Calibration | None:
        """Vouch that the scores are probabilities. If not, `review` cross-validates the model."""
        return None


class ColumnKind(Part):
    """Turns cells into vectors, whose numbers keep their proportions when they are scaled.

    It is named in a model's `columns`. The cells come as a pandas series, without missing ones, and
    a cell's index is that of a row which has it.
    """

    kind: ClassVar[str] = "column"

    def fit(self, cells: Any, targets: Floats, groups: Ints | None) -> Any:
        """Return what `transform` needs: arrays, numbers, strings or records, if it is to be saved.

        `targets` has a row for each cell, with NaN where there is no label. No label may shape the
        numbers of its own row or group, or the confidence would be too high.
        """
        return None

    @abstractmethod
    def transform(self, cells: Any, state: Any) -> Floats:
        """Return a row of numbers for each cell, or of NaN for one that cannot be read."""

    def sections(self, state: Any, width: int) -> dict[str, int]:
        """Name the runs of numbers that are each scaled as one vector, with their lengths."""
        return {"number": width}

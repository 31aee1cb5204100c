"""Points that each carry a metric."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self

import numpy as np

from metricprop._runtime.arrays import Floats, Ints, Sparse, blocks
from metricprop.interfaces._backend import Backend
from metricprop.interfaces._records import Projection

Direction = Literal["query", "reference", "symmetric"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Queries:
    """Points to label or to find neighbours for.

    Attributes:
        points: Their coordinates.
        features: The same rows before the basis, which a fit and `predict` always give.
        field: Returns the field of their own metrics. Call it only if they are needed.
        backend: Where to search and to measure distances.
    """

    points: Floats
    features: Floats | None = None
    field: Callable[[], "MetricField"]
    backend: Backend

    def take(self, rows: Ints) -> "Queries":
        """Return some of the queries."""
        features = None if self.features is None else self.features[rows]
        return replace(
            self, points=self.points[rows], features=features, field=lambda: self.field().take(rows)
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class MetricField(ABC):
    """Points, each with a positive semidefinite matrix.

    A subclass is a frozen dataclass of arrays, numbers and strings. Registered under the kind
    `field`, it can be saved in a model file.
    """

    kind: ClassVar[str] = "field"
    points: Floats

    @abstractmethod
    def matrices(self) -> Floats:
        """Return every point's matrix; `take` a few points first if there are many."""

    @abstractmethod
    def distances(self, others: Floats) -> Floats:
        """Return the squared distance from every point, by its own metric, to all `others`."""

    @abstractmethod
    def take(self, rows: Ints) -> Self:
        """Return the field of some of the points."""

    @abstractmethod
    def extend(
        self, points: Floats, backend: Backend, *, affinity: Sparse | None = None
    ) -> "MetricField":
        """Return the field of new points, whose `affinity` to these the user may have given."""

    def as_queries(self, backend: Backend, features: Floats | None = None) -> Queries:
        """Return these points, with their metrics, as queries."""
        return Queries(points=self.points, features=features, field=lambda: self, backend=backend)

    def diagonals(self, projection: Projection) -> Floats:
        """Return the diagonal of every point's matrix, carried back to the features."""
        basis = projection.matrix
        basis = basis if isinstance(basis, np.ndarray) else basis.toarray()
        parts = map(self.take, blocks(len(self.points), max(basis.shape) * basis.shape[1]))
        return np.concatenate([((basis @ part.matrices()) * basis).sum(axis=2) for part in parts])

    def mean_root(self) -> Floats | Sparse:
        """Return the symmetric root of the mean of the points' matrices."""
        count, width = self.points.shape
        sums = [self.take(rows).matrices().sum(axis=0) for rows in blocks(count, width**2)]
        values, vectors = np.linalg.eigh(np.sum(sums, axis=0) / count)
        return vectors * np.sqrt(np.maximum(values, 0.0)) @ vectors.T

    def embed(self, centre: Floats) -> Floats:
        """Return each point's offset from a centre, times the symmetric root of its own matrix.

        Their Euclidean distances are a true metric, which for points with one matrix is that one's.
        """
        found = np.empty(self.points.shape)
        for rows in blocks(len(found), self.points.shape[1] ** 2):
            values, vectors = np.linalg.eigh(self.take(rows).matrices())
            along = np.einsum("if,ifg->ig", self.points[rows] - centre, vectors)
            found[rows] = np.einsum("ifg,ig->if", vectors, along * np.sqrt(np.maximum(values, 0.0)))
        return found

    def pairwise(self, queries: Queries, direction: Direction) -> Floats:
        """Return squared distances, queries by points, under the metric that `direction` names."""
        if direction == "query":
            return queries.field().distances(self.points)
        if direction == "reference":
            return self.distances(queries.points).T
        return (self.pairwise(queries, "query") + self.pairwise(queries, "reference")) / 2

    def nearest(
        self, queries: Queries, k: int, direction: Direction, *, exclude: Ints | None = None
    ) -> tuple[Ints, Floats]:
        """Return each query's `k` nearest points and their squared distances.

        Equal distances go by position. Each query skips the point that `exclude` gives for it,
        if that is not -1.
        """
        found = np.empty((len(queries.points), k), np.intp)
        nearest = np.empty(found.shape)
        for rows in blocks(len(found), len(self.points)):
            distances = self.pairwise(queries.take(rows), direction)
            if exclude is not None:
                skipping = np.flatnonzero(exclude[rows] >= 0)
                distances[skipping, exclude[rows][skipping]] = np.inf
            limit = np.partition(distances, k - 1, axis=1)[:, k - 1 : k]
            row, point = np.nonzero(distances <= limit)
            order = np.lexsort((distances[row, point], row))
            found[rows] = point[order][np.searchsorted(row, rows - rows[0])[:, None] + np.arange(k)]
            nearest[rows] = np.take_along_axis(distances, found[rows], axis=1)
        return found, nearest

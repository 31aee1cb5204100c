"""A weight for every coordinate of every point."""

from dataclasses import dataclass, replace
from typing import Self, final

import numpy as np
from scipy import sparse

from metricprop._methods.geometry.extension import borrowed, of_rows
from metricprop._runtime.arrays import Floats, Ints, Sparse
from metricprop._runtime.blocks import spans
from metricprop.interfaces import (
    Backend,
    Direction,
    Extension,
    MetricField,
    Projection,
    Queries,
    weighted_distances,
)


@final
@dataclass(frozen=True, kw_only=True, eq=False)
class DiagonalField(MetricField):
    """Point i is at squared distance `sum(weights[i] * (points[i] - x) ** 2)` from x.

    Attributes:
        weights: Points by coordinates, non-negative.
        extension: The rule for new points.

    Examples:
        >>> field = mp.fields.DiagonalField(points=np.zeros((1, 2)), weights=np.array([[1.0, 4.0]]))
        >>> field.distances(np.eye(2))
        array([[1., 4.]])
    """

    weights: Floats
    extension: Extension = Extension()  # noqa: RUF009 (it is frozen)

    def matrices(self) -> Floats:
        return self.weights[:, :, None] * np.eye(self.weights.shape[1])

    def diagonals(self, projection: Projection) -> Floats:
        return np.asarray(self.weights @ (projection.matrix**2).T)

    def mean_root(self) -> Sparse:
        return sparse.diags_array(np.sqrt(self.weights.mean(axis=0)))

    def embed(self, centre: Floats) -> Floats:
        found = self.points - centre
        for rows in spans(*found.shape):
            found[rows] *= np.sqrt(self.weights[rows])
        return found

    def distances(self, others: Floats) -> Floats:
        return weighted_distances(self.points, self.weights, others)

    def pairwise(self, queries: Queries, direction: Direction) -> Floats:
        if direction == "reference":
            return queries.backend.weighted_distances(self.points, self.weights, queries.points).T
        if direction == "query":
            return queries.field().pairwise(self.as_queries(queries.backend), "reference").T
        return super().pairwise(queries, direction)

    def take(self, rows: Ints) -> Self:
        extension = of_rows(self.extension, rows)
        return replace(
            self, points=self.points[rows], weights=self.weights[rows], extension=extension
        )

    def nearest(
        self, queries: Queries, k: int, direction: Direction, *, exclude: Ints | None = None
    ) -> tuple[Ints, Floats]:
        theirs = None
        if direction != "reference":
            field = queries.field()
            if not isinstance(field, DiagonalField):
                return super().nearest(queries, k, direction, exclude=exclude)
            theirs = field.weights
        ours = None if direction == "query" else self.weights
        index = queries.backend.index(self.points, weights=ours)
        found, distances = index.nearest(queries.points, k, weights=theirs, exclude=exclude)
        return found, distances / 2 if direction == "symmetric" else distances

    def extend(self, points: Floats, backend: Backend, *, affinity: Sparse | None = None) -> Self:
        weights, start = np.empty(points.shape), 0
        for shares in borrowed(self.extension, self.points, points, backend, affinity):
            weights[start : start + shares.shape[0]] = shares @ self.weights
            start += shares.shape[0]
        return replace(self, points=points, weights=weights, extension=Extension())

"""The fields of diagonal matrices, of whole ones, and of their sums."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self, final

import numpy as np
from scipy import sparse

from metricprop._methods.geometry.extension import borrowed
from metricprop._methods.geometry.ties import kept_index
from metricprop._runtime.arrays import Floats, Ints, Sparse, blocks, spans
from metricprop._runtime.limits import check_memory
from metricprop.interfaces import (
    Backend,
    Direction,
    Extension,
    MetricField,
    Projection,
    Queries,
    weighted_distances,
)


@dataclass(frozen=True, kw_only=True, eq=False)
class _Borrowing(MetricField):
    """A field whose matrices are linear in some arrays by point, which new points average."""

    extension: Extension = Extension()  # noqa: RUF009 (it is frozen)
    _by_point: ClassVar[tuple[str, ...]]

    def take(self, rows: Ints) -> Self:
        taken = {name: getattr(self, name)[rows] for name in ("points", *self._by_point)}
        scales = None if self.extension.scales is None else self.extension.scales[rows]
        return replace(self, extension=replace(self.extension, scales=scales), **taken)

    def extend(self, points: Floats, backend: Backend, *, affinity: Sparse | None = None) -> Self:
        shares = sparse.vstack([*borrowed(self, points, backend, affinity)], format="csr")
        means = {name: shares @ getattr(self, name) for name in self._by_point}
        return replace(self, points=points, extension=Extension(), **means)


@final
@dataclass(frozen=True, kw_only=True, eq=False)
class DiagonalField(_Borrowing):
    """Point i is at squared distance `sum(weights[i] * (points[i] - x) ** 2)` from x.

    Attributes:
        weights: Points by coordinates, non-negative.
        extension: The rule for new points.
    """

    weights: Floats

    _by_point = ("weights",)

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
        index = kept_index(self, self.points, queries.backend, ours)
        found, distances = index.nearest(queries.points, k, weights=theirs, exclude=exclude)
        return found, distances / 2 if direction == "symmetric" else distances

    def extend(self, points: Floats, backend: Backend, *, affinity: Sparse | None = None) -> Self:
        weights, start = np.empty(points.shape), 0
        for shares in borrowed(self, points, backend, affinity):
            weights[start : start + shares.shape[0]] = shares @ self.weights
            start += shares.shape[0]
        return replace(self, points=points, weights=weights, extension=Extension())


@final
@dataclass(frozen=True, kw_only=True, eq=False)
class MatrixField(_Borrowing):
    """Point i has the matrix `sum_k mixing[i, k] * bases[k]`.

    Attributes:
        bases: Positive semidefinite matrices.
        mixing: Points by bases: sparse, and not negative.
        extension: The rule for new points.
    """

    bases: Floats
    mixing: Sparse

    _by_point = ("mixing",)

    def matrices(self) -> Floats:
        flat = self.mixing @ self.bases.reshape(len(self.bases), -1)
        return np.asarray(flat.reshape(-1, *self.bases.shape[1:]))

    def distances(self, others: Floats) -> Floats:
        return np.maximum(self._coefficients @ self._lift(others).T, 0.0)

    def pairwise(self, queries: Queries, direction: Direction) -> Floats:
        theirs = queries.field() if direction == "query" else None
        if isinstance(theirs, MatrixField) and theirs.bases is self.bases:
            return np.maximum(theirs._coefficients @ self._lifted.T, 0.0)  # noqa: SLF001
        return super().pairwise(queries, direction)

    # A squared distance `x'Mx - 2 o'Mx + o'Mo` is linear in a lifting of the other point o, so all
    # of them are one product. The last term goes by basis or by entry, whichever are fewer.

    @property
    def _by_basis(self) -> bool:
        return bool(len(self.bases) < self.bases[0].size)

    @cached_property
    def _coefficients(self) -> Floats:
        parts = []
        for own in map(self.take, blocks(len(self.points), self.bases[0].size)):
            matrices, points = own.matrices(), own.points
            images = np.einsum("ifg,ig->if", matrices, points)
            last = own.mixing.toarray() if self._by_basis else matrices.reshape(len(points), -1)
            parts.append(np.column_stack([(images * points).sum(axis=1), -2 * images, last]))
        return np.vstack(parts)

    @cached_property
    def _lifted(self) -> Floats:
        return self._lift(self.points)

    def _lift(self, others: Floats) -> Floats:
        if self._by_basis:
            last = np.transpose([(others @ basis * others).sum(axis=1) for basis in self.bases])
        else:
            last = (others[:, :, None] * others[:, None]).reshape(len(others), -1)
        return np.column_stack([np.ones(len(others)), others, last])


@final
@dataclass(frozen=True, kw_only=True, eq=False)
class LowRankField(_Borrowing):
    """Point i has the matrix `diag(weights[i]) + V (sum_k mixing[i, k] * bases[k]) V'`.

    Attributes:
        directions: V, coordinates by a few directions that all points share.
        n_candidates: If not None, a search among over 50 times as many points measures only so
            many more than it wants: those that are nearest by the plain distance.
        extension: The rule for new points.
    """

    weights: Floats
    directions: Floats
    bases: Floats
    mixing: Sparse
    n_candidates: int | None = None

    _by_point = ("weights", "mixing")

    @cached_property
    def summands(self) -> tuple[DiagonalField, MatrixField]:
        """The field of the weights, and that of the bases on the directions."""
        along = MatrixField(points=self._along(self.points), bases=self.bases, mixing=self.mixing)
        return DiagonalField(points=self.points, weights=self.weights), along

    def matrices(self) -> Floats:
        diagonal, along = (field.matrices() for field in self.summands)
        return np.asarray(diagonal + self.directions @ along @ self.directions.T)

    def diagonals(self, projection: Projection) -> Floats:
        along = replace(projection, matrix=projection.matrix @ self.directions)
        return self.summands[0].diagonals(projection) + self.summands[1].diagonals(along)

    def embed(self, centre: Floats) -> Floats:
        diagonal, along = self.summands
        return np.hstack([diagonal.embed(centre), along.embed(self._along(centre))])

    def distances(self, others: Floats) -> Floats:
        return self.summands[0].distances(others) + self.summands[1].distances(self._along(others))

    def pairwise(self, queries: Queries, direction: Direction) -> Floats:
        theirs = queries.field() if direction == "query" else None
        if not (isinstance(theirs, LowRankField) and theirs.bases is self.bases):
            return super().pairwise(queries, direction)
        both = zip(self.summands, theirs.summands, strict=True)
        return np.add(*(a.pairwise(b.as_queries(queries.backend), direction) for a, b in both))

    def nearest(
        self, queries: Queries, k: int, direction: Direction, *, exclude: Ints | None = None
    ) -> tuple[Ints, Floats]:
        count = k + (self.n_candidates or len(self.points))
        theirs = queries.field() if 50 * count < len(self.points) else None
        if not isinstance(theirs, LowRankField):
            return super().nearest(queries, k, direction, exclude=exclude)
        index = kept_index(self, self.points, queries.backend)
        found = np.sort(index.nearest(queries.points, count, exclude=exclude)[0], axis=1)
        squares, width = np.zeros(found.shape), self.points.shape[1] + self.bases[0].size
        for rows in blocks(len(found), count * width // (1 if direction != "query" else 8)):
            gaps = self.points[found[rows]] - queries.points[rows, None]
            if direction != "reference":
                squares[rows] += theirs.take(rows)._forms(gaps)  # noqa: SLF001
            if direction != "query":
                ours = self.take(found[rows].ravel())._forms(gaps.reshape(-1, 1, gaps.shape[2]))  # noqa: SLF001
                squares[rows] += ours.reshape(-1, count)
        order = np.argsort(squares, axis=1, kind="stable")[:, :k]
        squares /= 2 if direction == "symmetric" else 1
        return np.take_along_axis(found, order, 1), np.take_along_axis(squares, order, 1)

    def _forms(self, gaps: Floats) -> Floats:
        """Return the squared lengths of some gaps for each point, under its matrix."""
        along = self._along(gaps)
        squares = np.vecdot(along @ self.summands[1].matrices(), along).clip(0)
        return np.asarray(squares + np.vecdot(gaps * self.weights[:, None], gaps))

    def _along(self, points: Floats) -> Floats:
        return np.asarray(points @ self.directions)


def joined(first: MetricField, second: MetricField) -> MetricField:
    """Return a field of both, which is not meant to be extended."""
    points = np.vstack([first.points, second.points])
    if isinstance(first, DiagonalField) and isinstance(second, DiagonalField):
        return DiagonalField(points=points, weights=np.vstack([first.weights, second.weights]))
    if isinstance(first, LowRankField) and isinstance(second, LowRankField):
        weights = np.vstack([first.weights, second.weights])
        mixing = sparse.vstack([first.mixing, second.mixing], format="csr")  # of the same bases
        return replace(first, points=points, weights=weights, mixing=mixing, extension=Extension())
    one, other = _as_matrices(first), _as_matrices(second)
    if np.array_equal(one.bases, other.bases):
        mixing, bases = sparse.vstack([one.mixing, other.mixing], format="csr"), one.bases
    else:
        mixing = sparse.block_diag([one.mixing, other.mixing], format="csr")
        bases = np.concatenate([one.bases, other.bases])
    return MatrixField(points=points, bases=bases, mixing=mixing)


def _as_matrices(field: MetricField) -> MatrixField:
    if isinstance(field, MatrixField):
        return field
    count, width = field.points.shape
    check_memory("A matrix for each row", 2 * count * width**2, "Fit again with the new rows.")
    mixing = sparse.eye_array(count, format="csr")
    return MatrixField(points=field.points, bases=field.matrices(), mixing=mixing)

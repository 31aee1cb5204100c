"""Whole matrices, of which each point has its own or a mixture."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, final

import numpy as np
from scipy import sparse

from metricprop._methods.geometry.extension import borrowed, of_rows
from metricprop._runtime.blocks import blocks
from metricprop.interfaces import (
    Backend,
    Direction,
    Extension,
    Floats,
    Ints,
    MetricField,
    Queries,
    Sparse,
)


@final
@dataclass(frozen=True, kw_only=True, eq=False)
class MatrixField(MetricField):
    """Point i has the matrix `sum_k mixing[i, k] * bases[k]`.

    Attributes:
        bases: Positive semidefinite matrices.
        mixing: Points by bases: sparse, and not negative.
        extension: The rule for new points.

    Examples:
        >>> X, y = [[0, 1], [1, 0], [8, 9], [9, 8]], [0, 0, 1, 1]
        >>> field = mp.recipe("plml", shape__n_anchors=2).fit(X, y).field_
        >>> field.bases.shape, field.mixing.shape
        ((2, 2, 2), (4, 2))
    """

    bases: Floats
    mixing: Sparse
    extension: Extension = Extension()  # noqa: RUF009 (it is frozen)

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

    def take(self, rows: Ints) -> Self:
        extension = of_rows(self.extension, rows)
        return replace(
            self, points=self.points[rows], mixing=self.mixing[rows], extension=extension
        )

    def extend(self, points: Floats, backend: Backend, *, affinity: Sparse | None = None) -> Self:
        shares = borrowed(self.extension, self.points, points, backend, affinity)
        mixing = sparse.vstack([block @ self.mixing for block in shares], format="csr")
        return replace(self, points=points, mixing=mixing, extension=Extension())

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

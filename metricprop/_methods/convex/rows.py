"""Constraints, held as positions of rows."""

from dataclasses import dataclass, replace
from typing import Any, Self, final

import numpy as np
from scipy import sparse

from metricprop._runtime.arrays import Floats, Ints, Sparse
from metricprop._runtime.errors import InputError


@final
@dataclass(frozen=True, kw_only=True, eq=False)
class Rows:
    """Constraints with the values `z = offset + D(near) - D(far)`.

    D(i, j) is the squared distance from row i to row j under i's own weights, so i is an
    *owner* of the constraint. (i, i) stands for no distance at all.

    Attributes:
        near: The (i, j) that each constraint wants close.
        far: The (i, j) that each constraint wants distant.
        offset: One number for each constraint.
        weight: How many times each constraint counts; one number stands for all.
    """

    near: Ints
    far: Ints
    offset: Floats
    weight: Any = 1.0

    def __post_init__(self) -> None:
        for name, kind in (("near", np.intp), ("far", np.intp), ("offset", np.float64)):
            object.__setattr__(self, name, np.require(getattr(self, name), kind, ["C", "W"]))
        if not self.near.shape == self.far.shape == (*self.offset.shape, 2):
            raise InputError("Rows need one (i, j) in near, one in far and one offset each.")
        weight = np.asarray(self.weight, np.float64)
        usable = weight.shape in ((), self.offset.shape) and np.isfinite(weight).all()
        if not usable or (weight < 0).any():
            raise InputError("Each constraint needs a finite weight of at least 0.")
        object.__setattr__(self, "weight", np.full(len(self), weight))

    def __len__(self) -> int:
        return len(self.offset)

    @classmethod
    def pairs(
        cls, owners: Ints, others: Ints, *, alike: bool, margin: float | Floats = 0.0,
        threshold: float | Floats = 1.0, weight: float | Floats = 1.0,
    ) -> Self:  # fmt: skip
        """Ask each owner to hold the other within the threshold, or beyond it, by the margin.

        Each of the last three is one number, or one for each pair.
        """
        pair, nothing = np.column_stack([owners, others]), np.column_stack([owners, owners])
        near, far, sign = (pair, nothing, -1) if alike else (nothing, pair, 1)
        offset = np.full(len(pair), margin + sign * threshold)
        return cls(near=near, far=far, offset=offset, weight=weight)

    @classmethod
    def triplets(
        cls, triplets: Ints, *, consistent: bool = False, weight: float | Floats = 1.0
    ) -> Self:
        """Ask each (anchor, near, far) to hold near closer than far, by 1.

        Both distances are the anchor's or, if `consistent`, near's and far's own.
        """
        near, far = ([1, 0], [2, 0]) if consistent else ([0, 1], [0, 2])
        offset = np.ones(len(triplets))
        return cls(near=triplets[:, near], far=triplets[:, far], offset=offset, weight=weight)

    @classmethod
    def join(cls, *groups: "Rows") -> Self:
        """Return the constraints of all the groups, in order; with no groups, none."""
        none = np.empty((0, 2), np.intp)
        return cls(
            near=np.concatenate([none, *(rows.near for rows in groups)]),
            far=np.concatenate([none, *(rows.far for rows in groups)]),
            offset=np.concatenate([np.empty(0), *(rows.offset for rows in groups)]),
            weight=np.concatenate([np.empty(0), *(rows.weight for rows in groups)]),
        )

    def take(self, rows: Ints) -> "Rows":
        """Return some of the constraints."""
        near, far = self.near.take(rows, axis=0), self.far.take(rows, axis=0)
        return Rows(near=near, far=far, offset=self.offset[rows], weight=self.weight[rows])

    def values(self, X: Floats, weights: Floats) -> Floats:
        """Return every constraint's z."""
        from metricprop._methods.convex.kernels import add_distances

        values = self.offset.copy()
        if len(values):  # or a fit without constraints would wait for the compiler
            add_distances(_plain(X), _plain(weights), self.near, self.far, values)
        return values

    def force(self, X: Floats, duals: Floats) -> Floats:
        """Return the gradient of `sum(duals * z)` in the weights."""
        from metricprop._methods.convex.kernels import add_gradient

        force = np.zeros(X.shape)
        if len(duals):
            add_gradient(_plain(X), self.near, self.far, _plain(duals), force)
        return force

    def matrix(self, X: Floats) -> Sparse:
        """Return the sparse A for which `z = A @ weights.ravel() + offset`."""
        width = X.shape[1]

        def distances(pairs: Ints) -> Sparse:
            squares = (X[pairs[:, 0]] - X[pairs[:, 1]]) ** 2
            columns = pairs[:, :1] * width + np.arange(width)
            starts = width * np.arange(len(pairs) + 1)
            return sparse.csr_array((squares.ravel(), columns.ravel(), starts), (len(self), X.size))

        return distances(self.near) - distances(self.far)


def weighed(rows: Rows, sample_weight: Floats | None) -> Rows:
    """Multiply each weight by the geometric mean of the weights of the rows that it measures."""
    if sample_weight is None:
        return rows
    logs, sides = np.log(sample_weight), (rows.near, rows.far)
    measured = np.array([side[:, 0] != side[:, 1] for side in sides])
    measured |= ~measured.any(axis=0)
    means = np.average([logs[side].mean(axis=1) for side in sides], axis=0, weights=measured)
    return replace(rows, weight=rows.weight * np.exp(means))


def _plain(array: Floats) -> Floats:
    return np.require(array, np.float64, ["C", "W"])

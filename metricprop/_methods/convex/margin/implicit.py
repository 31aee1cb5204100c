"""The constraints that hold labelled rows of different classes apart. They are never listed.

A penalty with a flat part finds the few that cost something by a search. Under one that is nowhere
flat, each takes its own slope as its dual, which leaves it no gap, and one dense pass keeps only
the sums by owner.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from metricprop._methods.convex.rows import Rows
from metricprop._methods.geometry.ties import equal_rows
from metricprop._plugins.registry import create
from metricprop._runtime.arrays import Floats, Ints, Mask, blocks
from metricprop._runtime.threads import parallel_map
from metricprop.interfaces import Backend, Data, Index, Penalty

_SAMPLE = 32  # for each owner: enough to show how the sum curves
_IN_CACHE = 1 << 17  # 1 MB of values


class ImplicitConstraints:
    """`z = separations[i] - D(i, j)` for each owner i and each of the `others` j of another class.

    That constraint has the number `first + i * len(data.X) + j` and the weight
    `roots[i] * masses[j]`. If `merged`, equal rows of one class are held away as one point.

    Attributes:
        stand_ins: For each row, the one that is held away in its place.
        roots: The roots of the rows' weights.
        masses: For each row, the sum of the roots of those that it stands in for.
    """

    def __init__(
        self, data: Data, separation: float | Floats | None, first: int, *, merged: bool
    ) -> None:
        self._data, self.first, count = data, first, len(data.X)
        self.owners = owners = data.labeled[: 0 if separation is None else None]
        self.separations = np.full(count, 0.0 if separation is None else separation)
        self.roots = np.ones(count) if data.sample_weight is None else np.sqrt(data.sample_weight)
        self.stand_ins = np.arange(count)
        if merged:
            point = equal_rows(data.X[owners], data.y[owners])
            self.stand_ins[owners] = owners[np.unique(point, return_index=True)[1][point]]
        self.masses = np.bincount(self.stand_ins[owners], self.roots[owners], count).astype(float)
        self.others = np.flatnonzero(self.masses)

    def __len__(self) -> int:
        ours, theirs = (np.bincount(self._data.y[rows]) for rows in (self.owners, self.others))
        return int(ours @ (theirs.sum() - theirs))

    def total_weight(self) -> float:
        """Return the sum of all their weights."""
        ours, theirs = (np.bincount(self._data.y + 1, f)[1:] for f in (self.roots, self.masses))
        return float(ours @ (theirs.sum() - theirs))

    def number(self, owners: Ints, others: Ints) -> Ints:
        """Return the numbers of the constraints between these rows."""
        return self.first + owners.astype(np.intp) * len(self._data.X) + others

    def ends(self, numbers: Ints) -> tuple[Ints, Ints]:
        """Undo `number`."""
        return np.divmod(numbers - self.first, len(self._data.X))

    def numbers(self, owners: Ints) -> Ints:
        """List the numbers of some owners' constraints."""
        i, j = np.nonzero(self._data.y[owners, None] != self._data.y[self.others])
        return self.number(owners[i], self.others[j])

    def has(self, numbers: Ints) -> Mask:
        """Say which numbers, from `first` on, name a constraint."""
        y, (owners, others) = self._data.y, self.ends(numbers)
        own = y.take(owners, mode="clip")
        owned: Mask = (owners < len(y)) & (own >= 0) & (own != y[others])
        return owned & (self.masses[others] > 0)

    def take(self, numbers: Ints) -> Rows:
        """Write some of them out."""
        i, j = self.ends(numbers)
        weight = self.roots[i] * self.masses[j]
        return Rows.pairs(i, j, alike=False, threshold=self.separations[i], weight=weight)

    def worst(
        self, owners: Ints, weights: Floats, margins: Floats, k: int, above: float
    ) -> tuple[Ints, Floats]:
        """Do as `MarginProblem.worst_implicit` says."""
        tops = self.separations[owners] + margins[owners]
        found, distances = self._index.nearest(
            self._data.X[owners], k, weights=weights[owners], exclude=self._data.y[owners],
            radius=tops - above,
        )  # fmt: skip
        numbers = self.number(owners[:, None], self.others[found])
        return np.where(found < 0, -1, numbers), tops[:, None] - distances

    def scan(
        self, weights: Floats, margins: Floats, above: float
    ) -> Iterator[tuple[Floats, Floats]]:
        """Yield, in batches, the z and the weight of every one whose z is above a value."""
        if not len(owners := self.owners):
            return
        tops = self.separations[owners] + margins[owners]
        roots, masses = self.roots[owners], self.masses[self.others]
        for i, j, distances in self._exact_index.within(
            self._data.X[owners], tops - above,
            weights=np.maximum(weights[owners], 0.0), exclude=self._data.y[owners],
        ):  # fmt: skip
            yield tops[i] - distances, roots[i] * masses[j]

    @cached_property
    def _index(self) -> Index:
        """The index for the solver's scans: the model's back end, unless it is approximate."""
        said = self._data.backend.capabilities.gives or ()
        if "exact search" in said or "approximate search" in said:
            return self._exact_index
        return self._index_on(self._data.backend)

    @cached_property
    def _exact_index(self) -> Index:
        """The index for the objective and the certificate, which need an exact search."""
        backend = self._data.backend
        if "exact search" not in (backend.capabilities.gives or ()):
            backend = create("backend", "cpu")
            backend.n_jobs = self._data.backend.n_jobs
        return self._index_on(backend)

    def _index_on(self, backend: Backend) -> Index:
        return backend.index(self._data.X[self.others], groups=self._data.y[self.others])


class DenseSums(NamedTuple):
    """The implicit constraints' weighted sums, without lam, and a sample of them.

    Attributes:
        value: That of the penalties.
        force: Its gradient in the weights.
        slopes: Its gradient in each row's margin.
        numbers: The sample, which is drawn roughly in proportion to their curvature.
        chances: The chance that each had of being drawn.
    """

    value: float
    force: Floats
    slopes: Floats
    numbers: Ints
    chances: Floats


def dense_sums(
    implicit: ImplicitConstraints, data: Data, penalty: Penalty, weights: Floats, margins: Floats
) -> DenseSums:
    """Make the pass."""
    from metricprop._methods.convex.kernels import add_all_gradients, all_distances

    X, force, slopes = data.X, np.zeros(data.X.shape), np.zeros(len(data.X))
    found = [(0.0, np.empty(0, np.intp), np.empty(0))]
    for label in np.unique(data.y[implicit.owners]):
        owners = implicit.owners[data.y[implicit.owners] == label]
        others = implicit.others[data.y[implicit.others] != label]
        theirs = np.ascontiguousarray(X[others].T)

        def add(
            rows: Ints, others: Ints = others, theirs: Floats = theirs
        ) -> tuple[float, Ints, Floats]:
            z, pushes = np.zeros((len(rows), len(others))), np.zeros(X[rows].shape)
            all_distances(X[rows], weights[rows], theirs, z)
            z = np.subtract((implicit.separations + margins)[rows, None], z, out=z)
            counts = np.outer(implicit.roots[rows], implicit.masses[others])
            duals = counts * penalty.derivative(z.ravel()).reshape(z.shape)
            add_all_gradients(X[rows], theirs, duals, pushes)
            force[rows], slopes[rows] = -pushes, duals.sum(axis=1)
            # A far row has a small slope, but a long gradient, which the curvature squares.
            i, j, chances = _sample(duals * np.square(1 + np.abs(z)))
            value = float((counts.ravel() * penalty.value(z.ravel())).sum())
            return value, implicit.number(rows[i], others[j]), chances

        parts = [owners[part] for part in blocks(len(owners), len(others), _IN_CACHE)]
        found += parallel_map(add, parts if len(others) else [], data.backend.n_jobs)
    values, numbers, chances = zip(*found, strict=True)
    return DenseSums(sum(values), force, slopes, np.concatenate(numbers), np.concatenate(chances))


def _sample(sizes: Floats) -> tuple[Ints, Ints, Floats]:
    """Draw from each row at even steps along its running sum (Madow, 1949)."""
    sizes *= _SAMPLE / np.maximum(sizes.sum(axis=1, keepdims=True), 1e-200)
    running = np.cumsum(sizes)
    drawn = np.unique(np.searchsorted(running, np.arange(0.5, running[-1])))
    i, j = np.divmod(drawn, sizes.shape[1])
    return i, j, np.minimum(sizes[i, j], 1.0)

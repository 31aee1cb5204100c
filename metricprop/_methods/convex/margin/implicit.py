"""The constraints that hold labelled rows of different classes apart. They are never listed."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from metricprop._methods.convex.rows import Rows
from metricprop._methods.geometry.ties import equal_rows
from metricprop._plugins.registry import create
from metricprop.interfaces import Backend, Data, Floats, Index, Ints, Mask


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

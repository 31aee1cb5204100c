"""Kernel ridge regression, at any number of labels.

It is the posterior mean of a Gaussian process, and `t_i - a_i / inverse_ii` is its exact prediction
for anchor i without that anchor (Rasmussen and Williams, 2006, Eq. 5.12). Equal anchors are merged
into one with their mean target and less noise, which changes nothing. Many anchors are cut into
overlapping cells with a regression each, and a point is answered by the cell of an anchor near it.
That loses little, because with these kernels near anchors screen off far ones.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, sparse

from metricprop._methods.geometry.ties import equal_rows
from metricprop._methods.pilot.cells import cover, homes
from metricprop._methods.pilot.kernels import Kernel
from metricprop._runtime.blocks import batches, blocks
from metricprop._runtime.progress import update
from metricprop._runtime.threads import parallel_map
from metricprop.interfaces import Backend, Floats, Ints, Record

_IN_CACHE = 1 << 19  # 4 MB of kernel, which is made, exponentiated and multiplied in one go
_APART = 1.5  # what a difference of rates counts between rows, against one of their coordinates


@dataclass(frozen=True, kw_only=True, eq=False)
class Regression(Record):
    """A fitted regression, as cells that each have a kernel, anchors and coefficients.

    Attributes:
        anchors: The labelled rows' features.
        members: Cells by their anchors' positions.
        coefficients: Cells by anchors by outputs.
        sites: Coordinates, equally many for each cell, of which the nearest leads a point to it.
        stretches: Each cell's factors on the kernel's rates, if the rows came with their own.
    """

    kernel: Kernel
    anchors: Floats
    members: Ints
    coefficients: Floats
    sites: Floats
    stretches: Floats | None = None

    @classmethod
    def whole(cls, kernel: Kernel, anchors: Floats, coefficients: Floats) -> Self:
        """Return a regression of one cell."""
        return cls(
            kernel=kernel, anchors=anchors, members=np.arange(len(anchors))[None],
            coefficients=coefficients[None], sites=anchors[:0],
        )  # fmt: skip

    def predict(self, features: Floats, backend: Backend, factors: Floats | None = None) -> Floats:
        """Return the values at some rows, which have factors if the anchors had."""
        values = np.empty((len(features), self.coefficients.shape[2]))
        for rows in batches(*features.shape):
            values[rows] = self._values(
                features[rows], None if factors is None else factors[rows], backend
            )
        return values

    def _values(self, features: Floats, factors: Floats | None, backend: Backend) -> Floats:
        n_cells, size, n_outputs = self.coefficients.shape
        points = (
            _places(self.kernel, features - self.anchors[0], factors) if n_cells > 1 else features
        )
        home = homes(points, self.sites, n_cells, backend)
        values = np.empty((len(points), n_outputs))
        insides = [np.flatnonzero(home == cell) for cell in np.unique(home)]

        def fill(rows: Ints) -> None:
            cell = home[rows[0]]
            pair = features[rows], self.anchors[self.members[cell]]
            kernel = (
                self.kernel
                if self.stretches is None
                else self.kernel.stretched(self.stretches[cell])
            )
            values[rows] = kernel.matrix(*pair, backend) @ self.coefficients[cell]

        numbers = max(_IN_CACHE, size * features.shape[1])  # each block prepares the anchors again
        tasks = [rows[part] for rows in insides for part in blocks(len(rows), size, numbers)]
        parallel_map(fill, tasks, backend.n_jobs)
        return values


def regress(
    kernel: Kernel, anchors: Floats, targets: Floats, noises: Floats, backend: Backend,
    groups: Ints | None = None, factors: Floats | None = None,
    others: tuple[Floats, Floats] | None = None,
) -> tuple[Regression, Floats]:  # fmt: skip
    """Fit centred targets, each with its noise, and predict each anchor's from other groups'.

    With each anchor's own `factors` on the rates, the cells are small. Each takes the mean factors
    of those it answers for: its core, and some `others`, which are features and their factors.
    """
    points = _places(kernel, anchors - anchors[0], factors)  # an offset would cost digits
    groups = None if groups is None or groups.max() + 1 == len(groups) else groups
    _, first, point = np.unique(equal_rows(points, groups), return_index=True, return_inverse=True)
    merged = 1 / np.bincount(point, 1 / noises)
    shares = merged[point] / noises
    means = sparse.csr_array((shares, (point, np.arange(len(point))))) @ targets
    cores, members, sites = cover(points := points[first], backend, local=factors is not None)
    stretches = None
    if factors is not None and others is not None:
        places = _places(kernel, others[0] - anchors[0], others[1])
        home = homes(places, sites, len(cores), backend)
        crowds = (np.r_[factors[first[core]], others[1][home == c]] for c, core in enumerate(cores))
        stretches = np.array([crowd.mean(axis=0) for crowd in crowds])
    coefficients, misses = np.empty((*members.shape, means.shape[1])), np.empty(means.shape)
    room = np.empty(len(points))  # 1 less each point's leverage

    def solve(cell: int) -> None:
        if len(members) > 1:
            update(f"a regression, cell {cell + 1:,} of {len(members):,}")
        own, core = members[cell], cores[cell]
        rows, start = anchors[first[own]], len(own) - len(core)
        system = (kernel if stretches is None else kernel.stretched(stretches[cell])).matrix(
            rows, rows, backend
        )
        system[np.diag_indices(len(own))] += merged[own]
        root = _cholesky(system, len(members) > 1)
        coefficients[cell] = linalg.cho_solve((root, True), means[own], check_finite=False)
        if groups is not None:
            misses[core] = _without_groups(root, coefficients[cell], groups[first[own]])[start:]
            return
        # The core is last, so its block of the inverse needs only that corner of the factor.
        corner, _ = linalg.lapack.dtrtri(root[start:, start:], lower=True, overwrite_c=True)
        room[core] = merged[core] * np.einsum("ij,ij->j", corner, corner)
        misses[core] = merged[core, None] * coefficients[cell, start:]

    parallel_map(solve, range(len(members)), backend.n_jobs)
    # A row that is left out takes only its share of the point's leverage with it.
    rest = np.ones(len(point)) if groups is not None else 1 - shares + shares * room[point]
    regression = Regression(
        kernel=kernel, anchors=anchors, members=first[members], coefficients=coefficients,
        sites=sites, stretches=stretches,
    )  # fmt: skip
    return regression, targets - (targets - means[point] + misses[point]) / rest[:, None]


def _without_groups(root: Floats, coefficients: Floats, groups: Ints) -> Floats:
    """Return the misses at a cell's anchors, each without its whole group."""
    half, _ = linalg.lapack.dtrtri(root, lower=True)
    sizes, order = np.bincount(groups), np.argsort(groups, kind="stable")
    misses = np.empty(coefficients.shape)
    for size in np.unique(sizes[groups]):
        rows = order[sizes[groups[order]] == size].reshape(-1, size)
        columns = half.T[rows]
        misses[rows] = np.linalg.solve(columns @ columns.mT, coefficients[rows])
    return misses


def _places(kernel: Kernel, features: Floats, factors: Floats | None) -> Floats:
    """Return the points by which cells are made. Rows of other rates are apart, too."""
    points = kernel.coordinates(features)
    if factors is None:
        return points
    assert kernel.gower is not None
    return np.hstack([points, _APART * factors * kernel.rates * kernel.gower.spans])


def _cholesky(system: Floats, beside_others: bool) -> Floats:
    """Return the lower factor. NumPy's lets other threads run, and SciPy's needs no copy."""
    if beside_others:
        return np.asarray(np.linalg.cholesky(system.T), np.float64)
    return np.asarray(linalg.cholesky(system.T, lower=True, overwrite_a=True, check_finite=False))

"""Kernel ridge regression with `K(x, z) = exp(-|x - z|_1)`, at any number of labels.

It is the posterior mean of a Gaussian process, and `t_i - a_i / inverse_ii` is its exact prediction
for anchor i without that anchor (Rasmussen and Williams, 2006, Eq. 5.12). Equal anchors are merged
into one with their mean target and less noise, which changes nothing. Many anchors are cut into
overlapping cells with a regression each, and a point is answered by the cell of an anchor near it.
That loses little, because with this kernel near anchors screen off far ones.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from metricprop._methods.geometry.ties import equal_rows
from metricprop._runtime.arrays import Floats, Ints, State
from metricprop._runtime.blocks import blocks
from metricprop._runtime.progress import update
from metricprop._runtime.threads import parallel_map
from metricprop.interfaces import Backend

Kernel = Callable[[Floats, Floats, Backend], Floats]

_MOST_IN_ONE = 4_096  # its factor takes 134 MB and about a second
_CELL, _CORE = 768, 384  # a cell answers for its core, and has as many anchors again around it
_POWER_STEPS = 5  # a cut need only be roughly across the longest axis
_NEIGHBORS = 8  # of each anchor, outside its core; two or three mostly fill the cell
_MOST_SITES = 80_000  # so that the time of the searches grows only as the rows do
_PULL = 0.25  # of a place to its cell's middle; more would lose the rows of small categories
_IN_CACHE = 1 << 19  # 4 MB of kernel, which is made, exponentiated and multiplied in one go


class Regression(NamedTuple):
    """By cell: which anchors it has, their coefficients, and the places that lead a point to it.

    Each cell has equally many places: the anchors `sites`, or in a model of 0.2 one centre.
    """

    centres: Floats
    members: Ints
    coefficients: Floats
    sites: Ints = np.zeros(0, np.intp)

    @classmethod
    def of(cls, state: State, pattern: str = "{}") -> "Regression":
        """Read the fields that a state holds, under names of some pattern."""
        return cls(*(state[key] for key in map(pattern.format, cls._fields) if key in state))


def kernel(points: Floats, anchors: Floats, backend: Backend) -> Floats:
    """Return K, points by anchors."""
    distances = backend.cityblock(points, anchors)
    return np.exp(np.negative(distances, out=distances), out=distances)


def matern(points: Floats, anchors: Floats, backend: Backend) -> Floats:
    """Return another K, `(1 + d) exp(-d)` of the Euclidean distance, for smooth functions."""
    distances = backend.euclidean(points, anchors)
    values = np.exp(-distances)
    values *= np.add(distances, 1, out=distances)
    return values


def linear(points: Floats, anchors: Floats, backend: Backend) -> Floats:
    """Return a third K, of inner products about the anchors' mean."""
    centre = anchors.mean(axis=0)
    return np.asarray((points - centre) @ (anchors - centre).T)


def regress(
    anchors: Floats, targets: Floats, noises: Floats, backend: Backend, kernel: Kernel = kernel
) -> tuple[Regression, Floats]:
    """Fit centred targets, each with its noise, and predict each anchor's from the others'."""
    _, first, point = np.unique(equal_rows(anchors), return_index=True, return_inverse=True)
    merged = 1 / np.bincount(point, 1 / noises)
    shares = merged[point] / noises
    means = sparse.csr_array((shares, (point, np.arange(len(point))))) @ targets
    regression, misses, room = _regress_distinct(anchors[first], means, merged, backend, kernel)
    # A row that is left out takes only its share of the point's leverage with it.
    rest = 1 - shares + shares * room[point]
    left_out = targets - (targets - means[point] + misses[point]) / rest[:, None]
    members, sites = first[regression.members], first[regression.sites]
    return regression._replace(members=members, sites=sites), left_out


def _regress_distinct(
    anchors: Floats, targets: Floats, noises: Floats, backend: Backend, kernel: Kernel
) -> tuple[Regression, Floats, Floats]:
    """Return the regression, by how much it misses each target, and 1 less each one's leverage."""
    cores, members, sites = _cells(anchors, backend)
    coefficients, misses = np.empty((*members.shape, targets.shape[1])), np.empty(targets.shape)
    room = np.empty(len(anchors))

    def solve(cell: int) -> None:
        if len(members) > 1:
            update(f"a regression, cell {cell + 1:,} of {len(members):,}")
        own, core = members[cell], cores[cell]
        system, first = kernel(anchors[own], anchors[own], backend), len(own) - len(core)
        system[np.diag_indices(len(own))] += noises[own]
        root = _cholesky(system, len(members) > 1)
        coefficients[cell] = linalg.cho_solve((root, True), targets[own], check_finite=False)
        # The core is last, so its block of the inverse needs only that corner of the factor.
        corner, _ = linalg.lapack.dtrtri(root[first:, first:], lower=True, overwrite_c=True)
        room[core] = noises[core] * np.einsum("ij,ij->j", corner, corner)
        misses[core] = noises[core, None] * coefficients[cell, first:]

    parallel_map(solve, range(len(members)), backend.n_jobs)
    return Regression(anchors[:0], members, coefficients, sites), misses, room


def predict(
    regression: Regression,
    points: Floats,
    anchors: Floats,
    backend: Backend,
    kernel: Kernel = kernel,
) -> Floats:
    """Return the regression's values at some points."""
    centres, members, coefficients, sites = regression
    values = np.empty((len(points), coefficients.shape[2]))
    home = _homes(points, np.vstack([centres, anchors[sites]]), len(members), backend)
    insides = [np.flatnonzero(home == cell) for cell in np.unique(home)]
    tasks = [
        rows[part] for rows in insides for part in blocks(len(rows), members.shape[1], _IN_CACHE)
    ]

    def fill(rows: Ints) -> None:
        cell = home[rows[0]]
        values[rows] = kernel(points[rows], anchors[members[cell]], backend) @ coefficients[cell]

    parallel_map(fill, tasks, backend.n_jobs)
    return values


def _cholesky(system: Floats, beside_others: bool) -> Floats:
    """Return the lower factor. NumPy's lets other threads run, and SciPy's needs no copy."""
    if beside_others:
        return np.asarray(np.linalg.cholesky(system.T), np.float64)
    return np.asarray(linalg.cholesky(system.T, lower=True, overwrite_a=True, check_finite=False))


def _homes(points: Floats, places: Floats, n_cells: int, backend: Backend) -> Ints:
    """Return the cell of each point's nearest place."""
    if n_cells == 1:
        return np.zeros(len(points), np.intp)
    # Between equally near anchors, the cell that surrounds the point wins, and not rounding.
    by_cell = places.reshape(n_cells, -1, places.shape[1])
    pulled = by_cell + _PULL * (by_cell.mean(axis=1, keepdims=True) - by_cell)
    found, _ = backend.index(pulled.reshape(places.shape)).nearest(points, 1)
    return found[:, 0] // by_cell.shape[1]


def _cells(anchors: Floats, backend: Backend) -> tuple[list[Ints], Ints, Ints]:
    """Return the cores, each cell's anchors with its core last, and the sites.

    A core is surrounded by its own anchors' neighbours. Those nearest to its centre would not do,
    since the rows of a category can be close to each other and far from every centre.
    """
    everyone = np.arange(len(anchors))
    if len(anchors) <= _MOST_IN_ONE:
        return [everyone], everyone[None], everyone[:0]
    cores = _cut(anchors, everyone, -(-len(anchors) // _CORE))
    each = int(np.clip(_MOST_SITES // len(cores), 1, _CORE))
    sites = np.concatenate([core[np.arange(each) * len(core) // each] for core in cores])
    index = backend.index(anchors[sites], groups=np.arange(len(sites)) // each)
    centres = np.array([anchors[core].mean(axis=0) for core in cores])
    members = backend.index(anchors).nearest(centres, _CELL)[0]  # they fill what room is left
    for cell, core in enumerate(cores):
        near, _ = index.nearest(anchors[core], _NEIGHBORS, exclude=np.full(len(core), cell))
        # Every anchor has its first neighbour before any has a second.
        own = pd.unique(np.r_[core, sites[near.T.ravel()], members[cell]])[:_CELL]
        members[cell] = np.roll(own, -len(core))
    return cores, members, sites


def _cut(anchors: Floats, rows: Ints, n_parts: int) -> list[Ints]:
    """Cut some anchors into parts of equal size, each time across their principal axis."""
    if n_parts == 1:
        return [rows]
    centred = anchors[rows] - anchors[rows].mean(axis=0)
    along = centred @ centred[np.square(centred).sum(axis=1).argmax()]
    for _ in range(_POWER_STEPS):
        along = centred @ (along / (np.abs(along).max() or 1.0) @ centred)
    half = n_parts // 2
    low, high = np.split(rows[np.argsort(along, kind="stable")], [len(rows) * half // n_parts])
    return _cut(anchors, low, half) + _cut(anchors, high, n_parts - half)

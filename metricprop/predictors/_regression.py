"""Kernel ridge regression with `K(x, z) = exp(-|x - z|_1)`, at any number of labels.

It is the posterior mean of a Gaussian process, and `t_i - a_i / inverse_ii` is its exact prediction
for anchor i without that anchor (Rasmussen and Williams, 2006, Eq. 5.12). Equal anchors are merged
into one with their mean target and less noise, which changes nothing. Many anchors are cut into
overlapping cells with a regression each. That loses little, because with this kernel near anchors
screen off far ones.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from metricprop._blocks import blocks
from metricprop._progress import update
from metricprop._threads import parallel_map
from metricprop._ties import equal_rows
from metricprop.interfaces import Backend, Floats, Ints

Kernel = Callable[[Floats, Floats, Backend], Floats]

_MOST_IN_ONE = 4_096  # its factor takes 134 MB and about a second
_CELL, _CORE = 768, 384  # a cell answers for its core, and has as many anchors again around it
_LLOYD_STEPS = 3  # the cells need only be roughly round
_IN_CACHE = 1 << 19  # 4 MB of kernel, which is made, exponentiated and multiplied in one go


class Regression(NamedTuple):
    """By cell: its centre, which anchors it has, and their coefficients."""

    centres: Floats
    members: Ints
    coefficients: Floats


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
    return regression._replace(members=first[regression.members]), left_out


def _regress_distinct(
    anchors: Floats, targets: Floats, noises: Floats, backend: Backend, kernel: Kernel
) -> tuple[Regression, Floats, Floats]:
    """Return the regression, by how much it misses each target, and 1 less each one's leverage."""
    centres, members = _cells(anchors, backend)
    coefficients, misses = np.empty((*members.shape, targets.shape[1])), np.empty(targets.shape)
    room = np.ones(len(anchors))
    home, outside = _homes(anchors, centres, backend), np.ones(len(anchors), bool)

    def solve(cell: int) -> None:
        if len(members) > 1:
            update(f"a regression, cell {cell + 1:,} of {len(members):,}")
        # With the core last, its block of the inverse needs only that corner of the factor.
        members[cell] = own = members[cell, np.argsort(home[members[cell]] == cell, kind="stable")]
        core = own[home[own] == cell]
        system, first = kernel(anchors[own], anchors[own], backend), len(own) - len(core)
        system[np.diag_indices(len(own))] += noises[own]
        root = _cholesky(system, len(members) > 1)
        coefficients[cell] = linalg.cho_solve((root, True), targets[own], check_finite=False)
        if len(core):
            corner, _ = linalg.lapack.dtrtri(root[first:, first:], lower=True, overwrite_c=True)
            room[core] = noises[core] * np.einsum("ij,ij->j", corner, corner)
            misses[core], outside[core] = noises[core, None] * coefficients[cell, first:], False

    parallel_map(solve, range(len(members)), backend.n_jobs)
    regression = Regression(centres, members, coefficients)
    found = predict(regression, anchors[outside], anchors, backend, kernel)
    misses[outside] = targets[outside] - found
    return regression, misses, room


def predict(
    regression: Regression,
    points: Floats,
    anchors: Floats,
    backend: Backend,
    kernel: Kernel = kernel,
) -> Floats:
    """Return the regression's values at some points."""
    centres, members, coefficients = regression
    values, home = np.empty((len(points), coefficients.shape[2])), _homes(points, centres, backend)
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


def _homes(points: Floats, centres: Floats, backend: Backend) -> Ints:
    if len(centres) == 1:
        return np.zeros(len(points), np.intp)
    return backend.index(centres).nearest(points, 1)[0][:, 0]


def _cells(anchors: Floats, backend: Backend) -> tuple[Floats, Ints]:
    """Return k-means centres, each with the anchors that are inside its cell or least beyond."""
    if len(anchors) <= _MOST_IN_ONE:
        return anchors[:1], np.arange(len(anchors))[None]
    middle = anchors.mean(axis=0)
    centres = anchors[np.argsort(np.square(anchors - middle).sum(axis=1))[_CORE // 2 :: _CORE]]
    for _ in range(_LLOYD_STEPS):
        home = np.unique(_homes(anchors, centres, backend), return_inverse=True)[1]
        shares = 1 / np.bincount(home)[home]
        centres = sparse.csr_array((shares, (home, np.arange(len(home))))) @ anchors
    # How far an anchor is beyond a cell is its squared distance less that to its own centre. With
    # one more coordinate, that is a distance again. The share that is left orders those inside.
    least = 0.999 * backend.index(centres).nearest(anchors, 1)[1]
    index = backend.index(np.hstack([anchors, np.sqrt(least.max() - least)]))
    return centres, index.nearest(np.pad(centres, ((0, 0), (0, 1))), _CELL)[0]

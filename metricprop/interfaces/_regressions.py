"""How a back end tunes, solves and applies one cell, unless it has a way of its own.

Large cells are tuned and solved in single precision if the back end's distances come so. Their
noise is then far above its rounding.
"""

from typing import ClassVar, Protocol

import numpy as np

from metricprop._runtime import lapack
from metricprop._runtime.arrays import Floats, Ints
from metricprop.interfaces._cells import Placed, Solved

_LARGE, _LEAST_NOISE = 128, 1e-6  # anchors, and for each of them


class Measures(Protocol):
    """The distances of a back end."""

    single_precision: ClassVar[bool]

    def cityblock(self, points: Floats, others: Floats) -> Floats: ...
    def euclidean(self, points: Floats, others: Floats) -> Floats: ...
    def weighted_gaps(self, points: Floats, weights: Floats) -> Floats: ...
    def limited_cityblock(self, points: Placed, others: Placed) -> Floats: ...
    def limited_gaps(self, points: Placed, weights: Floats) -> Floats: ...


def distances(backend: Measures, rows: Placed, anchors: Placed) -> Floats:
    """Return those of the Laplacian kernel."""
    found = backend.cityblock(rows.points, anchors.points)
    if rows.codes.shape[1]:
        found += backend.limited_cityblock(rows, anchors)
    return found


def kernel(backend: Measures, form: str, rows: Placed, anchors: Placed) -> Floats:
    """Return the kernel, rows by anchors."""
    if form == "linear":
        centre = anchors.points.mean(axis=0)
        return np.asarray((rows.points - centre) @ (anchors.points - centre).T)
    if form == "laplacian":
        found = distances(backend, rows, anchors)
        return np.exp(np.negative(found, out=found))
    found = backend.euclidean(rows.points, anchors.points)
    if rows.codes.shape[1]:
        found = np.sqrt(found**2 + backend.limited_cityblock(rows, anchors))
    values = np.exp(-found)
    values *= np.add(found, 1, out=found)
    return values


def solve(
    backend: Measures, form: str, anchors: Placed, targets: Floats, noises: Floats, core: int,
    groups: Ints | None,
) -> Solved:  # fmt: skip
    """Solve a cell whose last anchors are its core."""
    anchors = _in_precision(backend, anchors, noises) if form == "laplacian" else anchors
    system, start = (
        np.ascontiguousarray(kernel(backend, form, anchors, anchors)),
        len(noises) - core,
    )
    system.reshape(-1)[:: len(noises) + 1] += noises
    lapack.cholesky(system)
    coefficients = lapack.solved(system, targets).astype(float, order="C")
    # Without groups, the core's block of the inverse needs only that corner of the factor.
    half = system if groups is not None or not start else system[start:, start:].copy()
    lapack.invert_factor(half)
    half *= np.tri(len(half), dtype=bool)
    diagonal = np.einsum("ij,ij->j", half, half)[-core:].astype(float)
    if groups is None:
        return Solved(coefficients, diagonal, coefficients[start:] / diagonal[:, None])
    sizes, order, misses = np.bincount(groups), np.argsort(groups, kind="stable"), 0 * coefficients
    for size in np.unique(sizes[groups]):
        rows = order[sizes[groups[order]] == size].reshape(-1, size)
        columns = half.T[rows].astype(float)
        misses[rows] = np.linalg.solve(columns @ columns.mT, coefficients[rows])
    return Solved(coefficients, diagonal, misses[start:])


def gradient(
    backend: Measures, anchors: Placed, offsets: Floats | None, targets: Floats, noises: Floats,
    by_row: bool,
) -> Floats:  # fmt: skip
    """Return that of minus the log likelihood, in the logs of the factors and of the noise."""
    anchors, count = _in_precision(backend, anchors, noises), len(noises)
    K = distances(backend, anchors, anchors)
    if offsets is not None:
        K += offsets
    K = np.exp(np.negative(K, out=K))
    inverse, targets = K.copy(), targets - targets.mean(axis=0)
    inverse.reshape(-1)[:: count + 1] += noises
    lapack.cholesky(inverse)
    solved = lapack.solved(inverse, targets)
    if (fit := float((targets * solved).sum())) <= 0:  # a batch of one class says nothing
        return np.zeros((count,) * by_row + (anchors.points.shape[1] + anchors.codes.shape[1] + 1,))
    lapack.invert_system(inverse)
    # The lower triangle holds each pair's slope, and the diagonal twice those of the noises.
    slopes = (count / fit * solved) @ solved.T
    slopes -= inverse
    by_noise = -noises * slopes.diagonal() / 2
    slopes *= K
    slopes *= np.tri(count, dtype=bool)
    if by_row:
        return np.column_stack([_by_row(anchors, (slopes + slopes.T) / 2), by_noise])
    by_code = backend.limited_gaps(anchors, slopes) if anchors.codes.shape[1] else np.empty(0)
    return np.concatenate(
        [backend.weighted_gaps(anchors.points, slopes), by_code, [by_noise.sum()]]
    )


def limited(rows: Placed, others: Placed, code: int) -> Floats:
    """Return the differences in one code."""
    limits = np.minimum(rows.limits[:, code, None], others.limits[:, code])
    return np.asarray(np.minimum(np.abs(rows.codes[:, code, None] - others.codes[:, code]), limits))


def _by_row(anchors: Placed, slopes: Floats) -> Floats:
    sums = [np.vecdot(np.abs(x[:, None] - x), slopes) for x in anchors.points.T.copy()]
    codes = range(anchors.codes.shape[1])
    return np.transpose(sums + [np.vecdot(limited(anchors, anchors, f), slopes) for f in codes])


def _in_precision(backend: Measures, anchors: Placed, noises: Floats) -> Placed:
    safe = _LARGE <= len(noises) <= noises.min() / _LEAST_NOISE
    if not (backend.single_precision and safe and np.abs(anchors.points).max(initial=0) < 1e3):
        return anchors
    return anchors.astype(np.float32)

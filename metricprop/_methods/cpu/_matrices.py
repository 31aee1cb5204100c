"""Distances under whole matrices, `D(i, j) = (x_i - x_j)' (sum_k z_ik M_k) (x_i - x_j)`.

Each row's matrix is mixed once for all its pairs, and never stored. If all rows share one matrix
M, a pair costs O(d), since `D(i, j) = (x_i - x_j)' (M x_i - M x_j)`.
"""

from typing import NamedTuple

import numpy as np

from metricprop._runtime.arrays import Floats, Ints, Sparse
from metricprop._runtime.jit import kernel
from metricprop._runtime.simd import DOUBLES, load, padded, store, total, zeros
from metricprop.interfaces import Pairs


class Layout(NamedTuple):
    """The points, the pairs by owner, and the mixing z, both as compressed rows."""

    X: Floats
    starts: Ints
    others: Ints
    places: Ints
    z_starts: Ints
    z_bases: Ints
    z_shares: Floats


class MatrixPairs(Pairs):
    """Pairs whose weights are a few flattened matrices, of which each point has a mixture."""

    def __init__(self, points: Floats, pairs: Ints, z: Sparse) -> None:
        super().__init__(np.ascontiguousarray(points - np.median(points, axis=0)), pairs)
        places, self._n_bases = np.argsort(pairs[:, 0], kind="stable"), z.shape[1]
        starts = np.searchsorted(pairs[places, 0], np.arange(len(points) + 1))
        shares = z.indptr.astype(np.intp), z.indices.astype(np.intp), z.data.astype(np.float64)
        X = padded(self.points, points.shape[1]) if self._n_bases == 1 else self.points
        self._layout = Layout(X, starts, pairs[places, 1], places, *shares)

    def distances(self, weights: Floats) -> Floats:
        found, X = np.empty(len(self.pairs)), self.points
        if self._n_bases == 1:
            images = padded(X @ weights.reshape(X.shape[1], -1), X.shape[1])
            shared_distances(self._layout, images, found)
        else:
            matrix_distances(self._layout, np.ascontiguousarray(weights), found)
        return found

    def gradient(self, slopes: Floats) -> Floats:
        slopes, X = np.ascontiguousarray(slopes), self.points
        if self._n_bases == 1:
            add_shared_forces(self._layout, slopes, forces := np.zeros(self._layout.X.shape))
            half = X.T @ forces[:, : X.shape[1]] / 2
            return np.asarray((half + half.T).reshape(1, -1))
        found = np.zeros((self._n_bases, X.shape[1] ** 2))
        add_matrix_gradient(self._layout, slopes, found)
        return found


@kernel
def matrix_distances(of: Layout, bases: Floats, distances: Floats) -> None:
    """Write each pair's distance to its place. `bases` are flattened."""
    width = of.X.shape[1]
    matrix, gap = np.empty(width * width), np.empty(width)
    for i in range(len(of.X)):
        matrix[:] = 0.0
        for q in range(of.z_starts[i], of.z_starts[i + 1]):
            basis, share = bases[of.z_bases[q]], of.z_shares[q]
            for e in range(len(matrix)):
                matrix[e] += share * basis[e]
        for r in range(of.starts[i], of.starts[i + 1]):
            for f in range(width):
                gap[f] = of.X[i, f] - of.X[of.others[r], f]
            square = 0.0
            for f in range(width):
                row, image = matrix[f * width : (f + 1) * width], 0.0
                for g in range(width):
                    image += row[g] * gap[g]
                square += image * gap[f]
            distances[of.places[r]] = square


@kernel
def add_matrix_gradient(of: Layout, slopes: Floats, gradient: Floats) -> None:
    """Add the gradient of `sum(slopes * D)` in the flattened bases."""
    width = of.X.shape[1]
    matrix, gap = np.empty(width * width), np.empty(width)
    for i in range(len(of.X)):
        matrix[:] = 0.0
        for r in range(of.starts[i], of.starts[i + 1]):
            slope = slopes[of.places[r]]
            for f in range(width if slope else 0):
                gap[f] = of.X[i, f] - of.X[of.others[r], f]
            for f in range(width if slope else 0):
                row, factor = matrix[f * width : (f + 1) * width], slope * gap[f]
                for g in range(width):
                    row[g] += factor * gap[g]
        for q in range(of.z_starts[i], of.z_starts[i + 1]):
            basis, share = gradient[of.z_bases[q]], of.z_shares[q]
            for e in range(len(matrix)):
                basis[e] += share * matrix[e]


@kernel
def shared_distances(of: Layout, images: Floats, distances: Floats) -> None:
    """Write each pair's distance to its place, given the points' images under the one matrix."""
    for i in range(len(of.X)):
        for r in range(of.starts[i], of.starts[i + 1]):
            j, sums = of.others[r], zeros(images)
            for f in range(0, images.shape[1], DOUBLES):
                gap = load(of.X, (i, f)) - load(of.X, (j, f))
                sums += gap * (load(images, (i, f)) - load(images, (j, f)))
            distances[of.places[r]] = total(sums)


@kernel
def add_shared_forces(of: Layout, slopes: Floats, forces: Floats) -> None:
    """Add the F for which `X' F` is the gradient of `sum(slopes * D)` in the one matrix."""
    for i in range(len(of.X)):
        for r in range(of.starts[i], of.starts[i + 1]):
            j, slope = of.others[r], slopes[of.places[r]]
            for f in range(0, of.X.shape[1] if slope else 0, DOUBLES):
                pull = slope * (load(of.X, (i, f)) - load(of.X, (j, f)))
                store(forces, (i, f), load(forces, (i, f)) + pull)
                store(forces, (j, f), load(forces, (j, f)) - pull)

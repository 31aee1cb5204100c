"""One pass over all implicit constraints, for a penalty that is nowhere flat.

None of them can be left out, and they are too many to list. So each takes its own slope as its
dual, which leaves it no gap, and only the sums by owner are kept.
"""

from typing import NamedTuple

import numpy as np

from metricprop._methods.convex.margin.implicit import ImplicitConstraints
from metricprop._runtime.blocks import blocks
from metricprop._runtime.threads import parallel_map
from metricprop.interfaces import Data, Floats, Ints, Penalty

_SAMPLE = 32  # for each owner: enough to show how the sum curves
_IN_CACHE = 1 << 17  # 1 MB of values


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

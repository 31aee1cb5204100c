"""The heavy work: searches, distances, kernel products, and the pairs of a convex problem."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar, cast

import numpy as np
from scipy.spatial.distance import cdist

from metricprop._plugins import registry
from metricprop._runtime.arrays import Floats, Ints, Sparse, blocks
from metricprop.interfaces._part import Part


class Index(ABC):
    """Points prepared for exact search.

    The squared distance from query q to point j is `sum((u_q + v_j) * (q - x_j) ** 2)`, where u
    holds the query's weights and v the point's. A missing one counts as 0; if both are missing,
    the distance is Euclidean.
    """

    @abstractmethod
    def nearest(
        self,
        queries: Floats,
        k: int,
        *,
        weights: Floats | None = None,
        exclude: Ints | None = None,
        radius: Floats | None = None,
    ) -> tuple[Ints, Floats]:
        """Return the positions and squared distances of each query's `k` nearest points.

        Nearest come first, and equal distances go by position. A query skips the points whose
        group is its `exclude`, and those not closer than its squared `radius`. Places left over
        hold -1 and infinity.
        """

    def within(
        self, queries: Floats, radius: Floats, *, weights: Floats, exclude: Ints
    ) -> Iterator[tuple[Ints, Ints, Floats]]:
        """Yield, in bounded batches, every (query, point, squared distance) inside the radius."""
        waiting, k = np.arange(len(queries)), 32
        while len(waiting):
            crowded = []
            for rows in map(waiting.take, blocks(len(waiting), 2 * k)):
                found, distances = self.nearest(
                    queries[rows], k, weights=weights[rows], exclude=exclude[rows],
                    radius=radius[rows],
                )  # fmt: skip
                full = found[:, -1] >= 0
                crowded.append(rows[full])
                row, place = np.nonzero((found >= 0) & ~full[:, None])
                yield rows[row], found[row, place], distances[row, place]
            waiting, k = np.concatenate(crowded), 8 * k


class Pairs:
    """Rows (i, j), at the squared distance `sum(weights[i] * (points[i] - points[j]) ** 2)`."""

    def __init__(self, points: Floats, pairs: Ints) -> None:
        self.points, self.pairs = points, pairs

    def distances(self, weights: Floats) -> Floats:
        """Return each pair's squared distance."""
        found = np.empty(len(self.pairs))
        for rows, squares in self._squares():
            found[rows] = np.vecdot(weights[self.pairs[rows, 0]], squares)
        return found

    def gradient(self, slopes: Floats) -> Floats:
        """Return that of `sum(slopes * distances)`, in the weights."""
        found = np.zeros(self.points.shape)
        for rows, squares in self._squares():
            np.add.at(found, self.pairs[rows, 0], slopes[rows, None] * squares)
        return found

    def _squares(self) -> Iterator[tuple[Ints, Floats]]:
        for rows in blocks(len(self.pairs), self.points.shape[1]):
            owners, others = self.pairs[rows].T
            yield rows, np.square(self.points[owners] - self.points[others])


class Backend(Part):
    """Where the heavy work of graphs, solvers, certificates and predictors runs.

    Only `index` must be written. The other methods run on the CPU. Several threads may call
    them at once.

    A certificate needs a scan that misses nothing, so the back end `cpu` makes it unless this one's
    capabilities give `exact search`. If they give `approximate search`, `cpu` also makes the
    solver's scans, without which no answer would pass.

    Attributes:
        n_jobs: The most threads that it may use. A model lowers it to its own `n_jobs`.
        single_precision: Whether its city-block distances and gaps also take and give float32.
        at_once: How many weights of a convex problem it is given to project at once.
    """

    kind: ClassVar[str] = "backend"
    single_precision: ClassVar[bool] = False
    at_once: ClassVar[int] = 1 << 15  # they fit in a cache
    n_jobs: int | None = None

    @abstractmethod
    def index(
        self, points: Floats, *, weights: Floats | None = None, groups: Ints | None = None
    ) -> Index:
        """Prepare points for search. Without `groups`, each point's group is its position."""

    def neighbors(self, points: Floats, k: int) -> tuple[Ints, Floats]:
        """Return each point's nearest others (at most `k`) and their squared distances."""
        own = np.arange(len(points))
        return self.index(points).nearest(points, min(k, len(points) - 1), exclude=own)

    def weighted_distances(self, points: Floats, weights: Floats, others: Floats) -> Floats:
        """Return `sum(weights[i] * (points[i] - others[j]) ** 2)` for every i and j."""
        return weighted_distances(points, weights, others)

    def cityblock(self, points: Floats, others: Floats) -> Floats:
        """Return `sum(abs(points[i] - others[j]))` for every i and j, as a new array."""
        return np.asarray(cdist(points, others, "cityblock"))

    def euclidean(self, points: Floats, others: Floats) -> Floats:
        """Return the distance between every point i and other j, as a new array."""
        return np.asarray(cdist(points, others))

    def weighted_gaps(self, points: Floats, weights: Floats) -> Floats:
        """Return `sum(weights[i, j] * abs(points[i] - points[j]))` over all i and j."""
        return np.array([(weights * np.abs(x[:, None] - x)).sum() for x in points.T])

    def kernel_product(self, points: Floats, others: Floats, weights: Floats) -> Floats:
        """Return `exp(-cityblock(points, others)) @ weights`, the Laplacian kernel's product."""
        kernel = self.cityblock(points, others)
        return np.exp(np.negative(kernel, out=kernel), out=kernel) @ weights

    def spread(self, edges: Sparse, sources: Floats, factors: Floats) -> Floats:
        """From `F = sources` and 0 before it, set `F = a (edges @ F + sources) + (1 - a) before`.

        That is done for each factor a in turn, as in Chebyshev's iteration.
        """
        before, current = np.zeros(sources.shape), sources
        for factor in factors:
            before, current = current, factor * (edges @ current + sources) + (1 - factor) * before
        return current

    def pairs(self, points: Floats, pairs: Ints) -> Pairs:
        """Prepare the pairs of a convex problem, for all steps of its solver."""
        return Pairs(points, pairs)

    def matrix_pairs(self, points: Floats, pairs: Ints, mixing: Sparse) -> Pairs:
        """Do the same for flattened matrices as weights. Point i has `mixing[i] @ weights`."""
        return cast(Pairs, registry.create("backend", "cpu").matrix_pairs(points, pairs, mixing))

    def semidefinite(self, matrices: Floats) -> Floats:
        """Return the nearest positive semidefinite matrix to each, both flattened."""
        return np.asarray(registry.create("shape", "full").project(matrices))


def weighted_distances(points: Floats, weights: Floats, others: Floats) -> Floats:
    """Compute the back end's default by direct differences, which lose no digits to an offset."""
    distances = np.empty((len(points), len(others)))
    for out, point, own in zip(distances, points, weights, strict=True):
        cdist(point[None], others, "sqeuclidean", w=own, out=out[None])
    return distances

"""Gaussian-process regression (Rasmussen and Williams, 2006), at any number of labels.

    mean(x) = k(x, anchors) a,   a = A^-1 targets,   A = K + diag(noises)

The *anchors* are the training rows. The leave-one-out residual of anchor i is `a_i / (A^-1)_ii`
(their Eq. 5.12), and that of a group G is `((A^-1)_GG)^-1 a_G`. Many anchors are cut into
overlapping *cells*, each a local expert for its *core* (Gramacy and Apley, 2015). That loses
little, because under these kernels near anchors screen off far ones.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from metricprop._default.kernels import Kernel, Points
from metricprop._methods.geometry.ties import FEW_QUERIES, equal_rows
from metricprop._runtime import lapack
from metricprop._runtime.arrays import Floats, Ints, batches, blocks, by_spans
from metricprop._runtime.progress import update
from metricprop._runtime.threads import parallel_map
from metricprop.interfaces import Backend, Record

_MOST_IN_ONE = 2_048  # anchors: with more, cells are far quicker and all but as accurate
_CELL = 768  # anchors, of which half are the core
_REGIONAL_CELL = 400  # with length scales of its own, and a core of a third
_MOST_SITES = 80_000  # so that the time of the searches grows only as the rows do
_IN_CACHE = 1 << 18  # 2 MB of kernel, which is made, exponentiated and multiplied in one go


class Regional(NamedTuple):
    """Factors on the inverse length scales for a table's rows, of which `labeled` are the anchors.

    Attributes:
        features: The rows.
        factors: Rows by features. A cell takes the mean of the rows that it answers for.
        keys: Factors like those, which new rows can be given too, and so find their cell by.
    """

    features: Floats
    factors: Floats
    keys: Floats
    labeled: Ints


@dataclass(frozen=True, kw_only=True, eq=False)
class Regression(Record):
    """A posterior mean.

    Attributes:
        members: The anchors' positions, by cell.
        coefficients: Cells by members by outputs.
        sites: Equally many points for each cell. A row belongs to the cell of its nearest.
        factors: Each cell's factors on the inverse length scales, if they vary by region.
    """

    kernel: Kernel
    anchors: Floats
    members: Ints
    coefficients: Floats
    sites: Floats
    factors: Floats | None = None

    def cells(self, features: Floats, backend: Backend, keys: Floats | None = None) -> Ints:
        """Return the cell that answers for each row."""
        return _nearest_cells(
            self.kernel, features, self.anchors[0], keys, self.sites, len(self.members), backend
        )

    def predict(self, features: Floats, backend: Backend, cells: Ints | None = None) -> Floats:
        """Return the means at some rows, whose cells may be known."""
        means = np.empty((len(features), self.coefficients.shape[2]))
        for rows in batches(*features.shape):
            batch = self.cells(features[rows], backend) if cells is None else cells[rows]
            means[rows] = self._means(features[rows], batch, backend)
        return means

    def _means(self, features: Floats, cells: Ints, backend: Backend) -> Floats:
        n_cells, size, n_outputs = self.coefficients.shape
        used, anchors, members = np.arange(n_cells), self.anchors, self.members
        if n_cells > 1 and len(features) <= FEW_QUERIES:  # only their cells need be scaled
            used, cells = np.unique(cells, return_inverse=True)
            anchors = anchors[members[used].ravel()]
            members = np.arange(len(anchors)).reshape(-1, size)
        factors = None if self.factors is None else self.factors[used]
        queries, known, factors = self.kernel.points(features, anchors, factors)
        means, order = np.empty((len(cells), n_outputs)), np.argsort(cells, kind="stable")

        def fill(rows: Ints) -> None:
            cell = cells[rows[0]]
            scales = None if factors is None else factors[cell]
            sides = queries.take(rows, scales), known.take(members[cell], scales)
            means[rows] = self.kernel.product(*sides, self.coefficients[used[cell]], backend)

        numbers = max(_IN_CACHE, size * queries.plain.shape[1])  # each block copies the anchors
        by_cell = np.split(order, np.flatnonzero(np.diff(cells[order])) + 1)
        tasks = [rows[block] for rows in by_cell for block in blocks(len(rows), size, numbers)]
        parallel_map(fill, tasks, backend.n_jobs)
        return means


def regress(
    kernel: Kernel, anchors: Floats, targets: Floats, noises: Floats, backend: Backend,
    groups: Ints | None = None, regional: Regional | None = None,
) -> tuple[Regression, Floats]:  # fmt: skip
    """Fit centred targets, each with its noise variance, and predict each without its group."""
    keys = regional and regional.keys[regional.labeled]
    locations = _locations(kernel, anchors - anchors[0], keys)
    groups = None if groups is None or groups.max() + 1 == len(groups) else groups
    # Equal anchors are merged into one, with their mean target and less noise, which is exact.
    numbers = equal_rows(locations, groups)
    _, distinct, merged = np.unique(numbers, return_index=True, return_inverse=True)
    merged_noises = 1 / np.bincount(merged, 1 / noises)
    weights = merged_noises[merged] / noises
    means = sparse.csr_array((weights, (merged, np.arange(len(merged))))) @ targets
    cores, members, sites = _partition(locations[distinct], backend, regional=bool(regional))
    factors = regional and _cell_factors(kernel, regional, sites, len(cores), backend)
    _, points, scales = kernel.points(anchors[:0], anchors[distinct], factors)

    def solve(cell: int) -> tuple[Floats, Floats, Floats]:
        if len(cores) > 1:
            update(f"a regression, cell {cell + 1:,} of {len(cores):,}")
        rows = members[cell]
        return _solve(
            kernel, points.take(rows, None if scales is None else scales[cell]), means[rows],
            merged_noises[rows], len(cores[cell]),
            None if groups is None else groups[distinct[rows]], backend,
        )  # fmt: skip

    solved = parallel_map(solve, range(len(cores)), backend.n_jobs)
    coefficients, diagonals, by_core = zip(*solved, strict=True)
    back = np.argsort(np.concatenate(cores))
    residuals = np.concatenate(by_core)[back][merged]
    regression = Regression(
        kernel=kernel, anchors=anchors, members=distinct[members], sites=sites, factors=factors,
        coefficients=np.array(coefficients),
    )  # fmt: skip
    if groups is not None:
        return regression, means[merged] - residuals
    # A row that is left out takes with it only its part of the merged anchor's leverage.
    leverage = 1 - (merged_noises * np.concatenate(diagonals)[back])[merged, None]
    fitted = means[merged] - (1 - leverage) * residuals
    return regression, targets - (targets - fitted) / (1 - weights[:, None] * leverage)


def in_precision(points: Points, noises: Floats, backend: Backend) -> Points:
    """Return many points in float32, if the noise is far above its rounding."""
    safe = 128 <= len(noises) <= 1e6 * noises.min() and np.abs(points.plain).max(initial=0) < 1e3
    return points.astype(np.float32) if safe and backend.single_precision else points


def _solve(
    kernel: Kernel, points: Points, targets: Floats, noises: Floats, n_core: int,
    groups: Ints | None, backend: Backend,
) -> tuple[Floats, Floats, Floats]:  # fmt: skip
    """Return a, and for the last `n_core` anchors the diagonal of A^-1 and held-out residuals."""
    points = in_precision(points, noises, backend) if kernel.form == "laplacian" else points
    A, start = np.ascontiguousarray(kernel.matrix(points, points, backend)), len(noises) - n_core
    if kernel.form == "linear":  # without an intercept, the centred targets give one another away
        A += 1
    A.reshape(-1)[:: len(A) + 1] += noises
    lapack.cholesky(A)
    coefficients = lapack.solved(A, targets).astype(float, order="C")
    # Without groups, the core's block of the inverse needs only that corner of the factor.
    root = A if groups is not None or not start else A[start:, start:].copy()
    lapack.invert_factor(root)
    root *= np.tri(len(root), dtype=bool)
    diagonal = np.einsum("ij,ij->j", root, root)[-n_core:].astype(float)
    if groups is None:
        return coefficients, diagonal, coefficients[start:] / diagonal[:, None]
    sizes, order = np.bincount(groups), np.argsort(groups, kind="stable")
    residuals = np.empty(coefficients.shape)
    for size in np.unique(sizes[groups]):
        rows = order[sizes[groups[order]] == size].reshape(-1, size)
        columns = root.T[rows].astype(float)
        residuals[rows] = np.linalg.solve(columns @ columns.mT, coefficients[rows])
    return coefficients, diagonal, residuals[start:]


def _partition(
    anchors: Floats, backend: Backend, *, regional: bool
) -> tuple[list[Ints], Ints, Floats]:
    """Return the cores, each cell's members with its core last, and the sites.

    A core is surrounded by its anchors' neighbours. Those nearest to its centre would not do, since
    the rows of a category can be close to each other and far from every centre.
    """
    everyone, count = np.arange(len(anchors)), len(anchors)
    if count <= (1 if regional else _MOST_IN_ONE):
        return [everyone], everyone[None], anchors[:0]
    size, most = _CELL, _CELL // 2
    if regional:  # six cells at least, or they would average the regions away
        size, most = min(_REGIONAL_CELL, count), min(_REGIONAL_CELL // 3, -(-count // 6))
    cores = _bisect(anchors, everyone, -(-count // most))
    each = int(np.clip(_MOST_SITES // len(cores), 1, most))
    sites = np.concatenate([core[np.arange(each) * len(core) // each] for core in cores])
    index = backend.index(anchors[sites], groups=np.arange(len(sites)) // each)
    centres = np.array([anchors[core].mean(axis=0) for core in cores])
    members = backend.index(anchors).nearest(centres, size)[0]  # they fill what room is left
    cells = np.repeat(np.arange(len(cores)), [*map(len, cores)])
    outside, _ = index.nearest(anchors[np.concatenate(cores)], 8, exclude=cells)
    for cell, near in enumerate(np.split(outside, np.flatnonzero(np.diff(cells)) + 1)):
        # Every anchor has its first neighbour before any has a second.
        chosen = pd.unique(np.r_[cores[cell], sites[near.T[near.T >= 0]], members[cell]])[:size]
        members[cell] = np.roll(chosen, -len(cores[cell]))
    # Drawn a little inwards, so that the cell around a row wins a tie, and not rounding.
    by_cell = anchors[sites].reshape(len(cores), each, -1)
    drawn = by_cell + (by_cell.mean(axis=1, keepdims=True) - by_cell) / 4
    return cores, members, drawn.reshape(len(sites), -1)


def _bisect(anchors: Floats, rows: Ints, n_parts: int) -> list[Ints]:
    """Cut anchors into equal parts across their principal axis, found by power iteration."""
    if n_parts == 1:
        return [rows]
    centred = anchors[rows] - anchors[rows].mean(axis=0)
    along = centred @ centred[np.square(centred).sum(axis=1).argmax()]
    for _ in range(5):
        along = centred @ (along / (np.abs(along).max() or 1.0) @ centred)
    half = n_parts // 2
    low, high = np.split(rows[np.argsort(along, kind="stable")], [len(rows) * half // n_parts])
    return _bisect(anchors, low, half) + _bisect(anchors, high, n_parts - half)


def _cell_factors(
    kernel: Kernel, regional: Regional, sites: Floats, n_cells: int, backend: Backend
) -> Floats:
    features, factors, keys, labeled = regional
    cells = _nearest_cells(kernel, features, features[labeled[0]], keys, sites, n_cells, backend)
    members = sparse.eye_array(n_cells, format="csc")[:, cells]
    sizes = members.sum(axis=1)[:, None]
    return np.where(sizes, members @ factors / np.maximum(sizes, 1), 1.0)


def _nearest_cells(
    kernel: Kernel, features: Floats, origin: Floats, keys: Floats | None, sites: Floats,
    n_cells: int, backend: Backend,
) -> Ints:  # fmt: skip
    if n_cells == 1:
        return np.zeros(len(features), np.intp)
    index = backend.index(sites)

    def nearest(rows: slice) -> Ints:
        own = None if keys is None else keys[rows]
        return index.nearest(_locations(kernel, features[rows] - origin, own), 1)[0][:, 0]

    found: Ints = by_spans(nearest, len(features), sites.shape[1])
    return found // (len(sites) // n_cells)


def _locations(kernel: Kernel, features: Floats, keys: Floats | None) -> Floats:
    """Return the coordinates in which cells are cut. Rows of unlike length scales are apart too."""
    if keys is None:
        return kernel.embed(features)
    assert kernel.gower is not None
    return np.hstack([kernel.embed(features), keys * kernel.inverse_lengths * kernel.gower.spans])

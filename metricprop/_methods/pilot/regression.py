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
from scipy import sparse

from metricprop._methods.geometry.ties import FEW_QUERIES, equal_rows
from metricprop._methods.pilot.cells import cover, homes
from metricprop._methods.pilot.kernels import Kernel
from metricprop._runtime.blocks import batches
from metricprop.interfaces import Backend, Cells, Floats, Ints, Record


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

    def homes(self, features: Floats, backend: Backend, factors: Floats | None = None) -> Ints:
        """Return the cell that answers for each row, which has factors if the anchors had."""
        if len(self.members) == 1:
            return np.zeros(len(features), np.intp)
        points = _places(self.kernel, features - self.anchors[0], factors)
        return homes(points, self.sites, len(self.members), backend)

    def predict(self, features: Floats, backend: Backend, home: Ints | None = None) -> Floats:
        """Return the values at some rows, whose `homes` may be known."""
        values = np.empty((len(features), self.coefficients.shape[2]))
        for rows in batches(*features.shape):
            own = self.homes(features[rows], backend) if home is None else home[rows]
            values[rows] = self._values(features[rows], own, backend)
        return values

    def _values(self, features: Floats, home: Ints, backend: Backend) -> Floats:
        n_cells, size, _ = self.coefficients.shape
        if n_cells > 1 and len(features) <= FEW_QUERIES:  # only their own cells need be placed
            used, home = np.unique(home, return_inverse=True)
            anchors, members = self.anchors[self.members[used].ravel()], np.arange(len(used) * size)
        else:
            used, anchors, members = np.arange(n_cells), self.anchors, self.members
        stretches = None if self.stretches is None else self.stretches[used]
        rows, known, factors = self.kernel.placed(features, anchors, stretches)
        cells = Cells(
            anchors=known, members=list(members.reshape(-1, size)), form=self.kernel.form,
            factors=factors,
        )  # fmt: skip
        return backend.apply_cells(cells, self.coefficients[used], rows, home)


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
    _, known, by_cell = kernel.placed(anchors[:0], anchors[first], stretches)
    cells = Cells(anchors=known, members=list(members), form=kernel.form, factors=by_cell)
    solved = backend.solve_cells(
        cells, means, merged, [*map(len, cores)], None if groups is None else groups[first]
    )
    coefficients, back = (
        np.array([own.coefficients for own in solved]),
        np.argsort(np.concatenate(cores)),
    )
    misses = np.concatenate([own.misses for own in solved])[back]
    room = merged * np.concatenate([own.diagonal for own in solved])[back]  # 1 less the leverage
    misses *= room[:, None] if groups is None else 1.0
    # A row that is left out takes only its share of the point's leverage with it.
    rest = np.ones(len(point)) if groups is not None else 1 - shares + shares * room[point]
    regression = Regression(
        kernel=kernel, anchors=anchors, members=first[members], coefficients=coefficients,
        sites=sites, stretches=stretches,
    )  # fmt: skip
    return regression, targets - (targets - means[point] + misses[point]) / rest[:, None]


def _places(kernel: Kernel, features: Floats, factors: Floats | None) -> Floats:
    """Return the points by which cells are made. Rows of other rates are apart, too."""
    points = kernel.coordinates(features)
    if factors is None:
        return points
    assert kernel.gower is not None
    return np.hstack([points, factors * kernel.rates * kernel.gower.spans])

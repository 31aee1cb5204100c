"""The city-block distance between rows of numbers, categories and gaps (after Gower, 1971).

A category is one coordinate, in which two rows differ by its rate or not at all. A gap in a number
is half the number's range from every value, and at no distance from another gap. Rows can be so
placed in a city-block space, so the exponential of minus the distance is semidefinite.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from metricprop.interfaces import Backend, Data, Floats, Ints, Layout, Mask, Record, Sparse

_FAR = 1e200  # beyond every limit, from any value


@dataclass(frozen=True, kw_only=True, eq=False)
class Gower(Record):
    """Measures *cells*: each number, with NaN for a gap, and then a code for each category.

    Attributes:
        spans: The features' ranges.
    """

    layout: Layout
    spans: Floats

    @classmethod
    def of(cls, data: Data) -> Self:
        """Return the distance for the features of a fit."""
        count = data.features.shape[1]
        own = np.arange(count)
        plain = Layout(
            columns=own, groups=own, categorical=np.zeros(count, bool), blanks=np.full(count, _FAR)
        )
        return cls(layout=data.layout or plain, spans=np.ptp(data.features, axis=0))

    @cached_property
    def owners(self) -> Ints:
        """The cell that each feature belongs to."""
        categorical, owners = self.layout.categorical, np.cumsum(~self.layout.categorical) - 1
        codes = np.unique(self.layout.groups[categorical], return_inverse=True)[1]
        owners[categorical] = self._n_numbers + codes
        return owners

    @cached_property
    def factors(self) -> Floats:
        """What each feature's differences count. A vector's add up to about its length."""
        layout = self.layout
        return np.where(layout.categorical, 1.0, np.bincount(layout.groups)[layout.groups] ** -0.5)

    @cached_property
    def vectors(self) -> Floats:
        """For each text or embedding, which cells are its."""
        groups = self.layout.groups[~self.layout.categorical]
        hot = np.flatnonzero(np.bincount(groups) > 1)[:, None] == groups
        return np.pad(1.0 * hot, ((0, 0), (0, self.owners.max() + 1 - len(groups))))

    def unknown(self, features: Floats, weights: Floats) -> Floats:
        """Return the share of the features' weights that each row's gaps have, as a column."""
        return np.asarray(self.layout.gaps(features) @ weights[:, None] / (weights.sum() or 1.0))

    def cells(self, features: Floats) -> Floats:
        """Return some rows' cells."""
        categorical = self.layout.categorical
        numbers = np.where(features == self.layout.blanks, np.nan, features)
        if not categorical.any():
            return numbers
        # Sparse, since its sums come out the same for a row in any batch.
        return np.hstack([numbers[:, ~categorical], features @ self._coding])

    def pooled(self, rates: Floats) -> Floats:
        """Return the cells' rates, given the features'."""
        own = np.where(self.layout.categorical, 2.0**self._is_hot, self.factors)
        return np.asarray(np.bincount(self.owners, rates * own) / np.bincount(self.owners))

    def distances(
        self,
        cells: Floats,
        others: Floats,
        rates: Floats,
        backend: Backend,
        along: Floats | None = None,
    ) -> Floats:
        """Return the distances under the cells' rates, and `along` more coordinates of all rows."""
        special = self._special(cells) | self._special(others)
        plain = slice(None) if not special.any() else ~special
        origin = others[0, plain]  # an offset would cost digits
        points = (np.vstack([cells[:, plain], others[:, plain]]) - origin) * rates[plain]
        points = points if along is None else np.hstack([along, points])
        found = backend.cityblock(points[: len(cells)], points[len(cells) :])
        if special.any():
            sides = (self._limited(own, rates, special) for own in (cells, others))
            found += backend.limited_cityblock(*sides)
        return found

    def by_cell(self, cells: Floats, rates: Floats, chosen: Ints) -> Any:
        """Return the distances among some rows in each of some cells, in single precision."""
        found, special = (
            np.empty((len(chosen), len(cells), len(cells)), np.float32),
            self._special(cells),
        )
        for gaps, cell in zip(found, chosen, strict=True):
            if special[cell]:
                values, limits = self._limited(cells, rates, np.arange(len(rates)) == cell)
                np.minimum(np.abs(values - values.T), np.minimum(limits, limits.T), out=gaps)
            else:
                values = ((cells[:, cell, None] - cells[0, cell]) * rates[cell]).astype(np.float32)
                np.abs(np.subtract(values, values.T, out=gaps), out=gaps)
        return found

    def mismatches(self, cells: Floats, others: Floats, rates: Floats, backend: Backend) -> Floats:
        """Return the part of the distances that the categories make."""
        codes = np.arange(len(rates)) >= self._n_numbers
        return backend.limited_cityblock(
            *(self._limited(own, rates, codes) for own in (cells, others))
        )

    def weighted_gaps(
        self, cells: Floats, rates: Floats, weights: Floats, backend: Backend
    ) -> Floats:
        """Return each cell's part in the weighted sum of the distances among some rows."""
        special, sums = self._special(cells), np.empty(len(rates))
        points = (cells[:, ~special] - cells[0, ~special]) * rates[~special]
        sums[~special] = backend.weighted_gaps(points, weights)
        if special.any():
            sums[special] = backend.limited_gaps(self._limited(cells, rates, special), weights)
        return sums

    @cached_property
    def _n_numbers(self) -> int:
        return int((~self.layout.categorical).sum())

    @cached_property
    def _is_hot(self) -> Mask:
        """Two categories differ by 2 in one-hot features, and by about 1 on the sphere."""
        return np.isin(self.spans, (0, 1))

    @cached_property
    def _coding(self) -> Sparse:
        own = np.flatnonzero(self.layout.categorical)
        places = own, self.owners[own] - self._n_numbers
        return sparse.csr_array((own + 1.0, places), (len(self.spans), places[1].max() + 1))

    def _special(self, cells: Floats) -> Mask:
        return np.asarray(
            np.isnan(cells).any(axis=0) | (np.arange(cells.shape[1]) >= self._n_numbers)
        )

    def _limited(self, cells: Floats, rates: Floats, kept: Mask) -> tuple[Floats, Floats]:
        """Return some cells as coordinates, and how far each can be from another."""
        codes, halves = np.arange(len(rates)) >= self._n_numbers, np.zeros(len(rates))
        halves[~codes] = self.spans[~self.layout.categorical] / 2
        own, rates, codes = cells[:, kept], rates[kept], codes[kept]
        gaps = np.isnan(own)
        limits = np.where(gaps, halves[kept] * rates, np.where(codes, rates, np.inf))
        return np.where(gaps, _FAR, own * np.where(codes, _FAR, rates)), limits

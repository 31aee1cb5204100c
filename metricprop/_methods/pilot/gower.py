"""The city-block distance between rows of numbers, categories and gaps (after Gower, 1971).

A category is one coordinate, in which two rows differ by its rate or not at all. A gap in a number
is half the number's range from every value, and at no distance from another gap. Rows can be so
placed in a city-block space, so the exponential of minus the distance is semidefinite.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from metricprop.interfaces import Data, Floats, Ints, Layout, Mask, Placed, Record, Sparse

_FAR = 1e20  # beyond every limit, and a float32 even if it is multiplied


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
            columns=own, groups=own, categorical=np.zeros(count, bool), blanks=np.full(count, 1e200)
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

    def special(self, *cells: Floats) -> Mask:
        """Say which cells are categories, or have a gap in some of these rows."""
        gaps = np.any([np.isnan(own).any(axis=0) for own in cells], axis=0)
        return np.asarray(gaps | (np.arange(len(gaps)) >= self._n_numbers))

    def placed(self, cells: Floats, rates: Floats, special: Mask, origin: Floats) -> Placed:
        """Return rows under the cells' rates, as points about an origin and as special codes."""
        if not special.any():
            return Placed((cells - origin) * rates, cells[:, :0], cells[:, :0])
        points = (cells[:, ~special] - origin[~special]) * rates[~special]
        is_code, halves = np.arange(len(rates)) >= self._n_numbers, np.zeros(len(rates))
        halves[~is_code] = self.spans[~self.layout.categorical] / 2
        own, rates, is_code = cells[:, special], rates[special], is_code[special]
        gaps = np.isnan(own)
        limits = np.where(gaps, halves[special] * rates, np.where(is_code, rates, np.inf))
        return Placed(points, np.where(gaps, _FAR, own * np.where(is_code, _FAR, rates)), limits)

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

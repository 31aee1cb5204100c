"""Kernels on rows of numbers, categories and missing values, by the distance of Gower (1971).

    d(x, z) = sum over variables f of v_f |x_f - z_f|,   with inverse length scales v

Two categories differ by 0 or 1. A missing number is half the variable's range from every value, and
equal to another missing one. Both are a difference that is truncated at a cap. Such rows embed in
an L1 space, so exp(-d) is positive semidefinite.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy import sparse

from metricprop._runtime.jit import kernel
from metricprop.interfaces import Backend, Data, Floats, Ints, Layout, Mask, Record, Sparse

_FAR = 1e20  # beyond every cap, and a float32 even if it is multiplied


class Points(NamedTuple):
    """Rows times the inverse length scales.

    Attributes:
        plain: The coordinates that differ as numbers do.
        truncated: Those in which two rows differ by at most the lower of their `caps`.
    """

    plain: Floats
    truncated: Floats
    caps: Floats

    def astype(self, dtype: type) -> Self:
        """Return the points in another precision."""
        return type(self)(*(np.asarray(array, dtype) for array in self))

    def take(self, rows: Ints, factors: Floats | None = None) -> Self:
        """Return some rows, perhaps with a factor for each plain and then each truncated column."""
        plain, truncated, caps = (array[rows] for array in self)
        if factors is None:
            return type(self)(plain, truncated, caps)
        first, last = factors[: plain.shape[1]], factors[plain.shape[1] :]
        return type(self)(plain * first, truncated * last, caps * last)

    def distances(self, others: Self, backend: Backend) -> Floats:
        """Return the Gower distances to other points."""
        distances = backend.cityblock(self.plain, others.plain)
        if self.truncated.shape[1]:
            distances += self.truncated_distances(others)
        return distances

    def truncated_distances(self, others: Self) -> Floats:
        """Return the truncated coordinates' part of them."""
        sums = np.zeros((len(self.truncated), len(others.truncated)), self.truncated.dtype)
        ours = np.ascontiguousarray(self.truncated), np.ascontiguousarray(self.caps)
        _by_pair(*ours, others.truncated.T.copy(), others.caps.T.copy(), sums)
        return sums

    def weighted_differences(self, weights: Floats, backend: Backend) -> Floats:
        """Return `sum_ij weights_ij |x_if - x_jf|` for each coordinate f."""
        sums = np.zeros(self.truncated.shape[1])
        if len(sums):
            _by_coordinate(self.truncated.T.copy(), self.caps.T.copy(), weights + weights.T, sums)
        return np.append(backend.weighted_gaps(self.plain, weights), sums)

    def differences(self, column: int, rows: Ints | slice = slice(None)) -> Floats:
        """Return `|x_if - x_jf|` in one coordinate f, for some rows i and all rows j."""
        if column < (width := self.plain.shape[1]):
            return np.asarray(np.abs(self.plain[rows, column, None] - self.plain[:, column]))
        values, caps = self.truncated[:, column - width], self.caps[:, column - width]
        limits = np.minimum(caps[rows, None], caps)
        return np.asarray(np.minimum(np.abs(values[rows, None] - values), limits))


@dataclass(frozen=True, kw_only=True, eq=False)
class Gower(Record):
    """Turns features into *variables*: the numbers, with NaN if missing, and then category codes.

    Attributes:
        spans: The features' ranges.
    """

    layout: Layout
    spans: Floats

    @classmethod
    def of(cls, data: Data) -> Self:
        """Return the variables of a fit's features. Without a layout, all are numbers."""
        width = data.features.shape[1]
        layout = data.layout or Layout(
            columns=np.arange(width), groups=np.arange(width), categorical=np.zeros(width, bool),
            blanks=np.full(width, 1e200),
        )  # fmt: skip
        return cls(layout=layout, spans=np.ptp(data.features, axis=0))

    @cached_property
    def variable_of(self) -> Ints:
        """The variable that each feature belongs to."""
        categorical, variables = self.layout.categorical, np.cumsum(~self.layout.categorical) - 1
        categories = np.unique(self.layout.groups[categorical], return_inverse=True)[1]
        variables[categorical] = self._n_numbers + categories
        return variables

    @cached_property
    def feature_weights(self) -> Floats:
        """`1 / sqrt(width)` in an embedding, whose L1 distance is then about its L2 one."""
        layout = self.layout
        return np.where(layout.categorical, 1.0, np.bincount(layout.groups)[layout.groups] ** -0.5)

    @cached_property
    def embeddings(self) -> Floats:
        """An indicator matrix of the texts and embeddings, by the variables."""
        groups = self.layout.groups[~self.layout.categorical]
        members = np.flatnonzero(np.bincount(groups) > 1)[:, None] == groups
        return np.pad(1.0 * members, ((0, 0), (0, self.variable_of.max() + 1 - len(groups))))

    def variables(self, features: Floats) -> Floats:
        """Return some rows' variables."""
        categorical = self.layout.categorical
        numbers = np.where(features == self.layout.blanks, np.nan, features)
        if not categorical.any():
            return numbers
        # A sparse product, since its sums come out the same for a row in any batch.
        return np.hstack([numbers[:, ~categorical], features @ self._coding])

    def by_variable(self, inverse_lengths: Floats) -> Floats:
        """Return the variables' inverse length scales, given the features'."""
        # Two categories differ by 2 in one-hot features, and by about 1 as points on a sphere.
        one_hot = np.isin(self.spans, (0, 1))
        weights = np.where(self.layout.categorical, 2.0**one_hot, self.feature_weights)
        sums = np.bincount(self.variable_of, inverse_lengths * weights)
        return np.asarray(sums / np.bincount(self.variable_of))

    def group_means(self, values: Floats) -> Floats:
        """Return, for each feature, the mean of some values over its category or embedding."""
        groups = self.layout.groups
        return np.asarray(np.bincount(groups, values)[groups] / np.bincount(groups)[groups])

    def is_truncated(self, *tables: Floats) -> Mask:
        """Say which variables are categories, or are missing somewhere in these tables."""
        missing = np.any([np.isnan(table).any(axis=0) for table in tables], axis=0)
        return np.asarray(missing | (np.arange(len(missing)) >= self._n_numbers))

    def points(self, X: Floats, inverse_lengths: Floats, truncated: Mask, origin: Floats) -> Points:
        """Scale rows of variables about an origin, which saves digits."""
        if not truncated.any():
            return Points((X - origin) * inverse_lengths, X[:, :0], X[:, :0])
        plain = (X[:, ~truncated] - origin[~truncated]) * inverse_lengths[~truncated]
        is_code, halves = np.arange(X.shape[1]) >= self._n_numbers, np.zeros(X.shape[1])
        halves[~is_code] = self.spans[~self.layout.categorical] / 2
        X, scales, is_code = X[:, truncated], inverse_lengths[truncated], is_code[truncated]
        caps = np.where(np.isnan(X), halves[truncated] * scales, np.where(is_code, scales, np.inf))
        return Points(plain, np.where(np.isnan(X), _FAR, X * np.where(is_code, _FAR, scales)), caps)

    @cached_property
    def _n_numbers(self) -> int:
        return int((~self.layout.categorical).sum())

    @cached_property
    def _coding(self) -> Sparse:
        features = np.flatnonzero(self.layout.categorical)
        places = features, self.variable_of[features] - self._n_numbers
        return sparse.csr_array((features + 1.0, places), (len(self.spans), places[1].max() + 1))


@dataclass(frozen=True, kw_only=True, eq=False)
class Kernel(Record):
    """A kernel on the features times their inverse length scales, and on any `directions`.

    Attributes:
        form: Laplacian, `exp(-d)` of the Gower distance; Matern 3/2, `(1 + r) exp(-r)` of the
            Euclidean one; or linear, about the mean of the training rows.
        gower: The variables. Without it, every feature is a number.
    """

    inverse_lengths: Floats
    directions: Floats | None = None
    form: Literal["laplacian", "matern", "linear"] = "laplacian"
    gower: Gower | None = None

    def scaled(self, factors: Floats) -> Self:
        """Return the kernel that counts each feature's term of the distance so many times."""
        factors = factors if self.form == "laplacian" else np.sqrt(factors)  # they are squared
        directions = None if self.directions is None else self.directions * factors[:, None]
        return replace(self, inverse_lengths=self.inverse_lengths * factors, directions=directions)

    def embed(self, features: Floats) -> Floats:
        """Return Euclidean coordinates in which rows are near where the kernel is high."""
        scaled, directions = features * self.inverse_lengths, self.directions
        return scaled if directions is None else np.hstack([features @ directions, scaled])

    def matrix(self, rows: Points, anchors: Points, backend: Backend) -> Floats:
        """Return the kernel matrix."""
        if self.form == "linear":
            centre = anchors.plain.mean(axis=0)
            return np.asarray((rows.plain - centre) @ (anchors.plain - centre).T)
        if self.form == "laplacian":
            return decay(rows.distances(anchors, backend))
        lengths = backend.euclidean(rows.plain, anchors.plain)
        if rows.truncated.shape[1]:
            lengths = np.sqrt(lengths**2 + rows.truncated_distances(anchors))
        values = np.exp(-lengths)
        values *= np.add(lengths, 1, out=lengths)
        return values

    def product(self, rows: Points, anchors: Points, weights: Floats, backend: Backend) -> Floats:
        """Return the kernel matrix times some weights."""
        if self.form == "laplacian" and not rows.truncated.shape[1]:
            return backend.kernel_product(rows.plain, anchors.plain, weights)
        return self.matrix(rows, anchors, backend) @ weights

    def points(
        self, features: Floats, anchors: Floats, factors: Floats | None = None
    ) -> tuple[Points, Points, Floats | None]:
        """Return some rows and the training rows as points, and any rows of factors for `take`.

        Only a Laplacian kernel without directions takes factors.
        """
        gower, sides = self.gower, (features, anchors)
        if self.form != "laplacian" or not gower:
            rows, known = (self._euclidean(side, anchors[0]) for side in sides)
            return rows, known, factors
        tables, scales = [*map(gower.variables, sides)], gower.by_variable(self.inverse_lengths)
        truncated = gower.is_truncated(*tables)
        rows, known = (gower.points(table, scales, truncated, tables[1][0]) for table in tables)
        if self.directions is not None:
            rows, known = (
                side._replace(plain=np.hstack([(X - anchors[0]) @ self.directions, side.plain]))
                for side, X in zip((rows, known), sides, strict=True)
            )
        if factors is None:
            return rows, known, None
        factors = np.array([gower.by_variable(self.inverse_lengths * row) for row in factors])
        factors /= np.where(scales > 0, scales, 1.0)
        return rows, known, factors[:, np.argsort(truncated, kind="stable")]

    def _euclidean(self, features: Floats, origin: Floats) -> Points:
        """Return points whose truncated coordinates, the categories, add to the squared length."""
        gower, plain = self.gower, self.embed(features - origin)
        if self.form == "linear" or not gower or not gower.layout.categorical.any():
            return Points(plain, features[:, :0], features[:, :0])
        X, squares = gower.variables(features), gower.by_variable(self.inverse_lengths**2)
        codes = gower.points(X, squares, gower.is_truncated(X[:0]), 0 * squares)
        return codes._replace(plain=plain[:, ~gower.layout.categorical])


def decay(distances: Floats) -> Floats:
    """Return `exp(-distances)`, in their place."""
    return np.exp(np.negative(distances, out=distances), out=distances)


@kernel
def _by_pair(points: Floats, caps: Floats, others: Floats, theirs: Floats, sums: Floats) -> None:
    for i in range(len(points)):
        for f in range(len(others)):
            value, cap = points[i, f], caps[i, f]
            for j in range(others.shape[1]):
                difference = abs(others[f, j] - value)
                least = cap if cap < theirs[f, j] else theirs[f, j]
                sums[i, j] += difference if difference < least else least


@kernel
def _by_coordinate(columns: Floats, caps: Floats, weights: Floats, sums: Floats) -> None:
    for i in range(len(weights)):
        for f in range(len(sums)):
            value, cap, total = columns[f, i], caps[f, i], weights.dtype.type(0)
            for j in range(i):
                difference = abs(columns[f, j] - value)
                least = cap if cap < caps[f, j] else caps[f, j]
                total += weights[i, j] * (difference if difference < least else least)
            sums[f] += total

"""A shape on some points: the linear map from the variables to the distances, and its adjoint."""

from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from metricprop._methods.geometry.extension import repaired
from metricprop._methods.geometry.fields import DiagonalField, MatrixField
from metricprop._methods.geometry.shapes import Diagonal, Full
from metricprop._runtime.arrays import spans
from metricprop._runtime.errors import InputError
from metricprop._runtime.threads import parallel_map
from metricprop.interfaces import Coupling, Data, Floats, Ints, MetricField, Pairs, Shape


class Space:
    """The variables V are sets of weights. The rows' weights are `mixing @ V`.

    Attributes:
        operator: From weights to flattened matrices.
        on_diagonal: Its columns for the diagonal.
        from_diagonal: From a diagonal to the weights of the nearest matrix.
        sizes: How many rows' worth each set of weights has, as a column.
        is_cone: Whether the weights are all diagonals from 0, or all semidefinite matrices.
        overlap: The largest c with `|mixing @ V|^2 >= c * sum(sizes * V^2)` for all V.
    """

    def __init__(self, shape: Shape, data: Data, coupling: Coupling, pairs: Ints) -> None:
        self._shape, self._data, self._coupling, self._pairs = shape, data, coupling, pairs
        count, width = data.X.shape
        self.operator = operator = sparse.csr_array(shape.operator(width), dtype=np.float64)
        if operator.shape[1] != width**2:
            raise InputError(f"A shape's operator needs {width**2} columns, not {operator.shape}.")
        self.on_diagonal = operator[:, np.arange(width) * (width + 1)]
        self.is_diagonal = self.on_diagonal.count_nonzero() == operator.count_nonzero()
        # Rescaling a column maps the orthant and the semidefinite cone onto themselves.
        self.is_cone = type(shape).project in (Diagonal.project, Full.project)
        self._gram = sparse.linalg.splu((operator @ operator.T).tocsc())
        self.from_diagonal = sparse.csr_array(self._gram.solve(self.on_diagonal.toarray()).T)

        mixing = shape.mixing(data, coupling)
        self.mixing = sparse.csr_array(sparse.eye_array(count) if mixing is None else mixing)
        self.sizes, self.overlap = self.mixing.sum(axis=0)[:, None], 1.0
        self.blocks = spans(len(self.sizes), operator.shape[0], data.backend.at_once)
        if mixing is not None:
            sound = self.mixing.shape[0] == count and self.mixing.min() >= 0 and self.sizes.all()
            if not sound:
                raise InputError("A mixing needs shares from 0 for each row, and no empty column.")
            cosines = (self.mixing.T @ self.mixing).toarray() / np.sqrt(self.sizes * self.sizes.T)
            self.overlap = max(0.0, float(np.linalg.eigvalsh(cosines)[0]) - 1e-12)

    def by_blocks(self, task: Callable[[int, slice], Any]) -> list[Any]:
        """Work on each block of sets, by its number and its rows, on the back end's threads."""
        if len(self.blocks) == 1:
            return [task(0, self.blocks[0])]
        numbers, n_jobs = range(len(self.blocks)), self._data.backend.n_jobs
        return parallel_map(lambda i: task(i, self.blocks[i]), numbers, n_jobs)

    def nearest(self, matrices: Floats) -> Floats:
        """Return the weights whose matrices are nearest to some flattened ones."""
        return np.asarray(self._gram.solve(self.operator @ matrices.T).T)

    def with_pairs(self, pairs: Ints) -> Self:
        """Return the space for other pairs, without finding the shape's shares again."""
        other = copy(self)
        other._pairs = pairs  # noqa: SLF001
        for cached in ("_measured", "_matrices"):
            vars(other).pop(cached, None)
        return other

    def distances(self, weights: Floats) -> Floats:
        """Return the squared distance of each pair."""
        if self.is_diagonal:
            return self._measured.distances(self.mixing @ (weights @ self.on_diagonal))
        distances = self._matrices.distances(weights if self.is_cone else weights @ self.operator)
        return np.maximum(distances, 0.0)  # rounding must not leave a loss's domain

    def force(self, slopes: Floats) -> Floats:
        """Return the gradient of `sum(slopes * distances)`."""
        if self.is_diagonal:
            by_row = self._measured.gradient(slopes)
            return np.asarray(self.mixing.T @ by_row @ self.on_diagonal.T)
        gradient = self._matrices.gradient(slopes)
        return np.asarray(gradient if self.is_cone else gradient @ self.operator.T)

    def expression(self, weights: Any) -> Any:
        """Return the distances for a cvxpy variable."""
        import cvxpy as cp

        (owners, others), X = self._pairs.T, self._data.X
        gaps, places = X[owners] - X[others], self.operator.tocoo()
        first, second = np.divmod(places.col, X.shape[1])
        by_entry = sparse.csr_array((places.data, (np.arange(places.nnz), places.row)))
        products = gaps[:, first] * gaps[:, second] @ by_entry
        return cp.sum(cp.multiply(self.mixing[owners] @ weights, products), axis=1)

    @cached_property
    def units(self) -> Floats:
        """Each column's weight at which its median nonzero deviation is 1 long, as a row."""
        squares = (self._data.X - np.median(self._data.X, axis=0)) ** 2
        return np.array([[1 / np.median(s[s > 0]) if s.any() else 1.0 for s in squares.T]])

    def shrunk(self, weights: Floats) -> Floats:
        """Scale down the weights of wide columns, but not in a set that has only stranded rows."""
        stranded = self.mixing[self._coupling.stranded].sum(axis=0)[:, None] == self.sizes
        return np.where(stranded, weights, weights * self.per_weight(np.minimum(self.units, 1)))

    def inside(self, weights: Floats, margin: float = 0.1) -> Floats:
        """Move weights off the border of the cone, by a fraction of the columns' units."""
        return np.asarray(weights + margin * np.minimum(self.units, 1) @ self.from_diagonal)

    def loads(self) -> Floats:
        """Bound the curvature of `|distances|^2 / 2` by a diagonal, for each set and column."""
        distances = self._measured.distances(np.tile(self.units, (len(self._data.X), 1)))
        return np.asarray(self.mixing.T @ self._measured.gradient(distances) / self.units)

    def per_weight(self, by_column: Floats) -> Floats:
        """Turn a scale for each column into one for each weight, in a form that `project` takes."""
        if not self.is_cone:
            return np.asarray(by_column.max(axis=1, keepdims=True))
        if self.is_diagonal:
            return by_column
        roots = np.sqrt(by_column)
        return (roots[:, :, None] * roots[:, None]).reshape(len(roots), -1)

    def project(self, weights: Floats, metric: Floats) -> Floats:
        """Return the allowed weights V with the least `sum(metric * (V - weights)^2)`."""
        roots = np.sqrt(metric) if self.is_cone else 1.0
        whole = self.is_cone and not self.is_diagonal
        project = self._data.backend.semidefinite if whole else self._shape.project
        return np.asarray(project(weights * roots) / roots)

    def field(self, weights: Floats) -> MetricField:
        """Return the rows' metrics."""
        X, extension = self._data.X, self._coupling.extension
        diagonals = self.mixing @ (weights @ self.on_diagonal)
        facts = {"constrained": len(self._pairs) > 0, "shared": len(weights) == 1}
        repair = repaired(diagonals, self._data, self._coupling, **facts)
        if repair is None:
            return DiagonalField(points=X, weights=np.ones(X.shape), extension=extension)
        if self.is_diagonal:
            return DiagonalField(points=X, weights=repair @ diagonals, extension=extension)
        # In the order in which a model file has them, so that a loaded model rounds alike.
        bases = np.ascontiguousarray(weights @ self.operator).reshape(len(weights), X.shape[1], -1)
        mixing = (repair @ self.mixing).sorted_indices()
        return MatrixField(points=X, bases=bases, mixing=mixing, extension=extension)

    @cached_property
    def _measured(self) -> Pairs:
        return self._data.backend.pairs(self._data.X, self._pairs)

    @cached_property
    def _matrices(self) -> Pairs:
        return self._data.backend.matrix_pairs(self._data.X, self._pairs, self.mixing)

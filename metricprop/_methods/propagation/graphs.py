"""The built-in graphs, and what all graphs with edges share."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from metricprop._methods.geometry import ties
from metricprop._methods.propagation.quadratic import QuadraticRegularizer
from metricprop._runtime.arrays import Floats, Ints, Sparse
from metricprop._runtime.checks import Count, NonNegative, Positive, check_affinity, check_numbers
from metricprop._runtime.errors import InputError
from metricprop.interfaces import (
    Capabilities,
    Coupling,
    Data,
    Extension,
    Graph,
    MetricField,
    Scheme,
)

_LOCAL_RANK = 7  # as in self-tuning spectral clustering (Zelnik-Manor and Perona, 2004)
_MAX_EXPONENT = 30.0  # an outlier's edges would underflow, and cut it off
_NEIGHBORS_OF_NEW_ROWS = 50  # on a dense graph, farther rows add cost and almost no weight
_MAX_ROWS = 5_000  # 25 million edges, which take about 2 GB to build


@dataclass(frozen=True, kw_only=True, eq=False)
class Edges:
    """What an `AffinityGraph` finds.

    Attributes:
        affinity: Dense or sparse; symmetric and non-negative. Its diagonal is ignored.
        neighbors: Each row's directed neighbours; by default its strongest edges.
        extension: The rule for new rows.
    """

    affinity: Floats | Sparse
    neighbors: Ints | None = None
    extension: Extension = Extension()  # noqa: RUF009 (it is frozen)


class AffinityGraph(Graph):
    """A graph that only has to say how alike the rows are.

    Attributes:
        scheme: What it costs metrics to differ along edges.
        ridge: How strongly every weight is drawn to the prior.
        prior: The weights when nothing is known: one number, an array of rows by coordinates or of
            one row or one column, or a positive semidefinite matrix of coordinates by coordinates.
    """

    scheme: Scheme | str = "pairwise"
    ridge: NonNegative = 0.02
    prior: float | Floats = 1.0
    per_row: ClassVar = {"prior": 2}

    @property
    def capabilities(self) -> Capabilities:
        """Those of any graph, and the scheme."""
        inherited = super().capabilities
        return replace(inherited, uses={*inherited.uses, "scheme"})

    @abstractmethod
    def edges(self, data: Data, field: MetricField | None) -> Edges:
        """Return the edges. In a refinement, `field` holds the metrics learned so far."""

    def build(self, data: Data, field: MetricField | None = None) -> Coupling:
        edges = self.edges(data, field)
        affinity = _symmetrized(edges.affinity, len(data.X))
        neighbors = edges.neighbors
        if neighbors is None:
            neighbors = _strongest(affinity, edges.extension.n_neighbors)
        # In a symmetric matrix the strong components are the components, and are found sooner.
        _, component = connected_components(affinity, connection="strong")
        reached = np.bincount(component, data.supervised)[component] > 0
        if not reached.all():
            affinity.data *= reached[affinity.indices]
            affinity.eliminate_zeros()
        scheme, (prior, matrix) = self.part("scheme"), priors(self, data)
        return Coupling(
            affinity=affinity,
            regularizer=scheme.regularizer(affinity, ridge=float(self.ridge), prior=prior),
            neighbors=neighbors,
            stranded=np.flatnonzero(~reached),
            extension=edges.extension,
            prior_matrix=matrix,
        )


def _symmetrized(given: Floats | Sparse, count: int) -> Sparse:
    affinity = check_affinity(given, (count, count))
    affinity.sum_duplicates()
    affinity.data[affinity.indices == np.repeat(np.arange(count), np.diff(affinity.indptr))] = 0
    affinity.eliminate_zeros()
    mirror = affinity.T.tocsr()
    if np.array_equal(mirror.indices, affinity.indices) and (mirror.data == affinity.data).all():
        return affinity
    if abs(affinity - mirror).max() > 1e-6 * affinity.max():
        raise InputError("The affinity is not symmetric. For an affinity G, use (G + G.T) / 2.")
    return (affinity + mirror) / 2


def _strongest(affinity: Sparse, limit: int) -> Ints:
    degrees = np.diff(affinity.indptr)
    row = np.repeat(np.arange(len(degrees)), degrees)
    rank = np.arange(len(row)) - affinity.indptr[row]
    ranked, kept = affinity.indices[np.lexsort((-affinity.data, row))], rank < limit
    neighbors = np.full((len(degrees), min(limit, degrees.max())), -1, np.intp)
    neighbors[row[kept], rank[kept]] = ranked[kept]
    return neighbors


class GaussianGraph(AffinityGraph):
    """Gaussian edges to each row's nearest others, kept if either end asks for them.

    Attributes:
        bandwidth: The lengths s. `"local"` is each row's distance to its 7th neighbour, `"mean"`
            is the root mean square length of all edges, and a number is used as it is.
    """

    bandwidth: Literal["local", "mean"] | Positive = "local"
    capabilities = Capabilities(uses={"scheme", "metrics"})

    @abstractmethod
    def _degree(self, count: int) -> int:
        """Return how many neighbours each of `count` rows asks for."""

    def edges(self, data: Data, field: MetricField | None) -> Edges:
        count = len(data.X)
        k = min(self._degree(count), count - 1)
        neighbors, distances = ties.neighbors(data.X, k, data.backend)
        scales = self._scales(distances)
        # A new row has no metric yet, so it always finds its neighbours by plain distance.
        size = max(1, min(k, _NEIGHBORS_OF_NEW_ROWS))
        extension = Extension(n_neighbors=size, scales=scales, draws_ties=True, continuous=True)
        if field is not None and k:
            rows, own = ties.line_up(data.X, k + 1), np.full(count, -1)
            own[rows] = np.arange(len(rows))
            queries = field.as_queries(data.backend)
            found, distances = field.take(rows).nearest(queries, k, "symmetric", exclude=own)
            neighbors, scales = rows[found], self._scales(distances)
        exponents = np.minimum(distances / (scales[:, None] * scales[neighbors]), _MAX_EXPONENT)
        entries = np.exp(-exponents).ravel(), neighbors.flatten(), k * np.arange(count + 1)
        directed = sparse.csr_array(entries, (count, count))
        affinity = directed.maximum(directed.T)
        return Edges(affinity=affinity, neighbors=neighbors, extension=extension)

    def _scales(self, distances: Floats) -> Floats:
        if not isinstance(self.bandwidth, str):
            return np.full(len(distances), float(self.bandwidth))
        if not distances.any():
            return np.ones(len(distances))
        if self.bandwidth == "mean":
            return np.full(len(distances), np.sqrt(distances.mean()))
        local = distances[:, min(_LOCAL_RANK, distances.shape[1]) - 1]
        # Duplicates have a local scale of 0.
        typical = np.median(local[local > 0]) if local.any() else distances.mean()
        return np.asarray(np.sqrt(np.maximum(local, 1e-2 * typical)))


class KnnGraph(GaussianGraph):
    """Joins each row to its nearest rows, with Gaussian edges.

    An edge is kept if either end asks for it. Its strength is never below exp(-30), so that an
    outlier stays connected.

    Formula:
        G_ij = exp(-|x_i - x_j|^2 / (s_i s_j))  if i or j is among the other's nearest

    Attributes:
        n_neighbors: How many rows each row is joined to.
    """

    n_neighbors: Count = 15

    def _degree(self, count: int) -> int:
        return self.n_neighbors


class DenseGraph(GaussianGraph):
    """Joins all rows with Gaussian edges.

    It takes up to 5,000 rows. `knn` is much faster.

    Formula:
        G_ij = exp(-|x_i - x_j|^2 / (s_i s_j))  for all i != j
    """

    def _degree(self, count: int) -> int:
        if count > _MAX_ROWS:
            raise InputError(
                f"The graph 'dense' takes up to {_MAX_ROWS:,} rows, and there are {count:,}. "
                "Use the graph 'knn'."
            )
        return count - 1


class PrecomputedGraph(AffinityGraph):
    """Uses your own graph, passed as `fit(X, y, affinity=...)`.

    The affinity is a symmetric, non-negative matrix, dense or sparse. Its diagonal is ignored.

    Formula:
        G_ij = affinity[i, j]  for i != j
    """

    capabilities = Capabilities(uses={"scheme", "affinity"}, needs={"affinity"})

    def edges(self, data: Data, field: MetricField | None) -> Edges:
        if data.affinity is None:
            raise InputError("The graph 'precomputed' needs yours: call fit(X, y, affinity=G).")
        return Edges(affinity=data.affinity, extension=Extension(precomputed=True))


class IdentityGraph(Graph):
    """Has no edges, so that each row learns alone, as in Frome's methods.

    Formula:
        regulariser = ridge * sum_i |w_i - prior|^2

    Attributes:
        ridge: How strongly every weight is drawn to the prior.
        prior: The weights when nothing is known: one number, an array of rows by coordinates or of
            one row or one column, or a positive semidefinite matrix of coordinates by coordinates.
    """

    ridge: NonNegative = 0.5
    prior: float | Floats = 0.0
    per_row: ClassVar = {"prior": 2}
    capabilities = Capabilities(gives={"regularizer"})

    def build(self, data: Data, field: MetricField | None = None) -> Coupling:
        empty = sparse.csr_array((len(data.X), len(data.X)))
        prior, matrix = priors(self, data)
        cost = QuadraticRegularizer(matrix=empty, ridge=float(self.ridge), prior=prior)
        return Coupling(affinity=empty, regularizer=cost, prior_matrix=matrix)


def priors(graph: Any, data: Data) -> tuple[float | Floats, Floats | None]:
    """Return a graph's prior as a number or as rows by coordinates, and any matrix that it is."""
    (count, width), size = data.X.shape, np.shape(graph.prior)
    if size == (1, width, width) or (size == (width, width) and count != width > 1):
        matrix = np.reshape(graph.prior, (width, width)).astype(float)
        symmetric = np.isfinite(matrix).all() and np.allclose(matrix, matrix.T)
        if not symmetric or np.linalg.eigvalsh(matrix)[0] < -1e-10 * matrix.max():
            raise InputError("As a matrix, graph__prior must be symmetric and semidefinite.")
        return np.full(data.X.shape, matrix.diagonal()), (matrix + matrix.T) / 2
    check_numbers(graph, "prior")
    if size not in ((), (count, width), (width,), (1, width), (count, 1)):
        raise InputError(
            f"graph__prior has shape {size}, but needs {count, width} for each weight, ({width},) "
            f"for each coordinate, ({count}, 1) for each row, or (1, {width}, {width}) for a "
            "matrix. Coordinates are the basis's: with 'identity', the preprocessed features."
        )
    return np.full(data.X.shape, graph.prior, float) if size else float(graph.prior), None

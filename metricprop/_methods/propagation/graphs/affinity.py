"""What all graphs with edges share."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.sparse.csgraph import connected_components

from metricprop._methods.propagation.graphs.prior import shaped
from metricprop._runtime.arrays import Floats, Ints, Sparse
from metricprop._runtime.checks import check_affinity, check_number, check_numbers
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


@dataclass(frozen=True, kw_only=True, eq=False)
class Edges:
    """What an `AffinityGraph` finds.

    Attributes:
        affinity: Dense or sparse; symmetric and non-negative. Its diagonal is ignored.
        neighbors: Each row's directed neighbours; by default its strongest edges.
        extension: The rule for new rows.

    Examples:
        >>> data = mp.interfaces.Data(X=np.array([[0.0], [1.0]]), y=np.array([0, 1]))
        >>> edges = mp.create("graph", "knn", bandwidth=1.0).edges(data, None)
        >>> edges.affinity.toarray().round(2)
        array([[0.  , 0.37],
               [0.37, 0.  ]])
    """

    affinity: Floats | Sparse
    neighbors: Ints | None = None
    extension: Extension = Extension()  # noqa: RUF009 (it is frozen)


class AffinityGraph(Graph):
    """A graph that only has to say how alike the rows are.

    Attributes:
        scheme: What it costs metrics to differ along edges.
        ridge: How strongly every weight is drawn to the prior.
        prior: The weights when nothing is known: one number, or an array of rows by coordinates,
            or of one row or one column.

    Examples:
        >>> from scipy.spatial.distance import cdist
        >>> class Cauchy(mp.graphs.AffinityGraph):
        ...     def edges(self, data, field):
        ...         return mp.graphs.Edges(affinity=1 / (1 + cdist(data.X, data.X) ** 2))
        >>> model = mp.MetricPropagation(graph=Cauchy()).fit([[0], [1], [8], [9]], [0, 0, 1, 1])
        >>> model.certificate_.ok
        True
    """

    scheme: Scheme | str = "pairwise"
    ridge: float = 0.02
    prior: float | Floats = 1.0
    per_row: ClassVar = {"prior": 2}

    @property
    def capabilities(self) -> Capabilities:
        """Those of any graph, and the scheme."""
        inherited = super().capabilities
        return replace(inherited, uses={*inherited.uses, "scheme"})

    def validate(self) -> None:
        check_number(self, "ridge")
        check_numbers(self, "prior")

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
        scheme, prior = self.part("scheme"), shaped(self.prior, data.X.shape)
        return Coupling(
            affinity=affinity,
            regularizer=scheme.regularizer(affinity, ridge=float(self.ridge), prior=prior),
            neighbors=neighbors,
            stranded=np.flatnonzero(~reached),
            extension=edges.extension,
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

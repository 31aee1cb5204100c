"""Random walks over nearest neighbours."""

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from metricprop._methods.geometry.ties import line_up
from metricprop._runtime.arrays import Floats, Ints, Mask, Sparse, product
from metricprop.interfaces import Backend, MetricField, Projection

_SHARPNESS = 4.0  # a row's last neighbour counts exp(-4), as in Calder et al. (2020)
_MOST_STOPS = 80_000  # so that the time of the searches grows only as the rows do
_MOST_STEPS = 300
_MANY_ROWS, _DIRECTIONS = 5_000, 96  # on pixels and embeddings, 64 already give the same labels


def steps_to(found: Ints, squares: Floats, count: int) -> Sparse:
    """Return the weights of edges from queries to their nearest of `count` points."""
    weights = np.exp(-_SHARPNESS * squares / np.maximum(squares[:, -1:], np.finfo(float).tiny))
    starts = np.arange(0, found.size + 1, found.shape[1])
    return sparse.csr_array((weights.ravel(), found.flatten(), starts), (len(found), count))


def stops(points: Floats, k: int, y: Ints | None) -> Ints:
    """Return the rows that a step can lead to, in the order in which they win ties.

    Of very many, a draw is enough: the labels of the others reach those by their own steps.
    """
    return line_up(points, k, y)[:_MOST_STOPS]


def plain_steps(
    points: Floats, k: int, y: Ints | None, backend: Backend, rows: Ints | None = None
) -> Sparse:
    """Return the steps from each point, or some, to the `k` nearest stops, itself included.

    In a long and wide table, nearest means along the leading principal directions.
    """
    order = stops(points, k, y)
    if len(points) > _MANY_ROWS and points.shape[1] > 2 * _DIRECTIONS:
        points = points @ _principal_axes(points, order)
    queries = points if rows is None else points[rows]
    found, squares = backend.index(points[order]).nearest(queries, k)
    return steps_to(order[found], squares, len(points))


def mean_metric(field: MetricField, order: Ints) -> Projection:
    """Return the coordinates in which the field's mean metric is Euclidean.

    For many stops they are the principal ones, in which a search rules out far rows much sooner.
    """
    root = field.mean_root()
    if len(order) > _MANY_ROWS:
        # A sparse product rounds a row alike in every batch, so that its ties fall alike.
        root = sparse.csr_array(root @ _principal_axes(field.points, order, root))
    return Projection(matrix=root, offset=np.zeros(root.shape[1]))


def _principal_axes(points: Floats, rows: Ints, root: Floats | Sparse | None = None) -> Floats:
    """Return the directions in which some rows vary after any root. Of very many, the leading."""
    wide = points.shape[1] > 2 * _DIRECTIONS
    points = points[rows[:: 1 + wide * len(rows) // _MANY_ROWS]]
    points = points if root is None else product(points, root)
    if wide:
        return np.asarray(randomized_svd(points, _DIRECTIONS, n_iter=2, random_state=0)[2].T)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(points.T)))
    return axes[:, variances >= variances[-1] * len(axes) * np.finfo(float).eps]


def mean_step(edges: Sparse) -> Sparse:
    """Return the chances of stepping along each edge."""
    return sparse.csr_array(sparse.diags_array(1 / edges.sum(axis=1)) @ edges)


def label_density(steps: Sparse, known: Mask, passed: int, backend: Backend) -> Floats:
    """Return the share of labelled rows on the walks from each row, over that in the table.

    Each column of `known` is one labelling, and a mean walk has `passed` so many of its labels.
    """
    walk, share = mean_step(steps + steps.T), known.mean()
    length = min(round(passed / share), _MOST_STEPS)
    # The first step leaves the row, so that its own label does not vouch for it.
    return np.asarray(walk @ diffuse(walk, known / share, length, backend) / (length + 1))


def diffuse(E: Sparse, sources: Floats, n_steps: int, backend: Backend) -> Floats:
    """Solve `(I - alpha E) F = sources`, `alpha = n / (n + 1)`, by Chebyshev's iteration.

    It is linear in the sources, and needs only about the root of the walk's length in products.
    """
    alpha, factors = n_steps / (n_steps + 1), [2.0]
    for _ in range(round(4 * np.sqrt(n_steps))):
        factors.append(1 / (1 - alpha**2 * factors[-1] / 4))
    return np.maximum(backend.spread(alpha * E, sources, np.array(factors[1:])), 0.0)

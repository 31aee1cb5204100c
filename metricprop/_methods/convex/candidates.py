"""The usual ways for a loss to choose its pairs of rows."""

import numpy as np

from metricprop._methods.geometry.ties import neighbors
from metricprop.interfaces import Data, Ints


def nearest_pairs(data: Data, k: int) -> Ints:
    """Pair each labelled row i with its `k` nearest labelled rows j, as rows by k by (i, j).

    In a refinement they are the nearest under i's metric so far.

    Examples:
        >>> data = mp.interfaces.Data(X=np.array([[0.0], [1], [5], [7]]), y=np.array([0, -1, 1, 1]))
        >>> mp.problems.nearest_pairs(data, 1)[:, 0].tolist()
        [[0, 2], [2, 3], [3, 2]]
    """
    rows = data.labeled
    if data.metrics is None or len(rows) < 2:
        near, _ = neighbors(data.X[rows], k, data.backend)
    else:
        field, k = data.metrics.take(rows), min(k, len(rows) - 1)
        queries = field.as_queries(data.backend)
        near, _ = field.nearest(queries, k, "query", exclude=np.arange(len(rows)))
    return np.stack(np.broadcast_arrays(rows[:, None], rows[near]), axis=-1)


def signed_pairs(data: Data, k: int) -> tuple[Ints, Ints]:
    """Return pairs (i, j), and for each +1 if they are alike or -1 if not.

    They are the user's pairs, in both orders, and for each labelled row `k` draws among its
    classmates and `k` among the other classes. Pairs of equal points, which no metric can part,
    are left out.

    Examples:
        >>> data = mp.interfaces.Data(X=np.eye(3), y=np.full(3, -1), pairs=np.array([[0, 2, -1]]))
        >>> [part.tolist() for part in mp.problems.signed_pairs(data, 5)]
        [[[0, 2], [2, 0]], [-1, -1]]
    """
    given = np.empty((0, 3), np.intp) if data.pairs is None else data.pairs
    found, rng = [given, given[:, [1, 0, 2]]], np.random.default_rng(data.seed)
    rows = data.labeled[np.lexsort(data.X[data.labeled].T)]  # so that no order of rows matters
    for first in np.sort(np.unique(y := data.y[rows], return_index=True)[1]):
        owners = rows[y == y[first]].repeat(k)
        for sign, pool in ((1, rows[y == y[first]]), (-1, rows[y != y[first]])):
            if len(pool):
                found.append(np.c_[owners, rng.choice(pool, len(owners)), [sign] * len(owners)])
    pairs = np.vstack(found)
    pairs = pairs[(data.X[pairs[:, 0]] != data.X[pairs[:, 1]]).any(axis=1)]
    return pairs[:, :2], pairs[:, 2]

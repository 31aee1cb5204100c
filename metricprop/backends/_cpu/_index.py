"""Lays points out in tiles of near neighbours, for the search kernel."""

from itertools import pairwise

import numpy as np

from metricprop._simd import SINGLES, padded
from metricprop._threads import count_threads, thread_pool
from metricprop.backends._cpu._search import HEAVIEST, LIGHTEST, Batch, Search, Tiles, nearest
from metricprop.interfaces import Floats, Index, Ints

_QUERIES_AT_ONCE = 32  # they share each tile while it is in the cache
_TERMS_WORTH_THREADS = 1 << 23  # with fewer, a search ends before a thread starts
_NUMBERS_IN_CACHE = 1 << 19  # 2 MB of float32
_NO_GROUP, _MIXED = np.iinfo(np.intp).min, np.iinfo(np.intp).max  # no caller's group is either


class TiledIndex(Index):
    """Points in tiles of one vector's length, each with its bounding box."""

    def __init__(
        self, points: Floats, weights: Floats | None, groups: Ints | None, n_jobs: int | None
    ) -> None:
        (self._count, self._width), self._n_jobs = points.shape, n_jobs
        self._weighted = weights is not None
        if len(points):
            self._tiles = _lay_out(np.asarray(points, np.float64), weights, groups)

    def nearest(
        self,
        queries: Floats,
        k: int,
        *,
        weights: Floats | None = None,
        exclude: Ints | None = None,
        radius: Floats | None = None,
    ) -> tuple[Ints, Floats]:
        count, width = queries.shape
        if weights is None:
            weights = np.full((1, width), 0.0 if self._weighted else 1.0)
        if width != self._width or weights.shape not in ((1, width), (count, width)):
            raise ValueError("Queries and their weights must have the points' coordinates.")
        found, distances = np.full((count, k), -1, np.intp), np.empty((count, k))
        # Past the cache's size, it pays for queries that need the same tiles to go together.
        large = min(count, self._count) * width > _NUMBERS_IN_CACHE
        order = _spatial_order(queries, None) if large else np.arange(count)
        search = Search(
            points=padded(queries, width),
            weights=padded(weights, width),
            exclude=np.full(count, _NO_GROUP if exclude is None else exclude, np.intp),
            radius=np.full(count, np.inf if radius is None else radius, np.float64),
            found=found,
            distances=distances,
        )

        def search_range(start: int, stop: int) -> None:
            batch = Batch(
                scaled=np.empty((_QUERIES_AT_ONCE, 2, width), np.float32),
                bounds=np.empty((_QUERIES_AT_ONCE, self._tiles.boxes.shape[2]), np.float32),
                limits=np.empty((_QUERIES_AT_ONCE, 2)),
            )
            nearest(order[start:stop], search, self._tiles, batch)

        if k and self._count:
            threaded = count * self._count * width > _TERMS_WORTH_THREADS
            with thread_pool(count_threads(self._n_jobs) if threaded else 1) as parallel_for:
                parallel_for(
                    search_range, 0, count, 8 * _QUERIES_AT_ONCE if threaded else count + 1
                )
        distances[found < 0] = np.inf
        return found, distances


def _lay_out(points: Floats, weights: Floats | None, groups: Ints | None) -> Tiles:
    count, width = points.shape
    low, high = points.min(axis=0) / 2, points.max(axis=0) / 2
    centre, half_range = high + low, np.where(high - low > 1e-150, high - low, 1.0)
    order = _spatial_order(points, groups)
    filled = np.append(order, np.full(-count % SINGLES, order[-1]))  # the last tile repeats a point
    points, groups = points[filled], filled if groups is None else groups[filled].astype(np.intp)
    weights = points[:0] if weights is None else weights[filled]
    scaled = np.minimum(weights * half_range**2, HEAVIEST)
    tiles, tile_weights = (
        np.ascontiguousarray(values.reshape(-1, SINGLES, width).transpose(0, 2, 1), np.float32)
        for values in ((points - centre) / half_range, np.where(scaled < LIGHTEST, 0.0, scaled))
    )

    # The boxes that fill up the last vector are infinitely far away.
    boxes = np.full((3, width, len(tiles) + -len(tiles) % SINGLES), np.inf, np.float32)
    lows, highs, lightest = boxes[:, :, : len(tiles)]
    lows[:], highs[:] = tiles.min(axis=2).T, tiles.max(axis=2).T
    lightest[:] = tile_weights.min(axis=2).T if len(weights) else 0.0
    by_tile = groups.reshape(-1, SINGLES)
    return Tiles(
        points=padded(points, width),
        weights=padded(weights, width),
        groups=groups,
        positions=order,
        coordinates=tiles,
        tile_weights=tile_weights,
        boxes=boxes,
        tile_groups=np.where((by_tile == by_tile[:, :1]).all(axis=1), by_tile[:, 0], _MIXED),
        frame=np.array([centre, half_range, scaled.max(axis=0, initial=0.0)]),
    )


def _spatial_order(points: Floats, groups: Ints | None) -> Ints:
    """Order points by group if groups fill tiles, then by halving along the widest coordinate."""
    order, cuts = np.arange(len(points)), [0, len(points)]
    if groups is not None and len(np.unique(groups)) * SINGLES <= len(points):
        order = np.argsort(groups, kind="stable")
        cuts[1:1] = (np.flatnonzero(np.diff(groups[order])) + 1).tolist()
    spans = list(pairwise(cuts))
    while spans:
        start, stop = spans.pop()
        middle = round((start + stop) / (2 * SINGLES)) * SINGLES
        if start < middle < stop:
            members = order[start:stop]
            sample = points[members[:: max(1, len(members) // 32)]]
            sample -= sample.sum(axis=0) / len(sample)
            widest = np.einsum("ij,ij->j", sample, sample).argmax()
            order[start:stop] = members[points[members, widest].argpartition(middle - start)]
            spans += [(start, middle), (middle, stop)]
    return order

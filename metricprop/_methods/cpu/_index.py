"""Lays points out in tiles of near neighbours, for the search kernel."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from metricprop._methods.cpu._search import (
    HEAVIEST,
    LIGHTEST,
    Batch,
    Search,
    Singles,
    Tiles,
    nearest,
    scan,
)
from metricprop._runtime.arrays import Floats, Ints, spans
from metricprop._runtime.simd import DOUBLES, SINGLES, padded
from metricprop._runtime.threads import count_threads, thread_pool
from metricprop.interfaces import Index

_FEW_QUERIES = 16  # so many scans cost about as much as the tiles
_FEW_PAIRS = 1 << 16
_QUERIES_AT_ONCE = 32  # they share each tile while it is in the cache
_TERMS_IN_A_TASK, _QUERIES_IN_A_TASK = 1 << 25, (256, 2_048)  # a millisecond or more
_SIDES = 16  # a box is narrow only along the widest coordinates, where the points were halved
_NUMBERS_IN_CACHE = 1 << 19  # 2 MB of float32
_NO_GROUP, _MIXED = np.iinfo(np.intp).min, np.iinfo(np.intp).max  # no caller's group is either


class TiledIndex(Index):
    """Points in tiles of one vector's length, each with its bounding box.

    The tiles are laid out only once there are so many queries that it pays.
    """

    def __init__(
        self, points: Floats, weights: Floats | None, groups: Ints | None, n_jobs: int | None
    ) -> None:
        (self._count, self._width), self._n_jobs = points.shape, n_jobs
        self._weighted = weights is not None
        self._given = points, weights, groups
        self._tiles: Tiles | None = None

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
        found, distances = np.full((count, k), -1, np.intp), np.full((count, k), np.inf)
        if not (k and self._count):
            return found, distances
        skipped = np.full(count, _NO_GROUP if exclude is None else exclude, np.intp)
        radii = np.full(count, np.inf if radius is None else radius, np.float64)
        if self._tiles is None and (count <= _FEW_QUERIES or count * self._count <= _FEW_PAIRS):
            weights = np.broadcast_to(weights, queries.shape)
            wide = padded(queries, width), padded(weights, width)
            search = Search(*wide, skipped, radii, found, distances)
            scan(search, *self._unordered())
            return found, np.where(found < 0, np.inf, distances)
        tiles = self._tiles = self._tiles or _lay_out(*self._given)
        # Past the cache's size, it pays for queries that need the same tiles to go together.
        large = min(count, self._count) * width > _NUMBERS_IN_CACHE
        order = _spatial_order(queries, None) if large else np.arange(count)

        def search_range(start: int, stop: int) -> None:
            rows = order[start:stop]
            search = Search(
                points=padded(queries[rows], width),
                weights=padded(weights[rows] if len(weights) == count else weights, width),
                exclude=skipped[rows],
                radius=radii[rows],
                found=found[rows],
                distances=distances[rows],
            )
            batch = Batch(
                scaled=np.empty((_QUERIES_AT_ONCE, 2, width), np.float32),
                bounds=np.empty((_QUERIES_AT_ONCE, tiles.boxes.shape[2]), np.float32),
                limits=np.empty((_QUERIES_AT_ONCE, 2)),
            )
            nearest(search, tiles, batch)
            found[rows] = search.found
            distances[rows] = np.where(search.found < 0, np.inf, search.distances)

        grain = int(np.clip(_TERMS_IN_A_TASK // (self._count * width), *_QUERIES_IN_A_TASK))
        with thread_pool(count_threads(self._n_jobs)) as parallel_for:
            parallel_for(search_range, 0, count, grain)
        return found, distances

    def _unordered(self) -> tuple[Floats, Floats, Ints]:
        points, weights, groups = self._given
        weights = np.empty((0, self._width)) if weights is None else weights
        groups = np.arange(self._count) if groups is None else groups
        arrays = (np.require(own, float, ["C", "W"]) for own in (points, weights))
        return next(arrays), next(arrays), np.require(groups, np.intp, ["C", "W"])


def _lay_out(points: Floats, weights: Floats | None, groups: Ints | None) -> Tiles:
    (count, width), points = points.shape, np.asarray(points, np.float64)
    low, high = points.min(axis=0) / 2, points.max(axis=0) / 2
    centre, half_range = high + low, np.where(high - low > 1e-150, high - low, 1.0)
    axes = np.argsort(-points[:: 1 + count // 256].std(axis=0), kind="stable")
    order = _spatial_order(points, groups)
    filled = np.append(order, np.full(-count % SINGLES, order[-1]))  # the last tile repeats a point
    groups = filled if groups is None else groups[filled].astype(np.intp)

    def tiled(values: Floats | None, scale: Callable[[Floats], Floats]) -> tuple[Floats, Singles]:
        size = 0 if values is None else len(filled)
        exact = np.zeros((size, width + -width % DOUBLES))
        rough = np.empty((size // SINGLES, width, SINGLES), np.float32)
        for part in spans(size // SINGLES, SINGLES * width, _NUMBERS_IN_CACHE // 8):
            assert values is not None
            rows = slice(SINGLES * part.start, SINGLES * part.stop)
            exact[rows, :width] = own = values[filled[rows]]
            rough[part] = scale(own).reshape(-1, SINGLES, width).transpose(0, 2, 1)[:, axes]
        return exact, rough

    def scale_weights(own: Floats) -> Floats:
        scaled = np.minimum(own * half_range**2, HEAVIEST)
        return np.where(scaled < LIGHTEST, 0.0, scaled)

    points, tiles = tiled(points, lambda own: (own - centre) / half_range)
    weights, tile_weights = tiled(weights, scale_weights)
    heaviest = np.minimum(weights.max(axis=0, initial=0.0)[:width] * half_range**2, HEAVIEST)

    # The boxes that fill up the last vector are infinitely far away.
    side, n_tiles = min(width, _SIDES), len(tiles)
    boxes = np.full((3, side, n_tiles + -n_tiles % SINGLES), np.inf, np.float32)
    lows, highs, lightest = boxes[:, :, :n_tiles]
    lows[:], highs[:] = tiles[:, :side].min(axis=2).T, tiles[:, :side].max(axis=2).T
    lightest[:] = tile_weights[:, :side].min(axis=2).T if len(weights) else 0.0
    by_tile = groups.reshape(-1, SINGLES)
    return Tiles(
        points=points,
        weights=weights,
        groups=groups,
        positions=order,
        axes=axes,
        coordinates=tiles,
        tile_weights=tile_weights,
        boxes=boxes,
        tile_groups=np.where((by_tile == by_tile[:, :1]).all(axis=1), by_tile[:, 0], _MIXED),
        frame=np.array([centre, half_range, heaviest]),
    )


def _spatial_order(points: Floats, groups: Ints | None) -> Ints:
    """Order points by group if groups fill tiles, then by halving along the widest coordinate."""
    order, cuts = np.arange(len(points)), [0, len(points)]
    if groups is not None and len(np.unique(groups)) * SINGLES <= len(points):
        order = np.argsort(groups, kind="stable")
        cuts[1:1] = (np.flatnonzero(np.diff(groups[order])) + 1).tolist()
    ranges = list(pairwise(cuts))
    while ranges:
        start, stop = ranges.pop()
        middle = round((start + stop) / (2 * SINGLES)) * SINGLES
        if start < middle < stop:
            members = order[start:stop]
            sample = points[members[:: max(1, len(members) // 32)]]
            sample -= sample.sum(axis=0) / len(sample)
            widest = np.einsum("ij,ij->j", sample, sample).argmax()
            order[start:stop] = members[points[members, widest].argpartition(middle - start)]
            ranges += [(start, middle), (middle, stop)]
    return order

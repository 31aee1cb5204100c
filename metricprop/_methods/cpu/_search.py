"""Exact k-nearest search under `d(q, j) = sum_f (u_qf + v_jf) (q_f - x_jf)^2`.

It is branch and bound over boxes, as in a k-d tree (Friedman, Bentley and Finkel, 1977), with one
level of boxes. Float32 copies of the points, centred and scaled into [-1, 1], rule out most pairs.
They only rule out: every rounding is covered by `_screening_limit`, every clip lowers a distance,
and whatever passes is measured again in float64.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from metricprop._runtime.arrays import Floats, Ints
from metricprop._runtime.jit import helper, kernel
from metricprop._runtime.simd import (
    DOUBLES,
    SINGLES,
    below,
    load,
    lowest_bit,
    store,
    total,
    where_below,
    zeros,
)

Singles = NDArray[np.float32]

LIGHTEST, HEAVIEST = 1e-15, 1e15
"""Float32 weights are 0 below the one, where they would be slow, and never above the other."""
_FARTHEST = 1e8  # squared and times the heaviest weight, it is still a float32
_EPSILON = 2.0**-23  # twice float32's relative rounding error
_FIRST_TILES = 4  # 256 points, among which most of a query's neighbours are
_COORDINATES_PER_CHECK = 16  # a check for an early exit costs about as much as one coordinate


class Tiles(NamedTuple):
    """The indexed points, in tiles of one vector's length.

    Attributes:
        points: In the tiles' order, as are `weights` (empty if there are none) and `groups`.
        positions: Each point's position as the caller gave it.
        axes: The coordinates from the widest down, so that a far tile is soon ruled out.
        coordinates: The scaled points by tile, axis and place; `tile_weights` likewise.
        boxes: The lows, the highs and the least weights, each by leading axis and tile.
        tile_groups: The group of all of a tile's points, if they share one.
        frame: Each coordinate's centre, half range and greatest float32 weight.
    """

    points: Floats
    weights: Floats
    groups: Ints
    positions: Ints
    axes: Ints
    coordinates: Singles
    tile_weights: Singles
    boxes: Singles
    tile_groups: Ints
    frame: Floats


class Search(NamedTuple):
    """The arguments of `Index.nearest`, and its results. `found` starts at -1."""

    points: Floats
    weights: Floats
    exclude: Ints
    radius: Floats
    found: Ints
    distances: Floats


class Batch(NamedTuple):
    """Work space for the queries that go through the tiles together.

    Attributes:
        scaled: By query, its float32 coordinates and then its weights.
        bounds: By query and tile, the least distance to the tile's box.
        limits: By query, the rounding error of a distance's root, and the screening limit.
    """

    scaled: Singles
    bounds: Singles
    limits: Floats


@helper
def _screening_limit(distance: float, error: float, width: int) -> float:
    """Return a float32 distance that is above that of every pair within the true `distance`.

    Rounding the coordinates moves the root of a distance by at most `error`; the arithmetic
    changes it by one part in 2^24 for each operation.
    """
    root = np.sqrt(distance if distance > 0 else 0.0) + error
    limit: float = root * root * (1 + (width + 8) * _EPSILON) + 1e-30
    return limit if limit < 3e38 else 3e38


@helper
def _sift(found: Ints, distances: Floats, q: int, size: int, j: int, distance: float) -> None:
    """Replace the farthest entry of a max-heap that is ordered by distance, then position."""
    parent, child = 0, 1
    while child < size:
        other = min(child + 1, size - 1)
        left, right = distances[q, child], distances[q, other]
        child += (right > left) | ((right == left) & (found[q, other] > found[q, child]))
        under = distances[q, child]
        if (under < distance) | ((under == distance) & (found[q, child] <= j)):
            break
        found[q, parent], distances[q, parent] = found[q, child], under
        parent, child = child, 2 * child + 1
    found[q, parent], distances[q, parent] = j, distance


@helper
def _sort(found: Ints, distances: Floats, q: int) -> None:
    """Turn such a heap into a list, nearest first."""
    for last in range(found.shape[1] - 1, 0, -1):
        j, distance = found[q, last], distances[q, last]
        found[q, last], distances[q, last] = found[q, 0], distances[q, 0]
        _sift(found, distances, q, last, j, distance)


@kernel
def nearest(search: Search, tiles: Tiles, batch: Batch) -> None:
    """Fill in the results of a search."""
    points, weights, groups, positions, axes, coordinates, tile_weights, boxes, _, _ = tiles
    tile_groups, frame = tiles.tile_groups, tiles.frame
    query_points, query_weights, exclude, radius, found, distances = search
    scaled, bounds, limits = batch
    n_tiles, width, k = len(tile_groups), frame.shape[1], found.shape[1]
    weighted = len(weights) > 0
    for first in range(0, len(found), len(bounds)):
        size = min(len(bounds), len(found) - first)

        # Scale each query, and bound its distance to every tile.
        for slot in range(size):
            q, error = first + slot, 0.0
            for axis in range(width):
                f = axes[axis]
                value = (query_points[q, f] - frame[0, f]) / frame[1, f]
                value = min(max(value, -_FARTHEST), _FARTHEST)
                weight = (
                    query_weights[min(q, len(query_weights) - 1), f] * frame[1, f] * frame[1, f]
                )
                weight = 0.0 if weight < LIGHTEST else min(weight, HEAVIEST)
                scaled[slot, 0, axis], scaled[slot, 1, axis] = value, weight
                error += (weight + frame[2, f]) * (abs(value) + 1) * (abs(value) + 1)
            limits[slot, 0] = np.sqrt(error) * _EPSILON
            limits[slot, 1] = _screening_limit(radius[q], limits[slot, 0], width)
            for tile in range(0, n_tiles, SINGLES):
                sums = zeros(boxes)
                for f in range(boxes.shape[1]):
                    under = load(boxes, (0, f, tile)) - scaled[slot, 0, f]
                    over = scaled[slot, 0, f] - load(boxes, (1, f, tile))
                    gaps = where_below(over, under, under, over)
                    gaps = where_below(gaps, 0.0, 0.0, gaps)
                    sums += (load(boxes, (2, f, tile)) + scaled[slot, 1, f]) * gaps * gaps
                store(bounds, (slot, tile), sums)
            for place in range(k):
                distances[q, place] = radius[q]

        # Each query's nearest boxes come first, to shrink its limit; then every tile in turn.
        for step in range(-min(_FIRST_TILES, n_tiles // 2), n_tiles):
            for slot in range(size):
                q, tile, limit = first + slot, step, limits[slot, 1]
                if step < 0:
                    tile, least = 0, bounds[slot, 0]
                    for block in range(0, n_tiles, SINGLES):
                        boxed = load(bounds, (slot, block))
                        while below(boxed, least):
                            tile = block + lowest_bit(below(boxed, least))
                            least = bounds[slot, tile]
                if bounds[slot, tile] >= limit:
                    continue
                bounds[slot, tile] = np.inf
                if tile_groups[tile] == exclude[q]:
                    continue

                # Screen the tile in float32, leaving a bit for each point that may be near.
                sums, bits, f = zeros(coordinates), -1, 0
                while bits and f < width:
                    checkpoint = min(f + _COORDINATES_PER_CHECK, width)
                    while f < checkpoint and weighted:
                        gaps = scaled[slot, 0, f] - load(coordinates, (tile, f, 0))
                        sums += (
                            (load(tile_weights, (tile, f, 0)) + scaled[slot, 1, f]) * gaps * gaps
                        )
                        f += 1
                    while f < checkpoint:
                        gaps = scaled[slot, 0, f] - load(coordinates, (tile, f, 0))
                        sums += scaled[slot, 1, f] * gaps * gaps
                        f += 1
                    bits = below(sums, limit)

                # Measure those in float64.
                while bits:
                    place = tile * SINGLES + lowest_bit(bits)
                    bits &= bits - 1
                    if place >= len(positions) or groups[place] == exclude[q]:
                        continue
                    exact, own = zeros(points), min(q, len(query_weights) - 1)
                    for f in range(0, points.shape[1], DOUBLES):
                        gap = load(query_points, (q, f)) - load(points, (place, f))
                        both = load(query_weights, (own, f))
                        if weighted:
                            both += load(weights, (place, f))
                        exact += both * gap * gap
                    j, distance, farthest = positions[place], total(exact), distances[q, 0]
                    if distance < farthest or (distance == farthest and j < found[q, 0]):
                        _sift(found, distances, q, k, j, distance)
                        if found[q, 0] >= 0:
                            limit = _screening_limit(distances[q, 0], limits[slot, 0], width)
                            limits[slot, 1], bits = limit, bits & below(sums, limit)

        for slot in range(size):
            _sort(found, distances, first + slot)


@kernel
def scan(search: Search, points: Floats, weights: Floats, groups: Ints) -> None:
    """Fill in the same results, to the bit, from points that are neither ordered nor padded."""
    query_points, query_weights, exclude, radius, found, distances = search
    (count, width), k, weighted = points.shape, found.shape[1], len(weights) > 0
    whole, last = width - width % DOUBLES, np.zeros((2, DOUBLES))
    for q in range(len(found)):
        for place in range(k):
            distances[q, place] = radius[q]
        for j in range(count):
            exact, f = zeros(points), 0
            while f < whole and (f % (2 * DOUBLES) or f == 0 or total(exact) < distances[q, 0]):
                gap = load(query_points, (q, f)) - load(points, (j, f))
                both = load(query_weights, (q, f))
                if weighted:
                    both += load(weights, (j, f))
                exact += both * gap * gap
                f += DOUBLES
            if groups[j] == exclude[q] or not total(exact) < distances[q, 0]:
                continue
            if whole < width:
                for f in range(whole, width):
                    last[0, f - whole] = points[j, f]
                    last[1, f - whole] = weights[j, f] if weighted else 0
                gap = load(query_points, (q, whole)) - load(last, (0, 0))
                exact += (load(query_weights, (q, whole)) + load(last, (1, 0))) * gap * gap
            if total(exact) < distances[q, 0]:
                _sift(found, distances, q, k, j, total(exact))
        _sort(found, distances, q)

"""Cuts many anchors into overlapping cells, each small enough for a regression of its own."""

import numpy as np
import pandas as pd

from metricprop.interfaces import Backend, Floats, Ints

_MOST_IN_ONE = 2_048  # with more, cells are far quicker and all but as accurate
_CELL, _CORE = 768, 384  # a cell answers for its core, and has as many anchors again around it
_LOCAL_CELL, _FEWEST_LOCAL = 400, 6  # a local core is a third of that, and there are so many
_POWER_STEPS = 5  # a cut need only be roughly across the longest axis
_NEIGHBORS = 8  # of each anchor, outside its core; two or three mostly fill the cell
_MOST_SITES = 80_000  # so that the time of the searches grows only as the rows do
_PULL = 0.25  # of a site to its cell's middle; more would lose the rows of small categories


def cover(
    anchors: Floats, backend: Backend, *, local: bool = False
) -> tuple[list[Ints], Ints, Floats]:
    """Return the cores, each cell's anchors with its core last, and the sites.

    A core is surrounded by its own anchors' neighbours. Those nearest to its centre would not do,
    since the rows of a category can be close to each other and far from every centre. `local`
    cells are smaller, so that each can have rates of its own.
    """
    everyone, count = np.arange(len(anchors)), len(anchors)
    if count <= (1 if local else _MOST_IN_ONE):
        return [everyone], everyone[None], anchors[:0]
    size, most = _CELL, _CORE
    if local:
        size, most = min(_LOCAL_CELL, count), min(_LOCAL_CELL // 3, -(-count // _FEWEST_LOCAL))
    cores = _cut(anchors, everyone, -(-count // most))
    each = int(np.clip(_MOST_SITES // len(cores), 1, most))
    sites = np.concatenate([core[np.arange(each) * len(core) // each] for core in cores])
    index = backend.index(anchors[sites], groups=np.arange(len(sites)) // each)
    centres = np.array([anchors[core].mean(axis=0) for core in cores])
    members = backend.index(anchors).nearest(centres, size)[0]  # they fill what room is left
    owners = np.repeat(np.arange(len(cores)), [*map(len, cores)])
    outside, _ = index.nearest(anchors[np.concatenate(cores)], _NEIGHBORS, exclude=owners)
    for cell, near in enumerate(np.split(outside, np.flatnonzero(np.diff(owners)) + 1)):
        core = cores[cell]
        # Every anchor has its first neighbour before any has a second.
        own = pd.unique(np.r_[core, sites[near.T[near.T >= 0]], members[cell]])[:size]
        members[cell] = np.roll(own, -len(core))
    # Between equally near anchors, the cell that surrounds the point wins, and not rounding.
    by_cell = anchors[sites].reshape(len(cores), each, -1)
    pulled = by_cell + _PULL * (by_cell.mean(axis=1, keepdims=True) - by_cell)
    return cores, members, pulled.reshape(len(sites), -1)


def homes(points: Floats, sites: Floats, n_cells: int, backend: Backend) -> Ints:
    """Return the cell of each point's nearest site."""
    if n_cells == 1:
        return np.zeros(len(points), np.intp)
    return backend.index(sites).nearest(points, 1)[0][:, 0] // (len(sites) // n_cells)


def _cut(anchors: Floats, rows: Ints, n_parts: int) -> list[Ints]:
    """Cut some anchors into parts of equal size, each time across their principal axis."""
    if n_parts == 1:
        return [rows]
    centred = anchors[rows] - anchors[rows].mean(axis=0)
    along = centred @ centred[np.square(centred).sum(axis=1).argmax()]
    for _ in range(_POWER_STEPS):
        along = centred @ (along / (np.abs(along).max() or 1.0) @ centred)
    half = n_parts // 2
    low, high = np.split(rows[np.argsort(along, kind="stable")], [len(rows) * half // n_parts])
    return _cut(anchors, low, half) + _cut(anchors, high, n_parts - half)

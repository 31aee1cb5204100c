"""How like the labelled rows a row is.

A class with no label need not be far from the labelled rows. It shows as a part of the table in
which a walk from neighbour to neighbour meets fewer labels than it does elsewhere. The distances
here are not the learned ones, which draw such a class towards its guessed label, and shrink the
very columns in which it may differ.
"""

import numpy as np

from metricprop._engine import FitResult
from metricprop._methods.geometry.scales import plain_scales
from metricprop._methods.geometry.ties import line_up, neighbors
from metricprop._methods.geometry.walks import label_density, mean_step, steps_to
from metricprop._runtime.arrays import Floats, Ints, Mask
from metricprop.interfaces import Backend, Queries

_NEIGHBORS = 10
_LABELS_PASSED = 10  # by a mean walk; 3 or 30 find a class nearly as well
_LEAST_DENSITY = 0.01  # about the accuracy of a walk
_NEAREST_LABELS = 3
_EVEN_VARIANCE = 0.5  # against the basis's 1: with more, useless columns hide a class


def stretch(points: Floats) -> Floats:
    """Return scales that add to the basis's distances those of coordinates of equal range."""
    spans, variances = np.ptp(points, axis=0), points.var(axis=0)
    even = plain_scales(points) / np.where(spans > 0, spans, np.inf)
    even *= np.sqrt(_EVEN_VARIANCE * variances.sum() / (variances @ even**2 or 1.0))
    return np.asarray(np.hypot(1, even))


def novelty(result: FitResult, new: Queries | None) -> Floats:
    """Add the logs of how scarce labels are and how far, each counting once it is above usual."""
    scales, backend, known = stretch(result.field.points), result.backend, result.y >= 0
    points = result.field.points * scales
    density = labels_around(points, known, backend)
    index = backend.index(points[known])
    k = min(_NEAREST_LABELS, known.sum() - 1)
    squares = index.nearest(points, k, exclude=np.where(known, known.cumsum() - 1, -1))[1]
    distances = np.sqrt(squares).mean(axis=1)
    usual = np.median(distances[distances > 0]) if distances.any() else 1.0
    if new is not None:
        rows, asked = line_up(points, _NEIGHBORS), new.points * scales
        found, squares = backend.index(points[rows]).nearest(asked, min(_NEIGHBORS, len(rows)))
        density = mean_step(steps_to(rows[found], squares, len(points))) @ density
        distances = np.sqrt(index.nearest(asked, k)[1]).mean(axis=1)
    scarcity = 1 / (density + _LEAST_DENSITY)
    return np.asarray(np.log(np.hypot(1, scarcity) * np.hypot(1, distances / usual)))


def labels_around(points: Floats, known: Mask, backend: Backend) -> Floats:
    """Return the density of labels on the walks from each row."""
    steps = steps_to(*neighbors(points, _NEIGHBORS, backend), len(points))
    return label_density(steps, known[:, None], _LABELS_PASSED, backend)[:, 0]


def nearest_of_class(result: FitResult, new: Queries | None, classes: Ints) -> Ints:
    """Return each row's nearest other labelled row of a class, or -1. Class -1 asks for none."""
    queries = new or result.field.as_queries(result.backend)
    nearest = np.full(len(classes), -1)
    for label in np.unique(classes[classes >= 0]):
        members = np.setdiff1d(np.flatnonzero(result.y == label), result.removed)
        if not len(members):
            continue
        rows = np.flatnonzero(classes == label)
        own = np.full(len(rows), -1)
        if new is None:
            own = np.where(np.isin(rows, members), np.searchsorted(members, rows), -1)
        found, squares = result.field.take(members).nearest(
            queries.take(rows), 1, "symmetric", exclude=own
        )
        nearest[rows] = np.where(np.isfinite(squares[:, 0]), members[found[:, 0]], -1)
    return nearest

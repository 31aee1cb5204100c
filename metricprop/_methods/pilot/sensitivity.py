"""How strongly a kernel regression depends on each coordinate, at each row.

A row's coordinate is moved over five of its quantiles, and the variance of the regression's values
is summed over the classes. The kernel is a product over coordinates, so a move swaps one factor.
"""

import numpy as np
from scipy import linalg

from metricprop._methods.pilot.kernels import decayed
from metricprop._runtime.threads import parallel_map
from metricprop.interfaces import Data, Floats

_LEVELS = (0.1, 0.3, 0.5, 0.7, 0.9)
_MOST_ANCHORS = 1_000  # a coarser regression than the predictor's shows the same regions
_MOST_COORDINATES = 64  # the rest, being the least relevant, count as usual everywhere
_TERMS, _PROBES = 3e7, (200, 1_500)  # rows by anchors by coordinates: the work is held to this
_NEIGHBORS = 16  # a single row's variance is too noisy to use


def sensitivities(data: Data, targets: Floats, noises: Floats) -> Floats:
    """Return, by row and coordinate, the spread of the values over that of the coordinate.

    It is measured at a sample of rows, and each row takes the mean of the nearest of those.
    """
    points, labeled, backend = data.X, data.labeled, data.backend
    rng, spreads = np.random.default_rng(data.seed), points.std(axis=0)
    chosen = np.argsort(-spreads)[: min(_MOST_COORDINATES, np.count_nonzero(spreads > 1e-9))]
    ratios = np.ones(points.shape)
    if not len(chosen):
        return ratios
    kept = np.sort(rng.permutation(len(labeled))[:_MOST_ANCHORS])
    anchors = points[labeled[kept]]
    n_probes = int(np.clip(_TERMS / (len(anchors) * len(chosen)), *_PROBES))
    probes = points[np.sort(rng.permutation(len(points))[:n_probes])]
    system = decayed(backend.cityblock(anchors, anchors)) + np.diag(noises[kept])
    coefficients = linalg.cho_solve(linalg.cho_factor(system, check_finite=False), targets[kept])

    levels = np.quantile(points[:, chosen], _LEVELS, axis=0)
    rare = levels[0] == levels[-1]  # such as a rare category, which no quantile would switch
    levels[0, rare] = points[:, chosen[rare]].min(0)
    levels[-1, rare] = points[:, chosen[rare]].max(0)
    distances = backend.cityblock(probes, anchors)

    def variance(place: int) -> Floats:
        f = chosen[place]
        return moved_variance(
            distances, probes[:, f], anchors[:, f], levels[:, place], coefficients
        )

    found = np.column_stack(parallel_map(variance, range(len(chosen)), backend.n_jobs))
    k = min(max(4, _NEIGHBORS * len(probes) // len(points)), len(probes))
    nearest, _ = backend.index(probes).nearest(points, k)
    smoothed = np.sqrt(sum(found[column] for column in nearest.T) + 1e-30) / levels.std(axis=0)
    usual = smoothed @ spreads[chosen] ** 2 / (spreads[chosen] ** 2).sum()
    ratios[:, chosen] = smoothed / usual[:, None]
    return ratios


def moved_variance(
    distances: Floats, probes: Floats, anchors: Floats, levels: Floats, coefficients: Floats
) -> Floats:
    """Return the variance at each probe as one coordinate, given here alone, takes the levels."""
    others = np.subtract(probes[:, None], anchors, dtype=np.float32)
    others = np.exp(np.subtract(np.abs(others, out=others), distances, out=others), out=others)
    moved = np.exp(-np.abs(levels - anchors[:, None]))
    # Centred over the levels, so that float32 loses nothing to what they have in common.
    moved = (moved - moved.mean(axis=1, keepdims=True))[:, :, None] * coefficients[:, None]
    values = others @ moved.reshape(len(anchors), -1).astype(np.float32)
    return np.asarray(np.einsum("ij,ij->i", values, values, dtype=np.float64) / len(levels))

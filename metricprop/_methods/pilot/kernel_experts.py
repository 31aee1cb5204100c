"""The default predictor's two kernel regressions, held as plain arrays.

The first scales each feature by its learned relevance, which finds the few that matter among many.
The second takes the coordinates of the basis `discriminant`, which need fewer labels. With far
more features than rows, all rows are about equally far apart, and the second is linear instead.
"""

from dataclasses import replace

import numpy as np

from metricprop._methods.geometry.fisher import (
    DIRECTIONS_VARIANCE,
    directions_and_scales,
    feature_scales,
)
from metricprop._methods.pilot.guessed import damping, relevance
from metricprop._methods.pilot.regression import (
    Kernel,
    Regression,
    kernel,
    linear,
    predict,
    regress,
)
from metricprop._methods.pilot.relevance import determine_relevance, mean_gaps
from metricprop._methods.pilot.stacking import folds
from metricprop._methods.pilot.weights import trust
from metricprop._runtime.arrays import Floats, Ints, State
from metricprop._runtime.blocks import batches
from metricprop.interfaces import Backend, Data

# The second regression borrows the noise that the first learned, which few labels understate.
_FIRST_RIDGE, _HALVING_LABELS, _MOST_RIDGE = 0.3, 400, 0.5
_MEAN_DISTANCE = 0.5  # half of where the first starts, so that one is smooth and one is sharp
# With fewer labels than this, directions that were fitted to a row's label give it away.
_LABELS_PER_FEATURE, _MOST_CROSS_FITTED = 10, 2_000
_WIDE = 10  # features for each row; with fewer, a linear regression errs more than the kernel
_LINEAR_RIDGE = 0.03  # lets it all but interpolate
_SCREEN = 8  # anchors around an added label, which confine its effect as all the others would


def choose(data: Data, ridge: float | None) -> State:
    """Return the two regressions' kernels and ridges."""
    anchors, targets = data.X[data.labeled], centred(data.y[data.labeled])
    count, width = anchors.shape
    directions, scales = _discriminant(data, damping(data.X, count))
    trusted = trust(data)[data.labeled]
    rates, noise = determine_relevance(anchors, targets, trusted, scales, data.seed, data.backend)
    least = _FIRST_RIDGE / (1 + count / _HALVING_LABELS)
    state = {
        "scales": np.array([rates, scales]),
        "directions": directions,
        "ridges": np.array([ridge or noise, ridge or np.clip(noise, least, _MOST_RIDGE)]),
        "relevance": relevance(data.X, rates, scales, count),
    }
    if width >= _WIDE * len(data.X):
        state["scales"][1] = _standardized(data.X, scales)
        state["ridges"][1] = ridge or _LINEAR_RIDGE
        state |= {"directions": directions[:, :0], "linear": np.ones(1)}
    return state


def fit(state: State, data: Data) -> Floats:
    """Add the regressions to what `choose` gave, and return their left-out values."""
    anchors, targets = data.X[data.labeled], centred(data.y[data.labeled])
    (count, width), trusted = anchors.shape, trust(data)[data.labeled]
    left_out = _regress(state, anchors, np.array([targets, targets]), trusted, data.backend, "")
    if "linear" in state or count < min(_LABELS_PER_FEATURE * width, _MOST_CROSS_FITTED):
        left_out[1] = _cross_fitted(data, state)
    return left_out


def values(state: State, X: Floats, anchors: Floats, backend: Backend, prefix: str = "") -> Floats:
    """Return both regressions' values at some features, given those of their anchors."""
    found = np.empty((2, len(X), state[f"{prefix}coefficients 0"].shape[2]))
    for number in range(2):
        regression = Regression.of(state, f"{prefix}{{}} {number}")
        own = _points(state, number, anchors - anchors[0])
        for rows in batches(*X.shape):
            points = _points(state, number, X[rows] - anchors[0])
            found[number, rows] = predict(regression, points, own, backend, _kernel(state, number))
    return found


def add_labels(state: State, data: Data, before: Floats, known: Ints) -> Floats:
    """Add regressions of what the first ones miss at new labels, and return their values.

    That is one block of a Gauss-Seidel solve of the enlarged system, from the old solution.
    """
    X, y, backend = data.X, data.y, data.backend
    old, new = np.flatnonzero(known >= 0), np.flatnonzero(known != y)
    points = X * state["relevance"]
    near, _ = backend.index(points[old]).nearest(points[new], min(_SCREEN, len(old)))
    state["added"] = added = np.r_[new, old[np.unique(near)]]
    misses = np.zeros((2, len(added), before.shape[2]))
    shares = np.bincount(known[old]) / len(old)
    misses[:, : len(new)] = (y[new, None] == np.arange(len(shares))) - shares - before[:, new]
    _regress(state, X[added], misses, trust(data)[added], backend, "added ")
    return values(state, X, X[added], backend, "added ")


def centred(y: Ints) -> Floats:
    """Return one-hot targets whose mean is 0."""
    hot = (y[:, None] == np.arange(y.max() + 1)) * 1.0
    return np.asarray(hot - hot.mean(axis=0))


def _discriminant(data: Data, factors: Floats) -> tuple[Floats, Floats]:
    """Return that basis's directions and scales, for features that start at some factors."""
    X, known = data.X * factors, data.X[data.labeled]
    found = directions_and_scales(X, data.y, feature_scales(X, data.y), DIRECTIONS_VARIANCE)
    directions, scales = factors[:, None] * found[0], factors * found[1]
    unit = mean_gaps(np.hstack([known @ directions, known * scales])).sum() / _MEAN_DISTANCE or 1.0
    return directions / unit, scales / unit


def _standardized(X: Floats, scales: Floats) -> Floats:
    """Return the scales for features of equal spread, with a total variance of 1."""
    spreads = X.std(axis=0)
    # The small share keeps a feature that hardly varies from being blown up.
    scales = scales / (spreads + spreads.mean() / 10 + np.finfo(float).eps)
    return np.asarray(scales / (np.linalg.norm(scales * spreads) or 1.0))


def _cross_fitted(data: Data, state: State) -> Floats:
    """Return the second regression's values at each fold of the labelled rows, from the others."""
    X, y = data.X[data.labeled], data.y[data.labeled]
    targets, fold, trusted = centred(y), folds(y), trust(data)[data.labeled]
    left_out, factors = np.zeros(targets.shape), damping(data.X, len(y))
    for hidden in (fold == number for number in np.unique(fold) if fold.any()):
        shown = replace(data, X=X, y=np.where(hidden, -1, y), sample_weight=trusted)
        directions, scales = _discriminant(shown, factors)
        if "linear" in state:
            directions, scales = directions[:, :0], _standardized(data.X, scales)
        points, tools = np.hstack([X @ directions, X * scales]), (data.backend, _kernel(state, 1))
        noises = state["ridges"][1] / trusted[~hidden]
        regression, _ = regress(points[~hidden], targets[~hidden], noises, *tools)
        left_out[hidden] = predict(regression, points[hidden], points[~hidden], *tools)
    return left_out


def _regress(
    state: State, anchors: Floats, targets: Floats, trusted: Floats, backend: Backend, prefix: str
) -> Floats:
    left_out = np.empty(targets.shape)
    for number, ridge in enumerate(state["ridges"]):
        # From the first anchor, so that a basis's offset makes no difference.
        points = _points(state, number, anchors - anchors[0])
        tools = backend, _kernel(state, number)
        regression, left_out[number] = regress(points, targets[number], ridge / trusted, *tools)
        state |= {f"{prefix}{name} {number}": array for name, array in regression._asdict().items()}
    return left_out


def _kernel(state: State, number: int) -> Kernel:
    return linear if number and "linear" in state else kernel


def _points(state: State, number: int, X: Floats) -> Floats:
    scaled: Floats = X * state["scales"][number]
    return np.hstack([X @ state["directions"], scaled]) if number else scaled

"""How far `edges(W) + ridge * |W - prior|^2 + sum(force * W)` is above its minimum over W >= 0.

Any slopes s put a plane under the edges' terms, which leaves `sum(g * W)` with
`g = force + D' (prices * s)`. With a ridge, that has a minimum for any g. Without one it needs
g >= 0, so the slopes first get a flow that carries the surplus to where g is below 0. If that takes
them out of the cost's range, only a share of them and of the force can be used.
"""

from typing import NamedTuple

import numpy as np

from metricprop._methods.propagation.regularizers.edges import EdgeTerms
from metricprop._methods.propagation.regularizers.flat_bound import deficits, null_space
from metricprop._runtime.arrays import Floats

_SHARES = 1 - np.r_[0, np.geomspace(1e-9, 1, 19)]
_ROUNDING = 1e-11  # of a slope that two long proxes return
_LOOKS, _STEPS_PER_LOOK = 100, 100
_ENOUGH = 1e-6  # of the objective: far within any tolerance that a first-order method is given


class Bound(NamedTuple):
    """With F the function above and `pull = sum(force * W)`, for every V >= 0:

        F(W) - F(V)  <=  gap + (1 - share) * (pull(W) - pull(V)).

    Where there is no such bound, `unmet` is the root of the sum of squares of g below 0.
    """

    gap: float
    share: float = 1.0
    unmet: float | None = None

    def residuals(self, scale: float, rest: float) -> dict[str, float]:
        """Return them, given a bound on what the unused share of the force may gain."""
        if self.unmet is not None:
            return {"duality": abs(self.gap) / scale, "stationarity": self.unmet / scale**0.5}
        return {"gap": (self.gap + (self.share < 1 and (1 - self.share) * rest)) / scale}


def bound(
    edges: EdgeTerms, ridge: float, prior: float | Floats, weights: Floats, force: Floats,
    slopes: Floats,
) -> Bound:  # fmt: skip
    """Return the bound that some slopes give."""
    true, conjugates = np.empty(slopes.shape), np.empty(len(slopes))
    for cut, gaps in edges.gaps(weights):
        true[cut], _, conjugates[cut] = edges.tangents(slopes[cut], gaps)
    value, pull = edges.value(weights), float((force * weights).sum())
    g, total = force + edges.force(true), value + pull + float((edges.prices * conjugates).sum())
    if ridge:
        best = np.maximum(prior - g / (2 * ridge), 0.0)
        springs = ridge * (np.square(weights - prior) - np.square(best - prior))
        return Bound(total + float((springs - g * best).sum()))
    if (network := edges.network) is None:
        return Bound(total, unmet=float(np.sqrt(np.square(np.minimum(g, 0.0)).sum())))
    if deficits(network, force).any():
        return Bound(np.inf)
    null, surplus = null_space(network), np.maximum(g, 0.0)
    kept = (null.T @ force) / np.maximum(null.T @ surplus, np.finfo(float).tiny)
    true += network.flow(surplus * kept[network.component] - g) / edges.prices[:, None]
    for share in _SHARES:
        if (conjugate := _conjugate(edges, share * true, weights)) < np.inf:
            return Bound(value + share * pull + conjugate, share)
    return Bound(np.inf)


def search(
    edges: EdgeTerms, ridge: float, prior: float | Floats, weights: Floats, force: Floats,
    scale: float,
) -> Floats:  # fmt: skip
    """Find slopes for an answer that came without any, by Chambolle and Pock's method."""
    slopes, moved = np.zeros((len(edges.prices), weights.shape[1])), weights
    for cut, gaps in edges.gaps(weights):
        slopes[cut] = edges.ascend(slopes[cut], gaps, 1e-4 * edges.lengths[cut])
    value, unit = edges.value(weights), 0.1 * np.abs(weights).mean() or 1.0
    rate = unit / np.maximum(edges.loads, 1e-12)
    for _ in range(_LOOKS):
        found = bound(edges, ridge, prior, weights, force, slopes)
        springs = ridge * (np.square(weights - prior) - np.square(moved - prior))
        gain = value - edges.value(moved) + (springs + force * (weights - moved)).sum()
        if max(found.residuals(scale, scale).values()) <= max(_ENOUGH, 2 * gain / scale):
            break
        for _ in range(_STEPS_PER_LOOK):
            g = force + edges.force(slopes) - 2 * ridge * prior
            last, moved = moved, np.maximum((moved - rate * g) / (1 + 2 * ridge * rate), 0.0)
            for cut, gaps in edges.gaps(2 * moved - last):
                slopes[cut] = edges.ascend(slopes[cut], gaps, unit * edges.lengths[cut])
    return slopes


def _conjugate(edges: EdgeTerms, slopes: Floats, weights: Floats) -> float:
    """Return the terms' conjugate at just these slopes, or infinity if the cost lacks one."""
    total = 0.0
    for cut, gaps in edges.gaps(weights):
        _, points, _ = edges.tangents(slopes[cut], gaps)
        true, _, conjugates = edges.tangents(slopes[cut], points)
        if not np.allclose(true, slopes[cut], _ROUNDING, _ROUNDING):
            return np.inf
        total += float((edges.prices[cut] * conjugates).sum())
    return total

"""How far `tr(W' Q W) + sum(force * W)` is above its minimum over W >= 0, with no ridge.

With g its gradient, and any p >= 0 for which each column of g - p is in the range of Q, that is
at most `sum(p * W) + tr((g - p)' Q^+ (g - p)) / 4`. The p are the multipliers of W >= 0.
"""

import numpy as np
from scipy import sparse

from metricprop._methods.propagation.regularizers.factored import Factored
from metricprop._methods.propagation.regularizers.laplacian import Laplacian
from metricprop._runtime.arrays import Floats, Sparse

Form = Laplacian | Factored


def null_space(form: Form) -> Sparse:
    """Return the vectors that Q maps to 0: rows by components."""
    return sparse.csr_array((form.null, form.component, np.arange(len(form.null) + 1)))


def deficits(form: Form, force: Floats) -> Floats:
    """Return, by component and coordinate, the pull that would raise all weights for ever."""
    return np.asarray(np.maximum(-null_space(form).T @ force, 0.0))


def flat_bound(form: Form, weights: Floats, force: Floats, curvature: Floats) -> float:
    """Return the bound, for the better in each column of two choices of p."""
    if deficits(form, force).any():
        return np.inf
    null, gradient = null_space(form), 2 * form.product(weights) + force
    # A weight that its own step would take below 0 leans on its bound with what is left.
    demands = np.minimum(gradient, 2 * curvature * weights)
    leaning, excess = gradient - demands, null.T @ demands

    # The demands must sum to 0. Those that lean can take up any deficit, and a surplus too.
    rising = np.where(excess[form.component] > 0, np.maximum(demands, 0.0), leaning)
    lean = np.where((null.T @ leaning)[form.component] > 0, leaning, rising)
    totals = [null.T @ shape for shape in (rising, lean)]
    moves = [
        shape * (excess / np.where(total > 0, total, np.inf))[form.component]
        for shape, total in zip((rising, lean), totals, strict=True)
    ]
    costs = np.concatenate([(np.maximum(leaning + move, 0.0) * weights).sum(0) for move in moves])
    costs += form.energy(np.hstack([demands - move for move in moves])) / 4
    return float(costs.reshape(2, -1).min(axis=0).sum()) + form.uncertainty(weights)

"""The KKT conditions of the margin problem, over all its constraints."""

import numpy as np

from metricprop._methods.convex.margin.duals import Duals
from metricprop._methods.convex.margin.merging import gathered
from metricprop._methods.convex.margin.objective import (
    MarginSolution,
    MarginTerms,
    costs,
    merged,
    valid_numbers,
)
from metricprop._methods.propagation.regularizers.edge_bound import bound, search
from metricprop._methods.propagation.regularizers.proximal import ProximalRegularizer
from metricprop._methods.propagation.regularizers.quadratic import flat_form
from metricprop.interfaces import Certificate, Floats


def certify(problem: MarginTerms, solution: MarginSolution) -> Certificate:
    """Measure the residuals from the weights, margins and duals alone."""
    weights, margins = solution.weights, solution.margins
    if not all(np.isfinite(array).all() for array in (weights, margins, solution.duals)):
        return Certificate(residuals={"primal": np.inf})
    numbers = np.sort(solution.rows)
    if not valid_numbers(problem, numbers).all() or (numbers[1:] == numbers[:-1]).any():
        return Certificate(residuals={"dual": np.inf})
    penalties, objective = costs(problem, weights, margins)
    scale, cost = max(1.0, abs(objective)), problem.coupling.regularizer
    fixed = margins if problem.free is None else margins[~problem.free]
    primal = max(0.0, -weights.min(), np.abs(fixed).max(initial=0.0))

    duals = Duals(merged(problem), gathered(problem, solution))
    slopes, dual = duals.feasible(duals.given)
    found = {"primal": primal, "dual": dual}
    found["complementarity"] = duals.complementarity(slopes, penalties) / scale
    if isinstance(cost, ProximalRegularizer):
        slopes, more = _over_edges(cost, solution, duals, slopes, penalties, scale)
        found |= more
    else:
        found |= cost.residuals(weights, duals.force(slopes), scale)
    if (form := flat_form(cost)) and found["gap"] == np.inf:
        slopes, force = duals.balanced(slopes, form)
        found["gap"] = cost.residuals(weights, force, scale)["gap"]
    if "gap" in found:
        found["gap"] += duals.complementarity(slopes, penalties) / scale
    # A NaN would slip through `max`.
    return Certificate(residuals={k: np.inf if np.isnan(v) else float(v) for k, v in found.items()})


def _over_edges(
    cost: ProximalRegularizer, solution: MarginSolution, duals: Duals, slopes: Floats,
    penalties: float, scale: float,
) -> tuple[Floats, dict[str, float]]:  # fmt: skip
    """Return a proximal scheme's residuals, and the slopes for which they hold."""
    force, weights, given = duals.force(slopes), solution.weights, solution.edge_duals
    if cost.ridge == 0 and (network := cost.edges.network):
        slopes, force = duals.balanced(slopes, network)
    terms = cost.edges, cost.ridge, cost.prior, weights, force
    if given is None or given.shape != (len(cost.prices), weights.shape[1]):
        given = search(*terms, scale)
    found = bound(*terms, given)
    rest = penalties - solution.margins.sum() - duals.least_loss() if found.share < 1 else 0.0
    return slopes, found.residuals(scale, rest)

"""The KKT conditions of the margin problem, over all its constraints."""

import numpy as np

from metricprop.interfaces import Certificate, Floats
from metricprop.problems._duals import balanced, feasible, listed_slopes
from metricprop.problems._merging import gathered
from metricprop.problems._objective import (
    MarginSolution,
    MarginTerms,
    costs,
    merged,
    total_weight,
    valid_numbers,
)
from metricprop.problems._quadratic import flat_form


def certify(problem: MarginTerms, solution: MarginSolution) -> Certificate:
    """Measure the residuals from the weights, margins and duals alone."""
    weights, margins, lam = solution.weights, solution.margins, problem.lam
    if not all(np.isfinite(array).all() for array in (weights, margins, solution.duals)):
        return Certificate(residuals={"primal": np.inf})
    numbers = np.sort(solution.rows)
    if not valid_numbers(problem, numbers).all() or (numbers[1:] == numbers[:-1]).any():
        return Certificate(residuals={"dual": np.inf})
    problem, solution = merged(problem), gathered(problem, solution)
    penalties, objective = costs(problem, weights, margins)
    scale = max(1.0, abs(objective))
    fixed = margins if problem.free is None else margins[~problem.free]
    primal = max(0.0, -weights.min(), np.abs(fixed).max(initial=0.0))

    def complementarity(slopes: Floats) -> float:
        unweighted = np.clip(slopes / listed.weight, *problem.penalty.slopes())
        conjugates = problem.penalty.conjugate(np.append(unweighted, 0.0))
        fenchel = (listed.weight * conjugates[:-1] - slopes * values).sum()
        if len(listed) < problem.n_rows:
            fenchel += (total_weight(problem) - listed.weight.sum()) * conjugates[-1]
        return abs(penalties + lam * float(fenchel)) / scale

    listed, slopes = listed_slopes(problem, solution)
    slopes, dual = feasible(problem, listed, slopes)
    values, cost = problem.values(listed, weights, margins), problem.coupling.regularizer
    found = {"primal": primal, "dual": dual, "complementarity": complementarity(slopes)}
    found |= cost.residuals(weights, listed.force(problem.data.X, lam * slopes), scale)
    if (form := flat_form(cost)) and found["gap"] == np.inf:
        slopes, force = balanced(problem, listed, slopes, form)
        found["gap"] = cost.residuals(weights, force, scale)["gap"]
    if "gap" in found:
        found["gap"] += complementarity(slopes)
    # A NaN would slip through `max`.
    return Certificate(residuals={k: np.inf if np.isnan(v) else float(v) for k, v in found.items()})

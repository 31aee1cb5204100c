"""The KKT conditions of the margin problem, over all its constraints."""

from collections.abc import Callable

import numpy as np

from metricprop.interfaces import Certificate, Floats
from metricprop.problems._duals import balanced, feasible, listed_slopes
from metricprop.problems._objective import MarginSolution, MarginTerms, valid_numbers
from metricprop.problems._quadratic import flat_form

Costs = Callable[[Floats, Floats], tuple[float, float]]
"""Takes weights and margins, and returns all constraints' penalties and the objective."""


def certify(problem: MarginTerms, solution: MarginSolution, costs: Costs) -> Certificate:
    """Measure the residuals from the weights, margins and duals alone."""
    weights, margins, lam = solution.weights, solution.margins, problem.lam
    if not all(np.isfinite(array).all() for array in (weights, margins, solution.duals)):
        return Certificate(residuals={"primal": np.inf})
    numbers = np.sort(solution.rows)
    if not valid_numbers(problem, numbers).all() or (numbers[1:] == numbers[:-1]).any():
        return Certificate(residuals={"dual": np.inf})
    penalties, objective = costs(weights, margins)
    scale = max(1.0, abs(objective))
    fixed = margins if problem.free is None else margins[~problem.free]
    primal = max(0.0, -weights.min(), np.abs(fixed).max(initial=0.0))

    def complementarity(slopes: Floats) -> float:
        conjugates = problem.penalty.conjugate(np.append(slopes, 0.0))
        fenchel = (conjugates[:-1] - slopes * values).sum()
        fenchel += (unlisted := problem.n_rows - len(listed)) and unlisted * conjugates[-1]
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

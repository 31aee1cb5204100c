"""The KKT conditions of the margin problem, over all its constraints."""

from collections.abc import Callable

import numpy as np

from metricprop.interfaces import Certificate, Floats, Ints
from metricprop.problems._objective import MarginSolution, MarginTerms, valid_numbers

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

    listed = problem.take(solution.rows)
    slopes, dual = _feasible_slopes(problem, listed.near[:, 0], solution.duals / lam)
    conjugates = problem.penalty.conjugate(np.append(slopes, 0.0))
    values = problem.values(listed, weights, margins)
    unlisted = problem.n_rows - len(listed)
    fenchel = (conjugates[:-1] - slopes * values).sum() + (unlisted and unlisted * conjugates[-1])
    complementarity = abs(penalties + lam * float(fenchel)) / scale

    force = listed.force(problem.data.X, lam * slopes)
    residuals = problem.coupling.regularizer.residuals(weights, force, scale)
    if "gap" in residuals:
        residuals["gap"] += complementarity
    found = {"primal": primal, "dual": dual, "complementarity": complementarity, **residuals}
    return Certificate(residuals={name: float(value) for name, value in found.items()})


def _feasible_slopes(problem: MarginTerms, owners: Ints, slopes: Floats) -> tuple[Floats, float]:
    """Move the duals into their domain, where the gap is a bound, and say how far that was."""
    low, high = problem.penalty.slopes()
    inside = np.clip(slopes, low, high)
    distance = float(np.abs(slopes - inside).max(initial=0.0))
    if problem.free is None:
        return inside, distance
    # A free margin is stationary only if its owner's duals sum to 1.
    count = len(problem.free)
    missing = (1 / problem.lam - np.bincount(owners, inside, count)) * problem.free
    room = np.where(missing[owners] > 0, high - inside, inside - low)
    room = np.where(np.isfinite(room), room, np.abs(inside) + np.abs(missing[owners]))
    total = np.bincount(owners, room, count)
    shares = np.clip(missing / np.where(total > 0, total, np.inf), -1.0, 1.0)
    moved = np.clip(inside + shares[owners] * room, low, high)
    return moved, max(distance, problem.lam * float(np.abs(missing).max()))

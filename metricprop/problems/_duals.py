"""Moves a solver's duals to where they give a lower bound on the optimum."""

import numpy as np
from scipy import sparse

from metricprop._typing import Floats, Ints, Mask
from metricprop.problems._flat_bound import Form, deficits, null_space
from metricprop.problems._objective import MarginSolution, MarginTerms
from metricprop.problems._rows import Rows

_MOST_STEPS = 200  # pairs need one; a triplet that pushes one weight less also pulls another less
_SURPLUS = 1e-13  # of the pushes, so that rounding leaves no deficit


def listed_slopes(problem: MarginTerms, solution: MarginSolution) -> tuple[Rows, Floats]:
    """Return the constraints with a dual, and those that may need one, with `dual / lam`."""
    numbers, slopes = solution.rows, solution.duals / problem.lam
    if problem.free is not None:
        spare = np.setdiff1d(np.flatnonzero(_pulls(problem.rows)), numbers)
        numbers, slopes = np.r_[numbers, spare], np.r_[slopes, np.zeros(len(spare))]
    return problem.take(numbers), slopes


def feasible(problem: MarginTerms, listed: Rows, slopes: Floats) -> tuple[Floats, float]:
    """Return the slopes within the penalty's, each free owner's summing to `1 / lam`.

    The second result is how far they were from that.
    """
    low, high = problem.penalty.slopes()
    inside = np.clip(slopes, low, high)
    distance = float(np.abs(slopes - inside).max(initial=0.0))
    if problem.free is None:
        return inside, distance
    owners: Ints = listed.near[:, 0]
    missing = (1 / problem.lam - np.bincount(owners, inside, len(problem.free))) * problem.free
    # Only pulls take more, so that this never raises a weight.
    room = np.where(missing[owners] > 0, np.where(_pulls(listed), high - inside, 0), inside - low)
    room = np.where(np.isfinite(room), room, np.abs(inside) + np.abs(missing[owners]))
    total = np.bincount(owners, room, len(problem.free))
    shares = np.clip(missing / np.where(total > 0, total, np.inf), -1.0, 1.0)
    moved = np.clip(inside + shares[owners] * room, low, high)
    return moved, max(distance, problem.lam * float(np.abs(missing).max()))


def balanced(problem: MarginTerms, listed: Rows, slopes: Floats, form: Form) -> Floats:
    """Shrink the slopes until they push no weight of a whole component up, at no cost in Q.

    Each shrinks by as much as its constraint would ease if those weights did rise a little.
    """
    X = problem.data.X
    if not deficits(form, listed.force(X, slopes)).any():
        return slopes
    shared = listed.matrix(X) @ sparse.kron(null_space(form), sparse.eye_array(X.shape[1]))
    eases = sparse.csr_array(shared * -np.sign(slopes)[:, None])
    pushes = eases.maximum(0)
    surplus, stiffness = _SURPLUS * np.abs(slopes) @ pushes, np.abs(slopes) @ pushes.power(2)
    for _ in range(_MOST_STEPS):
        lacking = deficits(form, listed.force(X, slopes)).ravel()
        if not (short := lacking > 0).any():
            break
        lacking += surplus * short
        shrinkage = np.maximum(eases @ (lacking / np.where(short, stiffness, np.inf)), 0.0)
        gains = (np.abs(slopes) * shrinkage) @ eases
        length = np.max(lacking[short] / np.maximum(gains[short], lacking[short] / 2))
        slopes, _ = feasible(problem, listed, slopes * np.maximum(1 - length * shrinkage, 0.0))
    return slopes


def _pulls(rows: Rows) -> Mask:
    return np.asarray(rows.far[:, 0] == rows.far[:, 1])

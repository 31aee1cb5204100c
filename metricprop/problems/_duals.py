"""Moves a solver's duals to where they give a lower bound on the optimum."""

import numpy as np
from scipy import sparse

from metricprop._typing import Floats, Ints, Mask, Sparse
from metricprop.problems._flat_bound import Form, deficits, null_space
from metricprop.problems._objective import MarginSolution, MarginTerms
from metricprop.problems._rows import Rows

_NEWTON_STEPS = 20  # if those fail, the slopes that still push are given up
_ROUNDING = 1e-14  # of a sum, against its terms
_AT_BOUND = 1e-3  # the room of a slope that can only fall, so that others move first
_SHIFT, _TINY = 1e-10, 1e-150  # keep a singular system solvable


def listed_slopes(problem: MarginTerms, solution: MarginSolution) -> tuple[Rows, Floats]:
    """Return the constraints with a dual, and those that may need one, with `dual / lam`."""
    numbers, slopes = solution.rows, solution.duals / problem.lam
    if problem.free is not None:
        spare = np.setdiff1d(np.flatnonzero(_pulls(problem.rows)), numbers)
        numbers, slopes = np.r_[numbers, spare], np.r_[slopes, np.zeros(len(spare))]
    return problem.take(numbers), slopes


def feasible(problem: MarginTerms, listed: Rows, slopes: Floats) -> tuple[Floats, float]:
    """Return the slopes within the weighted penalty's, each free owner's summing to `1 / lam`.

    The second result is how far they were from that.
    """
    low, high = np.outer(problem.penalty.slopes(), listed.weight)
    inside = np.clip(slopes, low, high)
    distance = float(np.abs((slopes - inside) / listed.weight).max(initial=0.0))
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


def balanced(
    problem: MarginTerms, listed: Rows, slopes: Floats, form: Form
) -> tuple[Floats, Floats]:
    """Move the slopes until they push no weight of a whole component up, which Q would allow.

    Returns them, and their force at the upper end of its rounding error.
    """
    X, high = problem.data.X, problem.penalty.slopes()[1] * listed.weight
    A = listed.matrix(X)
    shared = sparse.csr_array(A @ sparse.kron(null_space(form), sparse.eye_array(X.shape[1])))
    touched, sizes = np.zeros(shared.shape[1], bool), abs(A)
    for step in range(2 * _NEWTON_STEPS):
        force = problem.lam * (slopes @ A + _ROUNDING * np.abs(slopes) @ sizes).reshape(X.shape)
        short, lacking = deficits(form, force).ravel() > 0, -slopes @ shared
        if not short.any():
            break
        pushes = sparse.csr_array(shared * -np.sign(slopes)[:, None]).maximum(0)
        if step == 0:
            moved = slopes * (1 - _shrinkage(pushes, np.abs(slopes), lacking * short))
        elif step == _NEWTON_STEPS // 2:  # Newton's method cannot see a solver's noise, to undo it
            moved = slopes * (np.abs(slopes) > 100 * _SHIFT * np.abs(slopes).max())
        elif step < _NEWTON_STEPS:  # a triplet that pushes one weight less also pulls another less
            touched |= short
            room = np.minimum(np.abs(slopes), high - slopes + _AT_BOUND * np.abs(slopes))
            moved = slopes + _least_change(shared[:, touched], room, lacking[touched])
        else:
            moved = slopes * (pushes @ short == 0)
        slopes, _ = feasible(problem, listed, moved)
    return slopes, force


def _shrinkage(pushes: Sparse, sizes: Floats, lacking: Floats) -> Floats:
    """Shrink each slope as its constraint would ease if the weights rose. Pairs need no more."""
    short = lacking > 0
    shares = pushes @ (lacking / np.maximum(sizes @ pushes.power(2), _TINY))
    gains = np.maximum((sizes * shares) @ pushes, _TINY)
    needed = np.max(lacking[short] / gains[short], initial=0.0)
    return np.asarray(np.minimum(shares * min(needed, 1.0), 1.0))


def _least_change(B: Sparse, room: Floats, wanted: Floats) -> Floats:
    """Return the least change, weighted by `1 / room`, for which `change @ B` is as wanted."""
    gram = B.T @ (B * room[:, None])
    gram += sparse.diags_array(_SHIFT * gram.diagonal() + _TINY)
    return np.asarray(room * (B @ sparse.linalg.spsolve(sparse.csc_array(gram), wanted)))


def _pulls(rows: Rows) -> Mask:
    return np.asarray(rows.far[:, 0] == rows.far[:, 1])

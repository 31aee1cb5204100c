"""The kernel that moves rows, one at a time, to their best weights given their neighbours'.

For row i, with t = factor / (2 curvature_i) and g the regulariser's gradient there,

    w_i  <-  argmin over w >= 0 of  |w - (w_i - t g)|^2 / (2 t) + lam sum_r weight_r phi(z_r(w)),

over the constraints r that i owns. At a factor of 1 this is Eq. 5 of Zhan et al. (2009), and above
1 it is successive over-relaxation. The proximal step is solved in its dual, a concave problem over
a box, by an active-set Newton method with an exact line search.
"""

from typing import NamedTuple

import numpy as np

from metricprop._methods.convex.solvers.working_set import Constraints, Primal
from metricprop._runtime.arrays import Floats, Ints
from metricprop._runtime.jit import helper, kernel
from metricprop._runtime.simd import (
    DOUBLES,
    below,
    load,
    lowest_bit,
    store,
    total,
    where_below,
    zeros,
)

_SLOPE_TOLERANCE = 1e-10  # far below any certificate's tolerance, and far above rounding
_MARGIN_STEP = 1e4  # a free margin has no curvature of its own, so it may move far in one step

# What `Dual.by_dual` holds for each dual: its box, its terms in the objective, its value, and in
# the order of `Dual.interior` its slope and its Newton step.
_LO, _HI, _CURVATURE, _OFFSET, _VALUE, _SLOPE, _NEWTON = range(7)
# What `Dual.by_variable` holds: u, t, the lower bound, w = max(floor, u), t where u is above the
# bound and else 0, and the direction in which u / t moves.
_U, _T, _FLOOR, _W, _ACTIVE_T, _DIRECTION = range(6)


class Quadratic(NamedTuple):
    """A `QuadraticRegularizer`: Q in CSR form, and the diagonal of Q plus the ridge.

    The prior is padded, and has a line for each row or one for all.
    """

    indptr: Ints
    indices: Ints
    entries: Floats
    curvature: Floats
    ridge: float
    prior: Floats


class Dual(NamedTuple):
    """Work space for the dual of one proximal step.

    Attributes:
        A: The gradient of each dual's constraint.
        interior: The duals that are strictly inside their boxes.
        hessian: That of those duals, or of the variables if they are fewer.
    """

    A: Floats
    by_dual: Floats
    by_variable: Floats
    interior: Ints
    hessian: Floats


def work_space(n_duals: int, width: int) -> Dual:
    """Return room for an owner with up to so many duals."""
    side = min(n_duals + 1, width + 3)
    return Dual(
        A=np.empty((n_duals, width)),
        by_dual=np.empty((7, n_duals + 1)),
        by_variable=np.empty((6, width)),
        interior=np.empty(n_duals + 1, np.intp),
        hessian=np.empty((side, side)),
    )


@helper
def _dot(A: Floats, r: int, B: Floats, s: int) -> float:
    sums = zeros(A)
    for f in range(0, A.shape[1], DOUBLES):
        sums += load(A, (r, f)) * load(B, (s, f))
    return total(sums)  # type: ignore[no-any-return]


@helper
def _add(A: Floats, r: int, factor: float, B: Floats, s: int) -> None:
    for f in range(0, A.shape[1], DOUBLES):
        store(A, (r, f), load(A, (r, f)) + factor * load(B, (s, f)))


@helper
def _cholesky_solve(H: Floats, x: Floats, line: int, size: int) -> None:
    """Overwrite `x[line]` with H^-1 times it. A singular H gives a long step in its null space."""
    for a in range(size):
        floor = 1e-13 * H[a, a] + 1e-100
        for b in range(a + 1):
            entry = H[a, b]
            for c in range(b):
                entry -= H[a, c] * H[b, c]
            if b < a:
                H[a, b] = entry * H[b, b]
                x[line, a] -= H[a, b] * x[line, b]
            else:
                H[a, a] = 1 / np.sqrt(entry if entry > floor else floor)
        x[line, a] *= H[a, a]
    for a in range(size - 1, -1, -1):
        for c in range(a + 1, size):
            x[line, a] -= H[c, a] * x[line, c]
        x[line, a] *= H[a, a]


@helper
def _newton_step(dual: Dual, size: int) -> None:
    """Solve `(A T A' + C) step = slope` over the interior duals, T being the active t."""
    A, by_dual, by_variable, interior, H = dual
    width, few = A.shape[1], size < len(H)
    if few:
        for a in range(size):
            for f in range(0, width, DOUBLES):
                scaled = load(by_variable, (_ACTIVE_T, f)) * load(A, (interior[a], f))
                store(by_variable, (_DIRECTION, f), scaled)
            for b in range(a + 1):
                H[a, b] = _dot(A, interior[b], by_variable, _DIRECTION)
            H[a, a] += by_dual[_CURVATURE, interior[a]]
            by_dual[_NEWTON, a] = by_dual[_SLOPE, a]
    else:
        # With more interior duals than variables, Woodbury's identity gives the smaller system.
        for f in range(width):
            t, by_variable[_DIRECTION, f] = by_variable[_ACTIVE_T, f], 0.0
            for g in range(0, f + 1, DOUBLES):
                store(H, (f, g), zeros(H))
            for a in range(size):
                by_dual[_NEWTON, a] = 1 / (by_dual[_CURVATURE, interior[a]] + 1e-12)
                factor = A[interior[a], f] * by_dual[_NEWTON, a] * (t > 0)
                by_variable[_DIRECTION, f] += factor * by_dual[_SLOPE, a]
                for g in range(0, f + 1, DOUBLES):
                    entries = factor * load(A, (interior[a], g))
                    entries = where_below(zeros(H), load(by_variable, (_ACTIVE_T, g)), entries, 0.0)
                    store(H, (f, g), load(H, (f, g)) + entries)
            H[f, f] += 1 / t if t > 0 else 1.0
    _cholesky_solve(
        H, by_dual if few else by_variable, _NEWTON if few else _DIRECTION, size if few else width
    )
    for a in range(0 if few else size):
        by_dual[_NEWTON, a] *= by_dual[_SLOPE, a] - _dot(A, interior[a], by_variable, _DIRECTION)


@helper
def _line_search(
    by_variable: Floats, slope: float, curvature: float, longest: float
) -> tuple[float, bool]:
    """Ascend along the direction, across the kinks where a weight reaches or leaves its bound.

    Returns the length of the step, and whether it crossed no kink.
    """
    length, smooth = 0.0, True
    while True:
        sums = zeros(by_variable)
        for f in range(0, by_variable.shape[1], DOUBLES):
            direction = load(by_variable, (_DIRECTION, f))
            sums += load(by_variable, (_ACTIVE_T, f)) * direction * direction
        rate = curvature + total(sums)
        end, kink = length + (slope / (rate + 1e-300) if slope > 0 else 0.0), -1
        end = end if end < longest else longest
        for f in range(0, by_variable.shape[1], DOUBLES):
            speeds = load(by_variable, (_T, f)) * load(by_variable, (_DIRECTION, f))
            active = below(0.0, load(by_variable, (_ACTIVE_T, f)))
            above = below(load(by_variable, (_FLOOR, f)), load(by_variable, (_U, f)) + end * speeds)
            bits = (active & ~above & below(speeds, 0.0)) | (above & ~active & below(0.0, speeds))
            while bits:
                g = f + lowest_bit(bits)
                bits &= bits - 1
                at = -by_variable[_U, g] / (by_variable[_T, g] * by_variable[_DIRECTION, g])
                if at <= end:
                    end, kink = at if at > length else length, g
        if kink < 0:
            return end, smooth
        slope, length, smooth = slope - rate * (end - length), end, False
        by_variable[_ACTIVE_T, kink] = by_variable[_T, kink] - by_variable[_ACTIVE_T, kink]


@helper
def _flip(A: Floats, by_dual: Floats, by_variable: Floats, r: int, slope: float) -> bool:
    """Move a dual to its other bound, if its slope is sure to keep its sign all the way there.

    With many coordinates nearly all duals end at a bound, and each would cost a Newton step.
    """
    sums, bound = zeros(A), by_dual[_HI if slope > 0 else _LO, r]
    for f in range(0, A.shape[1], DOUBLES):
        sums += load(by_variable, (_T, f)) * load(A, (r, f)) * load(A, (r, f))
    change = bound - by_dual[_VALUE, r]
    if not slope / change > total(sums) + by_dual[_CURVATURE, r]:
        return False
    by_dual[_VALUE, r] = bound
    for f in range(0, A.shape[1], DOUBLES):
        u = load(by_variable, (_U, f)) - change * load(by_variable, (_T, f)) * load(A, (r, f))
        floor = load(by_variable, (_FLOOR, f))
        store(by_variable, (_U, f), u)
        store(by_variable, (_W, f), where_below(floor, u, u, floor))
    return True


@helper
def _maximize(dual: Dual, count: int) -> None:
    """Solve the dual of one proximal step, starting from its last solution.

    The weights are `w = max(floor, u)`, where `u = v - t A' duals`, and a dual's slope is
    `A w + offset - curvature * dual`. On entry u holds v, and the direction `-A' duals`.
    """
    A, by_dual, by_variable, interior, _ = dual
    length, exact, size = 1.0, False, 0
    for r in range(count):
        interior[size] = r
        size += (by_dual[_LO, r] < by_dual[_VALUE, r]) & (by_dual[_VALUE, r] < by_dual[_HI, r])
    for remaining in range(50 + 4 * count, -1, -1):  # a guard against cycling on degenerate duals
        for f in range(0, A.shape[1], DOUBLES):
            t, floor = load(by_variable, (_T, f)), load(by_variable, (_FLOOR, f))
            u = load(by_variable, (_U, f)) + length * t * load(by_variable, (_DIRECTION, f))
            store(by_variable, (_U, f), u)
            store(by_variable, (_W, f), where_below(floor, u, u, floor))
            store(by_variable, (_ACTIVE_T, f), where_below(floor, u, t, 0.0))
        stationary, entering, flipped = True, -1, False
        for a in range(size):
            r, slope = interior[a], 0.0
            if not exact:
                slope = by_dual[_OFFSET, r] - by_dual[_CURVATURE, r] * by_dual[_VALUE, r]
                slope += _dot(A, r, by_variable, _W)
            by_dual[_SLOPE, a], stationary = slope, stationary & (abs(slope) <= _SLOPE_TOLERANCE)
        if stationary:  # release the dual that presses hardest against its bound
            steepest = 10 * _SLOPE_TOLERANCE
            for r in range(count):
                value = by_dual[_VALUE, r]
                slope = by_dual[_OFFSET, r] - by_dual[_CURVATURE, r] * value
                slope += _dot(A, r, by_variable, _W)
                inward = slope * (1 * (value <= by_dual[_LO, r]) - (value >= by_dual[_HI, r]))
                if inward > 10 * _SLOPE_TOLERANCE and _flip(A, by_dual, by_variable, r, slope):
                    flipped = True
                elif inward > steepest:
                    entering, steepest, by_dual[_SLOPE, size] = r, inward, slope
            if flipped and remaining:
                length, exact = 0.0, False
                continue
            interior[size] = entering
            size += 1
        if remaining == 0 or (stationary and entering < 0):
            return

        _newton_step(dual, size)
        slope, curvature, longest, blocking = 0.0, 0.0, np.inf, -1
        for f in range(0, A.shape[1], DOUBLES):
            store(by_variable, (_DIRECTION, f), zeros(A))
        for a in range(size):
            r, step = interior[a], by_dual[_NEWTON, a]
            slope += step * by_dual[_SLOPE, a]
            curvature += step * step * by_dual[_CURVATURE, r]
            _add(by_variable, _DIRECTION, -step, A, r)
            room = (by_dual[_HI if step > 0 else _LO, r] - by_dual[_VALUE, r]) / step
            if step != 0 and room < longest:
                longest, blocking = room, a
        if stationary and (longest == 0 or not slope > 0):
            return  # only rounding error is left

        length, exact = _line_search(by_variable, slope, curvature, longest)
        kept = 0
        for a in range(size):
            r, step = interior[a], by_dual[_NEWTON, a]
            value, lo, hi = by_dual[_VALUE, r] + length * step, by_dual[_LO, r], by_dual[_HI, r]
            if lo < value < hi and (a != blocking or length < longest):
                by_dual[_VALUE, r], interior[kept] = value, r
                kept += 1
            else:
                by_dual[_VALUE, r] = hi if value >= hi or (value > lo and step > 0) else lo
                exact = False
        size = kept


@kernel
def relax(
    rows: Ints, factor: float, primal: Primal, cost: Quadratic, constraints: Constraints,
    dual: Dual, movement: Floats,
) -> None:  # fmt: skip
    """Move these rows in turn, and record each one's `curvature * |change|^2` in `movement`."""
    X, variables, n_weights, free = primal
    indptr, indices, entries, curvature, ridge, prior = cost
    starts, near, far, offset, weight, pieces, duals = constraints
    A, by_dual, by_variable, width = dual.A, dual.by_dual, dual.by_variable, X.shape[1]
    for place in range(len(rows)):
        i = rows[place]
        rate = factor / curvature[i]
        for f in range(0, width, DOUBLES):
            own = load(variables, (i, f))
            half_gradient = ridge * (own - load(prior, (min(i, len(prior) - 1), f)))
            for edge in range(indptr[i], indptr[i + 1]):
                half_gradient += entries[edge] * load(variables, (indices[edge], f))
            store(by_variable, (_U, f), own - rate * half_gradient)
            store(by_variable, (_T, f), zeros(X) + rate / 2)
            store(by_variable, (_FLOOR, f), zeros(X))
            store(by_variable, (_DIRECTION, f), zeros(X))
        for f in range(n_weights, width):
            by_variable[_U, f] = by_variable[_T, f] = 0.0
        if free[i]:
            by_variable[_U, width - 1] = variables[i, width - 1] + _MARGIN_STEP
            by_variable[_T, width - 1], by_variable[_FLOOR, width - 1] = _MARGIN_STEP, -np.inf

        count = 0
        for r in range(starts[i], starts[i + 1]):
            for p in range(len(pieces)):
                for f in range(0, width, DOUBLES):
                    toward = load(X, (i, f)) - load(X, (near[r, 1], f))
                    away = load(X, (i, f)) - load(X, (far[r, 1], f))
                    store(A, (count, f), toward * toward - away * away)
                if free[i]:
                    A[count, width - 1] = 1.0
                by_dual[_LO, count] = weight[r] * pieces[p, 0]
                by_dual[_HI, count] = weight[r] * pieces[p, 1]
                by_dual[_CURVATURE, count] = pieces[p, 2] / weight[r]
                by_dual[_OFFSET, count] = offset[r] - pieces[p, 3]
                by_dual[_VALUE, count] = duals[r, p]
                if duals[r, p] != 0:
                    _add(by_variable, _DIRECTION, -duals[r, p], A, count)
                count += 1
        _maximize(dual, count)
        for r in range(starts[i], starts[i + 1]):
            for p in range(len(pieces)):
                duals[r, p] = by_dual[_VALUE, (r - starts[i]) * len(pieces) + p]

        sums = zeros(X)
        for f in range(0, width, DOUBLES):
            change = load(by_variable, (_W, f)) - load(variables, (i, f))
            sums += change * change
            store(variables, (i, f), load(by_variable, (_W, f)))
        movement[i] = total(sums) * curvature[i]

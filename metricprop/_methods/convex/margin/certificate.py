"""The KKT conditions of the margin problem, and a lower bound on its optimum from any duals."""

import numpy as np
from scipy import sparse

from metricprop._methods.convex.margin.objective import (
    MarginSolution,
    MarginTerms,
    costs,
    dense,
    gathered,
    is_dense,
    merged,
    total_weight,
    valid_numbers,
)
from metricprop._methods.convex.rows import Rows
from metricprop._methods.propagation.flat_bound import Form, deficits, null_space
from metricprop._methods.propagation.proximal import ProximalRegularizer, bound, search
from metricprop._methods.propagation.quadratic import flat_form
from metricprop.interfaces import Certificate, Floats, Mask, Sparse

_NEWTON_STEPS = 20  # if those fail, the slopes that still push are given up
_ROUNDING = 1e-14  # of a sum, against its terms
_AT_BOUND = 1e-3  # the room of a slope that can only fall, so that others move first
_SHIFT, _TINY = 1e-10, 1e-150  # keep a singular system solvable


class Duals:
    """An answer's duals, as *slopes*: `dual / lam` for each of the listed constraints.

    Those are the ones with a dual, and any that may need one. All others have the dual 0, unless
    the penalty `is_dense` and no implicit constraint is listed: then those take their own slopes.

    Attributes:
        given: The solver's slopes.
    """

    def __init__(self, problem: MarginTerms, solution: MarginSolution) -> None:
        numbers, self.given = solution.rows, solution.duals / problem.lam
        if problem.free is not None:
            spare = np.setdiff1d(np.flatnonzero(_pulls(problem.rows)), numbers)
            numbers, self.given = np.r_[numbers, spare], np.pad(self.given, (0, len(spare)))
        self._problem, self._listed, self._dense = problem, problem.take(numbers), None
        self._values = problem.values(self._listed, solution.weights, solution.margins)
        if is_dense(problem) and (numbers < len(problem.rows)).all():
            self._dense = dense(problem, solution.weights, solution.margins)

    def force(self, slopes: Floats) -> Floats:
        """Return the gradient of `sum(duals * z)` in the weights."""
        lam, X = self._problem.lam, self._problem.data.X
        return self._listed.force(X, lam * slopes) + (lam * self._dense.force if self._dense else 0)

    def complementarity(self, slopes: Floats, penalties: float) -> float:
        """Return the sum of the constraints' Fenchel gaps, given that of their penalties."""
        fenchel = self._conjugates(slopes, implicit=not self._dense) - (slopes * self._values).sum()
        fenchel -= self._dense.value if self._dense else 0.0
        return abs(penalties + self._problem.lam * float(fenchel))

    def least_loss(self) -> float:
        """Return a lower bound on the penalties less the free margins, at any weights."""
        slopes, _ = self._feasible(np.zeros(len(self._listed)), 0.0)
        offsets = (slopes * self._listed.offset).sum()
        return float(self._problem.lam * (offsets - self._conjugates(slopes, implicit=True)))

    def feasible(self, slopes: Floats) -> tuple[Floats, float]:
        """Return the slopes within the weighted penalty's, each free owner's summing to `1 / lam`.

        The second result is how far they were from that.
        """
        return self._feasible(slopes, self._dense.slopes if self._dense else 0.0)

    def balanced(self, slopes: Floats, form: Form) -> tuple[Floats, Floats]:
        """Move the slopes until they push no weight of a whole component up, which costs nothing.

        Returns them, and their force at the upper end of its rounding error.
        """
        problem, listed = self._problem, self._listed
        X, high = problem.data.X, problem.penalty.slopes()[1] * listed.weight
        A, others = listed.matrix(X), self.force(0 * slopes).ravel() / problem.lam
        null = sparse.kron(null_space(form), sparse.eye_array(X.shape[1]))
        shared, sizes = sparse.csr_array(A @ null), abs(A)
        touched = np.zeros(shared.shape[1], bool)
        for step in range(2 * _NEWTON_STEPS):
            rounding = _ROUNDING * (np.abs(slopes) @ sizes + np.abs(others))
            force = problem.lam * (slopes @ A + others + rounding).reshape(X.shape)
            short, lacking = deficits(form, force).ravel() > 0, -slopes @ shared - others @ null
            if not short.any():
                break
            pushes = sparse.csr_array(shared * -np.sign(slopes)[:, None]).maximum(0)
            if step == 0:
                moved = slopes * (1 - _shrinkage(pushes, np.abs(slopes), lacking * short))
            elif step == _NEWTON_STEPS // 2:  # Newton's method cannot see a solver's noise
                moved = slopes * (np.abs(slopes) > 100 * _SHIFT * np.abs(slopes).max(initial=0.0))
            elif step < _NEWTON_STEPS:  # a triplet that pushes one weight less pulls another less
                touched |= short
                room = np.minimum(np.abs(slopes), high - slopes + _AT_BOUND * np.abs(slopes))
                moved = slopes + _least_change(shared[:, touched], room, lacking[touched])
            else:
                moved = slopes * (pushes @ short == 0)
            slopes, _ = self.feasible(moved)
        return slopes, force

    def _conjugates(self, slopes: Floats, *, implicit: bool) -> float:
        """Return the weighted penalties' conjugates, with the unlisted constraints' at 0."""
        problem, weight = self._problem, self._listed.weight
        unweighted = np.clip(slopes / weight, *problem.penalty.slopes())
        conjugates = problem.penalty.conjugate(np.append(unweighted, 0.0))
        total = (weight * conjugates[:-1]).sum()
        if len(weight) < (problem.n_rows if implicit else len(problem.rows)):
            total += (total_weight(problem, implicit=implicit) - weight.sum()) * conjugates[-1]
        return float(total)

    def _feasible(self, slopes: Floats, unlisted: Floats | float) -> tuple[Floats, float]:
        problem, listed = self._problem, self._listed
        low, high = np.outer(problem.penalty.slopes(), listed.weight)
        inside = np.clip(slopes, low, high)
        distance = float(np.abs((slopes - inside) / listed.weight).max(initial=0.0))
        if problem.free is None:
            return inside, distance
        owners, count = listed.near[:, 0], len(problem.free)
        missing = (1 / problem.lam - unlisted - np.bincount(owners, inside, count)) * problem.free
        # Making up for rounding would move slopes that `balanced` has just set to 0.
        missing *= np.abs(missing) > _ROUNDING * np.bincount(owners, np.abs(inside), count)
        # Only pulls take more, so that this never raises a weight.
        headroom = np.where(_pulls(listed), high - inside, 0)
        room = np.where(missing[owners] > 0, headroom, inside - low)
        room = np.where(np.isfinite(room), room, np.abs(inside) + np.abs(missing[owners]))
        total = np.bincount(owners, room, count)
        # The unlisted constraints' slopes alone may exceed an owner's total.
        if (np.abs(missing) > total + _SHIFT / problem.lam).any():
            return np.full(len(inside), np.nan), np.inf
        shares = np.clip(missing / np.where(total > 0, total, np.inf), -1.0, 1.0)
        moved = np.clip(inside + shares[owners] * room, low, high)
        return moved, max(distance, problem.lam * float(np.abs(missing).max()))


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

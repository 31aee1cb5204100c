"""The constraints that a solver holds, with its answer: the few that matter, or else a sample."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from metricprop._methods.convex.margin.objective import MarginSolution, dense, valid_numbers
from metricprop._methods.convex.margin.problem import MarginProblem
from metricprop._methods.convex.rows import Rows
from metricprop._runtime.simd import padded
from metricprop.interfaces import Floats, Ints, Mask, PiecewisePenalty, Solution

_SLACK = 0.2  # constraints this close to costing something are held already, which saves scans
_FEW = 16  # about as many as an owner has active, and so as many as a scan adds for it


class Primal(NamedTuple):
    """The rows, as kernels read them: with coordinates padded to whole vectors.

    Attributes:
        variables: Each row's `n_weights` weights and, in the last place, any free margin.
        free: Which rows have a free margin.
    """

    points: Floats
    variables: Floats
    n_weights: int
    free: Mask


class Constraints(NamedTuple):
    """The held constraints, as kernels read them: `Rows` sorted by owner, with their duals.

    Attributes:
        starts: Where each owner's constraints begin.
        pieces: The (lo, hi, curvature, knot) of each piece of the penalty, scaled by lam. A
            constraint's weight multiplies its lo and hi, and divides its curvature.
        duals: By constraint and piece.
    """

    starts: Ints
    near: Ints
    far: Ints
    offset: Floats
    weight: Floats
    pieces: Floats
    duals: Floats


class WorkingSet:
    """The weights, the margins, and the held constraints with a dual for each piece.

    Attributes:
        stiffness: The factor of a proximal term around the weights at the last `refresh`.
    """

    stiffness: Floats | float = 0.0

    def __init__(self, problem: MarginProblem, start: Solution | None) -> None:
        self.problem, (count, width), lam = problem, problem.data.X.shape, problem.lam
        points = padded(problem.data.X, width + (problem.free is not None))
        free = np.zeros(count, bool) if problem.free is None else np.array(problem.free)
        self.primal = Primal(points, np.zeros(points.shape), width, free)
        self.weights = self.primal.variables[:, :width]
        self.margins = np.zeros(count) if problem.free is None else self.primal.variables[:, -1]
        prior = np.atleast_2d(problem.coupling.regularizer.prior) * np.ones(width)
        self.prior = padded(prior, points.shape[1])
        pieces = [(*problem.penalty.slopes(), 0.0, 0.0)]  # of any other penalty, only the bounds
        if isinstance(problem.penalty, PiecewisePenalty):
            pieces = [(p.lo, p.hi, p.curvature, p.knot) for p in problem.penalty.pieces()]
        self._pieces = np.array(pieces, np.float64) * (lam, lam, 1 / lam, 1)
        self._n_refreshes = 0
        self._onset = problem.penalty.onset()
        few = len(problem.rows) <= 2 * _FEW * count
        self.holds_all_explicit = few or self._onset == -np.inf or problem.free is not None
        if isinstance(start, MarginSolution) and start.weights.shape == (count, width):
            self.weights[:], self.margins[:] = start.weights, start.margins * free
            # The numbers may be another problem's. Any constraint of this one is safe to hold.
            kept = valid_numbers(problem, start.rows) & (self._onset > -np.inf)
            numbers, first = np.unique(start.rows[kept], return_index=True)
            self.hold(numbers, self._by_piece(numbers, start.duals[kept][first]))
        else:
            self.weights[:] = prior
            self.hold(np.empty(0, np.intp))

    def hold(
        self, numbers: Ints, duals: Floats | None = None, factors: Floats | None = None
    ) -> None:
        """Hold these constraints and no others, perhaps with factors on their weights."""
        duals = np.zeros((len(numbers), len(self._pieces))) if duals is None else duals
        unsorted = self.problem.take(numbers)
        if factors is not None:
            unsorted = replace(unsorted, weight=unsorted.weight * factors)
        order = np.argsort(unsorted.near[:, 0], kind="stable")
        self.numbers, self.held = numbers[order], unsorted.take(order)
        held = self.held
        starts = np.searchsorted(held.near[:, 0], np.arange(len(self.weights) + 1))
        arrays = held.near, held.far, held.offset, held.weight
        self.constraints = Constraints(starts, *arrays, self._pieces, duals[order])
        self.most_duals = int(np.diff(starts).max()) * len(self._pieces)

    def refresh(self) -> tuple[float, float]:
        """Swap inactive constraints for the most violated of the others.

        Returns:
            The objective over the constraints now held, and the part of it that the new ones cost.
        """
        problem, duals = self.problem, self.constraints.duals
        values = problem.values(self.held, self.weights, self.margins)
        explicit = self.numbers < len(problem.rows)
        kept = duals.any(axis=1) | (values > self._onset - 2 * _SLACK)
        kept |= explicit & self.holds_all_explicit
        # Constraints leave ever more rarely, or the same ones could come and go for ever.
        self._n_refreshes += 1
        kept |= self._n_refreshes.bit_count() > 1
        new, missed = self._worst_absent(values, explicit, self.numbers[kept])
        objective = missed + self.objective(values)
        numbers = np.concatenate([self.numbers[kept], new])
        duals = np.concatenate([duals[kept], np.zeros((len(new), len(self._pieces)))])
        del self.held, self.constraints  # a fit's largest arrays: free them before their successors
        self.hold(numbers, duals)
        return objective, missed

    def values(self, weights: Floats, margins: Floats) -> Floats:
        """Return the held constraints' z."""
        return self.problem.values(self.held, weights, margins)

    def force(self, duals: Floats) -> Floats:
        """Return the gradient of `sum(duals * z)` in the weights."""
        return self.held.force(self.problem.data.X, duals)

    def absolute_sums(self, factors: Floats) -> tuple[Floats, Floats]:
        """Bound `|A| 1` and `|A|' factors`, where A holds the gradients of z in the weights."""
        X, held = self.problem.data.X, self.held
        sides = held.near, held.far
        near, far = (Rows(near=s, far=s[:, [0, 0]], offset=0 * factors) for s in sides)
        lengths = near.values(X, np.ones(X.shape)) + far.values(X, np.ones(X.shape))
        return lengths, near.force(X, factors) + far.force(X, factors)

    def objective(self, values: Floats | None = None) -> float:
        """Return the objective over the held constraints, whose values may be known already."""
        problem = self.problem
        values = self.values(self.weights, self.margins) if values is None else values
        objective = self._price(self.held, values) - self.margins.sum()
        return float(objective + problem.coupling.regularizer.value(self.weights))

    def solution(self, n_iter: int) -> MarginSolution:
        """Return a copy of the current answer."""
        return self.problem.solution(
            weights=self.weights, margins=self.margins.copy(), rows=self.numbers,
            duals=self.constraints.duals.sum(axis=1), n_iter=n_iter,
        )  # fmt: skip

    def _price(self, rows: Rows, values: Floats) -> float:
        return self.problem.lam * float((rows.weight * self.problem.penalty.value(values)).sum())

    def _by_piece(self, numbers: Ints, duals: Floats) -> Floats:
        """Share duals among the pieces, each within its bounds."""
        shares = np.zeros((len(duals), len(self._pieces)))
        weight = self.problem.take(numbers).weight
        for share, (lo, hi, _, _) in zip(shares.T, self._pieces, strict=True):
            share[:] = np.clip(duals - shares.sum(axis=1), weight * lo, weight * hi)
        return shares

    def _worst_absent(self, values: Floats, explicit: Mask, kept: Ints) -> tuple[Ints, float]:
        """Return the most violated constraints beside those kept, and what they cost."""
        found = self._worst_explicit(), *self._worst_implicit(values, explicit)
        numbers, values = map(np.concatenate, zip(*found, strict=True))
        new = _absent(numbers, kept)
        return numbers[new], self._price(self.problem.take(numbers[new]), values[new])

    def _worst_explicit(self) -> tuple[Ints, Floats]:
        problem, explicit = self.problem, self.problem.rows
        waiting = np.ones(len(explicit), bool)
        waiting[self.numbers[self.numbers < len(explicit)]] = False
        if not waiting.any():
            return np.empty(0, np.intp), np.empty(0)
        values = problem.values(explicit, self.weights, self.margins)
        if self.holds_all_explicit:
            return np.flatnonzero(waiting), values[waiting]
        numbers = np.flatnonzero(waiting & (values > self._onset - _SLACK))
        numbers = numbers[np.lexsort((-values[numbers], explicit.near[numbers, 0]))]
        owners = explicit.near[numbers, 0]
        rank = np.arange(len(owners)) - np.searchsorted(owners, owners)
        numbers = numbers[rank < 2 * _FEW + 2 * np.diff(self.constraints.starts)[owners]]
        return numbers, values[numbers]

    def _worst_implicit(self, values: Floats, explicit: Mask) -> list[tuple[Ints, Floats]]:
        owners = self.problem.implicit_owners
        if self._onset == -np.inf:
            depths = np.full(len(owners), 0 if (~explicit).any() else len(owners))
        else:
            # The search must see past the constraints that are held and still cost something.
            costly = self.held.near[~explicit & (values > self._onset - 1e-6), 0]
            counts = np.bincount(costly, minlength=len(self.weights))[owners]
            depths = _FEW * 4 ** np.ceil(np.log2((2 * counts + 1) / _FEW).clip(0) / 2).astype(int)
        found = []
        for depth in np.unique(depths[depths > 0]):
            numbers, values = self.problem.worst_implicit(
                owners[depths == depth], self.weights, self.margins, int(min(depth, len(owners))),
                above=self._onset - _SLACK,
            )  # fmt: skip
            found.append((numbers[numbers >= 0], values[numbers >= 0]))
        return found


def _absent(numbers: Ints, others: Ints) -> Mask:
    """Like `~np.isin`, which is several times slower on sparse ranges."""
    others = np.append(np.sort(others), -1)
    return np.asarray(others[np.searchsorted(others[:-1], numbers)] != numbers)


class SampledSet(WorkingSet):
    """All explicit constraints, and a weighted sample that stands for the implicit ones.

    Each owner's sample is scaled and tilted until its gradient, where it was drawn, is that of the
    whole. So the steps come to rest only at the true optimum, as in a subsampled Newton method.
    """

    def refresh(self) -> tuple[float, float]:
        problem, count, X = self.problem, len(self.problem.rows), self.problem.data.X
        sums, explicit = dense(problem, self.weights, self.margins), self.numbers < count
        if hasattr(self, "_origin"):
            self._stiffen(problem.lam * sums.force, self.weights - self._origin)
        sample = problem.take(sums.numbers)
        values, owners = problem.values(sample, self.weights, self.margins), sample.near[:, 0]
        slopes = sample.weight * problem.penalty.derivative(values)
        estimates = np.bincount(owners, slopes / sums.chances, len(X)).astype(float)
        factors = _ratio(sums.slopes, estimates)
        factors = factors[owners] / sums.chances
        self._tilts = _ratio(sums.force - sample.force(X, factors * slopes), sums.slopes[:, None])
        self._origin: Floats = self.weights.copy()

        duals = np.r_[np.zeros(count), problem.lam * factors * slopes][:, None]
        duals[self.numbers[explicit]] = self.constraints.duals[explicit]
        self.hold(np.r_[np.arange(count), sums.numbers], duals, np.r_[np.ones(count), factors])
        self._drawn, self._owners = self.numbers >= count, self.held.near[:, 0].copy()
        return problem.objective(self.solution(n_iter=0)), 0.0

    def values(self, weights: Floats, margins: Floats) -> Floats:
        shifts = np.einsum("if,if->i", self._tilts, weights - self._origin)
        return np.asarray(super().values(weights, margins) + self._drawn * shifts[self._owners])

    def force(self, duals: Floats) -> Floats:
        return super().force(duals) + self._tilts * self._by_owner(duals)

    def absolute_sums(self, factors: Floats) -> tuple[Floats, Floats]:
        (lengths, loads), sizes = super().absolute_sums(factors), np.abs(self._tilts)
        lengths += self._drawn * sizes.sum(axis=1)[self._owners]
        return lengths, loads + sizes * self._by_owner(factors)

    def solution(self, n_iter: int) -> MarginSolution:
        whole = super().solution(n_iter)
        explicit = whole.rows < len(self.problem.rows)
        return replace(whole, rows=whole.rows[explicit], duals=whole.duals[explicit])

    def _stiffen(self, force: Floats, step: Floats) -> None:
        """Set a proximal term to the curvature that the last sample lacked, by a secant."""
        slopes = self.problem.penalty.derivative(self.values(self.weights, self.margins))
        missed = force - self.force(self.problem.lam * self._drawn * self.held.weight * slopes)
        work, square = ((left * step).sum(axis=1, keepdims=True) for left in (missed, step))
        self.stiffness = _ratio(np.maximum(work, 0.0), square)

    def _by_owner(self, numbers: Floats) -> Floats:
        sums = np.bincount(self._owners, self._drawn * numbers, len(self.weights))
        return np.asarray(sums, np.float64)[:, None]


def _ratio(above: Floats, below: Floats) -> Floats:
    return above / np.maximum(below, np.finfo(float).tiny)

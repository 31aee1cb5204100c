"""Damped Newton steps over the working set, for where sweeps crawl along nearly flat directions.

A constraint at its kink curves the objective. One that is a slack s away adds a quadratic term of
curvature `damping / s^2`, as in affine scaling, so that a step seldom goes far past it. Each row
has its own damping, which follows how far the last step overshot its kinks: with one for all, a few
rows would hold back every flat direction. Sweeps then repair what a step has broken, and the step
is kept if the objective has fallen.
"""

from collections.abc import Callable
from itertools import islice

import numpy as np

from metricprop._methods.convex.solvers.relaxation import ColoredSweeps
from metricprop._methods.convex.solvers.working_set import WorkingSet
from metricprop._methods.propagation.multigrid import Map, conjugate_gradients, levels
from metricprop._methods.propagation.quadratic import (
    QuadraticRegularizer,
    diagonal_curvature,
    gradient,
)
from metricprop._runtime.arrays import Floats, Ints, Mask, Sparse
from metricprop._runtime.jit import kernel

_STIFFEST = 100.0  # against Q's diagonal: rigid enough, and far easier to solve than rigid
_OF_BOUNDS = 1e-4  # of the damping: a weight that passes 0 is simply clipped
_RECEDING = 1e-2  # of the damping, for a kink from which the last step led away
_REPAIRS = 2  # sweeps after a step; more spare no steps
_SHORTER, _MOST_TRIALS = 0.4, 7  # below 1/250 of a step, more damping does better
_ARMIJO = 0.1  # the fraction of the expected gain for which a step is kept
_CHANGES = 0.3, 1e3  # the least and the greatest factor on a damping, in one step
_DAMPINGS, _BOUND_DAMPINGS = (1e-12, 100), (1e-16, 1)  # from none, but for rounding, to rigid
_OVERCORRECTION = 1.5  # constants on aggregates have more energy than the errors they stand for
_JACOBI = 0.625  # of a row's absolute sum: above 1/2, Jacobi's method converges on any matrix
_SHIFT = 1e-12  # of a block's diagonal, so that rounding leaves it definite
_FIRST_STEPS, _MORE_STEPS = 20, 3  # of conjugate gradients: early Newton steps may be inexact
_TOLERANCE, _MOST_STEPS = 0.01, 150  # looser solves never settle the flattest directions


class NewtonSteps:
    """Moves all rows at once."""

    def __init__(self, working: WorkingSet, sweeps: ColoredSweeps) -> None:
        cost = working.problem.coupling.regularizer
        assert isinstance(cost, QuadraticRegularizer)
        self._working, self._sweep, self._cost = working, sweeps.relax, cost
        self._multigrid = Multigrid(2 * cost.matrix)
        self._stiffest = _STIFFEST * float(diagonal_curvature(cost).mean())
        # At this damping, a constraint's term is as large as its share of the objective.
        self._unit = max(1.0, abs(working.objective())) / (len(working.numbers) + 1)
        self._damping = np.full(len(working.weights), self._unit / 100)
        self._of_bounds = np.full(working.weights.shape, self._unit / 100 * _OF_BOUNDS)
        self._cg_steps = _FIRST_STEPS
        self._last_step = np.zeros(working.weights.shape), np.zeros(len(working.weights))
        self._last_start = np.inf, working.primal.variables.copy()

    def __call__(self) -> tuple[float, float, float]:
        """Step, and return the objective before, the expected gain, and a sweep's movement."""
        working, variables = self._working, self._working.primal.variables
        movement, before = self._sweep(), working.objective()
        if before > self._last_start[0]:  # the last step broke constraints that were not held then
            variables[:] = self._last_start[1]
            movement, before = self._sweep(), working.objective()
        start, duals = variables.copy(), working.constraints.duals.copy()
        step, shift, expected = self._direction()
        self._last_start, self._last_step = (before, start), (step, shift)
        for length in _SHORTER ** np.arange(_MOST_TRIALS):
            working.weights[:] = np.maximum(working.weights + length * step, 0.0)
            working.margins[:] += length * shift
            moved = [self._sweep() for _ in range(_REPAIRS)][-1]
            if before - working.objective() > _ARMIJO * length * expected:
                movement = moved
                break
            variables[:], working.constraints.duals[:] = start, duals
        return before, expected, movement

    def _direction(self) -> tuple[Floats, Floats, float]:
        """Return the steps of the weights and the margins, and the gain that they promise."""
        working, cost, X = self._working, self._cost, self._working.problem.data.X
        weights, held = working.weights, working.held
        starts, near, far, _, weight, pieces, duals = working.constraints
        pull = -gradient(cost, weights) - held.force(X, duals.sum(axis=1))
        pull = np.where(weights > 0, pull, np.maximum(pull, 0.0))

        lo, hi = (np.outer(weight, bound) for bound in pieces.T[:2])
        curvature, knot = np.outer(1 / weight, pieces[:, 2]), pieces[:, 3]
        values = working.problem.values(held, weights, working.margins)
        slack = ((duals <= lo) | (duals >= hi)) * (values[:, None] - knot - curvature * duals)
        trend = working.problem.values(held, *self._last_step) - held.offset
        damping = self._damping[near[:, :1]] * np.where(slack * trend[:, None] > 0, _RECEDING, 1.0)
        blocks, centres = np.zeros((*X.shape, X.shape[1])), np.zeros(X.shape)
        hessians(
            np.array(X), starts, near, far, curvature + slack**2 / damping, self._stiffest,
            working.primal.free, blocks, centres,
        )  # fmt: skip
        own = np.einsum("iff->if", blocks)
        own += 2 * cost.ridge + 1 / (1 / self._stiffest + weights**2 / self._of_bounds)
        self._cg_steps = min(self._cg_steps + _MORE_STEPS, _MOST_STEPS)
        step = self._multigrid.solve(blocks, pull, self._cg_steps)
        shift = -(centres * step).sum(axis=1)

        # Each term is set to allow twice the slack: a stiffer one would never reach its kink.
        trend = working.problem.values(held, step, shift) - held.offset
        overshoots = np.zeros(len(X))
        ratios = -trend[:, None] / np.where(slack, slack, np.inf)
        np.maximum.at(overshoots, near[:, 0], ratios.max(axis=1))
        self._damping *= np.clip(overshoots / 2, *_CHANGES)
        self._of_bounds *= np.clip(-step / np.where(weights, weights, np.inf), *_CHANGES)
        self._damping = self._damping.clip(*np.multiply(_DAMPINGS, self._unit))
        self._of_bounds = self._of_bounds.clip(*np.multiply(_BOUND_DAMPINGS, self._unit))
        return step, shift, float((pull * step).sum() / 2)


@kernel
def hessians(
    X: Floats, starts: Ints, near: Ints, far: Ints, compliance: Floats, stiffest: float, free: Mask,
    blocks: Floats, centres: Floats,
) -> None:  # fmt: skip
    """Add `sum k (a - c)(a - c)'` over each owner's constraints, whose gradients are a.

    A stiffness k is the sum over pieces of `1 / (compliance + |a|^2 / stiffest)`. A free margin
    moves by `-c' step`, where c is the mean of the a by their k; other owners have c = 0.
    """
    width = X.shape[1]
    a = np.empty(width)
    for i in range(len(X)):
        total = 0.0
        for r in range(starts[i], starts[i + 1]):
            square, k = 1e-100, 0.0
            for f in range(width):
                a[f] = (X[i, f] - X[near[r, 1], f]) ** 2 - (X[i, f] - X[far[r, 1], f]) ** 2
                square += a[f] * a[f]
            for p in range(compliance.shape[1]):
                k += 1 / (compliance[r, p] + square / stiffest)
            if free[i]:  # Welford's update
                share = k / (total + k)
                for f in range(width):
                    a[f] -= centres[i, f]
                    centres[i, f] += share * a[f]
                k, total = share * total, total + k
            for f in range(width):
                for g in range(width):
                    blocks[i, f, g] += k * a[f] * a[g]


class Multigrid:
    """The levels of one Q, for systems with any blocks."""

    def __init__(self, Q: Sparse) -> None:
        self._levels = [
            level._replace(diagonal=np.maximum(_JACOBI * abs(level.Q).sum(axis=1), level.diagonal))
            for level in levels(Q)
        ]

    def solve(self, blocks: Floats, B: Floats, most_steps: int) -> Floats:
        """Return an approximate D, by conjugate gradients with a V-cycle as the preconditioner."""
        self._blocks: list[Floats] = []
        self._inverses: list[Floats] = []
        width = B.shape[1]
        for _, diagonal, R in self._levels:
            damped = blocks.copy()
            own = np.einsum("iff->if", damped)
            own += _SHIFT * own + diagonal[:, None]
            self._blocks.append(blocks)
            self._inverses.append(np.asarray(np.linalg.inv(damped), np.float64))
            if R is not None:
                blocks = (R @ blocks.reshape(len(blocks), -1)).reshape(-1, width, width)

        def flattened(function: Callable[[Floats, int], Floats]) -> Map:
            return lambda column: function(column.reshape(B.shape), 0).reshape(-1, 1)

        D, product, cycle = np.zeros(B.shape), flattened(self._product), flattened(self._cycle)
        steps = conjugate_gradients(product, B.reshape(-1, 1), cycle)
        for x, _, curvature, remaining in islice(steps, most_steps):
            if curvature[0] > 0:
                D = x.reshape(B.shape)
            if not (curvature[0] > 0 and remaining[0] > _TOLERANCE**2):
                break
        return D

    def _product(self, D: Floats, depth: int) -> Floats:
        return _add_products(self._blocks[depth], D, self._levels[depth].Q @ D)

    def _cycle(self, B: Floats, depth: int) -> Floats:
        R, inverses = self._levels[depth].restriction, self._inverses[depth]
        D = _add_products(inverses, B, np.zeros(B.shape))
        if R is None:
            return D
        if depth == 0:  # here a product costs more than it gains
            return np.asarray(D + R.T @ self._cycle(R @ B, 1))
        D += _OVERCORRECTION * (R.T @ self._cycle(R @ (B - self._product(D, depth)), depth + 1))
        return _add_products(inverses, B - self._product(D, depth), D)


@kernel
def _add_products(blocks: Floats, D: Floats, sums: Floats) -> Floats:
    """Add `blocks[i] @ D[i]` to each row of the sums, and return them."""
    for i in range(len(D)):
        for f in range(D.shape[1]):
            total = 0.0
            for g in range(D.shape[1]):
                total += blocks[i, f, g] * D[i, g]
            sums[i, f] += total
    return sums

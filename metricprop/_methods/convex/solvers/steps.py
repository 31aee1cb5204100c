"""Two ways to descend a smooth objective over the weights that a shape allows."""

from collections import deque
from collections.abc import Sequence
from functools import partial
from math import isqrt

import numpy as np

from metricprop._methods.convex.general.objective import Point, dot
from metricprop._methods.convex.general.problem import ConvexProblem
from metricprop._runtime.errors import SolverError
from metricprop.interfaces import Floats

_RELAXATION, _MOST_TRIALS = 0.9, 80  # of the curvature before each step, and of its doublings
_ROUNDING = 1e-13  # of a sum of very many terms
_CONCAVITY = 1e-7  # of a loss's size: so far below a tangent is no rounding, even in float32 parts
_MEMORY, _ARMIJO, _WOLFE, _MOST_HALVINGS = 10, 1e-4, 0.9, 30
_REACH = 0.1  # of the factors: a longer step could leap onto a plateau of a bounded loss


class ProjectedSteps:
    """Accelerated projected gradients (Beck and Teboulle, 2009), diagonally preconditioned.

    Backtracking finds the loss's curvature. Momentum restarts when it points uphill (O'Donoghue
    and Candès, 2015). The extrapolated point is projected too, so the loss is only ever asked about
    true distances.
    """

    def __init__(self, problem: ConvexProblem) -> None:
        self._objective, self._space, self._convex = problem.terms, problem.space, problem.convex
        self._curvature, self._loads = 1e-2, self._space.loads()
        if problem.metric_penalty:  # which also bends the rows that have no pairs
            self._loads = self._loads + problem.metric_penalty.strength * self._space.sizes

    def begin(self, point: Point, duals: Sequence[Floats], prox: float) -> None:
        """Turn to the augmented Lagrangian of these duals, and bound its known curvatures."""
        self._at = partial(self._objective.at, duals=duals, step=prox)
        self._last, self._run = point, 0
        bounds = 2 * abs(self._objective.quadratic.H).sum(axis=1)
        for term in self._objective.terms:
            if not term.on_distances and term.operator is not None:
                lengths = abs(term.operator)
                width = 1 if term.right is None else abs(term.right @ term.right.T).sum(1).max()
                bounds = bounds + lengths.T @ (term.prices * lengths.sum(axis=1)) * width / prox
        least = 1e-9 * self._space.sizes / self._space.units**2
        self._known = np.maximum(bounds[:, None], least)

    def step(self, ahead: Point, gradient: Floats) -> tuple[Point, Floats] | None:
        """Return the next point and its gradient, unless no step descends."""
        space, last = self._space, self._last
        self._curvature *= _RELAXATION
        for _ in range(_MOST_TRIALS):
            metric = space.per_weight(self._known + self._curvature * self._loads)
            moved = self._try(space.project(ahead.weights - gradient / metric, metric), ahead)
            step = moved.weights - ahead.weights
            model = ahead.envelope + dot(gradient + metric * step / 2, step)
            if moved.envelope <= model + _ROUNDING * abs(model) and _is_finite(moved):
                break
            self._curvature *= 2
        else:
            return None
        momentum, ahead, self._last = moved.weights - last.weights, moved, moved
        rises = not self._convex and moved.envelope > last.envelope
        self._run = run = 0 if rises or dot(metric * step, momentum) < 0 else self._run + 1
        if run > 1:
            further = space.project(moved.weights + (run - 1) / (run + 2) * momentum, metric)
            if not _is_finite(ahead := self._at(further, moved.free)):
                ahead, self._run = moved, 0
        return ahead, self._objective.gradient(ahead)

    def _try(self, weights: Floats, before: Point) -> Point:
        moved = self._at(weights, before.free)
        if self._convex:
            _require_convex(before, moved)
        return moved


class FactoredSteps(ProjectedSteps):
    """L-BFGS on factors L of the metrics `M = L L'` (Burer and Monteiro, 2003).

    Square factors need no projection, and have no local minimum that M has not. Those of diagonal
    metrics are one column. The line search is the weak Wolfe one of Lewis and Overton (2013).
    """

    _factors: Floats = np.empty(0)

    def begin(self, point: Point, duals: Sequence[Floats], prox: float) -> None:
        super().begin(point, duals, prox)
        self._pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)

    def step(self, ahead: Point, gradient: Floats) -> tuple[Point, Floats] | None:
        if not self._factors.size:  # one that began at 0 would stay there
            self._factors = self._root(self._space.inside(ahead.weights, 1e-6))
            ahead = self._at(self._square(self._factors), ahead.free)
            gradient = self._objective.gradient(ahead)
        factors, slopes = self._factors, self._chain(gradient, self._factors)
        direction = self._direction(slopes, self._scales(ahead.weights, gradient))
        sizes = [dot(each**2, 1 / self._space.units[..., None]) for each in (factors, direction)]
        reach, descent = _REACH * np.sqrt(sizes[0] / (sizes[1] or 1.0)), dot(slopes, direction)
        found, length, short, long = None, min(1.0, reach), 0.0, np.inf
        for _ in range(_MOST_HALVINGS):
            moved = self._try(self._square(trial := factors + length * direction), ahead)
            bound = ahead.envelope + _ARMIJO * length * descent
            if moved.envelope <= bound + _ROUNDING * abs(bound) and _is_finite(moved):
                found, short = (moved, self._objective.gradient(moved)), length
                self._factors, change = trial, self._chain(found[1], trial) - slopes
                if length == reach or dot(change, direction) >= (_WOLFE - 1) * descent:
                    break
            else:
                long = length
            length = min(4 * length, reach) if long == np.inf else (short + long) / 2
        if found and (curvature := dot(move := self._factors - factors, change)) > 0:
            self._pairs.append((move, change, curvature))
        return found

    def _direction(self, slopes: Floats, scales: Floats) -> Floats:
        """Return L-BFGS's, by the two-loop recursion (Nocedal, 1980)."""
        direction, sizes = -slopes, []
        for move, change, curvature in reversed(self._pairs):
            sizes.append(size := dot(move, direction) / curvature)
            direction -= size * change
        direction *= scales
        if self._pairs:
            _, change, curvature = self._pairs[-1]
            direction *= curvature / dot(scales * change, change)
        for (move, change, curvature), size in zip(self._pairs, reversed(sizes), strict=True):
            direction += (size - dot(change, direction) / curvature) * move
        return direction

    def _scales(self, weights: Floats, gradient: Floats) -> Floats:
        """Return the inverse of an estimate of the curvature, in each row of the factors."""
        roots = np.sqrt(self._known + self._curvature * self._loads)
        diagonal = slice(None, None, 1 if self._space.is_diagonal else roots.shape[1] + 1)
        sizes = roots * weights[:, diagonal]
        sizes = sizes if self._space.is_diagonal else sizes.mean(axis=1, keepdims=True)
        curvatures = 4 * roots * sizes + 2 * abs(gradient[:, diagonal])
        return np.asarray(1 / (curvatures[..., None] + 1e-100))

    def _root(self, weights: Floats) -> Floats:
        if self._space.is_diagonal:
            return np.sqrt(weights)[..., None]
        values, vectors = np.linalg.eigh(weights.reshape(len(weights), isqrt(weights.shape[1]), -1))
        return np.asarray(vectors * np.sqrt(np.maximum(values, 0.0))[:, None])

    def _square(self, factors: Floats) -> Floats:
        squares = factors**2 if self._space.is_diagonal else factors @ factors.mT
        return squares.reshape(len(factors), -1)

    def _chain(self, gradient: Floats, factors: Floats) -> Floats:
        gradient = 2 * gradient.reshape(factors.shape)
        return gradient * factors if self._space.is_diagonal else gradient @ factors


def steps_for(problem: ConvexProblem) -> ProjectedSteps:
    """Return L-BFGS where the curvature is not bounded on both sides, if the shape has factors."""
    objective = problem.terms
    bounded = problem.convex and objective.quadratic.moduli.all() and not objective.penalty
    return (FactoredSteps if problem.space.is_cone and not bounded else ProjectedSteps)(problem)


def _is_finite(point: Point) -> bool:
    return bool(np.isfinite(point.value) and np.isfinite(point.slopes).all())


def _require_convex(first: Point, second: Point) -> None:
    """Refuse a loss that is below one of its own tangents, for which no bound would hold."""
    for here, there in ((first, second), (second, first)):
        rises = here.loss_slopes * (there.inputs - here.inputs)
        excess = here.loss + rises.sum() - there.loss
        if excess > _CONCAVITY * (1 + abs(here.loss) + abs(there.loss) + np.abs(rises).sum()):
            raise SolverError(
                f"The loss is {excess:.3g} below one of its own tangents, so it is not convex or "
                "its gradient is wrong. metricprop.testing.check(loss) tells which. If it is not "
                "meant to be convex, declare convex = False."
            )

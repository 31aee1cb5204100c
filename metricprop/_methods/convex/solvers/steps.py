"""Two ways to descend a smooth objective over the weights that a shape allows."""

from collections import deque
from collections.abc import Sequence
from functools import partial
from math import isqrt

import numpy as np

from metricprop._methods.convex.general.objective import Point
from metricprop._methods.convex.general.problem import ConvexProblem
from metricprop._methods.convex.margin.shaped import ListedProblem
from metricprop._runtime.arrays import dot
from metricprop._runtime.errors import SolverError
from metricprop.interfaces import Floats

_RELAXATION, _MOST_TRIALS = 0.9, 80  # of the curvature before each step, and of its doublings
_ROUNDING = 1e-13  # of a sum of very many terms
_CONCAVITY = 1e-7  # of a loss's size: so far below a tangent is no rounding, even in float32 parts
_MEMORY, _ARMIJO, _WOLFE, _MOST_HALVINGS = 10, 1e-4, 0.9, 30
_TRUST_RADIUS = 0.1  # of the factors: a longer step could leap onto a plateau of a bounded loss


class ProjectedSteps:
    """Accelerated projected gradients (Beck and Teboulle, 2009), diagonally preconditioned.

    Backtracking finds the loss's curvature. Momentum restarts when it points uphill (O'Donoghue
    and Candès, 2015).
    """

    _ahead: Point
    _run = 0

    def __init__(self, problem: ConvexProblem) -> None:
        self._objective, self._space, self._convex = problem.terms, problem.space, problem.convex
        self._by_author = not isinstance(problem, ListedProblem)  # a margin may have any value
        self._curvature, self._loads = 1e-2, self._space.loads()
        if problem.metric_penalty:  # which also bends the rows that have no pairs
            self._loads = self._loads + problem.metric_penalty.strength * self._space.sizes

    def begin(self, point: Point, duals: Sequence[Floats], prox: float) -> None:
        """Turn to the augmented Lagrangian of these duals, and bound its known curvatures."""
        self._at = partial(self._objective.at, duals=duals, step=prox)
        # The momentum is kept, which halves the steps that a hinge needs.
        self._ahead, self._last = self._anew(self._ahead if self._run else point), self._anew(point)
        bounds = 2 * abs(self._objective.quadratic.H).sum(axis=1)
        for term in self._objective.terms:
            if not term.on_distances and term.operator is not None:
                lengths = abs(term.operator)
                width = 1 if term.right is None else abs(term.right @ term.right.T).sum(1).max()
                bounds = bounds + lengths.T @ (term.prices * lengths.sum(axis=1)) * width / prox
        least = 1e-9 * self._space.sizes / self._space.units**2
        self._known = np.maximum(bounds[:, None], least)

    def step(self) -> Point | None:
        """Return the next point, unless no step descends."""
        space, ahead, last = self._space, self._ahead, self._last
        gradient, target = self._objective.gradient(ahead), np.empty(ahead.weights.shape)

        def descend(_: int, rows: slice) -> tuple[float, float]:
            """Step, and return the model's change, and how far the momentum agrees with it."""
            metric = space.per_weight(self._known[rows] + self._curvature * self._loads[rows])
            target[rows] = space.project(ahead.weights[rows] - gradient[rows] / metric, metric)
            pushed = metric * (step := target[rows] - ahead.weights[rows])
            change = dot(gradient[rows], step) + dot(pushed, step) / 2
            return change, dot(pushed, target[rows] - last.weights[rows])

        self._curvature *= _RELAXATION
        for _ in range(_MOST_TRIALS):
            change, agreement = np.sum(space.by_blocks(descend), axis=0)
            moved, model = self._try(target, ahead), ahead.envelope + change
            if moved.envelope <= model + _ROUNDING * abs(model) and moved.is_finite:
                break
            self._curvature *= 2
        else:
            return None
        self._ahead = self._last = moved
        rises = not self._convex and moved.envelope > last.envelope
        self._run = run = 0 if rises or agreement < 0 else self._run + 1
        if run > 1:
            further = self._beyond(last, moved, (run - 1) / (run + 2))
            self._ahead, self._run = (further, run) if further.is_finite else (moved, 0)
        return moved

    def _beyond(self, last: Point, now: Point, factor: float) -> Point:
        """Extrapolate, and project only if the loss would otherwise meet a negative distance."""
        count, (weights, image) = now.n_pairs, np.empty((2, *now.image.shape))

        def extrapolate(_: int, rows: slice) -> None:
            weights[rows] = now.weights[rows] + factor * (now.weights[rows] - last.weights[rows])
            image[rows] = now.image[rows] + factor * (now.image[rows] - last.image[rows])

        self._space.by_blocks(extrapolate)
        distances = (now.inputs + factor * (now.inputs - last.inputs))[:count]
        if self._objective.penalty or (self._by_author and distances.min(initial=0) < 0):
            metric = self._space.per_weight(self._known + self._curvature * self._loads)
            return self._at(self._space.project(weights, metric), now.free)
        return self._at(weights, now.free, mapped=(distances, image))

    def _anew(self, point: Point) -> Point:
        mapped = point.inputs[: point.n_pairs], point.image
        return self._at(point.weights, point.free, mapped=mapped)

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
        if not self._factors.size:  # one that began at 0 would stay there
            self._factors = self._root(self._space.inside(point.weights, 1e-6))
            self._ahead = self._at(self._square(self._factors), point.free)
        self._gradient = self._objective.gradient(self._ahead)

    def step(self) -> Point | None:
        ahead, gradient = self._ahead, self._gradient
        factors, slopes = self._factors, self._chain(gradient, self._factors)
        direction = self._direction(slopes, self._scales(ahead.weights, gradient))
        sizes = [dot(each**2, 1 / self._space.units[..., None]) for each in (factors, direction)]
        radius = _TRUST_RADIUS * np.sqrt(sizes[0] / (sizes[1] or 1.0))
        descent = dot(slopes, direction)
        found, length, short, long = None, min(1.0, radius), 0.0, np.inf
        for _ in range(_MOST_HALVINGS):
            moved = self._try(self._square(trial := factors + length * direction), ahead)
            bound = ahead.envelope + _ARMIJO * length * descent
            if moved.envelope <= bound + _ROUNDING * abs(bound) and moved.is_finite:
                self._ahead, self._gradient = (found := moved), self._objective.gradient(moved)
                self._factors, short = trial, length
                change = self._chain(self._gradient, trial) - slopes
                if length == radius or dot(change, direction) >= (_WOLFE - 1) * descent:
                    break
            else:
                long = length
            length = min(4 * length, radius) if long == np.inf else (short + long) / 2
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
    term, zero = objective.penalty, np.zeros(objective.quadratic.pull.shape)
    barrier = term and not np.isfinite(term.value(term.argument(zero, zero)))
    bounded = problem.convex and objective.quadratic.moduli.all() and not barrier
    return (FactoredSteps if problem.space.is_cone and not bounded else ProjectedSteps)(problem)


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

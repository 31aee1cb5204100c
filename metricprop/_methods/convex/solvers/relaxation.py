"""Sweeps for constraints with one owner: successive over-relaxation with exact proximal steps."""

from itertools import pairwise
from math import log

import numpy as np

from metricprop._methods.convex.solvers.prox import Quadratic, relax, work_space
from metricprop._methods.convex.solvers.working_set import WorkingSet
from metricprop._methods.propagation.quadratic import QuadraticRegularizer, diagonal_curvature
from metricprop._runtime.arrays import Ints
from metricprop._runtime.jit import kernel
from metricprop._runtime.threads import ParallelFor

_WEIGHTS_WORTH_THREADS = 50_000  # with fewer, a colour is done before a thread wakes
_MOST_ROWS_PER_TASK = 4096  # some milliseconds, after which Ctrl-C is seen
_LEAST_ROWS_PER_TASK = 64  # fewer are done sooner than they are handed over
_FIRST_AGE = 8.0  # a factor of 1.45, below the best on any graph that needs many sweeps
_WARM_UP = 30  # until then the movement falls because constraints settle, whatever the factor


class Relaxation:
    """Moves rows, each to its best weights given the others', or beyond."""

    def __init__(self, working: WorkingSet) -> None:
        cost = working.problem.coupling.regularizer
        assert isinstance(cost, QuadraticRegularizer)
        Q = cost.matrix
        self.cost = Quadratic(
            Q.indptr.astype(np.intp), Q.indices.astype(np.intp), np.array(Q.data),
            diagonal_curvature(cost), float(cost.ridge), working.prior,
        )  # fmt: skip
        self.movement = np.zeros(len(working.weights))
        self._working = working

    def move(self, rows: Ints, factor: float) -> None:
        """Move these rows in turn, `factor` times as far as is best."""
        primal, constraints = self._working.primal, self._working.constraints
        dual = work_space(self._working.most_duals, primal.points.shape[1])
        relax(rows, factor, primal, self.cost, constraints, dual, self.movement)


class ColoredSweeps:
    """Sweeps by colour. Rows of one colour share no edge, so threads cannot change a bit."""

    def __init__(self, working: WorkingSet, parallel_for: ParallelFor, n_jobs: int) -> None:
        self._relaxation = Relaxation(working)
        cost, count = self._relaxation.cost, len(working.weights)
        colors = np.zeros(count, np.intp)
        color_rows(cost.indptr, cost.indices, colors, np.full(count + 1, -1))
        self._order, self._parallel_for = np.argsort(colors, kind="stable"), parallel_for
        # Whatever is cut into tasks may be shared among threads, so it must be cut by colour.
        large = count > _MOST_ROWS_PER_TASK or working.primal.points.size > _WEIGHTS_WORTH_THREADS
        threaded = n_jobs > 1 and large
        self._cuts = np.r_[0, np.cumsum(np.bincount(colors))].tolist() if threaded else [0, count]
        self._n_tasks = 4 * n_jobs if threaded else 1
        # The ridge holds Jacobi's rate down to about this, and that gives Young's best factor.
        jacobi = float(np.mean(1 - cost.ridge / cost.curvature)) if len(cost.entries) else 0.0
        self._factor = RelaxationFactor(2 / (1 + np.sqrt(1 - jacobi**2)))

    def __call__(self) -> float:
        """Make one over-relaxed pass, and return the squared distance that the weights moved."""
        self._factor.observe(movement := self.relax(self._factor.value))
        return movement

    def relax(self, factor: float = 1.0) -> float:
        """Do the same with a given factor."""

        def move(start: int, stop: int) -> None:
            self._relaxation.move(self._order[start:stop], factor)

        for start, stop in pairwise(self._cuts):
            grain = max(_LEAST_ROWS_PER_TASK, -((start - stop) // self._n_tasks))
            self._parallel_for(move, start, stop, min(grain, _MOST_ROWS_PER_TASK))
        return float(self._relaxation.movement.sum())


@kernel
def color_rows(indptr: Ints, indices: Ints, colors: Ints, barred_for: Ints) -> None:
    """Colour greedily: each row takes the least colour that no earlier neighbour has."""
    for i in range(len(colors)):
        for edge in range(indptr[i], indptr[i + 1]):
            if indices[edge] < i:
                barred_for[colors[indices[edge]]] = i
        while barred_for[colors[i]] == i:
            colors[i] += 1


class RelaxationFactor:
    """Holds the factor near critical damping.

    A factor near 2 acts as momentum, and no error can then fade faster than `(factor - 1)^sweeps`.
    While the movement fades much slower than that, some slow direction needs more momentum, and
    the factor rises as Nesterov's does. Once it fades that fast, the factor is the limit and falls.
    """

    def __init__(self, most: float) -> None:
        self._most = most
        self._age, self._rising, self._sweeps = _FIRST_AGE, True, 0
        self._log_movement, self._fastest_fall = 0.0, 0.0

    @property
    def value(self) -> float:
        """Nesterov's momentum `t / (t + 3)` at the age t, as a factor."""
        return min(max(2 / (1 + 3 / self._age), 1.0), self._most)

    def observe(self, movement: float) -> None:
        """Take in the squared distance that the weights moved in a sweep."""
        self._fastest_fall -= 2 * log(max(self.value - 1, 0.1))
        self._sweeps += 1
        self._age += self._rising
        if self._fastest_fall > 2:
            now = log(movement + 1e-300)
            at_limit = self._log_movement - now > 0.7 * self._fastest_fall
            self._rising = not at_limit or self._sweeps <= _WARM_UP
            self._age *= 1.0 if self._rising else 0.6
            self._log_movement, self._fastest_fall = now, 0.0

"""The convex margin problem: ISD and Frome's methods."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import final

import numpy as np

from metricprop._methods.convex.margin.certificate import certify
from metricprop._methods.convex.margin.objective import (
    MarginSolution,
    MarginTerms,
    costs,
    valid_numbers,
)
from metricprop._methods.convex.margin.shaped import ListedProblem
from metricprop._methods.convex.rows import Rows
from metricprop._methods.geometry.extension import repaired
from metricprop._methods.geometry.fields import DiagonalField
from metricprop._methods.geometry.shapes import Diagonal
from metricprop._methods.propagation.proximal import ProximalRegularizer
from metricprop._runtime.arrays import Floats, Ints
from metricprop._runtime.errors import SolverError
from metricprop._runtime.memo import last_result
from metricprop.interfaces import Certificate, MetricPenalty, Problem, Shape, Solution, Status

_HASH = 1_000_003 ** np.arange(4)  # the powers of a prime, for the four rows of a constraint


@final
@dataclass(frozen=True, kw_only=True, eq=False)
class MarginProblem(MarginTerms, Problem):
    """Minimise `lam * sum(weight * penalty(z)) + regularizer(W) - sum(margins)` over W >= 0.

    A constraint's weight is its own, times the geometric mean of `data.sample_weight` over the ends
    of the distances that it measures. One whose weight is 0 is left out.

    Constraints have numbers: the explicit `rows` come first, and the implicit constraint that holds
    row j away from owner i is number `len(rows) + i * len(data.X) + j`.

    Attributes:
        data: The coordinates and labels.
        coupling: The graph and the regulariser.
        rows: The explicit constraints.
        penalty: The price of a constraint's value z.
        lam: The weight of the penalties.
        separation: If not None, every labelled row i also owns the implicit constraint
            `z = separation - D(i, j)` for every labelled row j of another class. It is one
            number, or one for each row.
        free: The owners that have a free margin, which is added to all their constraints.
    """

    @property
    def components(self) -> tuple[object, ...]:
        return self, self.coupling.regularizer, self.penalty

    def solution(
        self,
        *,
        weights: Floats,
        rows: Ints,
        duals: Floats,
        status: Status = Status.INACCURATE,
        margins: Floats | None = None,
        edge_duals: Floats | None = None,
        n_iter: int = 0,
        history: tuple[float, ...] = (),
    ) -> MarginSolution:
        """Make a solution from a solver's numbers: clip the weights and work out the objective."""
        margins = np.zeros(len(weights)) if margins is None else margins
        if not all(np.isfinite(array).all() for array in (weights, margins, duals)):
            raise SolverError("The solver gave non-finite numbers. Scale the data or lower lam.")
        weights, clipped = np.maximum(weights, 0.0), max(0.0, -float(weights.min()))
        stranded, prior = self.coupling.stranded, self.coupling.regularizer.prior
        weights[stranded] = np.broadcast_to(prior, weights.shape)[stranded]
        used = duals != 0
        solution = MarginSolution(
            weights=weights, margins=margins, rows=rows[used], duals=duals[used], clipped=clipped,
            edge_duals=edge_duals, objective=np.nan, status=status, n_iter=n_iter, history=history,
        )  # fmt: skip
        return replace(solution, objective=self.objective(solution))

    def objective(self, solution: Solution) -> float:
        answer = self._own(solution)
        return costs(self, answer.weights, answer.margins)[1]

    def certify(self, solution: Solution) -> Certificate:
        answer = self._own(solution)
        variables = answer.weights, answer.margins, answer.rows, answer.duals
        # A bound at these weights holds whatever edge duals gave it, so a digest of those will do.
        digest = np.empty(0) if answer.edge_duals is None else answer.edge_duals.sum(axis=-1)
        return deepcopy(
            last_result(self, "verdict", lambda: certify(self, answer), *variables, digest)
        )

    def trivial_solution(self) -> MarginSolution | None:
        if self.n_rows or not self.coupling.costs_nothing_at_prior(self.data):
            return None
        prior = np.full(self.data.X.shape, self.coupling.regularizer.prior, float)
        return self.solution(weights=prior, rows=np.empty(0, np.intp), duals=np.empty(0))

    def in_shape(self, shape: Shape) -> Problem:
        """Keep the structure that the fast solvers use if it still holds, or else list it out."""
        cost = self.coupling.regularizer
        structured = shape.plain and (not isinstance(cost, ProximalRegularizer) or cost.has_prox)
        return self if structured else ListedProblem.of(self, shape)

    def penalized(self, penalty: MetricPenalty) -> Problem:
        return ListedProblem.of(self, Diagonal()).penalized(penalty)

    def start_from(self, previous: Problem, solution: Solution) -> Solution:
        """Carry each dual over to the same constraint of this problem, if it has that one."""
        if not isinstance(previous, MarginProblem) or not isinstance(solution, MarginSolution):
            return solution
        numbers = solution.rows + len(self.rows) - len(previous.rows)
        explicit = np.flatnonzero(solution.rows < len(previous.rows))
        numbers[explicit] = _find(solution.rows[explicit], previous.rows, self.rows)
        kept = valid_numbers(self, numbers)
        return replace(solution, rows=numbers[kept], duals=solution.duals[kept])

    def field(self, solution: Solution) -> DiagonalField:
        X, weights = self.data.X, self._own(solution).weights
        # From a prior of 0, margins that no weights can help to meet lift none.
        constrained = self.n_rows > 0 and np.any(self.coupling.regularizer.prior)
        repair = repaired(weights, self.data, self.coupling, constrained=bool(constrained))
        weights = np.ones(X.shape) if repair is None else repair @ weights
        return DiagonalField(points=X, weights=weights, extension=self.coupling.extension)

    def _own(self, solution: Solution) -> MarginSolution:
        if (
            not isinstance(solution, MarginSolution)
            or solution.weights.shape != self.data.X.shape
            or solution.margins.shape != self.data.y.shape
            or solution.duals.shape != solution.rows.shape
        ):
            raise SolverError("The solver's answer has the wrong form. Use problem.solution(...).")
        return solution


def _find(numbers: Ints, before: Rows, now: Rows) -> Ints:
    """Return some constraints' new numbers, or -1. A rare false match only slows a solve."""
    old, new = (rows.near @ _HASH[:2] + rows.far @ _HASH[2:] for rows in (before, now))
    if np.array_equal(old, new):
        return numbers
    _, ours, theirs = np.intersect1d(old[numbers], new, return_indices=True)
    found = np.full(len(numbers), -1)
    found[ours] = theirs
    return found

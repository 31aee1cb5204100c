"""The problem of any convex loss of the distances."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from inspect import isfunction
from typing import Any, Self, final

import joblib
import numpy as np

from metricprop._methods.convex.general.objective import (
    ExpressionCost,
    Objective,
    Quadratic,
    Smooth,
    Term,
)
from metricprop._methods.convex.general.space import Space
from metricprop._methods.geometry.shapes import Diagonal
from metricprop._methods.propagation.proximal import ProximalRegularizer
from metricprop._methods.propagation.quadratic import QuadraticRegularizer
from metricprop._runtime.errors import IncompatibleError, InputError, SolverError
from metricprop._runtime.memo import LastResult
from metricprop.interfaces import (
    Certificate,
    Coupling,
    Data,
    Floats,
    Ints,
    MetricField,
    Problem,
    Shape,
    Solution,
    Status,
)

# A slope's error counts times a coordinate's square, and beyond this Clarabel's digits run out.
_WIDEST = 1e3


@final
@dataclass(frozen=True, kw_only=True, eq=False)
class ConvexSolution(Solution):
    """An answer to a convex problem. `ConvexProblem.solution` makes one.

    Attributes:
        weights: A set of weights for each row or, in a shape that mixes, for each of its few.
        duals: For each term that is not smooth, the slopes at its parts. A proximal scheme is last.
        slopes: The duals of the distances, from a solver that used the expression.
    """

    weights: Floats
    duals: tuple[Floats, ...] = ()
    slopes: Floats | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class ConvexProblem(Problem):
    """Minimise `loss(D) + regularizer(W)` over the weights W that a shape allows.

    D has the squared distance `D_i(x_j)` of each pair, under i's metric. It is linear in the
    weights, so a loss that is convex in D is convex in every shape. Give either form, or both.

    Attributes:
        data: The coordinates and labels.
        coupling: The graph and the regulariser.
        pairs: Rows of (i, j).
        expression: From D as a cvxpy vector to a convex scalar, for the solver `cvxpy`.
        value_and_gradient: From D to the loss and its gradient, for `gradient` and `primal-dual`.
        shape: What a metric may be. A fit puts the model's here.

    Examples:
        >>> class Near(mp.interfaces.Loss):
        ...     def problem(self, data, coupling):
        ...         return mp.problems.ConvexProblem(
        ...             data=data, coupling=coupling, pairs=np.array([[0, 1], [2, 3]]),
        ...             value_and_gradient=lambda D: (D @ D, 2 * D),
        ...         )
        >>> model = mp.MetricPropagation(loss=Near()).fit([[0], [1], [8], [9]], [0, 0, 1, 1])
        >>> model.solver_, model.certificate_.is_proof
        ('gradient', True)
    """

    data: Data
    coupling: Coupling
    pairs: Ints
    expression: Callable[[Any], Any] | None = None
    value_and_gradient: Smooth | None = None
    shape: Shape = field(default_factory=Diagonal)

    def __post_init__(self) -> None:
        pairs, count = np.asarray(self.pairs), len(self.data.X)
        if pairs.size and (pairs.dtype.kind not in "iu" or pairs.shape[1:] != (2,)):
            raise InputError(
                f"pairs must be rows of two integers, not {pairs.shape} {pairs.dtype}."
            )
        if pairs.size and not 0 <= pairs.min() <= pairs.max() < count:
            raise InputError(f"A pair names a row outside 0..{count - 1}. Leave out any padding.")
        if self.expression is None and self.value_and_gradient is None:
            raise InputError("A ConvexProblem needs an expression, a value_and_gradient, or both.")
        object.__setattr__(self, "pairs", pairs.astype(np.intp).reshape(-1, 2))
        cost = self.coupling.regularizer
        if not isinstance(cost, QuadraticRegularizer | ProximalRegularizer):
            raise IncompatibleError(
                f"This loss and shape cannot use a {type(cost).__name__}. Write the scheme as a "
                "ProximalScheme, which needs only `cost` and `expression`."
            )

    @property
    def components(self) -> tuple[object, ...]:
        return self, self.coupling.regularizer

    def in_shape(self, shape: Shape) -> Self:
        return replace(self, shape=shape)

    def trivial_solution(self) -> ConvexSolution | None:
        if len(self.pairs) or not self.coupling.costs_nothing_at_prior(self.data):
            return None
        return self.solution(weights=self.terms.quadratic.prior)

    @cached_property
    def terms(self) -> Objective:
        """The objective's terms with their maps, for a solver that steps."""
        return self._objective(self.value_and_gradient, self._loss_terms())

    def solution(
        self, *, weights: Floats, status: Status = Status.INACCURATE, n_iter: int = 0,
        duals: tuple[Floats, ...] = (), slopes: Floats | None = None,
    ) -> ConvexSolution:  # fmt: skip
        """Make a solution from a solver's numbers: project them, and work out the objective."""
        if not np.isfinite(weights).all():
            raise SolverError("The solver gave non-finite numbers. Scale the data or the loss.")
        weights = self.shape.project(weights)
        return ConvexSolution(
            weights=weights, duals=duals, slopes=slopes, objective=self.terms.value(weights),
            status=status, n_iter=n_iter,
        )  # fmt: skip

    def objective(self, solution: Solution) -> float:
        return self.terms.value(self._own(solution).weights)

    def certify(self, solution: Solution) -> Certificate:
        answer = self._own(solution)
        slopes = np.empty(0) if answer.slopes is None else answer.slopes
        variables = answer.weights, slopes, *answer.duals
        return deepcopy(self._last_certificate.get(partial(self._measure, answer), *variables))

    def _measure(self, answer: ConvexSolution) -> Certificate:
        if not np.isfinite(answer.weights).all():
            return Certificate(residuals={"primal": np.inf})
        found = self._certify(self.terms, answer.weights, answer.duals)
        if found.ok or answer.slopes is None or self.expression is None:
            return found
        # At a kink the solver's slopes say more than the function's own.
        objective = self._objective(None, self._expression_terms())
        if not np.isclose(objective.value(answer.weights), self.objective(answer), rtol=1e-9):
            return found  # the two forms are not the same loss
        return self._certify(objective, answer.weights, (answer.slopes[None], *answer.duals))

    def field(self, solution: Solution) -> MetricField:
        return self._space.field(self._own(solution).weights)

    def __getstate__(self) -> dict[str, Any]:
        state = {each.name: getattr(self, each.name) for each in fields(self)}
        # A loss's functions are mostly closures, which pickle alone cannot write.
        wrap = partial(joblib.wrap_non_picklable_objects, keep_wrapper=False)
        return {name: wrap(item) if isfunction(item) else item for name, item in state.items()}

    @cached_property
    def _last_certificate(self) -> LastResult[Certificate]:
        return LastResult()

    @cached_property
    def _space(self) -> Space:
        return Space(self.shape, self.data, self.coupling, self.pairs)

    def _loss_terms(self) -> list[Term]:
        return [] if self.value_and_gradient else self._expression_terms()

    def _expression_terms(self) -> list[Term]:
        import cvxpy as cp

        assert self.expression is not None
        if not len(self.pairs):
            return []
        loss = self.expression(cp.Variable(len(self.pairs), nonneg=True))
        if not (isinstance(loss, cp.Expression) and loss.is_scalar() and loss.is_convex()):
            raise InputError("The expression must be a cvxpy scalar that its rules show convex.")
        return [Term(function=ExpressionCost(self.expression), prices=np.ones(1), exact=False)]

    def _objective(self, smooth: Smooth | None, terms: list[Term]) -> Objective:
        space, cost = self._space, self.coupling.regularizer
        if isinstance(cost, ProximalRegularizer) and len(cost.prices):
            edges = Term(
                function=cost.scheme, prices=cost.prices, operator=cost.operator @ space.mixing,
                on_distances=False, exact=cost.has_prox,
            )  # fmt: skip
            terms = [*terms, edges]
        return Objective(
            space=space, project=self.shape.project, quadratic=Quadratic.of(cost, space),
            smooth=smooth, terms=terms,
        )  # fmt: skip

    def _certify(self, terms: Objective, weights: Floats, duals: tuple[Floats, ...]) -> Certificate:
        allowed = self.shape.project(weights)
        point = terms.at(allowed, duals)
        found = terms.residuals(point, terms.gradient(point))
        found["primal"] = float(np.abs(weights - allowed).max() / max(1.0, np.abs(weights).max()))
        if "gap" in found and found["primal"] > 1e-12:
            found["gap"] += abs(terms.value(weights) - point.value) / max(1.0, abs(point.value))
        assumes = ["the loss is convex and its gradient is right"] * (terms.smooth is not None)
        if not all(term.exact for term in terms.terms):
            assumes.append("Clarabel's prox is exact")
            if "gap" in found and np.ptp(self.data.X, axis=0).max() > _WIDEST:
                found["gap"] = np.inf
        # A NaN would slip through `max`.
        found = {name: np.inf if np.isnan(value) else value for name, value in found.items()}
        return Certificate(residuals=found, assumes=tuple(assumes))

    def _own(self, solution: Solution) -> ConvexSolution:
        size = self.terms.quadratic.prior.shape
        if not isinstance(solution, ConvexSolution) or solution.weights.shape != size:
            raise SolverError("The solver's answer has the wrong form. Use problem.solution(...).")
        return solution

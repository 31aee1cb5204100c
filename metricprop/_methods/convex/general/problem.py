"""The problem of any convex loss of the distances."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from inspect import isfunction
from typing import TYPE_CHECKING, Any, Self, final

import joblib
import numpy as np
from scipy import sparse

from metricprop._methods.convex.general.objective import (
    MetricsCost,
    Objective,
    Quadratic,
    Smooth,
    Split,
    Term,
)
from metricprop._methods.convex.general.space import Space
from metricprop._methods.geometry.shapes import Diagonal
from metricprop._methods.propagation.proximal import ProximalRegularizer
from metricprop._methods.propagation.quadratic import QuadraticRegularizer
from metricprop._runtime.arrays import Floats, Ints
from metricprop._runtime.errors import IncompatibleError, InputError, SolverError
from metricprop._runtime.memo import last_result
from metricprop.interfaces import (
    Certificate,
    Coupling,
    Data,
    MetricField,
    MetricPenalty,
    Problem,
    Shape,
    Solution,
    Status,
    overrides,
)

if TYPE_CHECKING:
    from metricprop._methods.convex.general.expression import ExpressionLoss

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
        free: The entries of the `loss_variables`, in a row.
    """

    weights: Floats
    duals: tuple[Floats, ...] = ()
    slopes: Floats | None = None
    free: Floats | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class ConvexProblem(Problem):
    """Minimise `loss(D) + regularizer(W) + penalty(W)` over the weights W that a shape allows.

    D has the squared distance `D_i(x_j)` of each pair, under i's metric. It is linear in the
    weights, so a loss that is convex in D is convex in every shape. Give either form, or both.

    Attributes:
        data: The coordinates and labels.
        coupling: The graph and the regulariser.
        pairs: Rows of (i, j).
        expression: From D as a non-negative cvxpy vector to a convex scalar. Any other cvxpy
            variable in it is solved for too, and is found in the solution's `loss_variables`.
        value_and_gradient: From D to the loss and its gradient, which is faster.
        shape: What a metric may be. A fit puts the model's here, and likewise the next two.
        metric_penalty: The penalty on the metrics, if any.
        convex: False if the loss says that it is not, after all.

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
    metric_penalty: MetricPenalty | None = None
    convex: bool = True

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

    def penalized(self, penalty: MetricPenalty) -> Self:
        return replace(self, metric_penalty=penalty)

    def nonconvex(self) -> Self:
        return replace(self, convex=False)

    def trivial_solution(self) -> ConvexSolution | None:
        posed = len(self.pairs) or self.metric_penalty
        if posed or not self.coupling.costs_nothing_at_prior(self.data):
            return None
        return self.solution(weights=self.terms.quadratic.prior)

    @cached_property
    def terms(self) -> Objective:
        """The objective's terms with their maps, for a solver that steps."""
        return self._objective(self._split())

    @cached_property
    def written(self) -> "ExpressionLoss":
        """The expression, as a tree on cvxpy variables."""
        from metricprop._methods.convex.general.expression import ExpressionLoss  # loads cvxpy

        assert self.expression is not None
        return ExpressionLoss(self.expression, len(self.pairs), convex=self.convex)

    @cached_property
    def penalty_term(self) -> Term | None:
        """The penalty on the metrics, with its map from the weights to the distinct matrices."""
        if not (penalty := self.metric_penalty):
            return None
        space, (count, width) = self.space, self.data.X.shape
        shared, flat = len(space.sizes) == 1, penalty.takes_diagonals and space.is_diagonal
        counts = np.array([float(count)]) if shared else np.ones(count)
        right = space.on_diagonal if flat else space.operator
        return Term(
            function=MetricsCost(penalty, counts, (-1, width) if flat else (-1, width, width)),
            prices=penalty.strength * counts, on_distances=False,
            operator=sparse.eye_array(1, format="csr") if shared else space.mixing,
            right=None if space.is_cone and right.shape[0] == right.shape[1] else right,
        )  # fmt: skip

    def solution(
        self, *, weights: Floats, status: Status = Status.INACCURATE, n_iter: int = 0,
        duals: tuple[Floats, ...] = (), slopes: Floats | None = None, free: Floats | None = None,
    ) -> ConvexSolution:  # fmt: skip
        """Make a solution from a solver's numbers: project them, and work out the objective."""
        if not np.isfinite(weights).all():
            raise SolverError("The solver gave non-finite numbers. Scale the data or the loss.")
        weights = self.shape.project(weights)
        if free is None and len(self.terms.lower):
            free = self.terms.at(weights, None, duals, 1.0).free
        return ConvexSolution(
            weights=weights, duals=duals, slopes=slopes, free=free, status=status, n_iter=n_iter,
            objective=self.terms.value(weights, free),
            loss_variables=self.written.named(free) if free is not None and len(free) else {},
        )  # fmt: skip

    def objective(self, solution: Solution) -> float:
        answer = self._own(solution)
        return self.terms.value(answer.weights, answer.free)

    def certify(self, solution: Solution) -> Certificate:
        answer = self._own(solution)
        optional = (np.empty(0) if each is None else each for each in (answer.slopes, answer.free))
        variables = answer.weights, *optional, *answer.duals
        return deepcopy(last_result(self, "verdict", partial(self._measure, answer), *variables))

    def _measure(self, answer: ConvexSolution) -> Certificate:
        if not np.isfinite(answer.weights).all():
            return Certificate(residuals={"primal": np.inf})
        found = self._certify(self.terms, answer, answer.duals)
        if found.ok or answer.slopes is None or self.expression is None:
            return found
        # At a kink the solver's slopes say more than the function's own.
        objective = self._objective(self.written.conic())
        value = objective.value(answer.weights, answer.free)
        if not np.isclose(value, self.objective(answer), rtol=1e-9):
            return found  # the two forms are not the same loss
        slopes = np.pad(answer.slopes, (0, len(objective.lower)))
        return self._certify(objective, answer, (slopes[None], *answer.duals))

    def field(self, solution: Solution) -> MetricField:
        return self.space.field(self._own(solution).weights)

    def __getstate__(self) -> dict[str, Any]:
        state = {each.name: getattr(self, each.name) for each in fields(self)}
        # A loss's functions are mostly closures, which pickle alone cannot write.
        wrap = partial(joblib.wrap_non_picklable_objects, keep_wrapper=False)
        return {name: wrap(item) if isfunction(item) else item for name, item in state.items()}

    @cached_property
    def space(self) -> Space:
        """The map from the weights to the distances."""
        return Space(self.shape, self.data, self.coupling, self.pairs)

    def _split(self) -> Split:
        if self.value_and_gradient or not len(self.pairs):
            return Split(self.value_and_gradient, [])
        return self.written.split()

    def _objective(self, loss: Split) -> Objective:
        space, cost, penalty = self.space, self.coupling.regularizer, self.penalty_term
        is_smooth = not overrides(self.metric_penalty, "prox")
        terms = loss.terms if is_smooth or not penalty else [*loss.terms, penalty]
        if isinstance(cost, ProximalRegularizer) and len(cost.prices):
            edges = Term(
                function=cost.scheme, prices=cost.prices, operator=cost.operator @ space.mixing,
                on_distances=False, exact=cost.has_prox,
            )  # fmt: skip
            terms = [*terms, edges]
        return Objective(
            space=space, project=self.shape.project, quadratic=Quadratic.of(self.coupling, space),
            smooth=loss.smooth, terms=terms, lower=loss.lower,
            penalty=penalty if is_smooth else None,
        )  # fmt: skip

    def _certify(
        self, terms: Objective, answer: ConvexSolution, duals: tuple[Floats, ...]
    ) -> Certificate:
        allowed = self.shape.project(weights := answer.weights)
        point = terms.at(allowed, answer.free, duals)
        found = terms.residuals(point, terms.gradient(point))
        found["primal"] = float(np.abs(weights - allowed).max() / max(1.0, np.abs(weights).max()))
        if "gap" in found and found["primal"] > 1e-12:
            excess = terms.value(weights, answer.free) - point.value
            found["gap"] += abs(excess) / max(1.0, abs(point.value))
        by_hand = terms.smooth is not None and terms.smooth is self.value_and_gradient
        assumes = ["the loss is convex and its gradient is right"] * by_hand
        assumes += ["the loss's own variables are near their best"] * bool(len(terms.lower))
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

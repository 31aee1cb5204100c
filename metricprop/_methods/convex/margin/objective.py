"""The terms of the margin problem, and its objective at an answer.

An owner's implicit constraints on equal rows of one class are all the same constraint, and would
grow with the square of the rows. So solvers work on a `merged` twin, in which they are one point.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from itertools import starmap
from typing import Any, Self, TypeVar, final

import numpy as np
from scipy import sparse

from metricprop._methods.convex.margin.implicit import DenseSums, ImplicitConstraints, dense_sums
from metricprop._methods.convex.rows import Rows, weighed
from metricprop._methods.propagation.quadratic import QuadraticRegularizer, modulus
from metricprop._runtime.arrays import Floats, Ints, Mask
from metricprop._runtime.errors import IncompatibleError, InputError
from metricprop._runtime.memo import last_result
from metricprop.interfaces import Coupling, Data, Penalty, PiecewisePenalty, Solution

Answer = TypeVar("Answer")

_MOST_SHARED = 200_000  # duals, which take some milliseconds to certify


@final
@dataclass(frozen=True, kw_only=True, eq=False)
class MarginSolution(Solution):
    """An answer to a margin problem. `MarginProblem.solution` makes one.

    Attributes:
        weights: Rows by coordinates.
        margins: Each row's free margin, or 0.
        rows: The numbers of the constraints that have a dual; all other duals are 0.
        duals: Their duals. At the optimum each is `lam` times its constraint's weight times a
            slope of the penalty. Where equal rows make very many equal constraints, one of
            those may hold the sum of their duals. If the penalty rises everywhere, as `logistic`
            does, and no implicit constraint has a dual, each of those takes its own slope.
        edge_duals: For a `ProximalScheme`, the cost's slope at each edge, if the solver knows it.
        clipped: How far below 0 the solver's least weight was, before it was raised to 0.
    """

    weights: Floats
    margins: Floats
    rows: Ints
    duals: Floats
    edge_duals: Floats | None = None
    clipped: float = 0.0


@dataclass(frozen=True, kw_only=True, eq=False)
class MarginTerms:
    """The constraints and the regulariser of a `MarginProblem`, which documents them."""

    data: Data
    coupling: Coupling
    rows: Rows
    penalty: Penalty
    lam: float
    separation: float | Floats | None = None
    free: Mask | None = None
    _merged: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.coupling.regularizer, QuadraticRegularizer):
            modulus(self.coupling.regularizer)  # it refuses a matrix that is not semidefinite
        for pairs in (self.rows.near, self.rows.far):
            if len(pairs) and not 0 <= pairs.min() <= pairs.max() < len(self.data.X):
                raise InputError(f"A constraint names a row outside 0..{len(self.data.X) - 1}.")
        if np.shape(self.separation) not in ((), self.data.y.shape):  # type: ignore[arg-type]
            raise InputError("The separation must be one number, or one for each row.")
        if not self.rows.weight.all():
            object.__setattr__(self, "rows", self.rows.take(np.flatnonzero(self.rows.weight)))
        if self.free is not None and self.free.any():
            # Only a constraint that pushes nothing away bounds its owner's margin.
            pulls = self.take(np.flatnonzero(self.rows.far[:, 0] == self.rows.far[:, 1]))
            held = np.bincount(pulls.near[:, 0], pulls.weight, len(self.free))[self.free]
            if held.min() == 0 or self.lam * self.penalty.slopes()[1] * held.min() < 1:
                raise IncompatibleError(
                    f"With free margins, this penalty and lam={self.lam:g} the problem is "
                    "unbounded. Raise lam, or use the penalty 'squared-hinge'."
                )

    @cached_property
    def n_rows(self) -> int:
        """How many constraints there are, the implicit ones included."""
        return len(self.rows) + len(self._implicit)

    @property
    def weighted(self) -> bool:
        """Whether the rows have weights, or any constraint's is not 1."""
        return self.data.sample_weight is not None or bool((self.rows.weight != 1).any())

    @cached_property
    def separable(self) -> bool:
        """Whether every constraint has one owner."""
        return bool((self.rows.near[:, 0] == self.rows.far[:, 0]).all())

    @cached_property
    def implicit_owners(self) -> Ints:
        """The rows that own implicit constraints, and that those hold away."""
        return self._implicit.owners

    def numbers(self, owners: Ints | None = None) -> Ints:
        """List the numbers of some owners' constraints, or of all: they may be very many."""
        explicit, ours = np.arange(len(self.rows)), self.implicit_owners
        if owners is not None:
            explicit = explicit[np.isin(self.rows.near[:, 0], owners)]
            ours = np.intersect1d(ours, owners)
        return np.concatenate([explicit, self._implicit.numbers(ours)])

    def take(self, numbers: Ints) -> Rows:
        """Return the constraints with these numbers, and with the rows' weights in theirs."""
        unlisted = numbers >= len(self.rows)
        if not unlisted.any():
            return self._explicit.take(numbers)
        listed = self._explicit.take(numbers[~unlisted])
        places = np.where(unlisted, len(listed) + np.cumsum(unlisted), np.cumsum(~unlisted)) - 1
        return Rows.join(listed, self._implicit.take(numbers[unlisted])).take(places)

    def values(self, rows: Rows, weights: Floats, margins: Floats) -> Floats:
        """Return the z of some constraints, free margins included."""
        values = rows.values(self.data.X, weights)
        return values if self.free is None else values + margins[rows.near[:, 0]]

    def worst_implicit(
        self, owners: Ints, weights: Floats, margins: Floats, k: int, *, above: float
    ) -> tuple[Ints, Floats]:
        """Return the numbers and z of each owner's `k` worst implicit constraints `above` a z.

        Places left over hold -1 and minus infinity.
        """
        return self._implicit.worst(owners, weights, margins, k, above)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _explicit(self) -> Rows:
        return weighed(self.rows, self.data.sample_weight)

    @cached_property
    def _implicit(self) -> ImplicitConstraints:
        return ImplicitConstraints(self.data, self.separation, len(self.rows), merged=self._merged)

    @cached_property
    def _twin(self) -> Self | None:
        if self._merged or self.separation is None:
            return None
        twin = replace(self, _merged=True)
        return twin if twin.n_rows < self.n_rows else None


# What follows serves the certificate and the built-in solvers, and is no public method.

Terms = TypeVar("Terms", bound=MarginTerms)


def merged(terms: Terms) -> Terms:
    """Return the same problem, with equal rows of one class held away as one weighted point."""
    return terms._twin or terms


def costs(terms: MarginTerms, weights: Floats, margins: Floats) -> tuple[float, float]:
    """Return the sum of all constraints' penalties, and the objective."""
    terms = merged(terms)

    def price(z: Floats, weight: Floats) -> float:
        return terms.lam * float((weight * terms.penalty.value(z)).sum())

    def scan() -> tuple[float, float]:
        penalties = price(terms.values(terms.rows, weights, margins), terms._explicit.weight)
        if is_dense(terms):
            penalties += terms.lam * dense(terms, np.maximum(weights, 0.0), margins).value
        else:
            costly = terms._implicit.scan(weights, margins, terms.penalty.onset())
            penalties += sum(starmap(price, costly))
        smoothness = terms.coupling.regularizer.value(weights)
        return penalties, float(penalties + smoothness - margins.sum())

    return last_result(terms, "costs", scan, weights, margins)


def is_dense(terms: MarginTerms) -> bool:
    """Say whether the implicit constraints go by `dense`, since each always costs something."""
    rising = not isinstance(terms.penalty, PiecewisePenalty) and terms.penalty.slopes()[0] >= 0
    return rising and terms.penalty.onset() == -np.inf and len(terms._implicit) > 0


def dense(terms: MarginTerms, weights: Floats, margins: Floats) -> DenseSums:
    """Return the sums over all implicit constraints."""
    scan = partial(dense_sums, terms._implicit, terms.data, terms.penalty, weights, margins)
    return last_result(terms, "sums", scan, weights, margins)


def total_weight(terms: MarginTerms, *, implicit: bool) -> float:
    """Return the sum of the explicit constraints' weights, and perhaps of the implicit ones'."""
    return float(terms._explicit.weight.sum()) + (implicit and terms._implicit.total_weight())


def valid_numbers(terms: MarginTerms, numbers: Ints) -> Mask:
    """Say which numbers name a constraint."""
    return np.where(numbers < len(terms.rows), numbers >= 0, terms._implicit.has(numbers))


def gathered(problem: MarginTerms, solution: Answer) -> Answer:
    """Add up the duals of equal constraints, if the answer is a `MarginSolution`."""
    if merged(problem) is problem or not isinstance(solution, MarginSolution):
        return solution
    points = merged(problem)._implicit
    owners, others = points.ends(solution.rows)
    moved = points.number(owners, points.stand_ins[others])
    numbers, places = np.unique(np.where(owners < 0, solution.rows, moved), return_inverse=True)
    return replace(solution, rows=numbers, duals=np.bincount(places, solution.duals).astype(float))


def shared_out(problem: MarginTerms, solution: MarginSolution) -> MarginSolution:
    """Share each dual among the constraints that it stands for, unless they are very many."""
    if merged(problem) is problem:
        return solution
    points, shape = merged(problem)._implicit, (len(problem.data.X),) * 2
    rows, stand_ins = points.owners, points.stand_ins[points.owners]
    explicit = solution.rows < points.first
    ends = points.ends(solution.rows[~explicit])
    if np.bincount(stand_ins)[ends[1]].sum() > _MOST_SHARED:
        return solution
    shares = points.roots[rows] / points.masses[stand_ins]
    duals = sparse.csr_array((solution.duals[~explicit], ends), shape)
    duals = (duals @ sparse.csr_array((shares, (stand_ins, rows)), shape)).tocoo()
    rows = np.r_[solution.rows[explicit], points.number(duals.row, duals.col)]
    return replace(solution, rows=rows, duals=np.r_[solution.duals[explicit], duals.data])

"""The terms of the margin problem, and its objective at an answer."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, final

import numpy as np

from metricprop._errors import IncompatibleError, InputError
from metricprop._registry import create
from metricprop.interfaces import (
    Backend,
    Coupling,
    Data,
    Floats,
    Index,
    Ints,
    Mask,
    Penalty,
    Solution,
)
from metricprop.problems._memo import LastResult
from metricprop.problems._quadratic import QuadraticRegularizer, require_convex
from metricprop.problems._rows import Rows


@final
@dataclass(frozen=True, kw_only=True, eq=False)
class MarginSolution(Solution):
    """An answer to a margin problem. `MarginProblem.solution` makes one.

    Attributes:
        weights: Rows by coordinates.
        margins: Each row's free margin, or 0.
        rows: The numbers of the constraints that have a dual; all other duals are 0.
        duals: Their duals. At the optimum each is `lam` times a slope of the penalty.

    Examples:
        >>> mp.recipe("euclidean").fit([[0], [1], [8], [9]], [0, 0, 1, 1]).solution_.weights.ravel()
        array([1., 1., 1., 1.])
    """

    weights: Floats
    margins: Floats
    rows: Ints
    duals: Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class MarginTerms:
    """The constraints and the regulariser of a `MarginProblem`, which documents them."""

    data: Data
    coupling: Coupling
    rows: Rows
    penalty: Penalty
    lam: float
    separation: float | None = None
    free: Mask | None = None

    def __post_init__(self) -> None:
        if isinstance(self.coupling.regularizer, QuadraticRegularizer):
            require_convex(self.coupling.regularizer)
        for pairs in (self.rows.near, self.rows.far):
            if len(pairs) and not 0 <= pairs.min() <= pairs.max() < len(self.data.X):
                raise InputError(f"A constraint names a row outside 0..{len(self.data.X) - 1}.")
        if self.free is not None and self.free.any():
            # Only a constraint that pushes nothing away bounds its owner's margin.
            pulls = self.rows.far[:, 0] == self.rows.far[:, 1]
            held = np.bincount(self.rows.near[pulls, 0], minlength=len(self.free))[self.free]
            if held.min() == 0 or self.lam * self.penalty.slopes()[1] * held.min() < 1:
                raise IncompatibleError(
                    f"With free margins, this penalty and lam={self.lam:g} the problem is "
                    "unbounded. Raise lam, or use the penalty 'squared-hinge'."
                )

    @cached_property
    def n_rows(self) -> int:
        """How many constraints there are, the implicit ones included."""
        sizes = np.bincount(self.data.y[self.implicit_owners])
        return len(self.rows) + int(sizes.sum() ** 2 - (sizes**2).sum())

    @cached_property
    def separable(self) -> bool:
        """Whether every constraint has one owner."""
        return bool((self.rows.near[:, 0] == self.rows.far[:, 0]).all())

    @cached_property
    def implicit_owners(self) -> Ints:
        """The rows that own implicit constraints, and that those hold away."""
        return self.data.labeled[: 0 if self.separation is None else None]

    def numbers(self, owners: Ints | None = None) -> Ints:
        """List the numbers of some owners' constraints, or of all: they may be very many."""
        explicit, ours, y = np.arange(len(self.rows)), self.implicit_owners, self.data.y
        if owners is not None:
            explicit = explicit[np.isin(self.rows.near[:, 0], owners)]
            ours = np.intersect1d(ours, owners)
        i, j = np.nonzero(y[ours, None] != y[self.implicit_owners])
        return np.concatenate([explicit, self._number(ours[i], self.implicit_owners[j])])

    def take(self, numbers: Ints) -> Rows:
        """Return the constraints with these numbers."""
        implicit = numbers >= len(self.rows)
        owners, others = np.divmod(numbers[implicit] - len(self.rows), len(self.data.X))
        unlike = Rows.pairs(owners, others, alike=False, margin=(self.separation or 0.0) - 1)
        places = np.where(implicit, len(self.rows) + np.cumsum(implicit) - 1, numbers)
        if not len(unlike):
            return self.rows.take(numbers)
        return Rows.join(self.rows, unlike).take(places)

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
        tops = (self.separation or 0.0) + margins[owners]
        found, distances = self._index.nearest(
            self.data.X[owners], k, weights=weights[owners], exclude=self.data.y[owners],
            radius=tops - above,
        )  # fmt: skip
        numbers = self._number(owners[:, None], self.implicit_owners[found])
        return np.where(found < 0, -1, numbers), tops[:, None] - distances

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @cached_property
    def _index(self) -> Index:
        """The solver's."""
        said = self.data.backend.capabilities.gives or ()
        if "exact search" in said or "approximate search" in said:
            return self._exact_index
        return self._index_on(self.data.backend)

    @cached_property
    def _exact_index(self) -> Index:
        """The objective's and the certificate's, which trust no search that may miss a point."""
        backend = self.data.backend
        if "exact search" not in (backend.capabilities.gives or ()):
            backend = create("backend", "cpu")
            backend.n_jobs = self.data.backend.n_jobs
        return self._index_on(backend)

    def _index_on(self, backend: Backend) -> Index:
        owners = self.implicit_owners
        return backend.index(self.data.X[owners], groups=self.data.y[owners])

    @cached_property
    def _last_costs(self) -> LastResult[tuple[float, float]]:
        return LastResult()

    def _costs(self, weights: Floats, margins: Floats) -> tuple[float, float]:
        """Return the sum of all constraints' penalties, and the objective."""

        def scan() -> tuple[float, float]:
            values = self._costly_values(weights, margins)
            penalties = self.lam * sum(float(self.penalty.value(z).sum()) for z in values)
            smoothness = self.coupling.regularizer.value(weights)
            return penalties, float(penalties + smoothness - margins.sum())

        return self._last_costs.get(scan, weights, margins)

    def _costly_values(self, weights: Floats, margins: Floats) -> Iterator[Floats]:
        yield self.values(self.rows, weights, margins)
        if self.separation is not None and len(owners := self.implicit_owners):
            tops = self.separation + margins[owners]
            for row, _, distances in self._exact_index.within(
                self.data.X[owners], tops - self.penalty.onset(),
                weights=np.maximum(weights[owners], 0.0), exclude=self.data.y[owners],
            ):  # fmt: skip
                yield tops[row] - distances

    def _number(self, owners: Ints, others: Ints) -> Ints:
        return len(self.rows) + owners * len(self.data.X) + others


def valid_numbers(terms: MarginTerms, numbers: Ints) -> Mask:
    """Say which numbers name a constraint."""
    y, n_explicit = terms.data.y, len(terms.rows)
    owners, others = np.divmod(numbers - n_explicit, len(y))
    own, other = y.take(owners, mode="clip"), y[others]
    implicit = (owners < len(y)) & (own != other) & (own >= 0) & (other >= 0)
    return np.where(numbers < n_explicit, numbers >= 0, implicit & (terms.separation is not None))

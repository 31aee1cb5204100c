"""A margin problem as the convex problem that it is, with every constraint listed."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse

from metricprop._methods.convex.general.objective import PieceCost, Split, Term
from metricprop._methods.convex.general.problem import ConvexProblem
from metricprop._methods.convex.margin.objective import MarginTerms
from metricprop._runtime.arrays import Floats, Ints, Mask, Sparse, dot
from metricprop._runtime.errors import IncompatibleError
from metricprop.interfaces import Penalty, Piece, PiecewisePenalty, Shape

_MOST_CONSTRAINTS = 4_000_000  # listing them takes about a gigabyte


@dataclass(frozen=True)
class Penalties:
    """The loss `sum(prices * penalty(z))`, where `z = matrix @ D + offset`."""

    penalty: Penalty
    matrix: Sparse
    offset: Floats
    prices: Floats
    owners: Ints

    def forms(self) -> dict[str, Any]:
        """Return the arguments that give a `ListedProblem` this loss."""
        smooth = None if kinked_pieces(self.penalty) else self.value_and_gradient
        return {"penalties": self, "expression": self.expression, "value_and_gradient": smooth}

    def expression(self, distances: Any) -> Any:
        """Return the loss for cvxpy."""
        return self.prices @ self.penalty.expression(self.matrix @ distances + self.offset)

    def with_margins(self, free: Mask, distances: Any) -> Any:
        """Return the loss for cvxpy, with a variable margin for each owner that is `free`."""
        import cvxpy as cp

        margins = cp.Variable(int(free.sum()), name="margins")
        owned = sparse.eye_array(len(free), format="csr")[self.owners][:, np.flatnonzero(free)]
        z = self.matrix @ distances + owned @ margins + self.offset
        return self.prices @ self.penalty.expression(z) - cp.sum(margins)

    def value_and_gradient(self, distances: Floats) -> tuple[float, Floats]:
        """Return the loss and its gradient."""
        z = self.matrix @ distances + self.offset
        slopes = self.prices * self.penalty.derivative(z)
        return dot(self.prices, self.penalty.value(z)), self.matrix.T @ slopes


@dataclass(frozen=True, kw_only=True, eq=False)
class ListedProblem(ConvexProblem):
    """A `ConvexProblem` that knows its penalty, and so has a prox where that has a kink."""

    penalties: Penalties
    has_weights: bool

    @classmethod
    def of(cls, margin: MarginTerms, shape: Shape) -> ConvexProblem:
        """List the constraints, and each distance that they measure once."""
        if reason := unlistable(margin):
            raise IncompatibleError(f"This shape or scheme cannot take the loss: {reason}.")
        rows, count = margin.take(margin.numbers()), len(margin.data.X)
        ends = np.vstack([rows.near, rows.far])
        real = np.flatnonzero(ends[:, 0] != ends[:, 1])
        codes, column = np.unique(ends[real] @ [count, 1], return_inverse=True)
        side, row = np.divmod(real, max(len(rows), 1))
        matrix = sparse.csr_array((1.0 - 2 * side, (row, column)), (len(rows), len(codes)))
        prices = margin.lam * rows.weight
        loss = Penalties(margin.penalty, matrix, rows.offset, prices, rows.near[:, 0])
        pairs = np.column_stack(np.divmod(codes, count))
        posed: Any = {"data": margin.data, "coupling": margin.coupling, "shape": shape}
        if margin.free is not None and margin.free.any():
            expression = partial(loss.with_margins, margin.free)
            return ConvexProblem(pairs=pairs, expression=expression, **posed)
        return cls(pairs=pairs, **posed, has_weights=margin.weighted, **loss.forms())

    def only(self, kept: Mask) -> Self:
        """Return the problem with some of its constraints."""
        loss = self.penalties
        used = np.flatnonzero(abs(matrix := loss.matrix[np.flatnonzero(kept)]).sum(axis=0))
        own = loss.offset[kept], loss.prices[kept], loss.owners[kept]
        loss = Penalties(loss.penalty, matrix[:, used], *own)
        smaller = replace(self, pairs=self.pairs[used], **loss.forms())
        vars(smaller)["space"] = self.space.with_pairs(smaller.pairs)
        return smaller

    @property
    def weighted(self) -> bool:
        return self.has_weights

    def _split(self) -> Split:
        loss = self.penalties
        shared = {"prices": loss.prices, "operator": loss.matrix, "offset": loss.offset[:, None]}
        terms = [Term(function=PieceCost(each), **shared) for each in kinked_pieces(loss.penalty)]
        return Split(self.value_and_gradient, terms)


def kinked_pieces(penalty: Penalty) -> list[Piece]:
    """Return all pieces of a penalty that is known to have a kink, and otherwise none."""
    pieces = list(penalty.pieces()) if isinstance(penalty, PiecewisePenalty) else []
    return [] if all(piece.curvature for piece in pieces) else pieces


def unlistable(margin: MarginTerms) -> str | None:
    """Say why a margin problem has no such form."""
    if margin.n_rows > _MOST_CONSTRAINTS:
        return (
            f"it would list {margin.n_rows:,} constraints, past the limit of "
            f"{_MOST_CONSTRAINTS:,}. Use loss='softmax' or loss='triplet', or set subsample=1000"
        )
    return None

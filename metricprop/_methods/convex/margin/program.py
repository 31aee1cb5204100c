"""The one reduction of a margin problem to a sparse QP, with the way back."""

from dataclasses import dataclass
from typing import Any, Self, final

import numpy as np
from scipy import sparse

from metricprop._methods.convex.margin.objective import MarginSolution
from metricprop._methods.convex.margin.problem import MarginProblem
from metricprop._methods.convex.rows import Rows
from metricprop._methods.propagation.quadratic import QuadraticRegularizer
from metricprop._runtime.arrays import Floats, Sparse
from metricprop._runtime.errors import IncompatibleError
from metricprop.interfaces import Capabilities, Piece, PiecewisePenalty, Status, missing_forms

PIECEWISE_QUADRATIC = Capabilities(
    uses={"weights"}, needs={MarginProblem, PiecewisePenalty, QuadraticRegularizer}
)
_MAX_ENTRIES = 30_000_000  # generic solvers take several gigabytes and many minutes at this size


def too_large_to_list(problem: MarginProblem) -> str | None:
    """Say why a solver cannot write out every constraint."""
    if problem.n_rows * ((width := problem.data.X.shape[1]) + 2) <= _MAX_ENTRIES:
        return None
    return (
        f"it must write out all {problem.n_rows:,} constraints of {width} coordinates, which "
        f"is past its limit of {_MAX_ENTRIES:,} numbers"
    )


def constraint_matrix(problem: MarginProblem, listed: Rows) -> Sparse:
    """Return the A for which z = A x + offset, x being the weights and then the free margins."""
    free = np.flatnonzero([] if problem.free is None else problem.free)
    owners = sparse.eye_array(len(problem.data.X), format="csr")[listed.near[:, 0]][:, free]
    return sparse.hstack([listed.matrix(problem.data.X), owners], format="csr")


def unpacked(problem: MarginProblem, x: Floats, duals: Floats, **outcome: Any) -> MarginSolution:
    """Return the solution whose weights and margins lead x, with a dual for every constraint."""
    X, margins = problem.data.X, np.zeros(len(problem.data.X))
    if problem.free is not None:
        margins[problem.free] = x[X.size : X.size + problem.free.sum()]
    weights, rows = x[: X.size].reshape(X.shape), problem.numbers()
    return problem.solution(weights=weights, margins=margins, rows=rows, duals=duals, **outcome)


@final
@dataclass(frozen=True, kw_only=True, eq=False)
class QuadraticProgram:
    """Minimise `x' P x / 2 + q' x + constant` with `lower <= A x <= upper` and `x >= floor`.

    x holds the weights, then the free margins, then the penalty's slacks. `P` is whole and
    symmetric; both matrices are `csc_matrix`. Bounds may be infinite or equal.
    """

    problem: MarginProblem
    P: Sparse
    q: Floats
    constant: float
    A: Sparse
    lower: Floats
    upper: Floats
    floor: Floats

    @staticmethod
    def unsupported(problem: Any) -> str | None:
        """Say why a problem has no such form, in words fit for `Solver.unsupported`."""
        return missing_forms(PIECEWISE_QUADRATIC, problem) or too_large_to_list(problem)

    @classmethod
    def of(cls, problem: MarginProblem) -> Self:
        """Write a margin problem out in full."""
        if reason := cls.unsupported(problem):
            raise IncompatibleError(f"The problem has no QP form: {reason}. Try solver='auto'.")
        cost, penalty, X = problem.coupling.regularizer, problem.penalty, problem.data.X
        assert isinstance(cost, QuadraticRegularizer)
        assert isinstance(penalty, PiecewisePenalty)
        listed = problem.take(problem.numbers())
        matrix, offset = constraint_matrix(problem, listed), listed.offset
        count, n_free, pieces = len(offset), matrix.shape[1] - X.size, penalty.pieces()

        slacks = [_slacks(piece) for piece in pieces]
        _, curvatures, prices, floors = np.repeat(np.concatenate(slacks), count, axis=0).T
        lams = problem.lam * np.resize(listed.weight, len(prices))
        signs = sparse.block_diag([slack[None, :, 0] for slack in slacks])
        prior = np.broadcast_to(cost.prior, X.shape).ravel()
        ridged = cost.matrix + cost.ridge * sparse.eye_array(len(X))
        hessian = 2 * sparse.kron(ridged, sparse.eye_array(X.shape[1]))
        diagonal = sparse.diags_array(np.r_[np.zeros(n_free), lams * curvatures])
        constraints = [
            sparse.vstack([matrix] * len(pieces)), sparse.kron(signs, sparse.eye_array(count))
        ]  # fmt: skip
        return cls(
            problem=problem,
            P=_compressed(sparse.block_diag([hessian, diagonal])),
            q=np.r_[-2 * cost.ridge * prior, -np.ones(n_free), lams * prices],
            constant=cost.ridge * float(prior @ prior),
            A=_compressed(sparse.hstack(constraints)),
            lower=np.concatenate([(p.knot if p.lo else -np.inf) - offset for p in pieces]),
            upper=np.concatenate([(p.knot if p.hi else np.inf) - offset for p in pieces]),
            floor=np.r_[np.zeros(X.size), np.full(n_free, -np.inf), floors],
        )

    def solution(
        self, x: Floats, y: Floats, *, status: Status = Status.INACCURATE, n_iter: int = 0
    ) -> MarginSolution:
        """Map an answer back. `y` has a dual for each row of A, positive at an upper bound."""
        duals = y.reshape(-1, self.problem.n_rows).sum(axis=0) if len(y) else np.empty(0)
        return unpacked(self.problem, x, duals, status=status, n_iter=n_iter)


def _slacks(piece: Piece) -> Floats:
    """Return the (sign, curvature, price, floor) of each slack that absorbs z - knot."""
    slacks = [(-1.0, 1 / piece.curvature, 0.0, -np.inf)] if piece.curvature else []
    slacks += [
        (-np.sign(bound), 0.0, abs(bound), 0.0)
        for bound in (piece.hi, piece.lo)
        if 0 < abs(bound) < np.inf
    ]
    return np.array(slacks)


def _compressed(matrix: Sparse) -> Sparse:
    # OSQP wants this class, with the 32-bit indices that it picks when given coordinates.
    entries = sparse.coo_array(matrix)
    entries.eliminate_zeros()
    return sparse.csc_matrix((entries.data, entries.coords), entries.shape)

"""Local scatter matrices, propagated over the graph and inverted.

A direction in which nearby classmates differ should count for little, and one in which nearby
classes differ for much. That is discriminant adaptive nearest neighbours (Hastie and Tibshirani,
1996), with the graph in place of a kernel. With S the rows' own scatters and Q the scheme's matrix,

    T minimises  tr(T' Q T) + ridge * |T - S|^2,   so that  (Q + ridge I) T = ridge S.

That is linear in each pair of rows, so a label can be left out exactly to choose the strength.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, final

import numpy as np
from scipy import sparse

from metricprop._methods.convex.losses import nearest_alike, nearest_unlike
from metricprop._methods.geometry.fields import LowRankField
from metricprop._methods.geometry.shapes import Full
from metricprop._methods.geometry.ties import even_sample, neighbors
from metricprop._methods.propagation.quadratic import QuadraticRegularizer, modulus
from metricprop._runtime.arrays import Floats, Ints, Sparse, dot, spans
from metricprop._runtime.checks import Count, Flag, NonNegative, Positive
from metricprop._runtime.errors import InputError, SolverError
from metricprop._runtime.limits import check_memory
from metricprop.interfaces import (
    Capabilities,
    Certificate,
    Coupling,
    Data,
    IterativeSolver,
    Loss,
    Problem,
    Solution,
    SolveOptions,
)

_POOLED = 0.2  # of the mean scatter is added to each row's, which may be far from any label
_CHOICES = (6.0, 0.4), (6.0, 0.0), (2.0, 0.4), (2.0, 0.0), (0.0, 0.0)  # strength and tangent share
_TANGENT, _VOTERS, _CANDIDATES = 3, 5, 50  # neighbours
_SAMPLE, _LEFT_OUT = 2_000, 250  # rows
_AT_ONCE = 32  # columns, which then stay in the cache


class _Pairs(NamedTuple):
    """Pairs of rows. Each adds the outer product of its gap, times a weight, to its owner's."""

    owners: Ints
    others: Ints
    weights: Floats

    @classmethod
    def of(cls, lists: Ints, weights: Any, *given: Ints) -> Self:
        """Join each row's list, which is padded with -1, and any pairs that both ends own."""
        owners, ranks = np.nonzero(lists >= 0)
        ends = np.vstack([np.c_[owners, lists[owners, ranks]], *given, *map(np.fliplr, given)])
        weights = np.broadcast_to(weights, lists.shape)[owners, ranks]
        return cls(ends[:, 0], ends[:, 1], np.r_[weights, np.ones(len(ends) - len(owners))])

    def sums(self, points: Floats, coefficients: Sparse | None = None) -> Floats:
        """Return upper triangles of sums over the pairs: by default, each owner's own."""
        if coefficients is None:
            coefficients = sparse.eye_array(len(points), format="csc")[:, self.owners]
        gaps = points[self.others] - points[self.owners]
        gaps *= np.sqrt(self.weights / (self.weights @ (gaps**2).sum(axis=1) or 1.0))[:, None]
        parts = [coefficients @ (gaps[:, f:] * gaps[:, [f]]) for f in range(points.shape[1])]
        return np.asarray(np.hstack(parts) * len(points))  # so that the owners' mean trace is 1


class ScatterLoss(Loss):
    """Learns a whole matrix for each row, from how the classes scatter around it.

    Each labelled row has the scatter W of its nearest classmates, and the scatter B of its nearest
    rows of other classes. Your pairs and triplets add to those. For numbers, the classes are the
    targets' quartiles. Both scatters are propagated over the graph, and scaled to a trace of d.

    Formula:
        C_i = I + strength * W_i
        A_i = C_i^-1 (C_i + between * B_i) C_i^-1,  scaled so that tr(A_i C_i) = tr(C_i)
        M_i = the graph's prior + lam * V A_i V',   where V has the d leading principal axes

    Attributes:
        strength: How far the scatter counts. None lets left-out labels choose 0, 2 or 6.
        tangent: The share of W that is from every row's 3 nearest rows, labelled or not, which
            trace the data's manifold. None lets left-out labels choose 0 or 0.4.
        between: The weight of B.
        lam: The weight of the learned matrix against the prior.
        n_neighbors: How many rows make each scatter.
        n_components: The most principal axes, d.
        n_candidates: In a table of over 50 times as many rows, the predictor measures only so
            many by the metrics: the nearest by the plain distance. None measures all, as
            `kneighbors` always does.
        self_training: Whether all rows have scatters, by the pilot's guess of their classes.
    """

    strength: NonNegative | None = None
    tangent: NonNegative | None = None
    between: NonNegative = 3.0
    lam: Positive = 30.0
    n_neighbors: Count = 5
    n_components: Count = 30
    n_candidates: Count | None = 50
    self_training: Flag = False

    @property
    def capabilities(self) -> Capabilities:
        uses = {"labels", "targets", "pairs", "triplets", "regularizer"}
        return Capabilities(
            uses={*uses, *["guess"] * bool(self.self_training)},
            needs={QuadraticRegularizer}, gives={ScatterProblem},
        )  # fmt: skip

    def validate(self) -> None:
        super().validate()
        if (self.tangent or 0) > 1:
            raise InputError(f"tangent must be at most 1, not {self.tangent!r}.")

    def unsupported(self, coupling: Coupling) -> str | None:
        if coupling.prior_matrix is not None:
            return "it needs a diagonal graph__prior"
        able = isinstance(cost := coupling.regularizer, QuadraticRegularizer) and cost.ridge
        return None if able else "it needs a graph__ridge above 0, and a quadratic scheme"

    def problem(self, data: Data, coupling: Coupling) -> "ScatterProblem":
        scales = np.sqrt(np.broadcast_to(coupling.regularizer.prior, data.X.shape).mean(axis=0))
        scales = scales if scales.any() else 1 + scales
        sample = data.X[even_sample(data.X, _SAMPLE)]
        _, spreads, axes = np.linalg.svd((sample - sample.mean(axis=0)) * scales, False)
        rank = np.clip(np.sum(spreads > 1e-6 * spreads[0]), 1, self.n_components)
        directions, guess = (axes[:rank] * scales).T, data.guess if self.self_training else None
        check_memory("The scatters", 6 * len(data.X) * rank**2, "Lower loss__n_components.")
        data = replace(data, X=data.X @ directions, features=data.X, guess=guess)
        covered = 1 - guess.neglect if guess and guess.neglect is not None else np.ones(len(data.y))
        within, between = self._pairs(data, covered)
        tangent = _Pairs.of(neighbors(data.X, _TANGENT, data.backend)[0], 1.0)
        given = self.tangent
        choices = [
            (c if self.strength is None else self.strength, u if given is None else given)
            for c, u in (_CHOICES[:1] if guess else _CHOICES)
        ]
        kinds = within, tangent, between
        scatters = [kind.sums(data.X) for kind in kinds]
        strength, share = self._best(choices, data, coupling.regularizer, kinds, scatters)
        return ScatterProblem(
            points=data.features, directions=directions, coupling=coupling, strength=strength,
            scatters=_mixed(share, *scatters), between=self.between, factors=self.lam * covered,
            n_candidates=self.n_candidates,
        )  # fmt: skip

    def _pairs(self, data: Data, covered: Floats) -> list[_Pairs]:
        """Return the pairs within classes, and those between them."""
        none, k = np.empty((0, 3), np.intp), self.n_neighbors
        pairs, triplets = (none if each is None else each for each in (data.pairs, data.triplets))
        if data.guess:
            data = replace(data, y=data.guess.labels(data.y))
        found = []
        for sign, lists in ((1, nearest_alike(data, k)), (-1, nearest_unlike(data, k))):
            given = pairs[pairs[:, 2] == sign, :2], triplets[:, [0, 1 if sign > 0 else 2]]
            weights: Any = covered[:, None]
            if data.guess:  # each pair counts by its chance of being of this kind
                alike = np.einsum("ic,ikc->ik", chances := data.guess.probabilities, chances[lists])
                weights = weights * (alike if sign > 0 else 1 - alike).clip(1e-6)
            found.append(_Pairs.of(lists, weights, *given))
        return found

    def _best(
        self, choices: list[tuple[float, float]], data: Data, cost: Any, kinds: tuple[_Pairs, ...],
        scatters: list[Floats],
    ) -> tuple[float, float]:  # fmt: skip
        """Return the first choice, unless another gives left-out rows clearly better neighbours."""
        X, y, labeled = data.X, data.y, data.labeled
        if len(set(choices)) == 1 or len(labeled) <= _VOTERS:
            return choices[0]
        places = even_sample(X[labeled], _LEFT_OUT)
        rows, k = labeled[places], min(_CANDIDATES, len(labeled) - 1)
        near = labeled[data.backend.index(X[labeled]).nearest(X[rows], k, exclude=places)[0]]
        green = propagate(cost, 1.0 * (np.arange(len(X))[:, None] == rows), 1e-2).T
        green, left_out = green + _POOLED / len(X), []
        for kind, scatter in zip(kinds, scatters, strict=True):
            left_out.append(green @ scatter)
            if kind is not kinds[1]:  # the tangents know no label
                picks = sparse.eye_array(len(X), format="csr")[rows]
                row, pair = (picks[:, kind.owners] + picks[:, kind.others]).nonzero()
                entries = green[row, kind.owners[pair]], (row, pair)
                left_out[-1] -= kind.sums(X, sparse.csr_array(entries, (len(rows), len(kind[0]))))
        gaps, votes, scores = X[near] - X[rows, None], 1 / np.arange(2, 2 + _VOTERS), []
        for strength, share in choices:
            matrices = _inverted(_mixed(share, *left_out), strength, self.between)
            order = np.vecdot(gaps @ matrices, gaps).argsort(axis=1, kind="stable")[:, :_VOTERS]
            scores.append((y[np.take_along_axis(near, order, 1)] == y[rows, None]) @ votes)
        gains = np.array(scores) - scores[0]
        return choices[np.argmax(gains.mean(axis=1) - 2 * gains.std(axis=1) / np.sqrt(len(rows)))]


def _mixed(share: float, within: Floats, tangent: Floats, between: Floats) -> Floats:
    return np.hstack([within + share * (tangent - within), between])


def _inverted(triangles: Floats, strength: float, between: float) -> Floats:
    """Return the matrices A, from each row's upper triangles of W and B."""
    width = int(np.sqrt(triangles.shape[1]))
    places, upper = np.zeros((width, width), np.intp), np.triu_indices(width)
    places[upper] = places.T[upper] = np.arange(len(upper[0]))
    # A scheme of a higher order may overshoot, out of the semidefinite cone.
    both = Full().project(triangles.reshape(2 * len(triangles), -1)[:, places.ravel()])
    both *= width / (both[:, :: width + 1].sum(axis=1, keepdims=True) + 1e-200)
    W, B = both.reshape(-1, 2, width, width).swapaxes(0, 1)
    inverse = np.linalg.inv(C := np.eye(width) + strength * W)
    A = inverse + between * (strength > 0) * inverse @ B @ inverse
    return np.asarray(A * (C.trace(0, 1, 2) / np.einsum("ifg,ifg->i", A, C))[:, None, None])


def propagate(cost: QuadraticRegularizer, sources: Floats, tol: float) -> Floats:
    """Return the T of `(Q + ridge I) T = ridge * sources`, by conjugate gradients."""
    count, precision = len(sources), np.float32 if tol > 1e-3 else np.float64
    system = (cost.matrix / cost.ridge + sparse.eye_array(count)).astype(precision)

    def product(flat: Floats) -> Floats:
        return np.ravel(system @ flat.reshape(count, -1))

    found = np.empty(sources.shape)
    for columns in spans(sources.shape[1], 1, _AT_ONCE):
        given = sources[:, columns].astype(precision).ravel()
        operator = sparse.linalg.LinearOperator((len(given),) * 2, product, dtype=precision)
        found[:, columns] = sparse.linalg.cg(operator, given, rtol=tol)[0].reshape(count, -1)
    return found


@final
@dataclass(frozen=True, kw_only=True, eq=False)
class ScatterSolution(Solution):
    """An answer to a scatter problem, whose `weights` are the propagated scatters T."""

    weights: Floats


@final
@dataclass(frozen=True, kw_only=True, eq=False)
class ScatterProblem(Problem):
    """Minimise `tr(T' Q T) + ridge * |T - scatters|^2`, which the loss `scatter` poses.

    Attributes:
        scatters: For each row, the upper triangles of its scatters within and between classes.
        directions: The axes V on which they are measured, as columns.
        strength: The one that was given or chosen.
        factors: Each row's weight on its learned matrix.
    """

    points: Floats
    coupling: Coupling
    scatters: Floats
    directions: Floats
    strength: float
    between: float
    factors: Floats
    n_candidates: int | None

    def objective(self, solution: Solution) -> float:
        return self._measure(solution)[0]

    def certify(self, solution: Solution) -> Certificate:
        value, gap = self._measure(solution)
        return Certificate(residuals={"gap": gap / max(1, value) if np.isfinite(gap) else np.inf})

    def field(self, solution: Any) -> LowRankField:
        count, width = len(self.points), self.directions.shape[1]
        pooled, bases = _POOLED * solution.weights.mean(axis=0), np.empty((count, width, width))
        for rows in spans(count, width**2):
            bases[rows] = _inverted(solution.weights[rows] + pooled, self.strength, self.between)
        return LowRankField(
            points=self.points, bases=bases, extension=self.coupling.extension,
            weights=np.full(self.points.shape, self.coupling.regularizer.prior, float),
            directions=self.directions, n_candidates=self.n_candidates,
            mixing=sparse.diags_array(self.factors, format="csr"),
        )  # fmt: skip

    def _measure(self, solution: Solution) -> tuple[float, float]:
        """Return the objective, and its gap: |half the gradient|^2 over the least curvature."""
        size = self.scatters.shape
        if not isinstance(solution, ScatterSolution) or solution.weights.shape != size:
            raise SolverError("The solver's answer must be a ScatterSolution, like the scatters.")
        cost: Any = self.coupling.regularizer
        rough, offsets = cost.matrix @ solution.weights, solution.weights - self.scatters
        value = dot(rough, solution.weights) + cost.ridge * dot(offsets, offsets)
        rough += cost.ridge * offsets
        return value, dot(rough, rough) / (modulus(cost) or np.nan)


class ConjugateGradientSolver(IterativeSolver):
    """Conjugate gradients (Hestenes and Stiefel, 1952), for the linear system of `scatter`.

    Formula:
        (Q + ridge I) T = ridge S

    Attributes:
        tol: The largest gap at which it stops.
        max_iter: The most solves, each ten times as close as the last.
    """

    max_iter: int = 10
    capabilities = Capabilities(needs={ScatterProblem})

    def steps(self, problem: Any, options: SolveOptions) -> Iterator[Solution]:
        for attempt in range(self.max_iter):
            tol = np.sqrt(self.tol or 1) / 3 / 10**attempt
            weights = propagate(problem.coupling.regularizer, problem.scatters, tol)
            solution = ScatterSolution(weights=weights, objective=np.nan)
            yield replace(solution, objective=problem.objective(solution))

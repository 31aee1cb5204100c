"""Each part here has one fault, which the named law must find within the default budget."""

from dataclasses import dataclass, field, replace

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import metricprop as mp
from metricprop.graphs import AffinityGraph, Edges
from metricprop.interfaces import (
    Backend,
    Basis,
    Capabilities,
    Index,
    Loss,
    MetricField,
    Penalty,
    Piece,
    PiecewisePenalty,
    Predictor,
    Problem,
    Projection,
    Regularizer,
    Scheme,
    Solver,
    Status,
)
from metricprop.problems import MarginProblem, ProximalScheme, QuadraticRegularizer, Rows
from metricprop.testing import BrokenLawError
from metricprop.testing._laws import LAWS
from metricprop.testing._runner import try_law
from metricprop.testing._trial import Subject

PLANTED = []


def breaks(law, finding):
    def plant(part):
        PLANTED.append(pytest.param(part, law, finding, id=f"{part.__name__}-{law}"))
        return part

    return plant


class Square(Penalty):
    def value(self, z):
        return np.maximum(z, 0) ** 2

    def derivative(self, z):
        return 2 * np.maximum(z, 0)

    def expression(self, z):
        return cp.square(cp.pos(z))


@breaks("convex", "the chord")
class Capped(Square):
    def value(self, z):
        return np.minimum(super().value(z), 9)


@breaks("derivative", "chord's slope")
class SlightlySteep(Square):
    def derivative(self, z):
        return 1.01 * super().derivative(z)


@breaks("conjugate", "conjugate")
class WrongConjugate(Square):
    def conjugate(self, slope):
        return slope**2 / 2


@breaks("cvxpy_form", "the expression and the value")
class TwoSidedExpression(Square):
    def expression(self, z):
        return cp.square(z)


@breaks("slopes_and_onset", "up to the onset")
class LateOnset(Square):
    def onset(self):
        return 0.25


@breaks("violations_cost", "never rises")
class Reversed(PiecewisePenalty):
    def pieces(self):
        return [Piece(lo=-1, hi=0)]


@breaks("gives", "declares a PiecewisePenalty")
class ClaimsPieces(Square):
    capabilities = Capabilities(gives={mp.interfaces.PiecewisePenalty})


class Pair(Loss):
    def problem(self, data, coupling):
        return mp.create("loss", "pair").problem(data, coupling)


@breaks("convex", "the chord")
class NegativeLam(Pair):
    def problem(self, data, coupling):
        return replace(super().problem(data, coupling), lam=-1.0)


@breaks("penalty_laws", "chord's slope")
class FaultyPenalty(Pair):
    def problem(self, data, coupling):
        return replace(super().problem(data, coupling), penalty=SlightlySteep())


@breaks("renaming_classes", "renumbering")
class ForgetsClassZero(Pair):
    def problem(self, data, coupling):
        return super().problem(replace(data, y=np.where(data.y > 0, data.y, -1)), coupling)


class AllPairs(Loss):
    """Holds near the pairs that `sides` calls alike, and away those that it calls unlike."""

    def sides(self, same, labeled):
        return same & labeled, ~same & labeled

    def problem(self, data, coupling):
        labeled, others = np.outer(data.y >= 0, data.y >= 0), ~np.eye(len(data.y), dtype=bool)
        near, far = (np.nonzero(s & others) for s in self.sides(data.y[:, None] == data.y, labeled))
        rows = Rows.join(Rows.pairs(*near, alike=True), Rows.pairs(*far, alike=False))
        hinge = mp.create("penalty", "hinge")
        return MarginProblem(data=data, coupling=coupling, rows=rows, penalty=hinge, lam=1.0)


@breaks("parts_the_classes", "their mean weights")
class SwapsSameAndOther(AllPairs):
    def sides(self, same, labeled):
        return super().sides(~same, labeled)


@breaks("parts_the_classes", "their mean weights")
class SwapsNearAndFar(Loss):
    def problem(self, data, coupling):
        problem = mp.create("loss", "triplet").problem(data, coupling)
        rows = problem.rows
        return replace(problem, rows=replace(rows, near=rows.far, far=rows.near))


@breaks("unlabeled_is_no_class", "held together")
class PullsUnlabeledTogether(AllPairs):
    def sides(self, same, labeled):
        return same, ~same & labeled


@breaks("unlabeled_is_no_class", "held away")
class PushesUnlabeledAway(AllPairs):
    def sides(self, same, labeled):
        return same & labeled, ~same


@breaks("unlabeled_is_no_class", "held together")
class NumbersClassesFromOne(Pair):
    def problem(self, data, coupling):
        return super().problem(replace(data, y=data.y + 1), coupling)


@breaks("weights_count", "a weight of 3")
class NormalizesWeights(Pair):
    def problem(self, data, coupling):
        if data.sample_weight is not None:
            data = replace(data, sample_weight=data.sample_weight / data.sample_weight.mean())
        return super().problem(data, coupling)

    capabilities = Capabilities(uses={"labels", "weights", "regularizer"})


@breaks("weights_count", "a pair of weight 2")
class DropsPairWeights(Pair):
    capabilities = Capabilities(uses={"labels", "pairs", "weights", "regularizer"})

    def problem(self, data, coupling):
        return super().problem(replace(data, pair_weight=None), coupling)


@breaks("uses", "declares 'pairs'")
class ClaimsPairs(AllPairs):
    capabilities = Capabilities(uses={"labels", "pairs", "regularizer"})


@breaks("gives", "declares a MixtureProblem")
class ClaimsAMixture(Pair):
    capabilities = Capabilities(uses={"labels"}, gives={mp.problems.MixtureProblem})


def squared_distances(data):
    return np.square(data.X[:, None] - data.X).sum(axis=2)


@breaks("symmetric", "mirror image")
class Directed(AffinityGraph):
    def edges(self, data, field):
        nearest, _ = data.backend.neighbors(data.X, 3)
        return Edges(affinity=np.eye(len(data.X))[nearest].sum(axis=1))


@breaks("non_negative", "an edge is -")
class InnerProducts(AffinityGraph):
    def edges(self, data, field):
        return Edges(affinity=data.X @ data.X.T)


@breaks("non_negative", "not finite")
class InverseDistances(AffinityGraph):
    def edges(self, data, field):
        return Edges(affinity=1 / squared_distances(data))


@breaks("reordering_rows", "reordering")
class FirstRowSetsTheBandwidth(AffinityGraph):
    def edges(self, data, field):
        distances = squared_distances(data)
        return Edges(affinity=np.exp(-distances / (1 + distances[0].mean())))


@breaks("joins_near_rows", "between")
class TakesDistancesForAffinities(AffinityGraph):
    def edges(self, data, field):
        return Edges(affinity=squared_distances(data))


@breaks("uses", "does not declare 'labels'")
class HidesLabels(AffinityGraph):
    capabilities = Capabilities(uses={"scheme"})

    def edges(self, data, field):
        return Edges(affinity=(1 + (data.y[:, None] == data.y)) / (1 + squared_distances(data)))


@breaks("uses", "does not declare 'metrics'")
class HidesMetrics(AffinityGraph):
    capabilities = Capabilities(uses={"scheme"})

    def edges(self, data, field):
        squares = squared_distances(data) if field is None else field.distances(data.X)
        return Edges(affinity=1 / (1 + squares + squares.T))


def laplacian(affinity):
    return sparse.diags_array(affinity.sum(axis=1)) - affinity


@breaks("convex", "eigenvalue")
class SlightlyIndefinite(Scheme):
    def regularizer(self, affinity, *, ridge, prior):
        matrix = laplacian(affinity) - 1e-3 * affinity
        return QuadraticRegularizer(matrix=matrix, ridge=ridge, prior=prior)


@breaks("lone_rows", "one more row")
class ShrinksEveryRow(Scheme):
    def regularizer(self, affinity, *, ridge, prior):
        matrix = laplacian(affinity) + sparse.eye_array(affinity.shape[0])
        return QuadraticRegularizer(matrix=matrix, ridge=ridge, prior=prior)


@breaks("smooth_is_cheaper", "alternating")
class AddsNeighbors(Scheme):
    def regularizer(self, affinity, *, ridge, prior):
        matrix = laplacian(affinity) + 2 * affinity
        return QuadraticRegularizer(matrix=matrix, ridge=ridge, prior=prior)


class Variation(ProximalScheme):
    def cost(self, gaps):
        return np.abs(gaps).sum(axis=1)

    def prox(self, gaps, step):
        return gaps - np.clip(gaps, -step, step)

    def expression(self, gaps):
        return cp.sum(cp.abs(gaps), axis=1)


@breaks("prox", "better by")
class ShortProx(Variation):
    def prox(self, gaps, step):
        return super().prox(gaps, 0.95 * step)


@breaks("gives", "declares a QuadraticRegularizer")
class ClaimsToBeQuadratic(Variation):
    capabilities = Capabilities(gives={mp.problems.QuadraticRegularizer})


@dataclass(frozen=True, kw_only=True, eq=False)
class Complacent(Regularizer):
    def value(self, weights):
        return self.ridge * np.square(weights - self.prior).sum()

    def expression(self, weights):
        return self.ridge * cp.sum_squares(weights - self.prior)

    def residuals(self, weights, force, scale):
        return {"stationarity": 0.0}


@breaks("residuals", "above the minimum")
class CertifiesAnything(Scheme):
    def regularizer(self, affinity, *, ridge, prior):
        return Complacent(ridge=ridge, prior=prior)


class Native(Solver):
    def unsupported(self, problem):
        return mp.create("solver", "native").unsupported(problem)

    def solve(self, problem, options, **settings):
        return mp.create("solver", "native", **settings).solve(problem, options)


@breaks("non_negative", "a weight is -")
class NegativeWeights(Native):
    def solve(self, problem, options):
        solution = super().solve(problem, options)
        return replace(solution, weights=solution.weights - 1e-7)


@breaks("non_negative", "before clipping")
class LeavesItToTheClip(Native):
    def solve(self, problem, options):
        best = super().solve(problem, options)
        return problem.solution(
            weights=best.weights - (best.weights == 0), margins=best.margins, rows=best.rows,
            duals=best.duals, status=best.status,
        )  # fmt: skip


@breaks("progress", "the two swapped")
class ReturnsOnes(Native):
    def solve(self, problem, options):
        ones, none = np.ones(problem.data.X.shape), np.empty(0, int)
        return problem.solution(weights=ones, rows=none, duals=none, status=Status.FIXED_SWEEPS)


@breaks("kkt", "not certified")
class DropsWeights(Native):
    capabilities = Capabilities(uses={"weights"})

    def solve(self, problem, options):
        plain = replace(problem, data=replace(problem.data, sample_weight=None))
        return super().solve(plain, options)


@breaks("honest_status", "status is 'optimal'")
class StopsEarly(Native):
    def solve(self, problem, options):
        return replace(super().solve(problem, options, max_iter=3), status=Status.OPTIMAL)


@breaks("honest_status", "status is 'optimal'")
class HidesItsLimit(Native):
    max_iter: int = 20_000

    def solve(self, problem, options):
        solution = super().solve(problem, options, max_iter=self.max_iter)
        return replace(solution, status=Status.OPTIMAL)


@breaks("honest_status", "reported objective")
class ReportsHalfTheObjective(Native):
    def solve(self, problem, options):
        solution = super().solve(problem, options)
        return replace(solution, objective=solution.objective / 2)


@breaks("kkt", "not certified")
@breaks("oracle", "Clarabel reaches")
class KeepsItsFirstWorkingSet(Native):
    """Exact on the explicit rows and each owner's three nearest rows of other classes."""

    def solve(self, problem, options):
        ones, zeros = np.ones(problem.data.X.shape), np.zeros(len(problem.data.X))
        held = np.arange(len(problem.rows))
        if len(owners := problem.implicit_owners):
            nearest, _ = problem.worst_implicit(owners, ones, zeros, 3, above=-np.inf)
            held = np.r_[held, nearest[nearest >= 0]]
        part = super().solve(replace(problem, rows=problem.take(held), separation=None), options)
        return problem.solution(
            weights=part.weights, margins=part.margins, rows=held[part.rows], duals=part.duals,
            status=part.status,
        )  # fmt: skip


@breaks("kkt", "not certified")
class WrongSignOfDuals(Native):
    def solve(self, problem, options):
        solution = super().solve(problem, options)
        return replace(solution, duals=-solution.duals)


@breaks("warm_start", "not certified")
class TrustsItsStart(Native):
    def solve(self, problem, options):
        return options.start or super().solve(problem, options)


@breaks("inputs_unchanged", "problem.data.X is different")
class CentresInPlace(Native):
    def solve(self, problem, options):
        problem.data.X[:] -= problem.data.X.mean(axis=0)
        return super().solve(problem, options)


def nearest_of_each_class(field, y, queries):
    distances = field.pairwise(queries, "reference")
    return np.column_stack([distances[:, y == c].min(axis=1) for c in range(y.max() + 1)])


@breaks("finite_scores", "not finite")
class DividesByDistance(Predictor):
    def scores(self, field, y, queries, state):
        return 1 / nearest_of_each_class(field, y, queries)


@breaks("renaming_classes", "classes tie")
class LeavesTies(Predictor):
    def scores(self, field, y, queries, state):
        return 1 / (1 + nearest_of_each_class(field, y, queries))


@breaks("any_batch", "alone and in the batch")
class BandwidthFromTheBatch(Predictor):
    def scores(self, field, y, queries, state):
        distances = nearest_of_each_class(field, y, queries)
        return np.exp(-distances / (1 + distances.mean()))


class Nearest(Predictor):
    def voters(self, y):
        return np.flatnonzero(y >= 0)

    def choose(self, distances):
        return distances.argmin(axis=1)

    def scores(self, field, y, queries, state):
        voters = self.voters(y)
        chosen = self.choose(field.take(voters).pairwise(queries, "reference"))
        return np.eye(y.max() + 1)[y[voters][chosen]]


@breaks("near_labels_win", "another class")
class VotesByTheFarthest(Nearest):
    def choose(self, distances):
        return distances.argmax(axis=1)


@breaks("near_labels_win", "another class")
class LetsUnlabeledVote(Nearest):
    def voters(self, y):
        return np.arange(len(y))


@breaks("transduction", "`transduce`")
class TransducesInReverse(Nearest):
    def transduce(self, field, data):
        state, scores = super().transduce(field, data)
        return state, scores[::-1]


@breaks("weights_count", "ten times the weight")
class ClaimsWeights(Nearest):
    capabilities = Capabilities(uses={"weights"})


@breaks("regression", "from its cluster's")
class TakesGapsForZeros(Predictor):
    capabilities = Capabilities(uses={"targets"}, needs={"targets"})

    def prepare(self, field, data):
        return {"targets": np.nan_to_num(data.targets)}

    def scores(self, field, y, queries, state):
        theirs = state["targets"][field.nearest(queries, 5, "reference")[0]]
        return np.column_stack([theirs.mean(axis=1), theirs.std(axis=1)])


class BruteIndex(Index):
    def __init__(self, backend, points, weights, groups):
        self.backend, self.points, self.weights = backend, points, weights
        self.groups = np.arange(len(points)) if groups is None else groups

    def nearest(self, queries, k, *, weights=None, exclude=None, radius=None):
        ours = 0 if self.weights is None else self.weights
        theirs = float(self.weights is None) if weights is None else weights[:, None]
        squares = ((ours + theirs) * self.backend.squares(queries[:, None], self.points)).sum(2)
        if exclude is not None:
            squares[exclude[:, None] == self.groups] = np.inf
        if radius is not None:
            squares[self.backend.outside(squares, radius[:, None])] = np.inf
        squares = np.pad(squares, ((0, 0), (0, k)), constant_values=np.inf)
        found = self.backend.order(squares)[:, :k]
        squares = np.take_along_axis(squares, found, axis=1)
        return np.where(np.isinf(squares), -1, found), squares


class Brute(Backend):
    def index(self, points, *, weights=None, groups=None):
        return BruteIndex(self, points, weights, groups)

    def squares(self, left, right):
        return np.square(left - right)

    def outside(self, squares, radius):
        return squares >= radius

    def order(self, squares):
        return np.argsort(squares, axis=1, kind="stable")


@breaks("true_distances", "the true one")
class ExpandsInFloat32(Brute):
    def squares(self, left, right):
        left, right = np.float32(left), np.float32(right)
        return np.float64(left**2 - 2 * left * right + right**2)


@breaks("true_distances", "excluded group")
class IgnoresGroups(Brute):
    def index(self, points, *, weights=None, groups=None):
        return super().index(points, weights=weights)


@breaks("within", "is yielded")
class IncludesTheRadius(Brute):
    def outside(self, squares, radius):
        return squares > radius


@breaks("exact_search", "a position found")
class LaterRowsWinTies(Brute):
    def order(self, squares):
        return squares.shape[1] - 1 - super().order(squares[:, ::-1])


@breaks("exact_search", "a position found")
class SearchesTheFirstRows(Brute):
    def order(self, squares):
        squares[:, 64:] = np.inf
        return super().order(squares)


class SaysThatItIsApproximate(SearchesTheFirstRows):
    capabilities = Capabilities(gives={"approximate search"})


@breaks("distances", "cityblock")
class EuclideanCityblock(Brute):
    def cityblock(self, points, others):
        return np.linalg.norm(points[:, None] - others, axis=2)


@dataclass(frozen=True, kw_only=True, eq=False)
class Spheres(MetricField):
    """Each point's metric is a multiple of the identity."""

    points: np.ndarray = field(default_factory=lambda: np.arange(12.0).reshape(6, 2) ** 2)
    sizes: np.ndarray = field(default_factory=lambda: np.arange(1.0, 7))

    def matrices(self):
        return self.sizes[:, None, None] * np.eye(2)

    def distances(self, others):
        return self.sizes[:, None] * np.square(self.points[:, None] - others).sum(axis=2)

    def take(self, rows):
        return replace(self, points=self.points[rows], sizes=self.sizes[rows])

    def extend(self, points, backend, *, affinity=None):
        nearest, _ = backend.index(self.points).nearest(points, 1)
        return replace(self, points=points, sizes=self.sizes[nearest[:, 0]])


@breaks("semidefinite", "eigenvalue")
class Saddles(Spheres):
    def matrices(self):
        return super().matrices() * [1, -1e-3]


@breaks("distances", "`distances`")
class TakesRoots(Spheres):
    def distances(self, others):
        return np.sqrt(super().distances(others))


@breaks("taking", "after and before")
class SortsWhatItTakes(Spheres):
    def take(self, rows):
        return super().take(np.sort(rows))


@breaks("summaries", "the root's square")
class AveragesRoots(Spheres):
    def mean_root(self):
        return np.sqrt(self.sizes).mean() * np.eye(2)


@breaks("extension", "alone and among others")
class NormalizesTheBatch(Spheres):
    def extend(self, points, backend, *, affinity=None):
        new = super().extend(points, backend)
        return replace(new, sizes=new.sizes / new.sizes.mean())


class RootProblem(Problem):
    def __init__(self, inner):
        self.inner = inner

    def objective(self, solution):
        return self.inner.objective(solution)

    def certify(self, solution):
        return self.inner.certify(solution)

    def field(self, solution):
        return TakesRoots()


class Unwraps(Solver):
    def unsupported(self, problem):
        return None if isinstance(problem, RootProblem) else "it solves root problems only"

    def solve(self, problem, options):
        return mp.create("solver", "auto").solve(problem.inner, options)


@breaks("field_laws", "`distances`")
class LearnsAFaultyField(Pair):
    def problem(self, data, coupling):
        mp.register("solver", "unwraps", Unwraps)
        return RootProblem(super().problem(data, coupling))


class Scaled(Basis):
    def project(self, data, factor=1.0):
        width = data.X.shape[1]
        return Projection(matrix=np.eye(width) * factor, offset=np.zeros(width))


@breaks("finite_coordinates", "not finite")
class DividesByTheSpread(Scaled):
    def project(self, data):
        return super().project(data, 1 / data.X.std(axis=0))


@breaks("tells_rows_apart", "the same coordinates")
class Collapses(Scaled):
    def project(self, data):
        return super().project(data, 0.0)


@breaks("repeatable", "output.matrix is different")
class Unseeded(Scaled):
    def project(self, data):
        return super().project(data, np.random.default_rng().uniform(1, 2))


@breaks("inputs_unchanged", "part.width_")
class Remembers(Scaled):
    def project(self, data):
        self.width_ = data.X.shape[1]
        return super().project(data)


@breaks("parameters", "factor is different")
@breaks("cloning", "Cannot clone")
class ConvertsItsParameter(Scaled):
    def __init__(self, factor=1.0):
        self.factor = 2 * factor


@breaks("pickling", "pickle")
class HoldsALambda(Scaled):
    def __init__(self):
        self._shape = lambda z: z


@breaks("fits", "no example was accepted")
class RefusesEverything(Scaled):
    def project(self, data):
        raise mp.InputError("This basis needs 1,000 rows.")


@pytest.mark.parametrize(("faulty", "name", "finding"), PLANTED)
def test_the_law_finds_the_fault(faulty, name, finding):
    [law] = [law for law in LAWS[faulty.kind] if law.__name__ == name]
    with pytest.raises(BrokenLawError, match=f"Found: .*{finding}"):
        try_law(Subject(faulty()), law, max_examples=25)


@pytest.mark.parametrize(
    "sound",
    [Square, Pair, AllPairs, Variation, Nearest, Scaled, Brute, SaysThatItIsApproximate, Spheres],
)
def test_the_parts_are_sound_without_their_faults(sound):
    mp.testing.check(sound(), max_examples=5)

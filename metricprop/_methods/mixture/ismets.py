"""ISMETS (Ye, Zhan and Jiang, 2016): a Bayesian mixture of full metrics, by coordinate ascent."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, final

import numpy as np
from scipy.special import digamma, gammaln
from sklearn.cluster import kmeans_plusplus

from metricprop._methods.geometry.ties import neighbors
from metricprop._methods.mixture.factors import (
    Allocations,
    LabelModel,
    Wisharts,
    allocate,
    spread_evenly,
)
from metricprop._methods.mixture.field import MixtureField
from metricprop._runtime.arrays import Floats, Ints
from metricprop._runtime.checks import Count, NonNegative
from metricprop._runtime.errors import SolverError
from metricprop._runtime.memo import last_result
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

_LLOYD_STEPS = 10  # the clusters are only a start
# A weaker prior lets duplicates and discrete features drive a basis's precision sky high.
_STRENGTHS = {"exact": 100.0, "printed": 300.0, "pooled": 300.0}
_MAX_POOL = 200  # enough gaps to show a neighbourhood's shape


@final
@dataclass(frozen=True, kw_only=True, eq=False)
class MixtureSolution(Solution):
    """The factors of the variational posterior. The objective is minus the ELBO."""

    _allocations: Allocations
    _bases: Wisharts
    _concentration: Floats
    _labels: LabelModel

    @property
    def mixture(self) -> Floats:
        """Rows by bases; each row sums to 1."""
        return self._allocations.mixture


@final
@dataclass(frozen=True, kw_only=True, eq=False)
class MixtureProblem(Problem):
    """Each row is a Gaussian step from one of its centres, with one of `n_bases` precisions.

    Attributes:
        data: The coordinates and labels.
        variant: `"exact"`, `"printed"` or `"pooled"`.
        centres: Each row's centres, padded with -1; None means all other rows.
        n_bases: How many bases there may be.
        prior_freedom: The degrees of freedom of the bases' Wishart prior.
        prior_scale: Its inverse scale, as a multiple of the identity.
    """

    data: Data
    variant: str
    centres: Ints | None
    n_bases: int
    prior_freedom: float
    prior_scale: float

    @property
    def weighted(self) -> bool:
        """Whether the rows have weights, by which their labels' log-likelihoods are multiplied."""
        return self.data.sample_weight is not None

    def start(self, mixture: Floats | None = None) -> MixtureSolution:
        """Return the posterior that begins at a mixture, by default that of seeded k-means."""
        mixture = self._clusters() if mixture is None else mixture
        allocations = spread_evenly(self.data.X, self.centres, self.variant == "pooled", mixture)
        solution = MixtureSolution(
            objective=np.nan,
            _allocations=allocations,
            _bases=self._bases(allocations),
            _concentration=1 + mixture.sum(axis=0),
            _labels=LabelModel.initial(self._targets.shape[1], self.n_bases),
        )
        return replace(solution, objective=self.objective(solution))

    def sweep(self, solution: MixtureSolution) -> MixtureSolution:
        """Update the bases, proportions, label model and allocations, in that order."""
        mixture, labeled = solution.mixture, self.data.labeled
        counts = self._label_weights * mixture[labeled]
        labels = solution._labels.fit_weights(counts, self._targets).fit_precisions()
        bases, concentration = self._bases(solution._allocations), 1 + mixture.sum(axis=0)
        solution = replace(solution, _bases=bases, _concentration=concentration, _labels=labels)
        logits = np.tile(self._log_priors(solution), (len(mixture), 1))
        if self.variant == "printed":
            evidence = labels.printed_log_likelihood(self._targets, mixture[labeled])
        else:
            evidence = labels.log_likelihood(self._targets)
        logits[labeled] += self._label_weights * evidence
        pooled = self.variant == "pooled"
        allocations = allocate(self.data.X, self.centres, pooled, solution._bases.mean, logits)
        solution = replace(solution, _allocations=allocations)
        return replace(solution, objective=self.objective(solution))

    def objective(self, solution: Solution) -> float:
        own = _own(solution)
        allocations, bases, a = own._allocations, own._bases, own._concentration
        dirichlet = gammaln(a.sum()) - gammaln(a).sum() - gammaln(self.n_bases)
        dirichlet += (a - 1) @ (digamma(a) - digamma(a.sum()))
        counts = self._label_weights * own.mixture[self.data.labeled]
        return -float(
            own.mixture.sum(axis=0) @ self._log_priors(own)
            - (bases.mean * allocations.scatter).sum() / 2
            + (counts * own._labels.log_likelihood(self._targets)).sum()
            + allocations.entropy
            + own._labels.bound()
            - dirichlet
            - bases.divergence(self.prior_freedom, self.prior_scale)
        )

    def certify(self, solution: Solution) -> Certificate:
        """Measure how much one more sweep would change. A fixed point is no global optimum."""
        own = _own(solution)
        labels = own._labels.rate, own._labels.precision.V
        factors = own.mixture, own._allocations.scatter, *labels
        following = last_result(self, "sweep", lambda: self.sweep(own), *factors)
        before, after = own._bases.mean, following._bases.mean
        residuals = {
            "mixture": np.abs(following.mixture - own.mixture).max(),
            "bases": np.abs(after - before).max() / np.abs(before).max(),
        }
        return Certificate(residuals={name: float(value) for name, value in residuals.items()})

    def field(self, solution: Solution) -> MixtureField:
        own = _own(solution)
        # The last step moved the mixture, so the bases catch up with it.
        bases = self._bases(own._allocations)
        return MixtureField(
            points=self.data.X,
            bases=bases.mean,
            mixture=own.mixture,
            counts=own.mixture.sum(axis=0),
            freedom=bases.freedom,
            variant=self.variant,
            n_centres=len(self.data.X) if self.centres is None else self.centres.shape[1],
        )

    @property
    def _label_weights(self) -> Floats | float:
        weights = self.data.sample_weight
        return 1.0 if weights is None else weights[self.data.labeled, None]

    @cached_property
    def _targets(self) -> Floats:
        y = self.data.y[self.data.labeled]
        classes = np.unique(y)
        return np.where(y[:, None] == (classes[:1] if len(classes) == 2 else classes), 1.0, -1.0)

    @property
    def _observations(self) -> int:
        """How many gaps each row shows its basis."""
        return self.centres.shape[1] if self.variant == "pooled" and self.centres is not None else 1

    def _bases(self, allocations: Allocations) -> Wisharts:
        return Wisharts(
            self.prior_freedom + self._observations * allocations.mixture.sum(axis=0),
            self.prior_scale * np.eye(self.data.X.shape[1]) + allocations.scatter,
        )

    def _log_priors(self, solution: MixtureSolution) -> Floats:
        a, width = solution._concentration, self.data.X.shape[1]
        density = (solution._bases.mean_log_det - width * np.log(2 * np.pi)) / 2
        return np.asarray(digamma(a) - digamma(a.sum()) + self._observations * density)

    def _clusters(self) -> Floats:
        # Not scikit-learn's KMeans, whose OpenMP threads do not survive a fork.
        X = self.data.X - self.data.X.mean(axis=0)
        means, _ = kmeans_plusplus(X, min(self.n_bases, len(X)), random_state=self.data.seed)
        for _ in range(_LLOYD_STEPS):
            nearest, _ = self.data.backend.index(means).nearest(X, 1)
            mixture = (nearest == np.arange(self.n_bases)).astype(float)
            used = mixture[:, mixture.any(axis=0)]
            means = used.T @ X / used.sum(axis=0)[:, None]
        return np.asarray(mixture)


def _own(solution: Solution) -> MixtureSolution:
    if not isinstance(solution, MixtureSolution):
        raise SolverError("The solver's answer has the wrong form. Use problem.start and sweep.")
    return solution


class IsmetsLoss(Loss):
    """Gives each row a mixture of a few full metrics, as in the ISMETS paper.

    It is a Bayesian model, fitted by variational inference, and not a convex problem. Each row is a
    Gaussian step away from another row, and the step's precision matrix is one of the bases.

    Formula:
        M_i      = sum_k mixture_ik * basis_k
        D_i(x_j) = (x_i - x_j)' M_i (x_i - x_j)

    Attributes:
        n_bases: How many basis metrics there may be; most die out.
        variant: `"exact"` is our corrected inference over the graph's neighbours, `"printed"` the
            paper's over all rows, and `"pooled"` treats up to 200 neighbours as observations.
        strength: How firmly the prior holds the bases to the identity. None is 100 for `"exact"`,
            and 300 otherwise.
    """

    n_bases: Count = 20
    variant: Literal["exact", "printed", "pooled"] = "exact"
    strength: NonNegative | None = None
    convex = False

    @property
    def capabilities(self) -> Capabilities:
        centres = {"neighbors"} if self.variant == "exact" else set()
        return Capabilities(uses={"labels", *centres}, needs=centres, gives={MixtureProblem})

    def unsupported(self, coupling: Coupling) -> str | None:
        lists = coupling.neighbors
        if self.variant == "exact" and (lists is None or not (lists >= 0).any(axis=1).all()):
            return "every row needs a neighbour as its centre, which the graph 'knn' gives"
        return None

    def problem(self, data: Data, coupling: Coupling) -> MixtureProblem:
        X, centres, variance = data.X, None, data.X.var(axis=0).mean()
        if self.variant == "pooled":
            centres, _ = neighbors(X, max(1, min(_MAX_POOL, len(X) // 10)), data.backend)
        elif self.variant == "exact":
            centres = coupling.neighbors
        step = 2 * variance if centres is None else 3 * max(_mean_gap(X, centres), 1e-6 * variance)
        strength = _STRENGTHS[self.variant] if self.strength is None else self.strength
        freedom = X.shape[1] + strength
        return MixtureProblem(
            data=data,
            variant=self.variant,
            centres=centres,
            n_bases=self.n_bases,
            prior_freedom=freedom,
            prior_scale=freedom * (step or 1.0),
        )


def _mean_gap(X: Floats, centres: Ints) -> float:
    """Return the mean squared entry of the gaps between rows and their centres."""
    total = sum(np.square(X - X[column])[column >= 0].sum() for column in centres.T)
    return float(total / ((centres >= 0).sum() * X.shape[1]))


class VariationalSolver(IterativeSolver):
    """Fits the ISMETS model by mean-field sweeps.

    The result is a fixed point at best, and not a proven optimum.

    Formula:
        each sweep updates the bases, their proportions, the label model and the rows' mixtures

    Attributes:
        tol: If not None, it stops as soon as one more sweep would change less than this.
        max_iter: The number of sweeps.
    """

    tol: float | None = None
    max_iter: int = 20
    capabilities = Capabilities(uses={"weights"}, needs={MixtureProblem})

    def steps(self, problem: MixtureProblem, options: SolveOptions) -> Iterator[Solution]:
        start = options.start
        mixture = start.mixture if isinstance(start, MixtureSolution) else None
        fits = mixture is not None and mixture.shape == (len(problem.data.X), problem.n_bases)
        solution = problem.start(mixture if fits else None)
        while True:
            yield (solution := problem.sweep(solution))

"""ISMETS (Ye, Zhan and Jiang, 2016) as a loss, and the coordinate ascent that solves it."""

from collections.abc import Iterator
from typing import Literal, final

import numpy as np

from metricprop._methods.geometry.ties import neighbors
from metricprop._methods.mixture.problem import MixtureProblem, MixtureSolution
from metricprop._runtime.arrays import Floats, Ints
from metricprop._runtime.checks import check_choice, check_count, check_number
from metricprop.interfaces import (
    Capabilities,
    Coupling,
    Data,
    IterativeSolver,
    Loss,
    Solution,
    SolveOptions,
)

# A weaker prior lets duplicates and discrete features drive a basis's precision sky high.
_STRENGTHS = {"exact": 100.0, "printed": 300.0, "pooled": 300.0}
_MAX_POOL = 200  # enough gaps to show a neighbourhood's shape


@final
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

    n_bases: int = 20
    variant: Literal["exact", "printed", "pooled"] = "exact"
    strength: float | None = None
    convex = False

    @property
    def capabilities(self) -> Capabilities:
        centres = {"neighbors"} if self.variant == "exact" else set()
        return Capabilities(uses={"labels", *centres}, needs=centres, gives={MixtureProblem})

    def validate(self) -> None:
        check_count(self, "n_bases")
        check_choice(self, "variant", *_STRENGTHS)
        if self.strength is not None:
            check_number(self, "strength")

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


@final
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

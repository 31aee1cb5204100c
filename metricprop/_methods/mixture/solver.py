"""Coordinate ascent on ISMETS's bound."""

from collections.abc import Iterator
from typing import final

from metricprop._methods.mixture.problem import MixtureProblem, MixtureSolution
from metricprop.interfaces import Capabilities, IterativeSolver, Solution, SolveOptions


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

"""The seven steps of a fit, from features to metrics and scores."""

from dataclasses import dataclass, replace

from sklearn.base import clone

from metricprop._engine._compatibility import check_shape, warn_of_idle_parts
from metricprop._engine._guidance import by_coordinates, in_basis
from metricprop._engine._records import Assembly, FitOptions, FitResult
from metricprop._engine._solving import certify, pose
from metricprop._runtime.progress import begin
from metricprop.interfaces import (
    Certificate,
    Coupling,
    Data,
    Guess,
    MetricField,
    Problem,
    Projection,
    Solution,
    Status,
)

_INPUTS = (
    "affinity", "pairs", "triplets", "sample_weight", "pair_weight", "triplet_weight", "groups",
    "seed",
)  # fmt: skip


@dataclass(eq=False)
class Fit:
    """Runs an assembly's parts in order. A warm start and a sample wrap the single steps."""

    assembly: Assembly
    options: FitOptions

    def run(self, data: Data) -> FitResult:
        """Run the pilot, basis, graph, loss, solver, certificate and predictor."""
        parts = self.assembly

        begin("Step 1 of 4, the first guess and the basis")
        if parts.shape.unsupported(self.rows_to_solve(data)):  # unless the basis is narrower
            check_shape(
                parts, self.rows_to_solve(replace(data, X=parts.basis.project(data)(data.X)))
            )
        data = replace(data, guess=self.guess(data))
        projection = self.project(data)
        data = in_basis(data, projection, parts.basis)

        begin("Step 2 of 4, the graph")
        posed = by_coordinates(self.rows_to_solve(data), data.features, projection)
        coupling = self.couple(posed)

        begin("Step 3 of 4, the metrics")
        solution: Solution | None = None
        for remaining in range(parts.n_refinements, -1, -1):
            problem = pose(parts, posed, coupling)
            if trivial := problem.trivial_solution():
                warn_of_idle_parts(parts, posed, coupling)
                solution = replace(trivial, status=Status.OPTIMAL)
                certificate, learned = Certificate(residuals={}), problem.field(solution)
                break
            options = replace(self.options.solving, start=solution or self.start(problem))
            solution, certificate = certify(problem, parts.solver.solve(problem, options), parts)
            learned = problem.field(solution)
            if remaining:
                coupling = parts.graph.build(posed, learned)
        assert solution is not None

        begin("Step 4 of 4, the answers")
        field = self.for_all_rows(learned, data)
        state, scores = parts.predictor.transduce(field, data) if len(data.labeled) else ({}, None)
        return FitResult(
            y=data.y, backend=data.backend, projection=projection, problem=problem,
            solution=solution, certificate=certificate, metrics=field, assembly=parts,
            inputs={"X": data.features} | {name: getattr(data, name) for name in _INPUTS},
            predictor=clone(parts.predictor), state=state, scores=scores,
            sample=None if field is learned else learned,
        )  # fmt: skip

    def guess(self, data: Data) -> Guess | None:
        """Ask the pilot, if there are labels and a part wants its guess."""
        wanted = self.assembly.guided and len(data.labeled)
        return self.assembly.pilot.guess(data) if wanted else None

    def project(self, data: Data) -> Projection:
        """Ask the basis."""
        return self.assembly.basis.project(data)

    def rows_to_solve(self, data: Data) -> Data:
        """Return the rows for which the problem is posed."""
        return data

    def couple(self, posed: Data) -> Coupling:
        """Ask the graph."""
        return self.assembly.graph.build(posed)

    def start(self, problem: Problem) -> Solution | None:
        """Return where the solver starts, or None to leave it to the solver."""
        return None

    def for_all_rows(self, learned: MetricField, data: Data) -> MetricField:
        """Return every row's metric, given those that were solved for."""
        return learned

"""What the engine takes and returns."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from numpy.typing import NDArray

from metricprop._registry import create
from metricprop._typing import Floats, Ints, Sparse
from metricprop.interfaces import (
    Backend,
    Basis,
    Certificate,
    Coupling,
    Data,
    Graph,
    Guess,
    Loss,
    MetricField,
    Predictor,
    Problem,
    Projection,
    Queries,
    Solution,
    SolveOptions,
    Solver,
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Assembly:
    """The parts of a method, in the order in which a fit uses them."""

    basis: Basis
    graph: Graph
    loss: Loss
    solver: Solver
    predictor: Predictor

    def teacher(self, data: Data) -> Predictor | None:
        """The predictor to ask for a guess, if any part uses one: this one, or else the default."""
        if not any("guess" in part.capabilities.uses for part in vars(self).values()):
            return None
        own = "guess" in (self.predictor.capabilities.gives or ())
        default = "auto" if data.targets is None else "gaussian-process"
        return self.predictor if own else create("predictor", default)


@dataclass(frozen=True, kw_only=True, eq=False)
class Checkpoint:
    """What a fit started from and made on the way, which only a warm start reads.

    Attributes:
        data: The rows, as features.
        settings: The parts' classes and parameters at the time, by slot.
        basis_y: The labels from which the guess and the basis were made, perhaps in an earlier fit.
        coupling: The graph before any refinement.
    """

    data: Data
    settings: dict[str, dict[str, object]]
    basis_y: Ints
    guess: Guess | None
    coupling: Coupling


@dataclass(frozen=True, kw_only=True, eq=False)
class FitResult:
    """All that a fit learned. A model file leaves out the attributes that have a default.

    Attributes:
        y: The labels that were given, with -1 for none.
        predictor: A copy of the predictor, which later changes to the model do not reach.
        state: What that predictor prepared.
        scores: Its scores for the unlabelled rows, or None if no row has a label.
    """

    y: Ints
    backend: Backend
    projection: Projection
    solution: Solution
    certificate: Certificate
    field: MetricField
    predictor: Predictor
    state: dict[str, NDArray[Any]]
    scores: Floats | None = None
    problem: Problem | None = None
    checkpoint: Checkpoint | None = None

    def queries(self, features: Floats, affinity: Sparse | None) -> Queries:
        """Return new rows as queries, whose own metrics are worked out only if they are needed."""
        points = self.projection(features)
        extend = partial(self.field.extend, points, self.backend, affinity=affinity)
        return Queries(points=points, field=cache(extend), backend=self.backend)

    def predict(self, queries: Queries) -> Floats:
        """Return the predictor's scores."""
        return self.predictor.scores(self.field, self.y, queries, self.state)


@dataclass(frozen=True, kw_only=True, eq=False)
class FitOptions:
    """How to run a fit.

    Attributes:
        n_refinements: How many times to rebuild the graph from the metrics and solve again.
        solving: The solver's threads and reporting.
        previous: An earlier fit, of which whatever still holds is reused.
    """

    n_refinements: int
    solving: SolveOptions
    previous: FitResult | None

"""What the engine takes and returns."""

from copy import copy
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, Literal, Self

import numpy as np

from metricprop._plugins import registry
from metricprop._plugins.host import SLOTS
from metricprop._runtime.arrays import Floats, Ints, Sparse
from metricprop._runtime.memo import remembered
from metricprop._runtime.threads import library_threads
from metricprop.interfaces import (
    Backend,
    Basis,
    Calibration,
    Certificate,
    Coupling,
    Data,
    Graph,
    Guess,
    Loss,
    MetricField,
    MetricPenalty,
    Part,
    Pilot,
    Predictor,
    Problem,
    Projection,
    Queries,
    Shape,
    Solution,
    Solver,
)

_NO_ROWS = field(default_factory=lambda: np.empty(0, np.intp))


@dataclass(frozen=True, kw_only=True, eq=False)
class Assembly:
    """A method: its parts, in the order in which a fit uses them, and how it runs them.

    In a loaded model, a part that is missing is a string that says so.

    Attributes:
        n_refinements: How many times to rebuild the graph from the metrics and solve again.
        subsample: For how many rows to pose the problem; None is all.
        named: The slots that were not left at "auto".
    """

    pilot: Pilot
    basis: Basis
    graph: Graph
    loss: Loss
    shape: Shape
    solver: Solver
    predictor: Predictor
    metric_penalty: MetricPenalty | None = None
    n_refinements: int = 0
    subsample: int | Literal["auto"] | None = "auto"
    named: tuple[str, ...] = ()

    @property
    def parts(self) -> dict[str, Any]:
        """The parts, by slot."""
        return {slot: part for slot, part in vars(self).items() if slot in SLOTS}

    @property
    def guided(self) -> bool:
        """Whether any part asks for the pilot's guess."""
        return any(map(asks_for_guess, self.parts.values()))

    def entries(self, rows: Ints, count: int) -> dict[str, dict[str, Any]]:
        """Return, by slot, some rows' entries of the parameters that have one for each row."""
        found: dict[str, dict[str, Any]] = {}
        for slot, part in self.parts.items():
            for name, axes in getattr(part, "per_row", {}).items():
                if np.ndim(value := getattr(part, name)) == axes and len(value) == count:
                    found.setdefault(slot, {})[name] = np.asarray(value)[rows]
        return found

    def for_rows(self, rows: Ints, count: int) -> Self:
        """Return the method for some of `count` rows."""
        entries = self.entries(rows, count).items()
        return replace(self, **{s: copy(self.parts[s]).set_params(**own) for s, own in entries})


def asks_for_guess(part: object) -> bool:
    """Say whether a part needs a pilot to run before it."""
    return isinstance(part, Part) and "guess" in part.capabilities.uses


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """What a fit started from and made on the way, which only a warm start reads.

    Attributes:
        data: The rows that were seen, as features.
        settings: The parts' classes and parameters at the time, by slot.
        labels: Those from which the guess and the basis were made, perhaps in an earlier fit.
        posed: The rows for which the problem was posed, as points.
        coupling: The graph before any refinement.
    """

    data: Data
    settings: dict[str, dict[str, object]]
    labels: Floats
    guess: Guess | None
    posed: Data
    coupling: Coupling


@dataclass(frozen=True, kw_only=True, eq=False)
class Deferred:
    """A long table's metrics, until they are asked for. They would double the memory of a fit.

    Attributes:
        seen: Those of the rows that the predictor saw.
        sample: Those that were solved for, which all others come from.
    """

    seen: MetricField
    sample: MetricField
    features: Floats
    projection: Projection
    backend: Backend

    def extended(self) -> MetricField:
        """Work out every row's metric."""
        with library_threads(self.backend.n_jobs):
            return self.sample.extend(self.projection(self.features), self.backend)


@dataclass(frozen=True, kw_only=True, eq=False)
class FitResult:
    """All that a fit learned. A model file leaves out the scores, problem and checkpoint.

    Attributes:
        y: The labels that were given, with -1 for none.
        assembly: A copy of the method, which later changes to the model do not reach.
        inputs: The seen rows' `Data`, but for their labels, to fit them again.
        predictor: A copy of the predictor.
        state: What that predictor prepared.
        seen: The rows that the state speaks of, or None for all. They include the labelled ones.
        sample: If the problem was not posed for all rows, the metrics that the others come from.
        n_added: How many of the last rows came after the fit.
        removed: The rows that searches leave out, in order.
        calibration: One from cross-validation, if it must outlive the means to that.
        scores: The predictor's scores for the unlabelled rows, or None if no row has a label.
    """

    y: Ints
    backend: Backend
    projection: Projection
    solution: Solution
    certificate: Certificate
    metrics: MetricField | Deferred
    assembly: Assembly
    inputs: dict[str, Any]
    predictor: Predictor
    state: Any
    seen: Ints | None = None
    sample: MetricField | None = None
    n_added: int = 0
    removed: Ints = _NO_ROWS
    calibration: Calibration | None = None
    scores: Floats | None = None
    problem: Problem | None = None
    checkpoint: Checkpoint | None = None

    @property
    def field(self) -> MetricField:
        """Every row's metric."""
        own = self.metrics
        return remembered(own, "field", own.extended) if isinstance(own, Deferred) else own

    @property
    def source(self) -> MetricField:
        """The metrics that were solved for."""
        return self.field if self.sample is None else self.sample

    @property
    def refittable(self) -> Assembly:
        """The method for the rows that were seen."""
        method = self.assembly
        return method if self.seen is None else method.for_rows(self.seen, len(self.y))

    @property
    def parts(self) -> dict[str, Any]:
        """The part that ran in each slot, or None."""
        found, labeled = self.assembly.parts | {"backend": self.backend}, self.y.max() >= 0
        auto, chosen = found["solver"], self.solution.solver
        if registry.kind_of(auto) and registry.name_of(auto) == "auto" and chosen:
            limits = {name: value for name, value in auto.get_params().items() if value is not None}
            known = chosen in registry.available("solver")
            found["solver"] = chosen
            if known:
                solver = registry.create("solver", chosen)
                taken = solver.get_params() & limits.keys()
                found["solver"] = solver.set_params(**{name: limits[name] for name in taken})
        guided, solved = self.assembly.guided, self.certificate.residuals
        ran = {"pilot": labeled and guided, "solver": solved, "predictor": labeled}
        return {slot: part if ran.get(slot, True) else None for slot, part in found.items()}

    def queries(self, features: Floats, affinity: Sparse | None) -> Queries:
        """Return new rows as queries, whose own metrics are worked out only if they are needed."""
        points = self.projection(features)
        extend = partial(self.source.extend, points, self.backend, affinity=affinity)
        return Queries(points=points, features=features, field=cache(extend), backend=self.backend)

    def predict(self, queries: Queries) -> Floats:
        """Return the predictor's scores."""
        own = self.of_seen_rows()
        return self.predictor.scores(own.field, own.y, queries, self.state)

    def of_seen_rows(self) -> Self:
        """Return the result without the rows that no prediction depends on."""
        if (seen := self.seen) is None:
            return self
        if isinstance(self.metrics, Deferred):
            own = self.metrics.seen
        else:
            own = remembered(self.field, "seen", lambda: self.field.take(seen))
        removed = np.flatnonzero(np.isin(seen, self.removed)) if len(self.removed) else self.removed
        y = self.y[seen]
        return replace(self, y=y, metrics=own, seen=None, removed=removed, scores=None, n_added=0)

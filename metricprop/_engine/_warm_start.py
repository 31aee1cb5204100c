"""Decides what of an earlier fit still holds."""

import numpy as np

from metricprop._engine._records import Assembly, Checkpoint, FitResult
from metricprop._engine._sampling import take
from metricprop._engine._settings import equal, settings
from metricprop.interfaces import (
    Coupling,
    Data,
    Floats,
    Guess,
    Ints,
    Problem,
    Projection,
    Solution,
    Status,
)

# A new basis moves every point, so that no neighbour holds. A fifth more labels would lower its
# sampling error by under a tenth.
_MOST_NEW_LABELS = 0.2


class WarmStart:
    """Answers each step of a fit with the earlier fit's result, or with None if it is stale."""

    def __init__(
        self, previous: FitResult | None, data: Data, solved: Ints | None, assembly: Assembly
    ) -> None:
        self._data, self._solved, self._graph = data, solved, assembly.graph
        teacher = assembly.teacher(data)
        self._settings = {
            slot: settings(part) if part else {}
            for slot, part in (
                ("guess", teacher),
                ("basis", assembly.basis),
                ("graph", self._graph),
            )
        }
        checkpoint = previous and previous.checkpoint
        # The basis has its scale from the size of the sample.
        alike = checkpoint and len(checkpoint.points) == len(data.y if solved is None else solved)
        self._previous = (
            previous if checkpoint and alike and equal(checkpoint.data.X, data.X) else None
        )
        self.guess: Guess | None = None
        self.projection: Projection | None = None
        self._basis_y = data.y
        same = self._if_unchanged("guess")
        if same and _few_more(same[1].basis_y, data.y):
            kept = self._if_unchanged("basis")
            self.projection = kept[0].projection if kept else None
            if kept or equal(same[1].basis_y, data.y):
                self.guess, self._basis_y = same[1].guess, same[1].basis_y

    def coupling(self, data: Data) -> Coupling | None:
        """Return the graph, if neither the points nor anything else that it reads has changed."""
        if not (same := self._if_unchanged("graph")) or not equal(same[1].points, data.X):
            return None
        before, coupling = take(same[1].data, same[1].solved), same[1].coupling
        if "guess" in self._graph.capabilities.uses and self.guess is not same[1].guess:
            return None
        if "labels" in self._graph.capabilities.uses:
            return coupling if equal(before.y, data.y) else None
        # Any graph cuts off the rows that no label reaches.
        lost, reached = before.supervised & ~data.supervised, data.supervised[coupling.stranded]
        return None if lost.any() or reached.any() else coupling

    def solution(self, problem: Problem) -> Solution | None:
        """Return where to start solving."""
        previous = self._previous
        # A fixed number of sweeps from another start would be another method.
        if not previous or not previous.problem or previous.solution.status == Status.FIXED_SWEEPS:
            return None
        assert previous.checkpoint is not None
        same_rows = equal(previous.checkpoint.solved, self._solved)
        return problem.start_from(previous.problem, previous.solution) if same_rows else None

    def checkpoint(self, guess: Guess | None, points: Floats, coupling: Coupling) -> Checkpoint:
        """Return what the next warm start must know of this fit."""
        return Checkpoint(
            data=self._data,
            solved=self._solved,
            points=points,
            settings=self._settings,
            basis_y=self._basis_y,
            guess=guess,
            coupling=coupling,
        )

    def _if_unchanged(self, slot: str) -> tuple[FitResult, Checkpoint] | None:
        """Return the earlier fit if it had this part and, but for the labels, these inputs."""
        if not self._previous or not (checkpoint := self._previous.checkpoint):
            return None
        inputs = "targets", "affinity", "pairs", "triplets", "sample_weight", "seed"
        same = all(equal(getattr(checkpoint.data, n), getattr(self._data, n)) for n in inputs)
        same = same and equal(checkpoint.settings[slot], self._settings[slot])
        return (self._previous, checkpoint) if same else None


def _few_more(before: Ints, now: Ints) -> bool:
    """Whether labels were only added, and few. One that was taken back must not live on."""
    known, added = before >= 0, now[before != now]
    few = len(added) <= _MOST_NEW_LABELS * known.sum()
    return bool(few and (now[known] == before[known]).all() and np.isin(added, now[known]).all())

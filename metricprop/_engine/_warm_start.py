"""Reuses each step of an earlier fit whose settings and inputs have not changed."""

from dataclasses import replace

import numpy as np

from metricprop._engine._fit import Fit
from metricprop._engine._records import Checkpoint, FitResult
from metricprop._engine._settings import equal, settings
from metricprop.interfaces import Coupling, Data, Guess, Ints, Problem, Projection, Solution, Status

# A new basis moves every point, so that no neighbour holds. A fifth more labels would lower its
# sampling error by under a tenth.
_MOST_NEW_LABELS = 0.2
_INPUTS = "X", "targets", "affinity", "pairs", "triplets", "sample_weight", "groups", "seed"


class WarmFit(Fit):
    """Leaves a checkpoint of its steps, and takes from the previous fit's what still holds."""

    def run(self, data: Data) -> FitResult:
        slots = {slot: getattr(self.assembly, slot) for slot in ("pilot", "basis", "graph")}
        self._now = Checkpoint(
            data=data, basis_y=data.y, settings={s: settings(part) for s, part in slots.items()}
        )
        self._now.settings["pilot"]["is asked"] = self.assembly.guided
        return replace(super().run(data), checkpoint=self._now)

    def guess(self, data: Data) -> Guess | None:
        before = self._if_unchanged("pilot")
        # A guess that lacks labels is kept only so that the basis can be.
        if self._with_same_basis() or (before and equal(before.basis_y, data.y)):
            assert before is not None
            self._now.guess, self._now.basis_y = before.guess, before.basis_y
        else:
            self._now.guess = super().guess(data)
        return self._now.guess

    def project(self, data: Data) -> Projection:
        before = self._with_same_basis()
        self._now.projection = before.projection if before else super().project(data)
        return self._now.projection

    def couple(self, posed: Data) -> Coupling:
        before, self._now.posed = self._if_unchanged("graph"), posed
        holds = before and self._graph_holds(before, posed)
        self._now.coupling = before.coupling if before and holds else super().couple(posed)
        return self._now.coupling

    def start(self, problem: Problem) -> Solution | None:
        previous = self.options.previous
        # A fixed number of sweeps from another start would be another method.
        if not previous or not previous.problem or previous.solution.status == Status.FIXED_SWEEPS:
            return None
        before = previous.checkpoint
        same_rows = before and equal(before.posed.features, self._now.posed.features)
        return problem.start_from(previous.problem, previous.solution) if same_rows else None

    def _with_same_basis(self) -> Checkpoint | None:
        before = self._if_unchanged("pilot") and self._if_unchanged("basis")
        return before if before and _few_more(before.basis_y, self._now.data.y) else None

    def _graph_holds(self, before: Checkpoint, posed: Data) -> bool:
        uses = self.assembly.graph.capabilities.uses
        other_guess = "guess" in uses and self._now.guess is not before.guess
        other_loss = before.posed.constrained != posed.constrained
        if other_guess or other_loss or not equal(before.posed.X, posed.X):
            return False
        if "labels" in uses:
            return equal(before.posed.y, posed.y)
        # Any graph cuts off the rows that no label reaches.
        lost = before.posed.supervised & ~posed.supervised
        return not (lost.any() or posed.supervised[before.coupling.stranded].any())

    def _if_unchanged(self, slot: str) -> Checkpoint | None:
        """Return the earlier fit's if it had this part and, but for the labels, these inputs."""
        before, now = self.options.previous and self.options.previous.checkpoint, self._now
        if not before or not equal(before.settings[slot], now.settings[slot]):
            return None
        same = all(equal(getattr(before.data, name), getattr(now.data, name)) for name in _INPUTS)
        return before if same else None


def _few_more(before: Ints, now: Ints) -> bool:
    """Whether labels were only added, and few. One that was taken back must not live on."""
    known, added = before >= 0, now[before != now]
    few = len(added) <= _MOST_NEW_LABELS * known.sum()
    return bool(few and (now[known] == before[known]).all() and np.isin(added, now[known]).all())

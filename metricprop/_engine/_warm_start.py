"""Reuses each step of an earlier fit whose settings and inputs have not changed."""

from typing import Any

import numpy as np
from scipy import sparse

from metricprop._engine._records import Assembly, Checkpoint, FitResult
from metricprop._runtime.arrays import Floats, Ints
from metricprop.interfaces import Coupling, Data, Guess, Part, Problem, Projection, Solution, Status

# A new basis moves every point, so that no neighbour holds. A fifth more labels would lower its
# sampling error by under a tenth.
_MOST_NEW_LABELS = 0.2
_INPUTS = "X", "affinity", "pairs", "triplets", "sample_weight", "groups", "seed"


class Earlier:
    """Gives what still holds of a previous fit for some rows and parts, and else None."""

    def __init__(self, previous: FitResult | None, data: Data, parts: Assembly) -> None:
        self._previous, self._data, self._graph = previous, data, parts.graph
        self._settings = {slot: settings(parts.parts[slot]) for slot in ("pilot", "basis", "graph")}
        self._settings["pilot"]["is asked"] = parts.guided
        classes = np.where(data.y < 0, np.nan, data.y)
        self._labels = classes if data.targets is None else data.targets
        before = self._unchanged("pilot", "basis")
        self._same_basis = before if before and self._adds_few_to(before.labels) else None

    def guess(self) -> Guess | None:
        """Return the guess. One that lacks some labels is kept only so that the basis can be."""
        before = self._unchanged("pilot")
        holds = before and (self._same_basis or equal(before.labels, self._labels))
        return before.guess if before and holds else None

    def projection(self, solved: Ints | None) -> Projection | None:
        """Return the basis, which is scaled for the number of rows that are solved for."""
        count, before = len(self._data.X if solved is None else solved), self._same_basis
        holds = before and len(before.posed.X) == count
        return self._previous.projection if self._previous and holds else None

    def coupling(self, posed: Data, guess: Guess | None) -> Coupling | None:
        """Return the graph."""
        before, uses = self._unchanged("graph"), self._graph.capabilities.uses
        if not before or ("guess" in uses and guess is not before.guess):
            return None
        if before.posed.constrained != posed.constrained or not equal(before.posed.X, posed.X):
            return None
        if "labels" in uses or "targets" in uses:
            same = equal([before.posed.y, before.posed.targets], [posed.y, posed.targets])
            return before.coupling if same else None
        # Any graph cuts off the rows that no label reaches.
        lost = before.posed.supervised & ~posed.supervised
        outdated = lost.any() or posed.supervised[before.coupling.stranded].any()
        return None if outdated else before.coupling

    def start(self, problem: Problem, posed: Data) -> Solution | None:
        """Return the solver's start. A fixed number of sweeps from it would be another method."""
        previous = self._previous
        if not previous or not previous.problem or previous.solution.status == Status.FIXED_SWEEPS:
            return None
        before = previous.checkpoint
        same_rows = before and equal(before.posed.features, posed.features)
        return problem.start_from(previous.problem, previous.solution) if same_rows else None

    def checkpoint(self, guess: Guess | None, posed: Data, coupling: Coupling) -> Checkpoint:
        """Return what the next fit needs to know of this one."""
        labels = self._same_basis.labels if self._same_basis else self._labels
        return Checkpoint(self._data, self._settings, labels, guess, posed, coupling)

    def _unchanged(self, *slots: str) -> Checkpoint | None:
        """Return the earlier fit's if it had these parts and, but for the labels, these inputs."""
        before = self._previous and self._previous.checkpoint
        if not before or not all(equal(before.settings[s], self._settings[s]) for s in slots):
            return None
        same = all(equal(getattr(before.data, name), getattr(self._data, name)) for name in _INPUTS)
        return before if same else None

    def _adds_few_to(self, before: Floats) -> bool:
        """Whether labels were only added: few, and like the others."""
        known = ~np.isnan(before)
        old, added = before[known], self._labels[~known & (self._data.y >= 0)]
        few = len(added) <= _MOST_NEW_LABELS * len(old) and (self._labels[known] == old).all()
        if self._data.targets is None:
            return bool(few and np.isin(added, old).all())
        return bool(few and (added.clip(old.min(), old.max()) == added).all())


def settings(part: Part) -> dict[str, object]:
    """Return a part's class and its parameters, nested ones too, safe from later changes."""
    return {name: _frozen(value) for name, value in {"": part, **part.get_params()}.items()}


def equal(left: Any, right: Any) -> bool:
    """Say whether two settings or inputs are known to be the same."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(equal(left[key], right[key]) for key in left)
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return len(left) == len(right) and all(map(equal, left, right))
    if sparse.issparse(left) and sparse.issparse(right):
        return bool(left.shape == right.shape and not (left != right).nnz)
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        gaps = left.dtype.kind == "f"
        return left.dtype == right.dtype and np.array_equal(left, right, equal_nan=gaps)
    return left is right or (np.isscalar(left) and np.isscalar(right) and bool(left == right))


def _frozen(value: object) -> object:
    if hasattr(value, "get_params") and not isinstance(value, type):
        return type(value)
    mutable = isinstance(value, np.ndarray | list | dict | set) or sparse.issparse(value)
    return value.copy() if mutable else value  # type: ignore[attr-defined]

"""What the pilot's two regressions were tuned to, and their values at labels that are held out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.stats import rankdata

from metricprop._methods.pilot.holding_out import HeldOut
from metricprop._methods.pilot.kernels import Kernel
from metricprop._methods.pilot.regression import Regression, regress
from metricprop._runtime.threads import parallel_map
from metricprop.interfaces import Data, Floats, Mask

_CHANCE, _PROOF = 3.0, 5.0  # standard errors, which understate it since the folds share labels
_BENEFIT = 10  # labels: so few could prove nothing, and are granted half of it


@dataclass(frozen=True, kw_only=True, eq=False)
class Tuning:
    """The regressions' kernels and ridges.

    Attributes:
        by_fold: For each regression, its kernel as tuned without each fold, where that matters.
        relevance: The features' scales for a basis.
    """

    kernels: tuple[Kernel, ...]
    by_fold: tuple[list[Kernel], ...]
    ridges: tuple[float, ...]
    relevance: Floats
    held: HeldOut

    def stretched(self, factors: Floats) -> Self:
        """Return the tuning that counts each feature so many times."""
        return replace(
            self,
            kernels=tuple(kernel.stretched(factors) for kernel in self.kernels),
            by_fold=tuple([kernel.stretched(factors) for kernel in own] for own in self.by_fold),
            relevance=self.relevance * np.sqrt(factors),
        )

    def noises(self, trust: Floats) -> list[Floats]:
        """Return each regression's noise at each label."""
        return [ridge / (trust * self.held.weights) for ridge in self.ridges]

    def fit(self, data: Data, targets: Floats, trust: Floats) -> tuple[list[Regression], Floats]:
        """Return the regressions of the labelled rows' targets, and their held-out values."""
        anchors, backend, regressions = data.features[data.labeled], data.backend, []
        values = np.empty((len(self.kernels), *targets.shape))
        for number, noises in enumerate(self.noises(trust)):
            regression, values[number] = regress(
                self.kernels[number], anchors, targets, noises, backend, self.held.groups
            )
            regressions.append(regression)
            for kernel, hidden in zip(self.by_fold[number], self.held.hidden, strict=False):
                other, _ = regress(
                    kernel, anchors[~hidden], targets[~hidden], noises[~hidden], backend
                )
                values[number, hidden] = other.predict(anchors[hidden], backend)
        return regressions, values


def without_each_fold(
    data: Data, held: HeldOut, tune: Callable[[Data], list[Kernel]]
) -> list[list[Kernel]]:
    """Tune kernels to the labels outside each fold."""
    shown = [originals(data, held, ~hidden) for hidden in held.hidden]
    return parallel_map(tune, shown, data.backend.n_jobs)


def originals(data: Data, held: HeldOut, kept: Mask | None = None) -> Data:
    """Keep one label of each set of copies, which would else pass for a noiseless target."""
    rows = data.labeled[held.originals if kept is None else held.originals[kept[held.originals]]]
    y = np.full(len(data.y), -1)
    y[rows] = data.y[rows]
    return replace(data, y=y)


def skill(values: Floats, targets: Floats, held: HeldOut) -> float:
    """Say from 0 to 1 how surely the held-out values agree with the targets beyond chance.

    It is a permutation test on ranks, in which the few labels of a rare class can be proof enough.
    """
    rows = held.originals[held.comparable[held.originals]]
    ours, theirs = (rankdata(own[rows], axis=0) - (len(rows) + 1) / 2 for own in (values, targets))
    variance = np.sum((ours.T @ ours) * (theirs.T @ theirs)) / max(len(rows) - 1, 1)
    errors = np.sum(ours * theirs) / (np.sqrt(variance) or 1.0)
    errors += _PROOF * _BENEFIT / (_BENEFIT + len(rows))
    return float(np.interp(errors, [_CHANCE, _PROOF], [0, 1]))

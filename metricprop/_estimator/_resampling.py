"""Fits a model again without some of its labels, to calibrate it and to show what is luck."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import splu

from metricprop import _engine
from metricprop._encode import Encoder
from metricprop._engine import Assembly, FitResult
from metricprop._estimator._base import shares
from metricprop._methods.calibration import (
    Stacking,
    class_weights,
    doubts,
    fit_stacking,
    selection_weights,
)
from metricprop._methods.holdout import Split, hold_out, relearned
from metricprop._runtime.errors import InputError, without_warnings
from metricprop._runtime.progress import within
from metricprop.interfaces import Calibration, Data, Floats, Ints, Mask, SolveOptions

_SPLITS = 4


@dataclass(frozen=True, kw_only=True, eq=False)
class CrossValidated(Calibration):
    """The calibration of a model whose scores are mere votes, with the map of their logarithms."""

    stacking: Stacking


def held_out(data: Data, assembly: Assembly) -> Split:
    """Say which labels are hidden together, by plain distances or those of any pilot."""
    split = hold_out(data)
    again = assembly.guided and relearned(data, split, assembly.pilot.guess(data).relevance)
    return again or split


def cross_validated(data: Data, assembly: Assembly, options: SolveOptions) -> Calibration:
    """Calibrate a model on its answers for the labels of each fold, from a fit without them."""
    split, labeled = held_out(data, assembly), data.labeled
    scores = np.full((len(data.y), data.y.max() + 1 if data.targets is None else 2), np.nan)
    for number, fold in enumerate(split.hidden, 1):
        with within(f"Calibration, fit {number} of {len(split.hidden)}"):
            result = _without(fold, data, assembly, options)
        scores[result.y < 0] = result.scores
    scored = ~np.isnan(scores[labeled, 0])
    if data.targets is not None:
        (values, deviations), given = scores[labeled].T, data.targets[labeled]
        errors = (given - values) / np.where(deviations > 0, deviations, 1.0)
        return Calibration(
            left_out=np.where(scored, values, given.mean())[:, None], class_weights=np.ones(1),
            errors=errors[split.originals[scored[split.originals]]],
        )  # fmt: skip
    weights, counts = class_weights(data), split.evidence * scored
    logs = _log_votes(np.nan_to_num(scores, nan=1.0) / weights)
    chosen = selection_weights(logs[0, labeled].max(axis=1), logs[0, data.y < 0].max(axis=1))
    frequencies, logs = np.bincount(split.y, chosen) / len(labeled), logs[:, labeled]
    counts = counts if chosen is None else counts * chosen
    offsets, prior = 0 * logs[:, 0], np.array([1, 0.1])
    stacking = fit_stacking(logs, frequencies, counts, y=split.y, offsets=offsets, prior=prior)
    return CrossValidated(left_out=stacking(logs), class_weights=weights, stacking=stacking)


def class_chances(
    calibration: Calibration, scores: Floats, y: Ints | None, classes: NDArray[Any]
) -> Floats:
    """Return the chance of each class, given a model's scores. A label in `y` is evidence."""
    chances = shares(scores / calibration.class_weights)  # those are costs, and no chances
    if isinstance(calibration, CrossValidated):
        chances = calibration.stacking(_log_votes(chances))
    if y is not None:
        left_out, given = calibration.left_out, y[y >= 0, None] == np.arange(y.max() + 1)
        doubt = np.maximum(doubts(left_out, y[y >= 0]), _misspelt(left_out, y[y >= 0], classes))
        others = shares((left_out + 1e-300) * ~given)
        chances[y >= 0] = np.where(given, 1 - doubt[:, None], doubt[:, None] * others)
    return chances


def _misspelt(left_out: Floats, y: Ints, classes: NDArray[Any]) -> Floats:
    """Return the chance that a lone label is a slip for a class that is spelled much like it.

    No other label speaks for its class, so only the spelling can. It is the held-out probability of
    that class, less if that has few labels too.
    """
    sizes, chances = np.bincount(y), np.zeros(len(y))
    names = {name: code for code, name in enumerate(classes) if isinstance(name, str)}
    for row in np.flatnonzero(sizes[y] == 1) if len(names) == len(classes) else ():
        alike = [names[name] for name in get_close_matches(classes[y[row]], names, 4, 0.7)]
        chances[row] = left_out[row, alike] @ ((sizes[alike] - 1) / (sizes[alike] + 10))
    return chances


def _log_votes(votes: Floats) -> Floats:
    """Return the logs of the votes' fractions, as one expert. A class may have none by luck."""
    return np.array([np.log(shares(votes) + 0.01 / votes.shape[1])])


def halves(data: Data, assembly: Assembly, options: SolveOptions) -> Iterator[FitResult]:
    """Yield fits in pairs, which share no labels but those of a class that cannot be split."""
    if not len(data.labeled):
        raise InputError("How sure the metrics are is found from the labels, and there are none.")
    held, rng = held_out(data, assembly), np.random.default_rng(data.seed)
    for split in range(_SPLITS):
        order = rng.permutation(len(data.labeled))
        sides = replace(held, y=held.y[order], groups=held.groups[order]).folds[order.argsort()] % 2
        for side in (0, 1):
            seeded = replace(data, seed=int(rng.integers(2**31)))
            with within(f"Half {2 * split + side + 1} of {2 * _SPLITS}"):
                result = _without(sides != side, seeded, assembly, options)
            yield result


def _without(hidden: Mask, data: Data, assembly: Assembly, options: SolveOptions) -> FitResult:
    """Fit without some of the labels, but for those of a class that would have none left."""
    for slot, part in assembly.parts.items():
        if isinstance(part, str):
            raise InputError(f"This needs more fits, and the {slot} is {part}. Fit it again.")
    y, given = data.y.copy(), data.y[data.labeled]
    y[data.labeled[hidden & np.isin(given, given[~hidden])]] = -1
    targets = None if data.targets is None else np.where(y < 0, np.nan, data.targets)
    with without_warnings():  # the model's own fit has given them
        return _engine.fit(replace(data, y=y, targets=targets), assembly, options)


def fitted_features(encoder: Encoder, result: FitResult) -> Floats:
    """Return the fitted rows' features. If they were not kept, the basis is undone."""
    if "X" in result.inputs and result.seen is None:
        return np.asarray(result.inputs["X"])
    varying = encoder.variances > 0
    basis = sparse.csr_array(result.projection.matrix)[varying]
    # A row of ones shows whether that can be done.
    points = np.vstack([result.field.points - result.projection.offset, basis.sum(axis=0)])
    square = basis @ basis.T
    square += sparse.diags_array(1e-13 * square.diagonal() + 1e-300)
    features = np.zeros((len(points), len(varying)))
    features[:, varying] = splu(square.tocsc()).solve(basis @ points.T).T
    if not np.allclose(features[-1, varying], 1):
        raise InputError("The model's basis has lost some of the columns. Fit the model again.")
    if not encoder.layout:
        return features[:-1].round(9)
    gaps = np.abs(features[:-1] - encoder.layout.blanks) < 1e-9
    return np.where(gaps, encoder.layout.blanks, features[:-1].round(9))

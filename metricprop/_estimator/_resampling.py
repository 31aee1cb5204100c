"""Fits a model again without some of its labels, to calibrate it and to show what is luck."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from metricprop import _engine
from metricprop._engine import Assembly, FitOptions, FitResult
from metricprop._estimator._calibration import fit_temperature
from metricprop._methods.pilot.holding_out import HeldOut, hold_out
from metricprop._methods.pilot.part import KernelPilot, tuned
from metricprop._methods.pilot.weights import class_weights
from metricprop._runtime.arrays import Floats, Mask
from metricprop._runtime.errors import InputError, without_warnings
from metricprop._runtime.progress import within
from metricprop._tables.encode import Encoder
from metricprop.interfaces import Calibration, Data

_SPLITS = 4


def held_out(data: Data, assembly: Assembly) -> HeldOut:
    """Say which labels are hidden together, as the model itself would hide them."""
    piloted = assembly.guided and isinstance(assembly.pilot, KernelPilot)
    return tuned(data).held if piloted else hold_out(data)


def cross_validated(data: Data, assembly: Assembly, options: FitOptions) -> Calibration:
    """Calibrate a model on its answers for the labels of each fold, from a fit without them."""
    held, labeled = held_out(data, assembly), data.labeled
    scores = np.full((len(labeled), data.y.max() + 1 if data.targets is None else 2), np.nan)
    for number, fold in enumerate(held.hidden, 1):
        with within(f"Calibration, fit {number} of {len(held.hidden)}"):
            result = _without(fold, data, assembly, options)
        assert result.scores is not None
        unlabeled, hidden = np.flatnonzero(result.y < 0), result.y[labeled] < 0
        scores[hidden] = result.scores[np.searchsorted(unlabeled, labeled[hidden])]
    if data.targets is None:
        return fit_temperature(scores, held.y, class_weights(data))
    values = np.nan_to_num(scores[:, :1], nan=float(np.nanmean(data.targets)))
    return Calibration(left_out=values, class_weights=np.ones(1))


def halves(data: Data, assembly: Assembly, options: FitOptions) -> Iterator[FitResult]:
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


def _without(hidden: Mask, data: Data, assembly: Assembly, options: FitOptions) -> FitResult:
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

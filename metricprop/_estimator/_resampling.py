"""Fits again on halves of the labels, to show how much of a result is luck."""

import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from metricprop import _engine
from metricprop._engine import Assembly, FitOptions, FitResult
from metricprop._methods.pilot.part import tuned
from metricprop._runtime.arrays import Floats
from metricprop._runtime.errors import InputError
from metricprop._runtime.progress import within
from metricprop._tables.encode import Encoder
from metricprop.interfaces import Data

_SPLITS = 4


def halves(data: Data, assembly: Assembly, options: FitOptions) -> Iterator[FitResult]:
    """Yield fits in pairs, which share no labels but those of a class that cannot be split."""
    if not len(data.labeled):
        raise InputError("How sure the metrics are is found from the labels, and there are none.")
    held, rng = tuned(data).held, np.random.default_rng(data.seed)
    for split in range(_SPLITS):
        order = rng.permutation(len(data.labeled))
        sides = replace(held, y=held.y[order], groups=held.groups[order]).folds[order.argsort()] % 2
        for side in (0, 1):
            shown = (sides == side) | ~np.isin(held.y, held.y[sides == side])
            y = np.full(len(data.y), -1)
            y[data.labeled[shown]] = held.y[shown]
            targets = None if data.targets is None else np.where(y < 0, np.nan, data.targets)
            half = replace(data, y=y, targets=targets, seed=int(rng.integers(2**31)))
            title = f"Half {2 * split + side + 1} of {2 * _SPLITS}"
            with within(title), warnings.catch_warnings(action="ignore"):  # the fit has given them
                result = _engine.fit(half, assembly, options)
            yield result


def fitted_features(encoder: Encoder, result: FitResult) -> Floats:
    """Return the fitted rows' features. If they were not kept, the basis is undone."""
    if result.checkpoint and result.seen is None:
        return result.checkpoint.data.X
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

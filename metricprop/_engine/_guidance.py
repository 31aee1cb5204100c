"""Carries the rows and the pilot's guess from the features into a basis."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from metricprop._runtime.blocks import product
from metricprop.interfaces import Basis, Data, Floats, Projection


def in_basis(data: Data, projection: Projection, basis: Basis) -> Data:
    """Return the rows as points, and tell the guess whether it still says all that they do."""
    guess = data.guess
    if guess:
        matrix = sparse.csc_array(projection.matrix != 0)
        alone, own = np.flatnonzero(matrix.sum(axis=0) == 1), np.full(matrix.shape[0], -1)
        own[matrix[:, alone].indices] = alone
        (n_features, width), guided = matrix.shape, "guess" in basis.capabilities.uses
        kept = own.min() >= 0 and (guided or width == n_features)
        guess = replace(guess, coordinates=own if kept else None)
    return replace(data, X=projection(data.X), features=data.X, guess=guess)


def by_coordinates(data: Data, features: Floats, projection: Projection) -> Data:
    """Restate the guess: a coordinate's sensitivity is the harmonic mean of its features'.

    With more, a direction would bring back a feature that does not matter at that row.
    """
    if not data.guess:
        return data
    variances = features.var(axis=0) + np.finfo(float).eps
    shares = sparse.diags_array(variances) @ sparse.csc_array(projection.matrix) ** 2
    inverses = product(1 / np.maximum(data.guess.sensitivities, np.finfo(float).eps), shares)
    means = shares.sum(axis=0) / np.maximum(inverses, 1e-300)
    return replace(data, guess=replace(data.guess, sensitivities=means))

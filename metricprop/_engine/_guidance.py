"""Carries the rows and the pilot's guess from the features into a basis."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from metricprop._runtime.blocks import product
from metricprop.interfaces import Basis, Data, Floats, Ints, Projection, unit_length


def in_basis(data: Data, projection: Projection, basis: Basis) -> Data:
    """Return the rows as points, and tell the guess whether it still says all that they do."""
    guess, (n_features, width) = data.guess, projection.matrix.shape
    if guess and _own(projection).min() >= 0:
        kept = "guess" in basis.capabilities.uses or width == n_features
        guess = replace(guess, basis=projection.matrix if kept else None)
    return replace(data, X=projection(data.X), features=data.X, guess=guess)


def by_coordinates(data: Data, features: Floats, projection: Projection) -> Data:
    """Restate the guess, so that each feature counts in all as many times as it is sensitive.

    A direction takes a soft minimum over its features, or it would bring back one that does not
    matter at that row. The others make up for that in their own coordinates.
    """
    if not data.guess:
        return data
    tiny, squares = np.finfo(float).eps, sparse.csc_array(projection.matrix) ** 2
    wanted, own = np.maximum(data.guess.sensitivities, tiny), _own(projection)
    shares = sparse.diags_array(features.var(axis=0) + tiny) @ squares
    weights = np.sqrt(shares.sum(axis=0) / np.maximum(product(wanted**-2, shares), 1e-300))
    if own.min() >= 0:
        lacking = wanted * squares.sum(axis=1) - product(weights, squares.T)
        weights[:, own] += np.maximum(lacking, 0) / squares[:, own].diagonal()
    # A row with small weights would be near everything, so all see the table at one mean distance.
    variances, neglect = data.X.var(axis=0) + tiny, data.guess.neglect
    weights /= np.maximum(weights @ variances / variances.sum(), tiny)[:, None]
    if own.min() >= 0 and neglect is not None and neglect.any():
        # Where the labels say nothing, as in a class that has none, the features count as they are.
        unit = unit_length(data.features - data.features.mean(axis=0), data.backend)
        weights *= 1 - neglect[:, None]
        weights[:, own] += np.outer(neglect, 1 / unit**2 / squares[:, own].diagonal())
    return replace(data, guess=replace(data.guess, sensitivities=weights))


def _own(projection: Projection) -> Ints:
    """Return the coordinate that is each feature's alone, or -1."""
    matrix = sparse.csc_array(projection.matrix != 0)
    alone, own = np.flatnonzero(matrix.sum(axis=0) == 1), np.full(matrix.shape[0], -1)
    own[matrix[:, alone].indices] = alone
    return own

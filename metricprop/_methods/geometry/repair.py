"""Deals with the rows to which a solution gives no useful metric."""

import numpy as np
from scipy import sparse

from metricprop._runtime.errors import InputError, warn
from metricprop.interfaces import Coupling, Data, Floats, Sparse

_DEGENERATE = 1e-3  # a squared distance across all the data, where the losses ask for about 1
_NEIGHBORS = 5  # as many as vote in the papers


def repaired(
    diagonals: Floats, data: Data, coupling: Coupling, *, constrained: bool
) -> Sparse | None:
    """Return each row's shares in the rows' metrics, or None if they are a prior of 0, unchanged.

    A row with no weights would be everyone's nearest neighbour, so it takes its neighbours' mean.
    """
    if len(coupling.stranded):
        warn(
            f"{len(coupling.stranded)} rows have no path in the graph to a labelled row, so they "
            "keep the prior metric. Label some of them, or raise graph__n_neighbors."
        )
    X = data.X
    zero = np.einsum("if,f->i", diagonals, np.ptp(X, axis=0) ** 2) < _DEGENERATE
    if zero.all():  # in a small unit, even large weights give small distances
        zero = diagonals.max(axis=1) <= _DEGENERATE * np.max(coupling.regularizer.prior)
    if zero.all() and not constrained:
        warn("No constraint lifted a weight from its prior of 0, so the metric is Euclidean.")
        return None
    if zero.all():
        raise InputError(
            "All the weights fell to 0, so that every distance is 0. Most likely the loss pulls "
            "rows together and pushes none apart, or has its sign reversed. Give it a term that "
            "keeps unlike rows apart, or raise graph__ridge and graph__prior."
        )
    sound, shares = np.flatnonzero(~zero), sparse.diags_array(1.0 * ~zero, format="csr")
    if zero.any():
        k = min(_NEIGHBORS, len(sound))
        nearest, _ = data.backend.index(X[sound]).nearest(X[zero], k)
        places = np.repeat(np.flatnonzero(zero), k), sound[nearest.ravel()]
        shares += sparse.csr_array((np.full(nearest.size, 1 / k), places), shares.shape)
    return shares

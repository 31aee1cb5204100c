"""Quadratic schemes, made of the normalised affinity E = U^-1/2 G U^-1/2."""

from typing import final

import numpy as np
from scipy import sparse

from metricprop.interfaces import Regularizer, Scheme, Sparse, check_count
from metricprop.problems import QuadraticRegularizer


@final
class Pairwise(Scheme):
    """Half the sum of E_ij |w_i - w_j|^2: one shared metric costs nothing."""

    def regularizer(self, affinity: Sparse, *, ridge: float, prior: float) -> Regularizer:
        return QuadraticRegularizer(matrix=_laplacian(affinity), ridge=ridge, prior=prior)


@final
class Normalized(Scheme):
    """The normalised Laplacian I - E: well-connected rows get larger weights."""

    def regularizer(self, affinity: Sparse, *, ridge: float, prior: float) -> Regularizer:
        degrees = affinity.sum(axis=1)
        matrix = sparse.diags_array((degrees > 0) * 1.0, format="csr") - _normalize(affinity)
        null = np.sqrt(np.where(degrees > 0, degrees, 1.0))
        return QuadraticRegularizer(matrix=matrix, null=null, ridge=ridge, prior=prior)


@final
class Iterated(Scheme):
    """The pairwise Laplacian to a `power`: smoother fields, from a denser matrix."""

    power: int = 2

    def validate(self) -> None:
        check_count(self, "power")

    def regularizer(self, affinity: Sparse, *, ridge: float, prior: float) -> Regularizer:
        matrix = sparse.linalg.matrix_power(_laplacian(affinity), self.power)
        return QuadraticRegularizer(matrix=matrix, ridge=ridge, prior=prior)


def _normalize(affinity: Sparse) -> Sparse:
    degrees = affinity.sum(axis=1)
    factors = 1 / np.sqrt(np.where(degrees > 0, degrees, 1.0))
    scaled = affinity.copy()
    scaled.data *= np.repeat(factors, np.diff(scaled.indptr)) * factors[scaled.indices]
    return scaled


def _laplacian(affinity: Sparse) -> Sparse:
    scaled = _normalize(affinity)
    count = scaled.shape[0]
    places = np.arange(count + 1, dtype=scaled.indices.dtype)
    return sparse.csr_array((scaled.sum(axis=1), places[:-1], places), scaled.shape) - scaled

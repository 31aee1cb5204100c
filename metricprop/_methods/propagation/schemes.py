"""The built-in schemes, which all charge along the normalised affinity E = U^-1/2 G U^-1/2."""

from typing import Any

import numpy as np
from scipy import sparse

from metricprop._methods.propagation.proximal import ProximalScheme
from metricprop._methods.propagation.quadratic import QuadraticRegularizer
from metricprop._runtime.checks import Count, Positive
from metricprop.interfaces import Floats, Regularizer, Scheme, Sparse


class Pairwise(Scheme):
    """Charges each edge for the squared difference between its rows' weights.

    This is the default scheme, and the ISD paper's. It costs nothing if all rows share one metric.

    Formula:
        cost = sum over edges of E_ij |w_i - w_j|^2 = tr(W' L W),  where L = diag(E 1) - E
    """

    def regularizer(self, affinity: Sparse, *, ridge: float, prior: Any) -> Regularizer:
        return QuadraticRegularizer(matrix=_laplacian(affinity), ridge=ridge, prior=prior)


class Normalized(Scheme):
    """Smooths by the normalised Laplacian, as label spreading does.

    Rows with many strong edges get larger weights.

    Formula:
        cost = tr(W' (I - E) W)
    """

    def regularizer(self, affinity: Sparse, *, ridge: float, prior: Any) -> Regularizer:
        degrees = affinity.sum(axis=1)
        matrix = sparse.diags_array((degrees > 0) * 1.0, format="csr") - _normalize(affinity)
        null = np.sqrt(np.where(degrees > 0, degrees, 1.0))
        return QuadraticRegularizer(matrix=matrix, null=null, ridge=ridge, prior=prior)


class Iterated(Scheme):
    """Smooths by a power of the Laplacian of `pairwise`.

    The metrics change more gradually. The matrix is denser, so a fit takes longer.

    Formula:
        cost = tr(W' L^power W),  where L = diag(E 1) - E

    Attributes:
        power: The exponent. 1 is the same as `pairwise`.
    """

    power: Count = 2

    def regularizer(self, affinity: Sparse, *, ridge: float, prior: Any) -> Regularizer:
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
    return sparse.diags_array(scaled.sum(axis=1), format="csr") - scaled


class NetworkLasso(ProximalScheme):
    """Charges each edge for the length of the difference, so that regions share one metric.

    The metrics can then jump at a region's border (Hallac, Leskovec and Boyd, 2015).

    Formula:
        cost = strength * sum over edges of E_ij |w_i - w_j|

    Attributes:
        strength: A factor on the sum. A larger one makes fewer regions.
    """

    strength: Positive = 1.0

    def cost(self, gaps: Floats) -> Floats:
        return np.asarray(self.strength * np.sqrt(np.vecdot(gaps, gaps)))

    def prox(self, gaps: Floats, step: Floats) -> Floats:
        cut, lengths = self.strength * step, np.sqrt(np.vecdot(gaps, gaps))
        return np.asarray(gaps * (1 - cut / np.maximum(lengths[:, None], cut)))

    def expression(self, gaps: Any) -> Any:
        import cvxpy as cp

        return self.strength * cp.norm(gaps, 2, axis=1)

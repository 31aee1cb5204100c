"""The network lasso (Hallac, Leskovec and Boyd, 2015)."""

from typing import Any, final

import numpy as np

from metricprop._methods.propagation.regularizers.proximal import ProximalScheme
from metricprop.interfaces import Floats, check_number


@final
class NetworkLasso(ProximalScheme):
    """Charges each edge for the length of the difference, so that regions share one metric.

    The metrics can then jump at a region's border (Hallac, Leskovec and Boyd, 2015).

    Formula:
        cost = strength * sum over edges of E_ij |w_i - w_j|

    Attributes:
        strength: A factor on the sum. A larger one makes fewer regions.
    """

    strength: float = 1.0

    def validate(self) -> None:
        check_number(self, "strength", positive=True)

    def cost(self, gaps: Floats) -> Floats:
        return self.strength * _lengths(gaps)

    def prox(self, gaps: Floats, step: Floats) -> Floats:
        cut = self.strength * step
        return gaps * (1 - cut / np.maximum(_lengths(gaps)[:, None], cut))

    def expression(self, gaps: Any) -> Any:
        import cvxpy as cp

        return self.strength * cp.norm(gaps, 2, axis=1)


def _lengths(gaps: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ef,ef->e", gaps, gaps)))

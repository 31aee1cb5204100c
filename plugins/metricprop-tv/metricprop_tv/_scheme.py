"""The scheme."""

from typing import Any, final

import numpy as np

from metricprop.interfaces import Floats, check_number
from metricprop.problems import ProximalScheme

_BOTH_WAYS = 2  # each edge is both (i, j) and (j, i) in the sum


@final
class TotalVariation(ProximalScheme):
    """The sum of E_ij |w_i - w_j|: metrics are flat within clusters and jump between them.

    Attributes:
        strength: A factor on the sum.
    """

    strength: float = 1.0

    def validate(self) -> None:
        check_number(self, "strength", positive=True)

    def cost(self, gaps: Floats) -> Floats:
        return np.asarray(_BOTH_WAYS * self.strength * np.abs(gaps).sum(axis=1))

    def prox(self, gaps: Floats, step: Floats) -> Floats:
        cut = _BOTH_WAYS * self.strength * step
        return gaps - np.clip(gaps, -cut, cut)

    def expression(self, gaps: Any) -> Any:
        import cvxpy as cp

        return _BOTH_WAYS * self.strength * cp.sum(cp.abs(gaps), axis=1)

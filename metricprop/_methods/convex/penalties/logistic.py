"""A penalty outside the piecewise family."""

from typing import Any, final

import numpy as np
from scipy.special import entr, expit

from metricprop.interfaces import Floats, Penalty


@final
class Logistic(Penalty):
    """A smooth hinge that never quite reaches 0.

    Every constraint then matters a little, so a fit takes longer than with a hinge.

    Formula:
        phi(z) = log(1 + exp(z))
    """

    def value(self, z: Floats) -> Floats:
        # Several times as fast as logaddexp.
        return np.asarray(np.maximum(z, 0.0) + np.log1p(np.exp(-np.abs(z))))

    def derivative(self, z: Floats) -> Floats:
        return np.asarray(expit(z))

    def conjugate(self, slope: Floats) -> Floats:
        return np.asarray(-entr(slope) - entr(1 - slope))

    def expression(self, z: Any) -> Any:
        import cvxpy as cp

        return cp.logistic(z)

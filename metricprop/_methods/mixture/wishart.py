"""Stacks of Wishart distributions, held by their inverse scales."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import digamma, multigammaln

from metricprop._runtime.arrays import Floats


@dataclass(frozen=True, eq=False)
class Wisharts:
    """Distribution k has `freedom[k]` degrees of freedom and the mean `freedom[k] * V[k]^-1`."""

    freedom: Floats
    V: Floats

    @cached_property
    def mean(self) -> Floats:
        root = np.linalg.inv(self._factor)
        return np.asarray(self.freedom[:, None, None] * (root.transpose(0, 2, 1) @ root))

    @cached_property
    def mean_log_det(self) -> Floats:
        return np.asarray(self._digammas + self.V.shape[1] * np.log(2) - self._log_det)

    def divergence(self, freedom: float, scale: float) -> float:
        """Return the summed KL divergence from the prior whose inverse scale is `scale * I`."""
        width = self.V.shape[1]
        terms = (
            freedom * (self._log_det - width * np.log(scale))
            + scale * np.trace(self.mean, axis1=1, axis2=2)
            - self.freedom * width
            + (self.freedom - freedom) * self._digammas
        )
        normalizers = multigammaln(freedom / 2, width) - multigammaln(self.freedom / 2, width)
        return float((terms / 2 + normalizers).sum())

    @cached_property
    def _factor(self) -> Floats:
        return np.asarray(np.linalg.cholesky(self.V), np.float64)

    @cached_property
    def _log_det(self) -> Floats:
        return np.asarray(2 * np.log(np.diagonal(self._factor, axis1=1, axis2=2)).sum(axis=1))

    @cached_property
    def _digammas(self) -> Floats:
        halves = (self.freedom[:, None] - np.arange(self.V.shape[1])) / 2
        return np.asarray(digamma(halves).sum(axis=1))

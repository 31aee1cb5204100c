"""ISMETS's Bayesian linear model from a row's basis to its label, one output for each class."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import digamma, gammaln

from metricprop._methods.mixture.wishart import Wisharts
from metricprop._runtime.arrays import Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class LabelModel:
    """For each output, a Gaussian over (a weight for each basis, a bias) and its two precisions.

    The bias's precision is a Gamma of shape 3/2 and this `rate`.
    """

    mean: Floats
    covariance: Floats
    precision: Wisharts
    rate: Floats

    @classmethod
    def initial(cls, n_outputs: int, n_bases: int) -> Self:
        """Return the model whose expected precisions are all 1."""
        freedom = np.full(n_outputs, n_bases + 1.0)
        return cls(
            mean=np.zeros((n_outputs, n_bases + 1)),
            covariance=np.tile(np.eye(n_bases + 1), (n_outputs, 1, 1)),
            precision=Wisharts(freedom, freedom[:, None, None] * np.eye(n_bases)),
            rate=np.full(n_outputs, 1.5),
        )

    def fit_weights(self, mixture: Floats, targets: Floats) -> Self:
        """Update the Gaussians from the labelled rows."""
        design = self._design
        precision = np.tile(design.T * mixture.sum(axis=0) @ design, (len(self.rate), 1, 1))
        precision[:, :-1, :-1] += self.precision.mean
        precision[:, -1, -1] += 1.5 / self.rate
        covariance = np.linalg.inv(precision)
        mean = np.einsum("cab,cb->ca", covariance, targets.T @ mixture @ design)
        return replace(self, mean=mean, covariance=(covariance + covariance.transpose(0, 2, 1)) / 2)

    def fit_precisions(self) -> Self:
        """Update the two precisions from the Gaussians."""
        moments, n_bases = self._moments, len(self._design)
        scale = n_bases * np.eye(n_bases) + moments[:, :-1, :-1]
        precision = Wisharts(self.precision.freedom, scale)
        return replace(self, precision=precision, rate=1 + moments[:, -1, -1] / 2)

    def log_likelihood(self, targets: Floats) -> Floats:
        """Return the expected log-likelihood of each labelled row under each basis."""
        design = self._design
        squares = np.einsum("ka,ab,kb->k", design, self._moments.sum(axis=0), design)
        constant = len(self.rate) * (np.log(2 * np.pi) + 1)
        return np.asarray(targets @ self.mean @ design.T - (squares + constant) / 2)

    def printed_log_likelihood(self, targets: Floats, mixture: Floats) -> Floats:
        """Return the paper's version, which drops the bias and leans on the last mixture."""
        moments = self._moments.sum(axis=0)[:-1, :-1]
        own = np.diag(moments)
        return np.asarray(
            targets @ self.mean[:, :-1] - own / 2 - mixture @ (moments - np.diag(own))
        )

    def bound(self) -> float:
        """Return the model's own part of the ELBO: its priors and its entropy."""
        moments, n_bases, rate = self._moments, len(self._design), self.rate
        gaussians = (
            self.precision.mean_log_det
            + digamma(1.5)
            - np.log(rate)
            - np.einsum("cab,cab->c", self.precision.mean, moments[:, :-1, :-1])
            - 1.5 / rate * moments[:, -1, -1]
            + np.linalg.slogdet(self.covariance)[1]
            + n_bases
            + 1
        )
        gammas = digamma(1.5) / 2 - gammaln(1.5) + np.log(rate) + 1.5 * (1 - rate) / rate
        return float((gaussians / 2 - gammas).sum()) - self.precision.divergence(n_bases, n_bases)

    @property
    def _design(self) -> Floats:
        n_bases = self.mean.shape[1] - 1
        return np.column_stack([np.eye(n_bases), np.ones(n_bases)])

    @property
    def _moments(self) -> Floats:
        return self.covariance + self.mean[:, :, None] * self.mean[:, None, :]

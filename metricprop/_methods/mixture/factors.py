"""The factors of ISMETS's variational posterior: the bases, the label model and the allocations."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import digamma, entr, gammaln, multigammaln, softmax

from metricprop._runtime.arrays import Floats, Ints, Mask, blocks

_NUMBERS_PER_BLOCK = 1 << 18  # 2 MB, which stays in the cache between the steps of a sweep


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
        linear = targets @ self.mean[:, :-1] - own / 2
        return np.asarray(linear - mixture @ (moments - np.diag(own)))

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


@dataclass(frozen=True, kw_only=True, eq=False)
class Allocations:
    """The statistics of q(centre, basis).

    Attributes:
        mixture: Rows by bases.
        scatter: For each basis, the expected sum of e e' over the gaps from rows to centres.
        entropy: The entropy, less that of choosing each row's centre uniformly.
    """

    mixture: Floats
    scatter: Floats
    entropy: float


def spread_evenly(X: Floats, centres: Ints | None, pooled: bool, mixture: Floats) -> Allocations:
    """Keep the mixture, and give a row's centres (all other rows, if None) equal shares."""
    entropy, (count, width) = float(entr(mixture).sum()), X.shape
    if centres is None:
        X = X - X.mean(axis=0)
        total = X.T @ X / count
        scatter = np.stack([X.T * shares @ X + shares.sum() * total for shares in mixture.T])
        return Allocations(mixture=mixture, scatter=scatter * count / (count - 1), entropy=entropy)
    packed = np.zeros((mixture.shape[1], width * (width + 1) // 2))
    for rows, products, present in _outer_products(X, centres, pooled):
        packed += mixture[rows].T @ (products.sum(axis=1) / present.sum(axis=0)).T
    return Allocations(mixture=mixture, scatter=_unpacked(packed, width), entropy=entropy)


def allocate(
    X: Floats, centres: Ints | None, pooled: bool, bases: Floats, logits: Floats
) -> Allocations:
    """Share each row in proportion to `exp(logits - e' basis e / 2)` over bases and centres."""
    if centres is None:
        return spread_evenly(X, None, pooled, softmax(logits + _all_centres(X, bases), axis=1))
    upper = np.triu_indices(X.shape[1])
    forms = bases[:, *upper] * np.where(upper[0] == upper[1], -0.5, -1.0)
    mixture, packed, entropy = np.empty(logits.shape), np.zeros(forms.shape), 0.0
    for rows, products, present in _outer_products(X, centres, pooled):
        # Rows are the last axis throughout, so that every reduction is over whole vectors.
        flat = products.reshape(len(products), -1)
        scores = (forms @ flat).reshape(len(bases), *present.shape)
        scores += logits[rows].T[:, None]
        if not present.all():
            scores[:, ~present] = -1e300
        scores -= scores.max(axis=(0, 1))
        shares = np.exp(scores)
        totals = shares.sum(axis=(0, 1))
        shares /= totals
        entropy += np.log(totals / present.sum(axis=0)).sum() - np.einsum("kin,kin", shares, scores)
        mixture[rows] = shares.sum(axis=1).T
        packed += shares.reshape(len(bases), -1) @ flat.T
    return Allocations(mixture=mixture, scatter=_unpacked(packed, X.shape[1]), entropy=entropy)


def _outer_products(X: Floats, centres: Ints, pooled: bool) -> Iterator[tuple[Ints, Floats, Mask]]:
    """Yield rows, the upper triangle of e e' by (entry, centre, row), and which centres exist.

    Pooled rows have one centre, which holds the sum over all their neighbours.
    """
    count, width = X.shape
    upper, columns = np.triu_indices(width), np.ascontiguousarray(X.T)
    size = width * (width + centres.shape[1]) if pooled else len(upper[0]) * centres.shape[1]
    for rows in blocks(count, size, max(8 * size, _NUMBERS_PER_BLOCK)):
        if pooled:
            gaps = X[rows, None] - X[centres[rows]]
            products = (gaps.transpose(0, 2, 1) @ gaps)[:, *upper].T[:, None]
            yield rows, products, np.ones(products.shape[1:], bool)
            continue
        present = centres[rows].T >= 0
        gaps = (columns.take(rows[None], axis=1) - columns.take(centres[rows].T, axis=1)) * present
        products, done = np.empty((len(upper[0]), *present.shape)), 0
        for f in range(width):
            np.multiply(gaps[f], gaps[f:], out=products[done : done + width - f])
            done += width - f
        yield rows, products, present


def _unpacked(packed: Floats, width: int) -> Floats:
    matrices, (row, column) = np.empty((len(packed), width, width)), np.triu_indices(width)
    matrices[:, row, column] = matrices[:, column, row] = packed
    return matrices


def _all_centres(X: Floats, bases: Floats) -> Floats:
    """Return `log sum_i exp(-e' basis e / 2)` over all other rows i, by row and basis."""
    sums = np.empty((len(X), len(bases)))
    for k, factor in enumerate(np.linalg.cholesky(bases)):
        points = (X - X.mean(axis=0)) @ factor
        halves = np.einsum("if,if->i", points, points) / 2
        for rows in blocks(len(X), len(X), _NUMBERS_PER_BLOCK):
            scores = points[rows] @ points.T - halves
            scores[rows - rows[0], rows] = -np.inf
            tops = scores.max(axis=1)  # by hand, as scipy's logsumexp is several times slower
            scores -= tops[:, None]
            sums[rows, k] = np.log(np.exp(scores, out=scores).sum(axis=1)) + tops - halves[rows]
    return sums

"""ISMETS's metrics: each point mixes a few shared full matrices."""

from dataclasses import dataclass, replace
from typing import Self, final

import numpy as np
from scipy.special import digamma, gammaln, softmax

from metricprop._runtime.arrays import Floats, Ints, Sparse, blocks
from metricprop.interfaces import Backend, MetricField


@final
@dataclass(frozen=True, kw_only=True, eq=False)
class MixtureField(MetricField):
    """A fitted point's metric is `sum_k mixture[k] * bases[k]`.

    A new point's is the posterior mean after seeing that point too, which takes a little off the
    bases along the directions to its centres.

    Attributes:
        bases: The expected precision matrix of each basis.
        mixture: Points by bases; each row sums to 1.
        counts: How many fitted rows each basis explains.
        freedom: The degrees of freedom of each basis's Wishart posterior.
        variant: The inference that made it.
        n_centres: How many of its nearest fitted points a new point is explained by.
        centres: For new points, the fitted points; otherwise None.
        chosen: For new points, which of `centres` explain each; None means all of them.
    """

    bases: Floats
    mixture: Floats
    counts: Floats
    freedom: Floats
    variant: str
    n_centres: int
    centres: Floats | None = None
    chosen: Ints | None = None

    @property
    def n_active(self) -> int:
        """How many bases survived, by explaining at least half a row."""
        return int((self.counts >= 0.5).sum())

    def matrices(self) -> Floats:
        if self.centres is None:
            return np.tensordot(self.mixture, self.bases, axes=1)
        inflated = (self.freedom + 1) / self.freedom
        matrices = np.tensordot(self.mixture * inflated, self.bases, axes=1)
        for rows in self._blocks():
            solved, squares, shares = self._explain(rows)
            solved *= np.sqrt(shares * (self.freedom + 1) / (1 + squares))[..., None]
            flat = solved.reshape(len(rows), -1, solved.shape[-1])
            matrices[rows] -= flat.transpose(0, 2, 1) @ flat
        return matrices

    def distances(self, others: Floats) -> Floats:
        distances = np.empty((len(self.points), len(others)))
        for rows in blocks(len(self.points), self.bases[0].size):
            for row, matrix in zip(rows, self.take(rows).matrices(), strict=True):
                gaps = others - self.points[row]
                distances[row] = np.einsum("jf,jf->j", gaps @ matrix, gaps)
        return np.maximum(distances, 0.0)

    def take(self, rows: Ints) -> Self:
        chosen = None if self.chosen is None else self.chosen[rows]
        return replace(self, points=self.points[rows], mixture=self.mixture[rows], chosen=chosen)

    def extend(self, points: Floats, backend: Backend, *, affinity: Sparse | None = None) -> Self:
        chosen = None
        if self.variant != "printed":
            k = min(self.n_centres, len(self.points))
            chosen, _ = backend.index(self.points).nearest(points, k)
        mixture = np.empty((len(points), len(self.bases)))
        new = replace(self, points=points, mixture=mixture, centres=self.points, chosen=chosen)
        for rows in new._blocks():
            mixture[rows] = new._explain(rows)[2].sum(axis=1)
        return replace(new, centres=None, chosen=None) if self.variant == "pooled" else new

    def _blocks(self) -> list[Ints]:
        assert self.centres is not None
        n_centres = len(self.centres) if self.chosen is None else self.chosen.shape[1]
        return blocks(len(self.points), n_centres * self.bases[:, 0].size)

    def _explain(self, rows: Ints) -> tuple[Floats, Floats, Floats]:
        """Return W_k e, e' W_k e and the posterior share, by new point, centre and basis."""
        assert self.centres is not None
        freedom, width = self.freedom, self.points.shape[1]
        centres = self.centres if self.chosen is None else self.centres[self.chosen[rows]]
        gaps = self.points[rows, None] - centres
        scale = self.bases / freedom[:, None, None]
        solved = np.tensordot(gaps, scale, axes=(2, 1))
        squares = np.einsum("nikf,nif->nik", solved, gaps)
        log_volume, n_centres = np.linalg.slogdet(scale)[1] / 2, gaps.shape[1]
        if self.variant == "printed":
            logits = np.broadcast_to(np.log1p(self.counts), squares.shape)
        elif self.variant == "pooled":
            expected = digamma((freedom[:, None] - np.arange(width)) / 2).sum(axis=1) / 2
            pooled = n_centres * (expected + log_volume) - freedom * squares.sum(axis=1) / 2
            logits = np.broadcast_to((digamma(1 + self.counts) + pooled)[:, None], squares.shape)
        else:
            density = gammaln((freedom + 1) / 2) - gammaln((freedom + 1 - width) / 2) + log_volume
            logits = np.log1p(self.counts) + density - (freedom + 1) / 2 * np.log1p(squares)
        return solved, squares, softmax(logits, axis=(1, 2))

"""The back end."""

from math import isqrt
from typing import ClassVar

import numpy as np
import torch

from metricprop import InputError
from metricprop.interfaces import Backend, Capabilities, Floats, Index, Ints, Pairs, Sparse
from metricprop_torch._index import TorchIndex
from metricprop_torch._tensors import down, pieces, up, up_sparse


class TorchBackend(Backend):
    """Does a fit's heavy work in PyTorch.

    Attributes:
        device: As PyTorch names it, such as `"cuda"` or `"cuda:1"`.
    """

    device: str = "cpu"
    single_precision: ClassVar[bool] = True
    at_once: ClassVar[int] = 1 << 22
    capabilities = Capabilities(gives={"exact search"})

    def validate(self) -> None:
        try:
            down(up(np.zeros(1), self.device))
        except (RuntimeError, AssertionError, TypeError) as error:
            raise InputError(f"PyTorch cannot use the device {self.device!r}: {error}") from None

    def index(
        self, points: Floats, *, weights: Floats | None = None, groups: Ints | None = None
    ) -> Index:
        return TorchIndex(points, weights, groups, self.device)

    def cityblock(self, points: Floats, others: Floats) -> Floats:
        found, theirs = np.empty((len(points), len(others)), points.dtype), up(others, self.device)
        for rows in pieces(len(points), len(others), self.device):
            found[rows] = down(torch.cdist(up(points[rows], self.device), theirs, 1))
        return found

    def kernel_product(self, points: Floats, others: Floats, weights: Floats) -> Floats:
        theirs, factors = up(others, self.device), up(weights, self.device)
        found = np.empty((len(points), *weights.shape[1:]), weights.dtype)
        for rows in pieces(len(points), len(others), self.device):
            kernel = torch.cdist(up(points[rows], self.device), theirs, 1).neg_().exp_()
            found[rows] = down(kernel.to(factors.dtype) @ factors)
        return found

    def weighted_gaps(self, points: Floats, weights: Floats) -> Floats:
        columns, factors = up(points.T, self.device), up(weights, self.device)
        sums = [
            ((columns[some, :, None] - columns[some, None]).abs_() * factors).sum((1, 2))
            for some in pieces(len(columns), weights.size, self.device)
        ]
        return np.concatenate([np.empty(0), *map(down, sums)])

    def spread(self, edges: Sparse, sources: Floats, factors: Floats) -> Floats:
        matrix, given = up_sparse(edges, self.device), up(sources, self.device)
        before, current = torch.zeros_like(given), given
        for factor in factors.tolist():
            before, current = current, factor * (matrix @ current + given) + (1 - factor) * before
        return np.asarray(down(current))

    def pairs(self, points: Floats, pairs: Ints) -> Pairs:
        return _TorchPairs(points, pairs, self.device)

    def matrix_pairs(self, points: Floats, pairs: Ints, mixing: Sparse) -> Pairs:
        return _MatrixPairs(points, pairs, mixing, self.device)

    def semidefinite(self, matrices: Floats) -> Floats:
        given = up(matrices, self.device).reshape(len(matrices), isqrt(matrices.shape[1]), -1)
        found = (given + given.mT) / 2
        failed = torch.linalg.cholesky_ex(found).info > 0  # far cheaper than eigenvalues
        values, vectors = torch.linalg.eigh(found[failed])
        found[failed] = vectors * values.clamp(min=0)[:, None] @ vectors.mT
        return np.asarray(down(found).reshape(matrices.shape))


class _TorchPairs(Pairs):
    """Points and pairs that stay on the device while a solver steps."""

    def __init__(self, points: Floats, pairs: Ints, device: str) -> None:
        super().__init__(points, pairs)
        self._device, self._points, self._pairs = device, up(points, device), up(pairs, device)
        self._pieces = pieces(len(pairs), points.shape[1], device)

    def distances(self, weights: Floats) -> Floats:
        own, found = up(weights, self._device), self._points.new_empty(len(self.pairs))
        for rows in self._pieces:
            found[rows] = (own[self._pairs[rows, 0]] * self._gaps(rows) ** 2).sum(1)
        return np.asarray(down(found))

    def gradient(self, slopes: Floats) -> Floats:
        own, found = up(slopes, self._device), torch.zeros_like(self._points)
        for rows in self._pieces:
            found.index_add_(0, self._pairs[rows, 0], own[rows, None] * self._gaps(rows) ** 2)
        return np.asarray(down(found))

    def _gaps(self, rows: slice) -> torch.Tensor:
        return self._points[self._pairs[rows, 0]] - self._points[self._pairs[rows, 1]]


class _MatrixPairs(_TorchPairs):
    """Each piece of the pairs also keeps its owners' shares in the matrices."""

    def __init__(self, points: Floats, pairs: Ints, mixing: Sparse, device: str) -> None:
        super().__init__(points, pairs, device)
        self._size = mixing.shape[1], points.shape[1] ** 2
        self._pieces = pieces(len(pairs), self._size[1], device)
        self._shares = [up_sparse(mixing[pairs[rows, 0]], device) for rows in self._pieces]

    def distances(self, weights: Floats) -> Floats:
        bases, found = up(weights, self._device), self._points.new_empty(len(self.pairs))
        for rows, shares in zip(self._pieces, self._shares, strict=True):
            found[rows] = ((shares @ bases) * self._products(rows)).sum(1)
        return np.asarray(down(found))

    def gradient(self, slopes: Floats) -> Floats:
        factors, found = up(slopes, self._device), self._points.new_zeros(self._size)
        for rows, shares in zip(self._pieces, self._shares, strict=True):
            found += shares.t() @ (factors[rows, None] * self._products(rows))
        return np.asarray(down(found))

    def _products(self, rows: slice) -> torch.Tensor:
        gaps = self._gaps(rows)
        return (gaps[:, :, None] * gaps[:, None]).flatten(1)

"""The back end."""

import numpy as np
import torch

from metricprop import InputError
from metricprop.interfaces import Backend, Capabilities, Floats, Index, Ints, Pairs, Sparse
from metricprop_torch._index import TorchIndex
from metricprop_torch._tensors import down, pieces, up


class TorchBackend(Backend):
    """Does a fit's heavy work in PyTorch, in double precision.

    Attributes:
        device: As PyTorch names it, such as `"cuda"` or `"cuda:1"`.
    """

    device: str = "cpu"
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
        return np.asarray(down(torch.cdist(up(points, self.device), up(others, self.device), 1)))

    def kernel_product(self, points: Floats, others: Floats, weights: Floats) -> Floats:
        kernel = torch.cdist(up(points, self.device), up(others, self.device), 1).neg_().exp_()
        return np.asarray(down(kernel @ up(weights, self.device)))

    def spread(self, edges: Sparse, sources: Floats, factors: Floats) -> Floats:
        listed, given = edges.tocoo(), up(sources, self.device)
        places, entries = (
            up(np.array(listed.coords, np.int64), self.device),
            up(listed.data, self.device),
        )
        matrix = torch.sparse_coo_tensor(
            places, entries, edges.shape, check_invariants=False
        ).coalesce()
        before, current = torch.zeros_like(given), given
        for factor in factors.tolist():
            before, current = current, factor * (matrix @ current + given) + (1 - factor) * before
        return np.asarray(down(current))

    def pairs(self, points: Floats, pairs: Ints) -> Pairs:
        return _TorchPairs(points, pairs, self.device)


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

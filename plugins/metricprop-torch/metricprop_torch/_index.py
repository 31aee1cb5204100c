"""Exact search: a matrix product rules points out, and direct differences rank the rest."""

import numpy as np
import torch

from metricprop.interfaces import Floats, Index, Ints
from metricprop_torch._tensors import down, pieces, up


class TorchIndex(Index):
    """Points that stay on the device."""

    def __init__(
        self, points: Floats, weights: Floats | None, groups: Ints | None, device: str
    ) -> None:
        self._device, self._points = device, up(points, device)
        self._weights = None if weights is None else up(weights, device)
        self._groups = up(np.arange(len(points)) if groups is None else groups, device)
        self._centre = self._points.mean(0)
        x = self._points - self._centre
        # A squared distance is the product of these terms with the query's.
        terms = [x**2, x]
        if (v := self._weights) is not None:
            terms += [v, v * x, (v * x**2).sum(1, keepdim=True)]
        # As on the CPU, float32 rules points out. Each term is scaled so that none overflows.
        self._largest = (whole := torch.cat(terms, 1)).abs().amax(0).clamp(min=1e-300)
        self._terms = (whole / self._largest).float()

    def nearest(
        self, queries: Floats, k: int, *, weights: Floats | None = None,
        exclude: Ints | None = None, radius: Floats | None = None,
    ) -> tuple[Ints, Floats]:  # fmt: skip
        count, device = len(queries), self._device
        found, squares = np.full((count, k), -1, np.intp), np.full((count, k), np.inf)
        if not (most := min(k, len(self._points))):
            return found, squares
        given = float(self._weights is None) if weights is None else weights
        u, q = up(np.broadcast_to(given, queries.shape), device), up(queries, device)
        skipped = up(np.full(count, np.iinfo(np.intp).min if exclude is None else exclude), device)
        for rows in pieces(count, len(self._points), device):
            near = self._candidates(q[rows], u[rows], skipped[rows], most)
            exact = self._measured(q[rows], u[rows], near)
            exact[self._groups[near] == skipped[rows, None]] = torch.inf
            exact, order = exact.sort(stable=True)
            found[rows, :most] = down(near.gather(1, order[:, :most]))
            squares[rows, :most] = down(exact[:, :most])
        outside = squares >= np.reshape(np.inf if radius is None else radius, (-1, 1))
        return np.where(outside, -1, found), np.where(outside, np.inf, squares)

    def _candidates(
        self, q: torch.Tensor, u: torch.Tensor, skipped: torch.Tensor, k: int
    ) -> torch.Tensor:
        """Return, in order of position, all points that rounding may have kept from the first k."""
        q = q - self._centre
        terms = [u, -2 * u * q]
        if self._weights is not None:
            terms += [q**2, -2 * q, torch.ones_like(q[:, :1])]
        own = torch.cat(terms, 1) * self._largest
        own /= (own.abs().sum(1) + (u * q**2).sum(1)).clamp(min=1e-300)[:, None]
        rough = own.float() @ self._terms.T
        rough.masked_fill_(self._groups == skipped[:, None], torch.inf)
        limit = rough.topk(k, largest=False)[0][:, -1] + 2.4e-7 * (own.shape[1] + 8)
        most = int((rough <= limit.nan_to_num()[:, None]).sum(1).max())
        return rough.topk(max(most, k), largest=False)[1].sort()[0]

    def _measured(self, q: torch.Tensor, u: torch.Tensor, near: torch.Tensor) -> torch.Tensor:
        exact = q.new_empty(near.shape)
        for rows in pieces(len(q), near.shape[1] * q.shape[1], self._device):
            own = near[rows]
            both = u[rows, None] + (0 if self._weights is None else self._weights[own])
            exact[rows] = (both * (q[rows, None] - self._points[own]) ** 2).sum(2)
        return exact

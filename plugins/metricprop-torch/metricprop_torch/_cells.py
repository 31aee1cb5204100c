"""Kernel regressions, many cells at once. Short cells are filled with rows that count nothing."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from metricprop.interfaces import Cells, Floats, Ints, Placed, Solved
from metricprop_torch._tensors import down, pieces, up


class Rows(NamedTuple):
    """`Placed` rows on the device, by cell."""

    points: Tensor
    codes: Tensor
    limits: Tensor

    def take(self, positions: Tensor, factors: Tensor | None) -> "Rows":
        points, codes, limits = (own[positions] for own in self)
        if factors is None:
            return Rows(points, codes, limits)
        first, last = factors[:, None, : points.shape[2]], factors[:, None, points.shape[2] :]
        return Rows(points * first, codes * last, limits * last)


def tune(
    cells: Cells, targets: Floats, noises: Sequence[Floats], by_row: bool, device: str
) -> list[Floats]:
    """Do as `Backend.tune_cells` says."""
    found, known = [], up(targets, device)
    for part, members, real, anchors in _batches(cells, device):
        K, sizes = _kernel("laplacian", anchors, anchors), real.sum(1)[:, None, None]
        if cells.offsets is not None:
            K *= torch.exp(-up(_filled(cells.offsets[part], 0.0), device))
        K *= real[:, :, None] & real[:, None]
        own, noise = known[members] * real[..., None], up(_filled(noises[part], 1.0), device)
        own = (own - own.sum(1, keepdim=True) / sizes) * real[..., None]
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(K + noise.diag_embed()))
        solved = inverse @ own
        fit = (own * solved).sum((1, 2), keepdim=True)
        slopes = torch.where(fit > 0, sizes / fit * solved @ solved.mT - inverse, 0.0) / 2
        by_noise, slopes = -noise * slopes.diagonal(dim1=1, dim2=2) * real, slopes * K
        sums = [(slopes * gaps).sum(2) for gaps in _differences(anchors)]
        parts = down(torch.stack([*sums, by_noise], 2))
        found += [
            p[: len(m)] if by_row else p.sum(0)
            for p, m in zip(parts, cells.members[part], strict=True)
        ]
    return found


def solve(
    cells: Cells, targets: Floats, noises: Floats, cores: Sequence[int], groups: Ints | None,
    device: str,
) -> list[Solved]:  # fmt: skip
    """Do as `Backend.solve_cells` says. Its cells are equally long."""
    found, known, noise = [], up(targets, device), up(noises, device)
    for part, members, _, anchors in _batches(cells, device):
        system = _kernel(cells.form, anchors, anchors) + noise[members].diag_embed()
        inverse = torch.cholesky_inverse(root := torch.linalg.cholesky(system))
        coefficients = torch.cholesky_solve(known[members], root)
        diagonal = inverse.diagonal(dim1=1, dim2=2)
        misses = coefficients / diagonal[..., None]
        if groups is not None:
            own = up(groups, device)[members]
            misses = torch.linalg.solve(inverse * (own[:, :, None] == own[:, None]), coefficients)
        each = zip(down(coefficients), down(diagonal), down(misses), cores[part], strict=True)
        found += [Solved(c, d[-core:], m[-core:]) for c, d, m, core in each]
    return found


def apply(cells: Cells, coefficients: Floats, queries: Placed, homes: Ints, device: str) -> Floats:
    """Do as `Backend.apply_cells` says."""
    rows, weights, order = (
        _up(queries, device),
        up(coefficients, device),
        up(np.argsort(homes), device),
    )
    values, insides = (
        weights.new_empty((len(homes), weights.shape[2])),
        np.bincount(homes, minlength=len(weights)),
    )
    starts = np.r_[0, np.cumsum(insides)]
    for part, _, _, anchors in _batches(cells, device):
        for place, cell in enumerate(range(len(weights))[part]):
            own, inside = (
                Rows(*(side[place, None] for side in anchors)),
                order[starts[cell] : starts[cell + 1]],
            )
            factors = None if cells.factors is None else up(cells.factors[cell, None], device)
            for block in (inside[some] for some in pieces(len(inside), weights.shape[1], device)):
                values[block] = (
                    _kernel(cells.form, rows.take(block[None], factors), own)[0] @ weights[cell]
                )
    return np.asarray(down(values))


def _batches(cells: Cells, device: str) -> Iterator[tuple[slice, Tensor, Tensor, Rows]]:
    """Yield some cells' places, their members, which of those are real, and their anchors."""
    anchors, size = _up(cells.anchors, device), max(map(len, cells.members))
    for part in pieces(len(cells.members), 4 * size * max(size, anchors.points.shape[1]), device):
        members = up(_filled(cells.members[part], -1), device)
        factors = None if cells.factors is None else up(cells.factors[part], device)
        yield part, members, members >= 0, anchors.take(members, factors)


def _kernel(form: str, rows: Rows, anchors: Rows) -> Tensor:
    if form == "linear":
        centre = anchors.points.mean(1, keepdim=True)
        return (rows.points - centre) @ (anchors.points - centre).mT
    codes = sum(_limited(rows, anchors, code) for code in range(rows.codes.shape[2]))
    if form == "laplacian":
        return torch.exp(-torch.cdist(rows.points, anchors.points, 1) - codes)
    lengths = torch.cdist(rows.points, anchors.points, compute_mode="donot_use_mm_for_euclid_dist")
    lengths = torch.sqrt(lengths**2 + codes)
    return (1 + lengths) * torch.exp(-lengths)


def _differences(rows: Rows) -> Iterator[Tensor]:
    yield from ((x[:, :, None] - x[:, None]).abs_() for x in rows.points.unbind(2))
    yield from (_limited(rows, rows, code) for code in range(rows.codes.shape[2]))


def _limited(rows: Rows, others: Rows, code: int) -> Tensor:
    limits = torch.minimum(rows.limits[:, :, code, None], others.limits[:, None, :, code])
    return torch.minimum(
        (rows.codes[:, :, code, None] - others.codes[:, None, :, code]).abs_(), limits
    )


def _up(rows: Placed, device: str) -> Rows:
    return Rows(*(up(own, device) for own in rows))


def _filled(arrays: Sequence[Any], value: float) -> Any:
    size = max(map(len, arrays))
    return np.array([np.pad(own, (0, size - len(own)), constant_values=value) for own in arrays])

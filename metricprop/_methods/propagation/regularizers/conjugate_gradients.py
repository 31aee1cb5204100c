"""Conjugate gradients on many columns at once, step by step. SciPy's hide the curvature."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from metricprop._runtime.arrays import Floats, Sparse

Map = Callable[[Floats], Floats]

_MOST_STEPS = 5_000  # enough for a condition number of about 100,000
_UNMET = 1e-12  # a random vector has so little along a given one about once in a billion draws


def conjugate_gradients(product: Map, b: Floats, precondition: Map) -> Iterator[tuple[Floats, ...]]:
    """Yield x, `b - product(x)`, the curvature along the last step, and the error that remains.

    That is the residual's preconditioned squared norm, as a share of the first.
    """
    x, residual, direction = np.zeros(b.shape), b, precondition(b)
    size = first = np.einsum("if,if->f", b, direction)
    while True:
        image = product(direction)
        curvature = np.einsum("if,if->f", direction, image)
        length = _ratio(size, curvature)
        x, residual = x + length * direction, residual - length * image
        scaled = precondition(residual)
        last, size = size, np.einsum("if,if->f", residual, scaled)
        yield x, residual, curvature, _ratio(size, first)
        direction = scaled + _ratio(size, last) * direction


def is_definite(A: Sparse) -> bool | None:
    """Say whether a symmetric matrix is positive definite, or None if that stays open.

    Until a step meets negative curvature, no part of the residual that lies along an eigenvector
    with an eigenvalue of 0 or less can shrink. So if a random one vanishes, there is none.
    """
    b = np.random.default_rng(0).normal(size=(A.shape[0], 1))
    for _, residual, curvature, _ in islice(conjugate_gradients(A.dot, b, np.array), _MOST_STEPS):
        if curvature[0] < 0:
            return False
        if np.abs(residual).max() < _UNMET:
            return True
    return None


def _ratio(above: Floats, below: Floats) -> Floats:
    return above / np.where(below > 0, below, np.inf)

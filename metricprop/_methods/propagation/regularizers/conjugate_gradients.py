"""Conjugate gradients on many columns at once, step by step. SciPy's hide the curvature."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from metricprop._runtime.arrays import Floats, Sparse

Map = Callable[[Floats], Floats]

_MOST_STEPS = 5_000  # enough for a condition number of about 100,000
_UNMET = 1e-12  # a random vector has so little along a given one about once in a billion draws


def conjugate_gradients(
    product: Map, b: Floats, precondition: Map
) -> Iterator[tuple[Floats, Floats, Floats]]:
    """Yield x, `b - product(x)` and the curvature along the last step."""
    x, residual, direction, last = np.zeros(b.shape), b, np.zeros(b.shape), np.ones(b.shape[1])
    while True:
        scaled = precondition(residual)
        size = np.einsum("if,if->f", residual, scaled)
        direction = scaled + _ratio(size, last) * direction
        image = product(direction)
        curvature = np.einsum("if,if->f", direction, image)
        length, last = _ratio(size, curvature), size
        x, residual = x + length * direction, residual - length * image
        yield x, residual, curvature


def is_definite(A: Sparse) -> bool | None:
    """Say whether a symmetric matrix is positive definite, or None if that stays open.

    Until a step meets negative curvature, no part of the residual that lies along an eigenvector
    with an eigenvalue of 0 or less can shrink. So if a random one vanishes, there is none.
    """
    b = np.random.default_rng(0).normal(size=(A.shape[0], 1))
    for _, residual, curvature in islice(conjugate_gradients(A.dot, b, np.array), _MOST_STEPS):
        if curvature[0] < 0:
            return False
        if np.abs(residual).max() < _UNMET:
            return True
    return None


def _ratio(above: Floats, below: Floats) -> Floats:
    return above / np.where(below > 0, below, np.inf)

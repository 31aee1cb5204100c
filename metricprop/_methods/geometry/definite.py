"""The test of Cholesky's factorisation, which is far cheaper than finding eigenvalues."""

import numpy as np

from metricprop._runtime.arrays import Floats, Mask
from metricprop._runtime.jit import kernel


@kernel
def symmetrize_and_test(matrices: Floats, symmetric: Floats, definite: Mask) -> None:
    """Write each matrix's symmetric part, and whether that is positive definite."""
    width = matrices.shape[1]
    rest = np.empty((width, width))
    for k in range(len(matrices)):
        for f in range(width):
            for g in range(width):
                symmetric[k, f, g] = rest[f, g] = (matrices[k, f, g] + matrices[k, g, f]) / 2
        definite[k] = True
        for f in range(width):
            if not rest[f, f] > 0:
                definite[k] = False
                break
            pivots = rest[f]
            for g in range(f + 1, width):
                factor, row = pivots[g] / pivots[f], rest[g]
                for h in range(width):  # whole rows, which vectorise better than a triangle
                    row[h] -= factor * pivots[h]

"""SciPy's LAPACK, called so that other threads run meanwhile, which its Python wrappers prevent.

Each works in place on the lower triangle of a square, C-ordered array of float32 or float64.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cython_lapack

Square = NDArray[Any]


def cholesky(system: Square) -> None:
    """Replace a positive definite matrix by its factor."""
    if _call("potrf", system, b"U", len(system), system, len(system)):
        raise np.linalg.LinAlgError("The matrix is not positive definite.")


def solved(factor: Square, sides: NDArray[Any]) -> NDArray[Any]:
    """Return the solution of the system, for each column of the sides."""
    found, (count, width) = np.array(sides, factor.dtype, order="F"), sides.shape
    _call("potrs", factor, b"U", count, width, factor, count, found, count)
    return found


def invert_factor(factor: Square) -> None:
    """Replace a factor by its own inverse."""
    _call("trtri", factor, b"U", b"N", len(factor), factor, len(factor))


def invert_system(factor: Square) -> None:
    """Replace a factor by the inverse of its system."""
    _call("potri", factor, b"U", len(factor), factor, len(factor))


def _call(name: str, square: Square, *arguments: Any) -> int:
    prefix = {"float32": "s", "float64": "d"}[square.dtype.name]
    assert square.flags.c_contiguous
    integer = _integer()
    held = [integer(own) if isinstance(own, int) else own for own in (*arguments, 0)]
    pointers = [
        ctypes.byref(own) if isinstance(own, integer) else getattr(own, "ctypes", own)
        for own in held
    ]
    _routine(prefix + name, len(pointers))(*pointers)
    return int(held[-1].value)


@cache
def _integer() -> Any:
    """Return the integers that this build of SciPy's LAPACK takes, as its signatures say."""
    signature = repr(cython_lapack.__pyx_capi__["dpotrf"])
    return ctypes.c_int if "(char *, int *" in signature else ctypes.c_int64


@cache
def _routine(name: str, n_arguments: int) -> Any:
    from numba.extending import get_cython_function_address

    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)

"""Compiles kernels: serial and free of the GIL, so that they are safe under threads and fork."""

import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pickle import UnpicklingError
from typing import Any, TypeVar, cast

import joblib
import numba
import numpy as np

from metricprop import _simd

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered and fused, but infinities keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}


def kernel(function: Function) -> Function:
    """Compile on first call, and cache where that works. Only Python may call the result.

    The cache notices edits to the kernel's own file and to `_simd.py`, so it may call no other.
    """
    if numba.config.DISABLE_JIT:
        return _interpreted(function)
    compiled = uncached = numba.njit(**_OPTIONS)(function)
    # numba files a kernel by its name and its file's date, which an upgrade need not change.
    sources = [inspect.getsource(m) for m in (sys.modules[function.__module__], _simd)]
    function.__qualname__ += f"_{joblib.hash(sources)[:8]}"
    with suppress(RuntimeError):  # no folder is writable
        compiled = numba.njit(cache=True, **_OPTIONS)(function)

    @wraps(function)
    def run(*arguments: Any) -> Any:
        nonlocal compiled
        try:
            return compiled(*arguments)
        except (OSError, EOFError, UnpicklingError):  # the cache is full or damaged
            compiled = uncached
            return compiled(*arguments)

    return cast(Function, run)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call, which spares building its Python wrapper."""
    options = {
        **_OPTIONS,
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
        "forceinline": True,
    }
    return cast(Function, numba.njit(**options)(function))


def _interpreted(function: Function) -> Function:
    @wraps(function)
    def run(*arguments: Any) -> Any:
        with np.errstate(all="ignore"):  # kernels divide by 0 on purpose
            return function(*arguments)

    return cast(Function, run)

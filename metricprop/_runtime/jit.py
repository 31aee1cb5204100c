"""Compiles kernels: serial and free of the GIL, so that they are safe under threads and fork."""

import inspect
import logging
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pickle import UnpicklingError
from typing import Any, TypeVar, cast

import joblib
import numba
import numpy as np
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable

from metricprop._runtime import simd

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    # Sums may be reordered and fused, but infinities keep their meaning.
    "fastmath": {"contract", "reassoc", "nsz"},
    # These two shorten the compilation.
    "no_cfunc_wrapper": True,
    "no_rewrites": True,
}
_CACHE_ERRORS = OSError, EOFError, UnpicklingError

if hasattr(os, "register_at_fork"):  # a child would wait for ever on a lock that a thread held
    _lock = global_compiler_lock
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class _Compilations(event.Listener):
    """Hears of each function that numba compiles, but of none that it finds in its cache.

    It says once why the call waits.
    """

    _announced = False

    def on_start(self, compilation: Any) -> None:
        if not str(compilation.data["dispatcher"].py_func.__module__).startswith("metricprop."):
            return
        if not self._announced:
            self._announced = True
            logging.getLogger("metricprop").warning(
                "metricprop is compiling its kernels for this machine. That takes some seconds, "
                "and later runs reuse them."
            )

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Compilations())


def kernel(function: Function) -> Function:
    """Compile on first call, and cache where that works. Only Python may call the result.

    The cache notices edits to the kernel's own file and to `simd.py`, so it may call no other.
    """
    if numba.config.DISABLE_JIT:
        return _interpreted(function)
    compiled = uncached = numba.njit(**_OPTIONS)(function)
    # numba files a kernel by its name and its file's date, which an upgrade need not change.
    sources = [inspect.getsource(m) for m in (sys.modules[function.__module__], simd)]
    function.__qualname__ += f"_{joblib.hash(sources)[:8]}"
    with suppress(RuntimeError):  # no folder is writable
        compiled = numba.njit(cache=True, **_OPTIONS)(function)

    @wraps(function)
    def run(*arguments: Any) -> Any:
        nonlocal compiled
        try:
            return compiled(*arguments)
        except _CACHE_ERRORS:
            with suppress(*_CACHE_ERRORS):
                compiled.recompile()  # which also empties a damaged cache
                return compiled(*arguments)
            compiled = uncached  # the disk is full
            return compiled(*arguments)

    return cast(Function, run)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call: once, and not again for each constant given."""
    return cast(Function, register_jitable(**_OPTIONS, forceinline=True)(function))


def _interpreted(function: Function) -> Function:
    @wraps(function)
    def run(*arguments: Any) -> Any:
        with np.errstate(all="ignore"):  # kernels divide by 0 on purpose
            return function(*arguments)

    return cast(Function, run)

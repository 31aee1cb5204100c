"""Spares the same work twice."""

from collections.abc import Callable
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

Result = TypeVar("Result")


_derived: WeakKeyDictionary[Any, dict[str, tuple[Any, Any]]] = WeakKeyDictionary()


def remembered(
    owner: object, name: str, compute: Callable[[], Result], version: object = None
) -> Result:
    """Return what follows from an immutable owner, and keep it for as long as that lives.

    It takes no lock, which a fork could inherit. At worst, two threads do the same work.
    """
    known = _derived.setdefault(owner, {})
    if (last := known.get(name)) is None or last[0] is not version:
        last = known[name] = version, compute()
    return cast(Result, last[1])


def last_result(
    owner: object, name: str, compute: Callable[[], Result], *arrays: NDArray[Any]
) -> Result:
    """Do the same for a result that arrays decide. They may have changed, so they are compared."""
    known = _derived.setdefault(owner, {})
    last = known.get(name)
    if not last or len(last[0]) != len(arrays) or not all(map(np.array_equal, last[0], arrays)):
        last = known[name] = [array.copy() for array in arrays], compute()
    return cast(Result, last[1])

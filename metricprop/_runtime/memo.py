"""Spares the same work twice."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

Result = TypeVar("Result")


class LastResult(Generic[Result]):
    """Remembers one result by the values of the arrays that decide it, so that none is trusted."""

    _last: tuple[list[NDArray[Any]], Result] | None = None

    def get(self, compute: Callable[[], Result], *arrays: NDArray[Any]) -> Result:
        """Return the last result if it was for these arrays, and otherwise compute it."""
        last = self._last
        if not last or len(last[0]) != len(arrays) or not all(map(np.array_equal, last[0], arrays)):
            last = self._last = [array.copy() for array in arrays], compute()
        return last[1]


_derived: WeakKeyDictionary[Any, dict[str, tuple[object, Any]]] = WeakKeyDictionary()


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

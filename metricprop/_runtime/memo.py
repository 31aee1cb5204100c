"""Spares a problem the same work twice, when the solver and then the fit ask about one answer."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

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

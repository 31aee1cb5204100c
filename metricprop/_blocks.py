"""Cuts rows into blocks, so that no array holds a number for every pair of rows."""

import numpy as np

from metricprop._typing import Ints

_NUMBERS = 1 << 21  # 16 MB: enough to hide Python's overhead, and small beside any table


def blocks(count: int, width: int, numbers: int = _NUMBERS) -> list[Ints]:
    """Split `range(count)` so that a block of rows of this width holds about so many numbers."""
    step = max(1, numbers // max(1, width))
    return [np.arange(start, min(start + step, count)) for start in range(0, count, step)]

"""Moves arrays to a device and back, and cuts work into pieces that fit there."""

from typing import Any

import numpy as np
import torch


def up(array: Any, device: str) -> torch.Tensor:
    """Return a copy on the device."""
    return torch.from_numpy(np.array(array, order="C")).to(device)


def down(tensor: torch.Tensor) -> Any:
    """Return a NumPy array."""
    return tensor.cpu().numpy()


def pieces(count: int, width: int, device: str) -> list[slice]:
    """Split `range(count)` so that rows of this width fit in a cache, or keep a GPU busy."""
    step = max(1, (1 << 21 if device == "cpu" else 1 << 27) // max(width, 1))
    return [slice(start, start + step) for start in range(0, count, step)]

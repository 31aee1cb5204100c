"""Moves arrays to a device and back, and cuts work into pieces that fit there."""

from typing import Any

import numpy as np
import torch

_BYTES = 128  # for each number of a piece: eight arrays of float64, in half of the memory


def up(array: Any, device: str) -> torch.Tensor:
    """Return a copy on the device."""
    return torch.from_numpy(np.array(array, order="C")).to(device)


def up_sparse(matrix: Any, device: str) -> torch.Tensor:
    """Return a copy of a SciPy matrix on the device."""
    listed = matrix.tocoo()
    places, entries = up(np.array(listed.coords, np.int64), device), up(listed.data, device)
    return torch.sparse_coo_tensor(places, entries, matrix.shape, check_invariants=False).coalesce()


def down(tensor: torch.Tensor) -> Any:
    """Return a NumPy array."""
    return tensor.cpu().numpy()


def pieces(count: int, width: int, device: str) -> list[slice]:
    """Split `range(count)` so that rows of this width fit in a cache, or in a GPU's free memory."""
    numbers = 1 << 21
    if torch.device(device).type == "cuda":
        idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        numbers = (torch.cuda.mem_get_info(device)[0] + idle) // _BYTES
    step = max(1, numbers // max(width, 1))
    return [slice(start, start + step) for start in range(0, count, step)]

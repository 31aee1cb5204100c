"""Checks pairs and triplets, which name rows by position."""

from typing import Any

import numpy as np

from metricprop._errors import InputError
from metricprop._typing import Ints


def check_pairs(pairs: Any, count: int) -> Ints | None:
    """Return rows of (i, j, +1 or -1), or None if there are none."""
    checked = _positions(pairs, "pairs", "(i, j, +1 or -1)", 2, count)
    if checked is not None and (wrong := np.flatnonzero(np.abs(checked[:, 2]) != 1)).size:
        raise InputError(
            f"pairs[{wrong[0]}] ends in {checked[wrong[0], 2]}. Use +1 for alike and -1 for unlike."
        )
    return checked


def check_triplets(triplets: Any, count: int) -> Ints | None:
    """Return rows of (anchor, near, far), or None if there are none."""
    return _positions(triplets, "triplets", "(anchor, near, far)", 3, count)


def _positions(given: Any, name: str, form: str, n_positions: int, count: int) -> Ints | None:
    if given is None:
        return None
    try:
        table = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be rows of three whole numbers, {form}.") from None
    if not table.size:
        return None
    if table.ndim != 2 or table.shape[1] != 3:
        raise InputError(f"{name} has shape {table.shape}, but needs rows of three: {form}.")
    if not (np.isfinite(table) & (table == np.round(table))).all():
        raise InputError(f"{name} must hold whole numbers, {form}.")
    positions = np.sort(table[:, :n_positions], axis=1)
    if (wrong := np.flatnonzero((positions[:, 0] < 0) | (positions[:, -1] >= count))).size:
        raise InputError(
            f"{name}[{wrong[0]}] names a row outside 0..{count - 1}. Rows go by position in X; "
            "to cross-validate, use metricprop.model_selection, which renumbers them."
        )
    if (wrong := np.flatnonzero((np.diff(positions) == 0).any(axis=1))).size:
        raise InputError(f"{name}[{wrong[0]}] sets a row against itself. Remove it.")
    return table.astype(np.intp)

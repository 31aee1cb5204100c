"""Checks pairs and triplets, which name rows by position and may end in a weight."""

from typing import Any

import numpy as np

from metricprop._runtime.arrays import Floats, Ints
from metricprop._runtime.checks import check_weights
from metricprop._runtime.errors import InputError

Checked = tuple[Ints | None, Floats | None]


def check_pairs(pairs: Any, count: int) -> Checked:
    """Return rows of (i, j, +1 or -1) and their weights; each is None if there are none."""
    checked, weights = _positions(pairs, "pairs", "(i, j, +1 or -1)", 2, count)
    if checked is not None and (wrong := np.flatnonzero(np.abs(checked[:, 2]) != 1)).size:
        raise InputError(
            f"pairs[{wrong[0]}] ends in {checked[wrong[0], 2]}. Use +1 for alike and -1 for unlike."
        )
    return _counted(checked, weights)


def check_triplets(triplets: Any, count: int) -> Checked:
    """Return rows of (anchor, near, far) and their weights; each is None if there are none."""
    return _counted(*_positions(triplets, "triplets", "(anchor, near, far)", 3, count))


def _counted(table: Ints | None, weights: Floats | None) -> Checked:
    if table is None or weights is None:
        return table, None
    table, weights = table[weights > 0], weights[weights > 0]
    return table if len(table) else None, None if (weights == 1).all() else weights


def _positions(given: Any, name: str, form: str, n_positions: int, count: int) -> Checked:
    if given is None:
        return None, None
    form += ", and perhaps a weight"
    try:
        table = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be rows of three whole numbers, {form}.") from None
    if not table.size:
        return None, None
    if table.ndim != 2 or table.shape[1] not in (3, 4):
        raise InputError(f"{name} has shape {table.shape}, but needs rows of three: {form}.")
    table, last = table[:, :3], table[:, 3:].ravel()
    weights = check_weights(f"The weight of {name}", last, len(table)) if len(last) else None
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
    return table.astype(np.intp), weights

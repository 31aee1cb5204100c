"""A column's cells as their file stores them, and the text that they show."""

import re
from collections.abc import Collection
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from metricprop._encode import text_of, tidy
from metricprop._runtime.arrays import Ints

Cells: TypeAlias = "pa.ChunkedArray | NDArray[np.object_]"
"""Arrow's values or, where each cell has a type of its own as in a sheet, Python's."""

_POINT_ZERO = re.compile(r"(-?\d+)\.0+")


class Uncomputed(str):
    """The empty text of a formula whose value was not stored."""


def is_text(cells: Cells) -> bool:
    """Say whether a column is stored as strings."""
    return not isinstance(cells, np.ndarray) and cells.type in (pa.string(), pa.large_string())


def holds_lists(cells: Cells) -> bool:
    """Say whether a column is stored as lists of numbers, all of one length."""
    inner = None if isinstance(cells, np.ndarray) else getattr(cells.type, "value_field", None)
    if inner is None or not (pa.types.is_floating(inner.type) or pa.types.is_integer(inner.type)):
        return False
    return len({*pc.list_value_length(cells).to_pylist()} - {None, 0}) == 1


def holds_bytes(cells: Cells) -> bool:
    """Say whether a column has bytes that were not read as text, however deeply nested."""
    return not isinstance(cells, np.ndarray) and _has_bytes(cells.type)


def _has_bytes(kind: pa.DataType) -> bool:
    inner = [kind.field(place).type for place in range(kind.num_fields)]
    inner += [kind.value_type] if pa.types.is_dictionary(kind) else []
    return any(map(_has_bytes, inner)) if inner else "binary" in str(kind)


def is_blank(cell: object) -> bool:
    """Say whether a cell holds nothing but white space."""
    return isinstance(cell, str) and not cell.strip()


def as_array(cells: Cells) -> Any:
    """Return a NumPy array, or pandas' where NumPy lacks the type. No whole number is rounded."""
    if isinstance(cells, np.ndarray):
        return cells
    if is_text(cells) or pa.types.is_floating(cells.type):
        return cells.to_numpy()
    column = cells.to_pandas(integer_object_nulls=True, use_threads=False)
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def as_objects(cells: Cells) -> list[Any]:
    """Return Python's values, with None for a null."""
    if isinstance(cells, np.ndarray):
        return list(cells)
    if cells.type == pa.float32():  # it prints as it was typed only while it is one
        cells = cells.cast(pa.string()).cast(pa.float64())
    return list(cells.to_pylist())


def without_point_zero(text: str) -> str:
    """Return a whole number's text as it is before a program has made it a float."""
    return match[1] if (match := _POINT_ZERO.fullmatch(text)) else text


def distinct_texts(cells: Cells) -> tuple[Ints, list[str]]:
    """Return each cell's position among the column's tidied texts, and those."""
    values = as_array(cells) if is_text(cells) else [*map(text_of, as_objects(cells))]
    codes, texts = pd.factorize(np.asarray(values, object))
    return codes, [*map(tidy, texts), ""]  # a null has the code -1


def as_text(cells: Cells, missing: Collection[str] = ()) -> Any:
    """Return each cell's tidied text, or NA."""
    codes, texts = distinct_texts(cells)
    return pd.array([None if t in missing else t for t in texts], dtype="string").take(codes)

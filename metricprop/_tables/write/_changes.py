"""What a table becomes with other columns, as a whole or cell by cell."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from metricprop._runtime.arrays import Ints
from metricprop._tables.encode import text_of
from metricprop._tables.read import Cells, Table, as_objects, is_text, missing_cells


def changed(table: Table, columns: Mapping[str, Cells]) -> Table:
    """Return a table in which each column takes the place of its namesake, or is added."""
    added = [name for name in columns if name not in table.cells]
    cells, own = {**table.cells, **columns}, {**table.gaps, **dict.fromkeys(added, ())}
    return replace(table, headings=[*table.headings, *added], columns=[*cells.values()], gaps=own)


def places(table: Table, columns: Mapping[str, Cells]) -> dict[str, int]:
    """Return the position that each of those columns gets in the file's rows."""
    own = dict(zip(table.cells, table.places or range(len(table.columns)), strict=True))
    free = count(max(own.values()) + 1)
    return {name: own[name] if name in own else next(free) for name in columns}


def edits(table: Table, columns: Mapping[str, Cells]) -> Iterator[tuple[int, dict[int, Any]]]:
    """Yield the number of the header and of each row, with its new values by their positions."""
    at = places(table, columns)
    yield table.header_row, {at[name]: name for name in columns if name not in table.cells}
    old = [as_objects(table.cells.get(name, np.full(len(table.rows), None))) for name in columns]
    new = [as_objects(cells) for cells in columns.values()]
    for i, row in enumerate(table.rows):
        cells = zip(at.values(), old, new, strict=True) if row in table.data_rows else ()
        yield row, {p: now[i] for p, was, now in cells if text_of(was[i]) != text_of(now[i])}


def with_empty_records(table: Table) -> Table:
    """Return a table that has a row for each of its file's records."""
    if not table.empty_records:
        return table
    rows = table.rows.union(pd.Index(table.empty_records))
    columns = [taken(cells, table.rows.get_indexer(rows)) for cells in table.columns]
    return replace(table, rows=rows, columns=columns, empty_records=(), whole=False)


def without_gaps(table: Table) -> Table:
    """Return a table that has nulls for the texts that are read as gaps."""
    columns, rows = {}, np.arange(len(table.rows))
    for name, cells in table.cells.items():
        if isinstance(cells, np.ndarray) or is_text(cells):
            columns[name] = taken(cells, np.where(missing_cells(table, name), -1, rows))
    return changed(table, columns)


def taken(cells: Cells, positions: Ints) -> Cells:
    """Return the cells at some positions, and an empty one for -1."""
    if isinstance(cells, np.ndarray):
        return np.append(cells, [None])[positions]
    return cells.take(pa.array(positions, mask=positions < 0))

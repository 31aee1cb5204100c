"""Tables as Arrow holds them, for Parquet."""

import json
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from metricprop._atomic import atomic_write
from metricprop._io import ARFF, Table, distinct_names
from metricprop._writing._types import of_one_type, typed_columns


def as_arrow(table: Table) -> pa.Table:
    """Return a table's columns, in the schema of its file if that had one."""
    columns, schema = [*map(of_one_type, typed_columns(table))], table.source
    if not isinstance(schema, pa.Schema) or schema.metadata == ARFF:
        return pa.table(columns, distinct_names(table.headings))
    for place, field in enumerate(schema):
        if pa.types.is_string_view(field.type) and columns[place].type == pa.large_string():
            columns[place] = columns[place].cast(field.type)
    fields = [*schema, *(pa.field(name, pa.null()) for name in table.headings[len(schema) :])]
    return _in_schema(columns, pa.schema(fields, schema.metadata))


def with_columns(batch: pa.Table, table: Table, columns: Mapping[str, pa.Array]) -> pa.Table:
    """Return a batch in which each column takes the place of its namesake, or is added."""
    # The table's last columns may be held by the names of folders, and not by the batch.
    own = dict(zip(table.cells, batch.columns, strict=False))
    fields = [*batch.schema, *(pa.field(name, pa.null()) for name in columns if name not in own)]
    return _in_schema([*{**own, **columns}.values()], pa.schema(fields, batch.schema.metadata))


def write_batches(batches: Iterator[pa.Table], path: Path) -> None:
    """Write a Parquet file atomically."""
    first = next(batches)
    with atomic_write(path) as stream, pq.ParquetWriter(stream, first.schema) as writer:
        for batch in chain([first], batches):
            writer.write_table(batch)


def _in_schema(columns: list[pa.Array], schema: pa.Schema) -> pa.Table:
    """Keep the fields and metadata, but for what would give a changed column its old type."""
    pairs, metadata = list(zip(schema, columns, strict=True)), dict(schema.metadata or {})
    retyped = {field.name for field, column in pairs if field.type != column.type}
    if notes := schema.pandas_metadata:
        notes["columns"] = [entry for entry in notes["columns"] if entry["name"] not in retyped]
        metadata[b"pandas"] = json.dumps(notes)
    fields = [pa.field(f.name, c.type) if f.name in retyped else f for f, c in pairs]
    return pa.Table.from_arrays(columns, schema=pa.schema(fields, metadata))

"""Tables as Arrow holds them, for Parquet."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice, starmap, zip_longest
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from metricprop._runtime.atomic import atomic_write
from metricprop._tables.read import ARFF, Table, distinct_names, read_as
from metricprop._tables.write._types import of_one_type, typed_columns

# Spark, Avro, Protobuf and others trust their own schema, and without it use Parquet's.
_SCHEMAS = b".row.metadata", b".schema", b".descriptor"


def as_arrow(table: Table) -> pa.Table:
    """Return a table's columns, in the schema of its file if that had one."""
    columns, source = [*map(of_one_type, typed_columns(table))], table.source
    if not isinstance(source, pa.Schema) or source.metadata == ARFF:
        return pa.table(columns, distinct_names(table.headings))
    fields, new = [], []
    for field, name, column in zip_longest(source, table.headings, columns):
        if field is None or column.type not in (field.type, read_as(field.type)):
            new.append(field := pa.field(name, column.type))
        fields.append(field)
    metadata = _metadata(source, pa.schema(new)) if new else source.metadata
    return pa.Table.from_arrays(columns, schema=pa.schema(fields, metadata))


def write_batches(batches: Iterator[tuple[Table, Mapping[str, pa.Array]]], path: Path) -> None:
    """Write a folder's file atomically. Each column replaces its namesake, or is added."""
    first = next(tables := starmap(_changed, batches))
    with atomic_write(path) as stream, pq.ParquetWriter(stream, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _changed(table: Table, columns: Mapping[str, pa.Array]) -> pa.Table:
    own = dict(islice(table.cells.items(), len(table.source)))  # the others are the folders' keys
    headings = [*table.headings[: len(own)], *(name for name in columns if name not in own)]
    return as_arrow(replace(table, headings=headings, columns=[*{**own, **columns}.values()]))


def _metadata(source: pa.Schema, new: pa.Schema) -> dict[bytes, bytes | str]:
    """Describe the added and retyped columns, or drop a description that cannot be extended."""
    kept = {key: v for key, v in (source.metadata or {}).items() if not key.endswith(_SCHEMAS)}
    if about := source.pandas_metadata:
        added = pa.Schema.from_pandas(new.empty_table().to_pandas()).pandas_metadata
        entries = {c.get("field_name", c["name"]): c for c in about["columns"] + added["columns"]}
        about["columns"], levels = [*entries.values()], about.get("column_indexes", ())
        if [level["pandas_type"] for level in levels] != ["unicode"]:  # as the added names are
            about["column_indexes"] = added["column_indexes"]
        kept[b"pandas"] = json.dumps(about)
    about = json.loads(kept.get(b"huggingface", "{}"))
    if features := about.get("info", {}).get("features"):
        features |= {field.name: {"dtype": str(field.type), "_type": "Value"} for field in new}
        kept[b"huggingface"] = json.dumps(about)
    return kept

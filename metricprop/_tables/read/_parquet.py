"""Parquet files."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from metricprop._runtime import limits
from metricprop._runtime.errors import InputError, warn
from metricprop._tables.read._options import ReadOptions
from metricprop._tables.read._table import SAVED_INDEX, Table

_ROWS_AT_ONCE = 1024
# Impala stores text as plain bytes, and Arrow computes little on views.
_TEXT = pa.binary(), pa.large_binary(), pa.binary_view(), pa.string_view()


def read_parquet(data: bytes) -> pa.Table:
    """Return a file's columns, a saved index among them."""
    with opened(source := pa.py_buffer(data)) as file:
        about = file.metadata
        limits.check_shape(about.num_rows, about.num_columns)
        groups = map(about.row_group, range(about.num_row_groups))
        limits.check_file(sum(group.total_byte_size for group in groups), "Unpacked, the file")
    if not about.num_rows:
        raise InputError("The table is empty. Export it again.")
    found, size = [], 0  # repeated text is stored once, so its size shows only as it is read
    for batch in batches(source, exact_unit([source]), _ROWS_AT_ONCE):
        found.append(batch)
        size += sum(getattr(c.chunk(0), "indices", c).nbytes for c in batch.columns)
        limits.check_file(size, "Unpacked, the file")
    return pa.concat_tables(found)


@contextmanager
def opened(source: Path | pa.Buffer, unit: str = "us") -> Iterator[pq.ParquetFile]:
    """Open a file so that a row group, which may be huge, is never held whole."""
    try:
        lean = {"pre_buffer": False, "buffer_size": 1 << 16}
        with pq.ParquetFile(source, coerce_int96_timestamp_unit=unit, **lean) as file:
            for key in (b"pandas", b"huggingface"):  # a writer extends these
                json.loads((file.metadata.metadata or {}).get(key, "{}"))
            yield file
    except (InputError, MemoryError):
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        name = f"The file {source}" if isinstance(source, Path) else "The Parquet file"
        raise InputError(f"{name} is damaged ({error}). Export it again.") from error


def batches(source: Path | pa.Buffer, unit: str, size: int, **choice: object) -> Iterator[pa.Table]:
    """Yield a file's rows, with its INT96 times in a unit. No rows are one batch."""
    with opened(source, unit) as file:
        if not file.metadata.num_rows:
            yield file.schema_arrow.empty_table()
        for batch in file.iter_batches(size, use_threads=False, **choice):
            batch.validate(full=True)
            yield pa.Table.from_batches([batch])


def exact_unit(sources: Iterable[Path | pa.Buffer]) -> str:
    """Return a unit that holds all INT96 times. Arrow silently changes those that do not fit."""
    too_fine = too_far = False
    for source in sources:
        with opened(source) as file:
            names = [column.path for column in file.schema if column.physical_type == "INT96"]
        readings = [batches(source, u, _ROWS_AT_ONCE, columns=names) for u in ("us", "ns") if names]
        for coarse, fine in zip(*readings, strict=True):
            wrapped = coarse.cast(fine.schema, safe=False)
            too_fine |= wrapped != fine
            too_far |= wrapped.cast(coarse.schema, safe=False) != coarse
        if too_fine and too_far:
            raise InputError(
                f"The INT96 times in {', '.join(names)} cannot be read exactly: some have "
                "nanoseconds, and some lie outside 1677 to 2262. Export them in microseconds."
            )
    return "ns" if too_fine else "us"


def from_arrow(stored: pa.Table, options: ReadOptions) -> Table:
    """Return records as a table whose rows are numbered from 1."""
    marked = (stored.schema.pandas_metadata or {}).get("index_columns", ())
    index = [name for name in stored.column_names if name in marked]
    if named := [name for name in index if not SAVED_INDEX.fullmatch(name)]:
        warn(f"The index {', '.join(map(repr, named))} was not used. To use it, make it a column.")
    return Table(
        headings=stored.column_names, columns=[*map(_readable, stored.columns)], index=index,
        source=stored.schema, rows=pd.RangeIndex(1, len(stored) + 1), options=options,
    )  # fmt: skip


def read_as(kind: pa.DataType) -> pa.DataType:
    """Return the type in which a stored one is read, unless its bytes are not UTF-8."""
    inner = [f.with_type(read_as(f.type)) for f in map(kind.field, range(kind.num_fields))]
    if pa.types.is_struct(kind) or pa.types.is_list(kind):
        return pa.struct(inner) if pa.types.is_struct(kind) else pa.list_(*inner)
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, read_as(kind.value_type), kind.ordered)
    return pa.large_string() if kind in _TEXT else kind


def _readable(column: pa.ChunkedArray) -> pa.ChunkedArray:
    with suppress(pa.ArrowInvalid):
        return column.cast(read_as(column.type))
    return column

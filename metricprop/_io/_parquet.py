"""Parquet files."""

from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from metricprop import _limits
from metricprop._errors import InputError

_ROWS_AT_ONCE = 1024


def read_parquet(data: bytes) -> pd.DataFrame:
    """Return a file's columns, a saved index among them."""
    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        about = file.metadata
        _limits.check_shape(about.num_rows, about.num_columns)
        groups = map(about.row_group, range(about.num_row_groups))
        _limits.check_file(sum(group.total_byte_size for group in groups), "Unpacked, the file")
        # Repeated text is stored once, so its true size shows only as it is read.
        batches, size = [], 0
        for batch in file.iter_batches(_ROWS_AT_ONCE, use_threads=False):
            batch.validate(full=True)
            batches.append(batch)
            size += sum(getattr(column, "indices", column).nbytes for column in batch.columns)
            _limits.check_file(size, "Unpacked, the file")
        return as_cells(pa.Table.from_batches(batches, file.schema_arrow))
    except (InputError, MemoryError):
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"The Parquet file is damaged ({error}). Export it again.") from error


def as_cells(table: pa.Table) -> pd.DataFrame:
    """Return Arrow's columns as those of a `Table`."""
    plain = table.replace_schema_metadata()
    cells: pd.DataFrame = plain.to_pandas(integer_object_nulls=True, use_threads=False)
    return cells


def write_parquet(frame: pd.DataFrame, stream: IO[bytes]) -> None:
    """Write a frame whose columns each have one type."""
    frame.to_parquet(stream, index=False)

"""Parquet files."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from metricprop import _limits
from metricprop._errors import InputError
from metricprop._io._options import ReadOptions
from metricprop._io._table import Table

_ROWS_AT_ONCE = 1024


def read_parquet(data: bytes) -> pa.Table:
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
        if not batches:
            raise InputError("The table is empty. Export it again.")
        return pa.Table.from_batches(batches, file.schema_arrow)
    except (InputError, MemoryError):
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"The Parquet file is damaged ({error}). Export it again.") from error


def from_arrow(stored: pa.Table, options: ReadOptions) -> Table:
    """Return records as a table whose rows are numbered from 1."""
    views = pa.types.is_string_view  # Arrow computes little on these
    columns = [c.cast(pa.large_string()) if views(c.type) else c for c in stored.columns]
    return Table(
        headings=stored.column_names, columns=columns, source=stored.schema,
        rows=pd.RangeIndex(1, len(stored) + 1), options=options,
    )  # fmt: skip

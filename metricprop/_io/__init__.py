"""Reading and writing tables."""

from metricprop._io._columns import DOUBTFUL, MISSING, Column, as_text, text_of
from metricprop._io._folder import (
    Partition,
    decoded,
    is_parquet,
    joined,
    open_folder,
    replaced,
    write_batches,
)
from metricprop._io._options import ReadOptions
from metricprop._io._parquet import as_cells
from metricprop._io._read import open_table, read_table
from metricprop._io._table import Table, distinct_names
from metricprop._io._text import fold, note, tidy
from metricprop._io._write import check_format, write_delimited, write_table

__all__ = [
    "DOUBTFUL",
    "MISSING",
    "Column",
    "Partition",
    "ReadOptions",
    "Table",
    "as_cells",
    "as_text",
    "check_format",
    "decoded",
    "distinct_names",
    "fold",
    "is_parquet",
    "joined",
    "note",
    "open_folder",
    "open_table",
    "read_table",
    "replaced",
    "text_of",
    "tidy",
    "write_batches",
    "write_delimited",
    "write_table",
]

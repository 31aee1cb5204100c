"""Reading tables."""

from metricprop._tables.read._arff import ARFF, parse_arff, quote
from metricprop._tables.read._cells import (
    Cells,
    as_objects,
    as_text,
    holds_bytes,
    is_text,
    without_point_zero,
)
from metricprop._tables.read._delimited import records, unquoted
from metricprop._tables.read._folder import Partition, decoded, is_parquet, joined, open_folder
from metricprop._tables.read._options import Habits, ReadOptions, listed
from metricprop._tables.read._parquet import from_arrow, read_as
from metricprop._tables.read._read import open_table, read_table
from metricprop._tables.read._table import Sheet, Table, TextFile, distinct_names
from metricprop._tables.read._values import (
    as_frame,
    decimal_mark,
    missing_cells,
    require_values,
    values,
)
from metricprop._tables.read._xlsx import numbered

__all__ = [
    "ARFF", "Cells", "Habits", "Partition", "ReadOptions", "Sheet", "Table", "TextFile", "as_frame",
    "as_objects", "as_text", "decimal_mark", "decoded", "distinct_names", "from_arrow",
    "holds_bytes", "is_parquet", "is_text", "joined", "listed", "missing_cells", "numbered",
    "open_folder", "open_table", "parse_arff", "quote", "read_as", "read_table", "records",
    "require_values", "unquoted", "values", "without_point_zero",
]  # fmt: skip

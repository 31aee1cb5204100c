"""Reading tables."""

from metricprop._tables.read._arff import ARFF, parse_arff, quote
from metricprop._tables.read._cells import (
    Cells,
    Column,
    Uncomputed,
    as_objects,
    as_text,
    holds_bytes,
    is_text,
    text_of,
    without_point_zero,
)
from metricprop._tables.read._dates import Dates
from metricprop._tables.read._delimited import records, unquoted
from metricprop._tables.read._folder import Partition, decoded, is_parquet, joined, open_folder
from metricprop._tables.read._gaps import is_error, is_gap, may_be_gap
from metricprop._tables.read._numbers import read_numbers
from metricprop._tables.read._options import Habits, ReadOptions, listed
from metricprop._tables.read._parquet import from_arrow, read_as
from metricprop._tables.read._read import open_table, read_table
from metricprop._tables.read._table import Sheet, Table, TextFile, distinct_names
from metricprop._tables.read._text import fold, tidy
from metricprop._tables.read._values import decimal_mark, gaps, habits, values
from metricprop._tables.read._xlsx import numbered

__all__ = [
    "ARFF",
    "Cells",
    "Column",
    "Dates",
    "Habits",
    "Partition",
    "ReadOptions",
    "Sheet",
    "Table",
    "TextFile",
    "Uncomputed",
    "as_objects",
    "as_text",
    "decimal_mark",
    "decoded",
    "distinct_names",
    "fold",
    "from_arrow",
    "gaps",
    "habits",
    "holds_bytes",
    "is_error",
    "is_gap",
    "is_parquet",
    "is_text",
    "joined",
    "listed",
    "may_be_gap",
    "numbered",
    "open_folder",
    "open_table",
    "parse_arff",
    "quote",
    "read_as",
    "read_numbers",
    "read_table",
    "records",
    "text_of",
    "tidy",
    "unquoted",
    "values",
    "without_point_zero",
]

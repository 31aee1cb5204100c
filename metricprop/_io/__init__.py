"""Reading and writing tables."""

from metricprop._io._columns import DOUBTFUL, MISSING, Column, as_text, text_of
from metricprop._io._options import ReadOptions
from metricprop._io._read import open_table, read_table
from metricprop._io._table import Table, distinct_names
from metricprop._io._text import fold, note, tidy
from metricprop._io._write import check_format, write_delimited, write_table

__all__ = [
    "DOUBTFUL",
    "MISSING",
    "Column",
    "ReadOptions",
    "Table",
    "as_text",
    "check_format",
    "distinct_names",
    "fold",
    "note",
    "open_table",
    "read_table",
    "text_of",
    "tidy",
    "write_delimited",
    "write_table",
]

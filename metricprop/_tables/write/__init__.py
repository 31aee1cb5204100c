"""Writing a table again, with some columns changed or added."""

from metricprop._tables.write._arrow import write_batches
from metricprop._tables.write._changes import changed, taken
from metricprop._tables.write._types import of_one_type
from metricprop._tables.write._workbook import computed_from
from metricprop._tables.write._write import check_capacity, check_format, output_rows, write_table

__all__ = [
    "changed", "check_capacity", "check_format", "computed_from", "of_one_type", "output_rows",
    "taken", "write_batches", "write_table",
]  # fmt: skip

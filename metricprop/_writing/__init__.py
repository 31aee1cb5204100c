"""Writing a table again, with some columns changed or added."""

from metricprop._writing._arrow import write_batches
from metricprop._writing._delimited import write_delimited
from metricprop._writing._write import (
    changed,
    check_capacity,
    check_format,
    keeps_workbook,
    write_table,
)

__all__ = [
    "changed",
    "check_capacity",
    "check_format",
    "keeps_workbook",
    "write_batches",
    "write_delimited",
    "write_table",
]

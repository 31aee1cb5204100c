"""Reads a table, and writes it again with some columns changed or added."""

from metricprop.labelling.files._cells import (
    Cells,
    as_objects,
    as_text,
    holds_bytes,
    is_text,
    without_point_zero,
)
from metricprop.labelling.files._formats import (
    check_capacity,
    check_format,
    open_table,
    output_rows,
    read_table,
    write_table,
)
from metricprop.labelling.files._parquet import (
    Partition,
    decoded,
    from_arrow,
    is_parquet,
    joined,
    open_folder,
    write_batches,
)
from metricprop.labelling.files._table import ReadOptions, Table, distinct_names, listed
from metricprop.labelling.files._values import (
    as_frame,
    changed,
    decimal_mark,
    of_one_type,
    require_values,
    taken,
    values,
)
from metricprop.labelling.files._workbook import computed_from

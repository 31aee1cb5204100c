"""The rows of a folder that a fit learns from: every labelled one, and a sample of the others."""

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from metricprop._cli._flags import Columns
from metricprop._cli._partitions import Workers
from metricprop._cli._training import Training, as_training, given_targets
from metricprop._io import Partition, ReadOptions, Table, as_cells, joined
from metricprop._progress import begin

_CELLS, _ROWS = 8_000_000, (5_000, 50_000)  # of the sample: its fit takes about a gigabyte


def sample_training(
    files: list[Partition], workers: Workers, columns: Columns, options: ReadOptions, seed: int
) -> tuple[Training, pa.ChunkedArray]:
    """Return those rows, each named by its number and file, and their target as it is stored."""
    begin("Finding the labelled rows")
    size = np.clip(_CELLS // len(files[0].types), *_ROWS)
    share = float(size / sum(file.n_rows for file in files))
    files = [file for file in files if file.n_rows]
    drawn = workers.map(partial(_draw, columns, options, share, seed), files)
    rows = joined([own for own, _ in drawn])
    names = [f"{n} of {f.name}" for f, (_, own) in zip(files, drawn, strict=True) for n in own]
    table = Table(cells=as_cells(rows).set_axis(names), options=options)
    data = as_training(table, columns, Path())
    return data, rows.column(table.names.index(data.target))


def _draw(
    columns: Columns, options: ReadOptions, share: float, seed: int, file: Partition
) -> tuple[pa.Table, list[int]]:
    random, kept, numbers = np.random.default_rng([seed, *bytes(file.name)]), [], []
    with file.blamed():
        for batch, table in file.tables(options):
            rows, given = table.cells.index, given_targets(table, columns).dropna().index
            chosen = rows.isin(given) | (random.random(len(rows)) < share)
            kept.append(file.with_keys(batch).filter(chosen))
            numbers += rows[chosen].tolist()
    return pa.concat_tables(kept), numbers

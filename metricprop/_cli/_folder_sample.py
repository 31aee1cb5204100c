"""The rows of a folder that a fit learns from: every labelled one, and a sample of the others."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from metricprop._cli._flags import Columns
from metricprop._cli._partitions import Workers
from metricprop._cli._targets import given_targets
from metricprop._cli._training import Training, as_training
from metricprop._io import Partition, ReadOptions, from_arrow, joined
from metricprop._progress import begin

_CELLS, _ROWS = 8_000_000, (5_000, 50_000)  # of the sample: its fit takes about a gigabyte


def sample_training(
    files: list[Partition], workers: Workers, columns: Columns, options: ReadOptions, seed: int
) -> Training:
    """Return those rows, each named by its number and file."""
    begin("Finding the labelled rows")
    size = np.clip(_CELLS // len(files[0].types), *_ROWS)
    share = float(size / sum(file.n_rows for file in files))
    files = [file for file in files if file.n_rows]
    drawn = workers.map(partial(_draw, columns, options, share, seed), files)
    rows = joined([own for own, _ in drawn])
    names = [f"{n} of {f.name}" for f, (_, own) in zip(files, drawn, strict=True) for n in own]
    table = replace(from_arrow(rows, options), rows=pd.Index(names), whole=False)
    return as_training(table, columns)


def _draw(
    columns: Columns, options: ReadOptions, share: float, seed: int, file: Partition
) -> tuple[pa.Table, list[int]]:
    random, kept, numbers = np.random.default_rng([seed, *bytes(file.name)]), [], []
    with file.blamed():
        for batch, table in file.tables(options):
            rows, given = table.rows, given_targets(table, columns).dropna().index
            chosen = rows.isin(given) | (random.random(len(rows)) < share)
            kept.append(file.with_keys(batch).filter(chosen))
            numbers += rows[chosen].tolist()
    return pa.concat_tables(kept), numbers

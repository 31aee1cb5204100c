"""Writes a folder's files again with a model's answers, each by a task of its own."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from metricprop._atomic import atomic_folder
from metricprop._cli._answers import Added, predictions
from metricprop._cli._earlier import guessed, label_columns, named
from metricprop._cli._features import features
from metricprop._cli._files import FINISHED
from metricprop._cli._flags import Columns, Task
from metricprop._cli._partitions import Workers
from metricprop._cli._targets import given_targets
from metricprop._cli._training import Training
from metricprop._errors import InputError, MetricPropError
from metricprop._estimator import Model, load
from metricprop._io import Partition, ReadOptions, Table, decoded
from metricprop._progress import begin
from metricprop._writing import with_columns, write_batches

Answer = Callable[[Model, pa.Table, Table], tuple[pa.Table, int]]
"""From a batch as it is stored and as it is read, to the one to write and its count of answers."""

_MODEL = ".model"  # the workers share the folder, and one that is started again finds it there


def write_folder(
    model: Model, answer: Answer, files: list[Partition], options: ReadOptions, output: Path,
    workers: Workers,
) -> int:  # fmt: skip
    """Write the output, which appears only once it is whole. Return the count of answers."""
    begin("Labelling")
    with atomic_folder(output) as draft:
        for file in files:
            (draft / file.name).parent.mkdir(parents=True, exist_ok=True)
        model.set_params(n_jobs=workers.threads_each(len(files))).save(draft / _MODEL)
        counts = workers.map(partial(_write_file, answer, options, draft), files)
        (draft / _MODEL).unlink()
        (draft / FINISHED[0]).write_text(FINISHED[1])
    return sum(counts)


def predicted(least: float, model: Model, batch: pa.Table, table: Table) -> tuple[pa.Table, int]:
    """Add the columns of `predict`."""
    added = _predictions(model, table, table.rows, least)
    return with_columns(batch, table, named(table, added, {})), len(batch) - added[
        "prediction"
    ].null_count


@dataclass(frozen=True)
class Filled:
    """Fills in the target and adds the columns of `label`.

    Attributes:
        cells: For each class a cell that has it, in the type in which the target is written.
    """

    columns: Columns
    least: float
    cells: pa.Array

    @classmethod
    def like(cls, model: Model, data: Training, columns: Columns, least: float) -> "Filled":
        """Take the cells from the fitted rows."""
        stored = decoded(data.cells)
        if columns.task == Task.REGRESSION:
            exact = pa.types.is_integer(stored.type) or pa.types.is_decimal(stored.type)
            return cls(columns, least, pa.array([], pa.float64() if exact else stored.type))
        given = data.y.dropna().drop_duplicates()
        rows = given.index[pd.Index(given).get_indexer(pd.Index(getattr(model, "classes_", [])))]
        return cls(columns, least, stored.take(data.table.rows.get_indexer(rows)).combine_chunks())

    def __call__(self, model: Model, batch: pa.Table, table: Table) -> tuple[pa.Table, int]:
        target, given = table.find(self.columns.target), given_targets(table, self.columns)
        added = _predictions(model, table, given.index[given.isna()], self.least)
        guesses = added.pop("prediction")
        sure = guesses.is_valid()
        if self.columns.task == Task.REGRESSION:
            ends = pa.array(given.astype(float), from_pandas=True)
            added = {name: pc.coalesce(column, ends) for name, column in added.items()}
        else:
            classes = pa.array(getattr(model, "classes_", np.empty(0)).tolist())
            guesses = self.cells.take(pc.index_in(guesses, classes))
            added["confidence"] = pc.if_else(given.notna().to_numpy(), 1.0, added["confidence"])
        own, kind = batch.column([*table.cells].index(target)), self.cells.type
        own = pa.nulls(len(own), kind) if own.null_count == len(own) else own.cast(kind)
        new = pc.or_(sure, pa.array(guessed(table, target), pa.bool_()))
        filled = {target: pc.if_else(new, guesses.cast(kind, safe=False), own)}
        added = named(table, {**added, "filled": sure}, label_columns(table, target), f"{target}_")
        return with_columns(batch, table, filled | added), sure.true_count


def refuse_target_in_names(files: list[Partition], table: Table, target: str) -> None:
    """Refuse to fill in a column that is held by the folders' names."""
    if (name := table.headings[[*table.cells].index(target)]) in files[0].keys:
        raise InputError(
            f"The files are partitioned by {name!r}, so a filled row would be in the wrong folder. "
            "Save them without that partitioning, or use `metricprop fit` and `predict`."
        )


def _write_file(answer: Answer, options: ReadOptions, draft: Path, file: Partition) -> int:
    count = 0

    def batches() -> Iterator[pa.Table]:
        nonlocal count
        for batch, table in file.tables(options):
            if not (draft / _MODEL).exists():
                raise MetricPropError(f"{draft} is gone, or this worker does not share its disk.")
            written, answered = answer(_load(draft / _MODEL), batch, table)
            count += answered
            yield written

    with file.blamed():
        write_batches(batches(), draft / file.name)
    return count


_load = lru_cache(maxsize=1)(load)


def _predictions(
    model: Model, table: Table, rows: "pd.Index[int]", least: float
) -> dict[str, pa.Array]:
    """Return some rows' answers, and null for the others, in the same types for any batch."""
    classes = getattr(model, "classes_", None)
    names = ("prediction", "low", "high") if classes is None else ("prediction", "confidence")
    kinds = dict.fromkeys(names, pa.float64())
    if classes is not None:
        kinds["prediction"] = pa.array(classes.tolist()).type
    if not len(rows):
        return {name: pa.nulls(len(table.rows), kind) for name, kind in kinds.items()}
    found: Added = predictions(model, features(table, model).loc[rows], least)
    return {
        name: pa.array(found[name].reindex(table.rows), kind, from_pandas=True)
        for name, kind in kinds.items()
    }

"""A file and a folder each give rows to learn from, and are written again with the answers."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import copy_context
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from itertools import chain, count
from pathlib import Path
from typing import IO, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from metricprop._estimator import Model, fitted, load
from metricprop._runtime.atomic import PathLike, atomic_folder
from metricprop._runtime.errors import InputError, MetricPropError, diverted, warn
from metricprop._runtime.progress import begin, update
from metricprop._runtime.threads import parallel_map
from metricprop._runtime.workers import completed
from metricprop.labelling._arguments import Columns
from metricprop.labelling._earlier import texts
from metricprop.labelling._filling import Answer, Answered
from metricprop.labelling._output import Output
from metricprop.labelling._training import Training, as_training, given_targets
from metricprop.labelling.files import (
    Cells,
    Partition,
    ReadOptions,
    Table,
    check_capacity,
    check_format,
    from_arrow,
    joined,
    open_folder,
    open_table,
    write_batches,
    write_table,
)

Destination = PathLike | IO[bytes] | None

_MOST_ADDED = 6  # columns
_CELLS, _ROWS = 8_000_000, (5_000, 50_000)  # of a folder's sample: its fit takes about a gigabyte
_MODEL = ".model"  # the workers share the folder, and one that is started again finds it there
Result = TypeVar("Result")
Task = Callable[[Partition], Result]


@dataclass
class File:
    """One file, which is read whole. `expected` names help to find its sheet and its header."""

    path: Path
    options: ReadOptions
    expected: Sequence[str]
    output: Output | IO[bytes] | None = None
    escape: bool | None = None

    @cached_property
    def table(self) -> Table:
        table = open_table(self.path, self.options, expected=self.expected)
        if (output := self.output) is not None:
            place = output.path if isinstance(output, Output) else output
            check_capacity(table, place, _MOST_ADDED)
        return table

    def training(self, columns: Columns, model: Model, *, starting: bool = False) -> Training:
        self.table = (data := as_training(self.table, columns, starting=starting)).table
        return data

    def write(self, model: Model, answer: Answer, *, worked_in: bool) -> Answered:
        answered, table = answer(model, self.table), self.table
        if hasattr(model, "classes_"):  # so that they keep their spelling in any format
            codes = [*table.options.categorical, *answered.columns]
            table = replace(table, options=replace(table.options, categorical=codes))
        if isinstance(self.output, Output):
            with self.output.writing(worked_in=worked_in):
                path, check = self.output.path, self.output.check
                write_table(table, answered.columns, path, escape=self.escape, check=check)
        elif self.output is not None:
            write_table(table, answered.columns, self.output, escape=self.escape)
        return answered

    def summary(self, read: object = None) -> str:
        rows = self.table.data_rows
        skipped = len(self.table.rows) - len(rows) + len(self.table.empty_rows)
        read_rows, plural = read or f"{len(rows):,} rows", "s" * (skipped != 1)
        return f"Read {read_rows}. Skipped {skipped:,} row{plural}."


@dataclass
class Folder:
    """Parquet files, which are read a batch at a time, each by a task of its own."""

    files: list[Partition]
    options: ReadOptions
    output: Output | IO[bytes] | None
    scheduler: str | None

    def training(self, columns: Columns, model: Model) -> Training:
        """Return every labelled row and a sample of the others, each named by number and file."""
        begin("Finding the labelled rows")
        files = [file for file in self.files if file.n_rows]
        share = np.clip(_CELLS // len(files[0].kinds), *_ROWS) / sum(file.n_rows for file in files)
        draw = partial(_draw, columns, self.options, share, model.random_state)
        drawn = chain(*map_files(draw, files, self.scheduler, model.n_jobs))
        rows, names = zip(*drawn, strict=True)
        table = from_arrow(joined(rows), self.options)
        data = as_training(replace(table, rows=pd.Index([*chain(*names)]), whole=False), columns)
        name = table.headings[[*table.cells].index(data.target)]
        if self.output and name in files[0].keys:
            raise InputError(
                f"The files are partitioned by {name!r}, so a filled row would be in the wrong "
                "folder. Save them without that partitioning, or fit a model and predict with it."
            )
        return data

    def write(self, model: Model, answer: Answer, *, worked_in: bool) -> Answered:
        """Write the output, which appears only once it is whole."""
        assert isinstance(self.output, Output)
        options = self.options.as_fitted(fitted(model)[0].reading)
        begin("Labelling")
        with self.output.writing(worked_in=worked_in), atomic_folder(self.output.path) as draft:
            for file in self.files:
                (draft / file.name).parent.mkdir(parents=True, exist_ok=True)
            n_jobs = 1 if self.scheduler else model.n_jobs
            copy(model).set_params(n_jobs=n_jobs).save(draft / _MODEL)
            task = partial(_write_file, answer, options, draft)
            counts = map_files(task, self.files, self.scheduler, model.n_jobs)
            (draft / _MODEL).unlink()
            (draft / "_SUCCESS").touch()  # as Spark marks a finished folder
            self.output.check()
        return Answered({}, *np.sum(counts, axis=0).tolist())

    def summary(self, read: object = None) -> str:
        rows = f"Read {sum(file.n_rows for file in self.files):,} rows in {len(self.files):,} files"
        return f"{rows}, and fitted {read}." if read else f"{rows}."


def destination(output: Destination, inputs: list[Path], force: bool) -> Output | IO[bytes] | None:
    """Refuse, before any work, a table's output that would fail or would lose something."""
    folder = inputs[0].is_dir()
    if isinstance(output, str | os.PathLike):
        if not folder:
            check_format(output)
        return Output(Path(output), inputs, force, folder=folder)
    if folder:
        raise InputError("A folder's answers are written to a folder. Name one with `output`.")
    return output


def open_source(
    path: PathLike, options: ReadOptions, expected: Sequence[str], scheduler: str | None,
    output: Output | IO[bytes] | None = None, escape: bool | None = None,
) -> File | Folder:  # fmt: skip
    """Return the file or the folder at a path, unless an argument is for the other."""
    if not Path(path).is_dir():
        if scheduler is not None:
            raise InputError(f"`scheduler` is for a folder of Parquet files, which {path} is not.")
        return File(Path(path), options, expected, output, escape)
    if options.skip_rows:
        raise InputError("`skip_rows` names a row of one file, and does not go with a folder.")
    return Folder(open_folder(Path(path)), options, output, scheduler)


def _draw(
    columns: Columns, options: ReadOptions, share: float, seed: int, file: Partition
) -> list[tuple[pa.Table, list[str]]]:
    random, drawn, met = np.random.default_rng([seed, *bytes(file.name)]), [], set[str]()
    with file.blamed():
        for table in file.tables(options):
            sampled = random.random(len(table.rows)) < share
            chosen = given_targets(table, columns)[0].notna() | sampled
            if columns.task != "regression":  # each spelling of "no label" may be a class after all
                own = texts(table, table.find(columns.target))
                chosen |= ~(own.duplicated() | own.isin(met))
                met |= {*own}
            schema: pa.Schema = table.source
            rows = pa.table(table.columns, table.headings, metadata=schema.metadata)
            names = [f"{number} of {file.name}" for number in table.rows[chosen]]
            drawn.append((rows.filter(chosen.to_numpy()), names))
    return drawn


def _write_file(answer: Answer, options: ReadOptions, draft: Path, file: Partition) -> list[int]:
    counts = np.zeros(2, int)

    def batches() -> Iterator[tuple[Table, Mapping[str, Cells]]]:
        for table in file.tables(options):
            if not (draft / _MODEL).exists():
                raise MetricPropError(f"{draft} is gone, or this worker does not share its disk.")
            columns, *own = answer(_load(draft / _MODEL), table)
            counts[:] += own
            yield table, columns

    with file.blamed():
        write_batches(batches(), draft / file.name)
    return counts.tolist()


_load = lru_cache(maxsize=1)(load)


def map_files(
    task: Task[Result], files: Sequence[Partition], scheduler: str | None, n_jobs: int | None
) -> list[Result]:
    """Return the task's result for each file. One whose worker dies is run again."""
    done, listening = count(1), copy_context()

    def counted(result: Result) -> Result:
        listening.copy().run(update, f"{next(done):,} of {len(files):,} files")
        return result

    if scheduler is None:
        return parallel_map(lambda file: counted(task(file)), files, n_jobs)
    calls, results = ((file.path, partial(_noted, task, file)) for file in files), {}
    for path, (result, notes) in completed(calls, scheduler=scheduler):
        results[path] = counted(result)
        for message in notes:
            warn(message)
    return [results[file.path] for file in files]


def _noted(task: Task[Result], file: Partition) -> tuple[Result, list[str]]:
    """Run a task, and bring back the warnings that would otherwise stay in a worker's log."""
    notes: dict[str, bool] = {}
    with diverted(lambda warning: notes.setdefault(str(warning), True)):
        return task(file), [*notes]

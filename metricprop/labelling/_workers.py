"""Runs a task for each file of a folder: in this process's threads, or on a Dask cluster."""

import warnings
from collections.abc import Callable, Sequence
from contextvars import copy_context
from functools import partial
from itertools import count
from typing import TypeVar

from metricprop._runtime.errors import warn
from metricprop._runtime.progress import update
from metricprop._runtime.threads import parallel_map
from metricprop._runtime.workers import completed
from metricprop._tables.files import Partition

Result = TypeVar("Result")
Task = Callable[[Partition], Result]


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
    with warnings.catch_warnings(record=True, action="default") as caught:
        result = task(file)
    return result, [str(w.message) for w in caught if issubclass(w.category, UserWarning)]

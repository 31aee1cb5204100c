"""Runs a task for each file of a folder: in this process's threads, or on a Dask cluster."""

import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from contextvars import copy_context
from itertools import count
from typing import TypeVar

from metricprop._runtime.errors import InputError, MetricPropError
from metricprop._runtime.progress import update
from metricprop._runtime.threads import parallel_map
from metricprop._tables.read import Partition, note

Result = TypeVar("Result")
Task = Callable[[Partition], Result]

_PATIENCE = 12  # seconds, for a scheduler to answer and for a worker to join it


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
    try:
        import distributed
    except ImportError:
        raise InputError("`scheduler` needs metricprop's extra 'dask'. Install it.") from None
    try:
        client = distributed.Client(scheduler, timeout=_PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"There is no Dask scheduler at {scheduler} ({error}).") from error
    with client:
        waiting = {client.submit(_noted, task, file, pure=False): file for file in files}
        results = {}
        try:
            while waiting:
                if not client.nthreads():
                    client.wait_for_workers(1, _PATIENCE)
                with client.as_current(), suppress(TimeoutError):
                    distributed.wait([*waiting], 1, "FIRST_COMPLETED")
                for future in [future for future in waiting if future.done()]:
                    result, notes = future.result()
                    results[waiting.pop(future).path] = counted(result)
                    future.release()  # or the loss of its worker would have it run again
                    for message in notes:
                        note(message)
        except distributed.KilledWorker as error:
            cause = f"Several workers died on {waiting[future].path}"
            raise MetricPropError(f"{cause}. See their logs, and their memory.") from error
        except (CancelledError, OSError, RuntimeError) as error:
            if client.status == "running" and not isinstance(error, TimeoutError | CancelledError):
                raise  # a task's own error
            cause = f"The cluster at {scheduler} has no workers, or was lost"
            raise MetricPropError(f"{cause}. Start it, and run again.") from error
    return [results[file.path] for file in files]


def _noted(task: Task[Result], file: Partition) -> tuple[Result, list[str]]:
    """Run a task, and bring back the warnings that would otherwise stay in a worker's log."""
    with warnings.catch_warnings(record=True, action="default") as caught:
        result = task(file)
    return result, [str(w.message) for w in caught if issubclass(w.category, UserWarning)]

"""Runs a task for each file of a folder on Dask: in this process's threads, or on a cluster."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from dask.base import compute
from dask.callbacks import Callback
from dask.delayed import delayed

from metricprop import _progress
from metricprop._errors import InputError, MetricPropError
from metricprop._estimator import Model
from metricprop._io import Partition, note
from metricprop._threads import count_threads

Result = TypeVar("Result")

_CONNECTING = 10  # seconds


@dataclass(frozen=True)
class Workers:
    """A cluster's client or, if that is None, so many threads."""

    client: Any
    n_threads: int

    def threads_each(self, n_tasks: int) -> int:
        """Return how many threads a task may use without crowding the others."""
        return 1 if self.client else max(1, self.n_threads // n_tasks)

    def map(self, task: Callable[[Partition], Result], files: Sequence[Partition]) -> list[Result]:
        """Return the task's result for each file. One whose worker dies is run again."""
        done = iter(range(1, len(files) + 1))

        def advance(*_: object) -> None:
            _progress.update(f"{next(done):,} of {len(files):,} files")

        if self.client is None:
            calls = [delayed(partial(task, file), pure=False)() for file in files]
            with Callback(posttask=advance):
                return list(compute(*calls, scheduler="threads", num_workers=self.n_threads))

        from distributed import KilledWorker, as_completed

        waiting = {self.client.submit(_noted, task, file, pure=False): file for file in files}
        results = {}
        for future in as_completed(waiting, loop=self.client.loop):
            file = waiting[future]
            try:
                results[file.path], notes = future.result()
            except KilledWorker as error:
                raise MetricPropError(
                    f"Several workers died on {file.path}. See their logs, and their memory."
                ) from error
            future.release()  # or the loss of its worker would have it run again
            for message in notes:
                note(message)
            advance()
        return [results[file.path] for file in files]


@contextmanager
def workers(scheduler: str | None, model: Model) -> Iterator[Workers]:
    """Yield the workers of the cluster at an address, or else the model's number of threads."""
    n_threads = count_threads(model.n_jobs)
    if scheduler is None:
        yield Workers(None, n_threads)
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs more: pip install 'metricprop[dask]'") from None
    try:
        client = Client(scheduler, timeout=_CONNECTING, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"There is no Dask scheduler at {scheduler} ({error}). Check its address."
        ) from error
    with client:
        yield Workers(client, n_threads)


def _noted(task: Callable[[Partition], Result], file: Partition) -> tuple[Result, list[str]]:
    """Run a task, and bring back the warnings that would otherwise stay in a worker's log."""
    with warnings.catch_warnings(record=True, action="default") as caught:
        result = task(file)
    return result, [str(w.message) for w in caught if issubclass(w.category, UserWarning)]

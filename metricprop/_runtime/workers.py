"""Makes calls on joblib's workers or on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from itertools import islice
from typing import Any, TypeVar

from joblib import Parallel, delayed
from joblib.parallel import get_active_backend

from metricprop._runtime.errors import InputError, MetricPropError, require

Key = TypeVar("Key")
Result = TypeVar("Result")

_PATIENCE = 12  # seconds, for a scheduler to answer and for a worker to join it


def completed(
    calls: Iterable[tuple[Key, Callable[[], Result]]],
    n_jobs: int | None = 1,
    scheduler: str | None = None,
) -> Iterator[tuple[Key, Result]]:
    """Yield each call's key and result as it ends.

    Few calls are taken ahead of the workers, so that `calls` can end at a deadline.
    """
    if scheduler is not None:
        yield from _on_cluster(iter(calls), scheduler)
        return
    streams = get_active_backend()[0].supports_return_generator
    pool = Parallel(
        n_jobs, return_as="generator_unordered" if streams else "list", batch_size=1,
        pre_dispatch="n_jobs", max_nbytes=None,
    )  # fmt: skip
    yield from pool(delayed(_keyed)(key, call) for key, call in calls)


def _keyed(key: Key, call: Callable[[], Result]) -> tuple[Key, Result]:
    return key, call()


def _on_cluster(
    calls: Iterator[tuple[Key, Callable[[], Result]]], scheduler: str
) -> Iterator[tuple[Key, Result]]:
    """A call carries its own data, so that another worker can take it over if one dies."""
    distributed = require("distributed", "A scheduler")
    try:
        client = distributed.Client(scheduler, timeout=_PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"There is no Dask scheduler at {scheduler} ({error}).") from error
    waiting: dict[Any, Key] = {}
    with client:
        try:
            while True:
                threads = sum(client.nthreads().values())
                for key, call in islice(calls, max(0, threads + 1 - len(waiting))):
                    waiting[client.submit(call, pure=False)] = key
                if not waiting:
                    return
                if not threads:
                    client.wait_for_workers(1, _PATIENCE)
                with client.as_current(), suppress(TimeoutError):
                    distributed.wait([*waiting], 1, "FIRST_COMPLETED")
                for future in [future for future in waiting if future.done()]:
                    result = future.result()
                    future.release()  # or the loss of its worker would have it run again
                    yield waiting.pop(future), result
        except distributed.KilledWorker as error:
            cause = f"Several workers died on {waiting[future]}"
            raise MetricPropError(f"{cause}. See their logs, and their memory.") from error
        except (CancelledError, OSError, RuntimeError) as error:
            if client.status == "running" and not isinstance(error, TimeoutError | CancelledError):
                raise  # a call's own error
            cause = f"The cluster at {scheduler} has no workers, or was lost"
            raise MetricPropError(f"{cause}. Start it, and run again.") from error

"""Our own threads, and the limit on those of the libraries that we call."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import cache
from numbers import Integral
from threading import Lock, Thread, local
from typing import Any, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

from metricprop._runtime.errors import InputError

Task = Callable[[int, int], object]
ParallelFor = Callable[[Task, int, int, int], None]
Item = TypeVar("Item")
Result = TypeVar("Result")

_cores = cache(joblib.cpu_count)
_pools = cache(lambda api: ThreadpoolController().select(user_api=api))
_blas_limits: list[Any] = []  # one for each call in progress; the first knows the user's own
_blas_lock = Lock()
_thread = local()


def _after_fork_in_child() -> None:
    """Only the thread that forked lives on, so the others' calls have ended."""
    while len(_blas_limits) > getattr(_thread, "calls", 0):
        _blas_limits.pop().restore_original_limits()
    _blas_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_blas_lock.acquire,
        after_in_parent=_blas_lock.release,
        after_in_child=_after_fork_in_child,
    )


def count_threads(n_jobs: int | None) -> int:
    """Read `n_jobs` as scikit-learn does, except that None means all the cores that we may use."""
    if n_jobs is None:
        # joblib sets this in its workers, so that nested fits don't crowd each other.
        allowed = os.environ.get("OMP_NUM_THREADS", "")
        return max(1, min(int(allowed), _cores())) if allowed.isdecimal() else int(_cores())
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    return int(n_jobs) if n_jobs > 0 else max(1, int(_cores() + 1 + n_jobs))


@contextmanager
def library_threads(n_jobs: int | None) -> Iterator[None]:
    """Hold OpenMP to `n_jobs` threads, and BLAS to one in each of ours.

    BLAS's sums depend on its number of threads, and results must not. Its limit is shared by the
    whole process, so it is lifted only when the last of any concurrent calls ends.
    """
    n_threads = None if n_jobs is None else count_threads(n_jobs)
    with _blas_lock:
        openmp = _pools("openmp").limit(limits=n_threads).__enter__()
        _blas_limits.append(_pools("blas").limit(limits=1))
        _thread.calls = getattr(_thread, "calls", 0) + 1
    try:
        yield
    finally:
        # threadpoolctl lets one thread own BLAS's limit, until that thread leaves its own context.
        with _blas_lock, ExitStack() as leaving:
            leaving.push(openmp)
            _thread.calls -= 1
            _blas_limits.pop().restore_original_limits()


@contextmanager
def thread_pool(n_threads: int) -> Iterator[ParallelFor]:
    """Yield `parallel_for(task, start, stop, grain)`, which runs `task` over pieces of that range.

    Pieces are short, so the load stays even and Ctrl-C is seen soon. The caller works too, and
    no thread starts until a range has two pieces. A task that asks for threads itself gets none.
    """
    n_threads = 1 if getattr(_thread, "shares_work", False) else n_threads
    with ThreadPoolExecutor(max(1, n_threads - 1), "metricprop") as pool:

        def parallel_for(task: Task, start: int, stop: int, grain: int) -> None:
            starts = iter(range(start, stop, grain))
            n_helpers = min(n_threads, -((start - stop) // grain)) - 1

            def work() -> None:
                before = getattr(_thread, "shares_work", False)
                _thread.shares_work = before or n_helpers > 0
                try:
                    for first in starts:
                        task(first, min(first + grain, stop))
                finally:
                    for _ in starts:  # after an error, leave nothing for the others
                        pass
                    _thread.shares_work = before

            helpers = [pool.submit(work) for _ in range(n_helpers)]
            work()
            for helper in helpers:
                helper.result()

        yield parallel_for


def interruptible(work: Callable[[], Result]) -> Result:
    """Wait, where Ctrl-C is seen, for foreign code that ignores it. That code runs on alone."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=run, name="metricprop", daemon=True).start()  # a pool's would delay the exit
    while not outcome.done():
        wait([outcome], timeout=0.1)  # on Windows, an endless wait ignores signals
    return outcome.result()


def parallel_map(
    function: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None
) -> list[Result]:
    """Return `[function(item) for item in items]`, made by up to `n_jobs` threads."""
    results: dict[int, Result] = {}
    with thread_pool(count_threads(n_jobs)) as parallel_for:
        parallel_for(lambda i, _: results.setdefault(i, function(items[i])), 0, len(items), 1)
    return [results[i] for i in range(len(items))]

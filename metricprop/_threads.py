"""Shares ranges of independent work among threads."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from numbers import Integral

import joblib

from metricprop._errors import InputError

Task = Callable[[int, int], object]
Share = Callable[[Task, int, int, int], None]

_cores = cache(joblib.cpu_count)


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
def team(n_threads: int) -> Iterator[Share]:
    """Yield `share(task, start, stop, grain)`, which runs `task` over pieces of that range.

    Pieces are short, so the load stays even and Ctrl-C is seen soon. The caller works too, and
    no thread starts until a range has two pieces.
    """
    with ThreadPoolExecutor(max(1, n_threads - 1), "metricprop") as pool:

        def share(task: Task, start: int, stop: int, grain: int) -> None:
            starts = iter(range(start, stop, grain))

            def work() -> None:
                try:
                    for first in starts:
                        task(first, min(first + grain, stop))
                finally:
                    for _ in starts:  # after an error, leave nothing for the others
                        pass

            n_helpers = min(n_threads, -((start - stop) // grain)) - 1
            helpers = [pool.submit(work) for _ in range(n_helpers)]
            work()
            for helper in helpers:
                helper.result()

        yield share

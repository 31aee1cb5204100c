"""Runs, the store that keeps them, and the workers that make them."""

import hashlib
import json
import math
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed, parallel_config
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from metricprop._comparison._splits import Split
from metricprop._comparison._trials import Dataset, Method
from metricprop._runtime.atomic import atomic_write
from metricprop._runtime.errors import DataWarning, InputError

Record = dict[str, Any]
"""A run's `error`, `seconds`, `notes` and the `code` that made it; or else its `failure`."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Run:
    """One method on one split of one set."""

    dataset: Dataset
    split: Split
    method: Method
    repeat: int

    @cached_property
    def key(self) -> str:
        """A hash of everything but the code that decides the result."""
        text = f"{self.dataset.digest} {self.split} {self.method} {self.repeat}"
        return hashlib.sha256(text.encode()).hexdigest()[:32]

    def make(self) -> Record:
        """Fit and score on one thread, so that neither sums nor times depend on the worker."""
        threadpool_limits(1)  # Never undone here: a worker's other threads may be mid-run.
        code = self.method.code()
        task = self.dataset.task(self.split, self.repeat)
        with parallel_config(backend="sequential"), warnings.catch_warnings():
            # Splits leave tiny classes by design, and each solver's status is in the notes.
            warnings.simplefilter("ignore", DataWarning)
            warnings.simplefilter("ignore", ConvergenceWarning)
            answer = self.method(task)
            truth = self.dataset.truth(task.test)
            notes = {**answer.notes, **answer.figures(truth)}
        error = self.dataset.error(answer.classes, task.test)
        return {"error": error, "seconds": answer.seconds, "notes": notes, "code": code}


@dataclass(frozen=True)
class Store:
    """A folder with a small file for each finished run."""

    folder: Path

    def get(self, key: str) -> Record | None:
        """Return a run's record. A damaged one counts as missing."""
        try:
            record = json.loads((self.folder / f"{key}.json").read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None
        whole = isinstance(record, dict) and {"error", "seconds", "notes", "code"} <= set(record)
        return record if whole else None

    def put(self, key: str, record: Record) -> None:
        """Keep a record, whole or not at all."""
        with atomic_write(self.folder / f"{key}.json") as stream:
            stream.write(json.dumps(record).encode())


@dataclass(frozen=True, kw_only=True)
class Runner:
    """Makes the runs that a store lacks.

    Attributes:
        store: Where runs are kept, if anywhere. Only this process writes there.
        jobs: How many local processes to use, as joblib reads it.
        scheduler: The address of a Dask scheduler, whose workers are used instead.
        minutes: The time after which no more runs are handed out.
        keep_stale: Whether to reuse runs that other code made.
        say: Takes a line for the user.
        advance: Takes the numbers of runs done and wanted.
    """

    store: Store | None
    jobs: int | None = 1
    scheduler: str | None = None
    minutes: float = math.inf
    keep_stale: bool = False
    say: Callable[[str], None] = lambda line: None
    advance: Callable[[int, int], None] = lambda done, wanted: None

    def __call__(self, runs: Sequence[Run]) -> dict[str, Record]:
        """Return records by key, making missing runs in the given order while time lasts."""
        deadline = time.monotonic() + 60 * self.minutes
        wanted = {run.key: run for run in runs}
        records = self._stored(wanted)
        missing = [run for key, run in wanted.items() if key not in records]
        self.advance(len(records), len(wanted))
        if missing and self.minutes > 0:
            if self.store:
                make_folder(self.store.folder)
            in_time = takewhile(lambda run: time.monotonic() < deadline, missing)
            with threadpool_limits(1), self._workers() as parallel:
                for key, record in parallel(map(delayed(_attempt), in_time)):
                    if self.store and "failure" not in record:
                        self.store.put(key, record)
                    records[key] = record
                    self.advance(len(records), len(wanted))
        if left := len(wanted) - len(records):
            self.say(f"Out of time, with {left} runs to go. The same command resumes them.")
        return records

    def _stored(self, wanted: dict[str, Run]) -> dict[str, Record]:
        if not self.store:
            return {}
        records = {key: record for key in wanted if (record := self.store.get(key))}
        stale = [key for key in records if records[key]["code"] != wanted[key].method.code()]
        self.say(f"{len(records)} of {len(wanted)} runs are in {self.store.folder}.")
        if stale and self.keep_stale:
            self.say(f"Other code made {len(stale)} of them, which are used all the same.")
        elif stale:
            self.say(f"Other code made {len(stale)} of them; those are not used.")
            for key in stale:
                del records[key]
        return records

    @contextmanager
    def _workers(self) -> Iterator[Parallel]:
        # Few runs wait in line, so that a deadline is kept and little is lost to a kill.
        options = {"return_as": "generator_unordered", "batch_size": 1, "pre_dispatch": "n_jobs"}
        if self.scheduler is None:
            yield Parallel(self.jobs, max_nbytes=None, **options)
        else:
            with _connect(self.scheduler) as client, parallel_config("dask", client=client):
                yield Parallel(-1, **options)


def make_folder(folder: Path) -> None:
    """Create a folder for results, or say why not."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make {folder}: {error.strerror}. Name another folder.") from None


def _attempt(run: Run) -> tuple[str, Record]:
    # The arrays travel inside the run. As arguments, joblib would scatter them to one Dask
    # worker, and they would die with it.
    try:
        return run.key, run.make()
    except Exception as error:  # One method's failure must not cost all the other runs.
        return run.key, {"failure": f"{type(error).__name__}: {error}"}


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("A scheduler needs Dask: pip install 'metricprop[dask]'.") from None
    try:
        return Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address!r}: {error}") from error

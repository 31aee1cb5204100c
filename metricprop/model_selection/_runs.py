"""Repeats methods on the same splits of some sets, and keeps each finished run."""

import json
import math
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from joblib import parallel_config
from rich.console import Console
from rich.progress import track
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from metricprop._encode import fit_encoder
from metricprop._runtime.arrays import Floats, Ints
from metricprop._runtime.atomic import atomic_write
from metricprop._runtime.errors import DataWarning, InputError
from metricprop._runtime.workers import completed
from metricprop.model_selection._fingerprint import fingerprint
from metricprop.model_selection._folds import Split
from metricprop.model_selection._task import ERROR, Scoring, Task, misordered

Record = dict[str, Any]

_STORED = "error", "seconds", "notes", "versions"
_COLUMNS = ["study", "dataset", "method", "x", "repeat", "error", "seconds", "notes", "failure"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Dataset:
    """Features, and classes that are numbered from 0. A row of class -1 is never tested.

    For a regression it has `targets` too, whose slices are the classes. `constraints` has any
    checked pairs and triplets, as a task's arguments.
    """

    name: str
    X: Any
    y: Ints
    targets: Floats | None = None
    constraints: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def digest(self) -> str:
        """A hash of the contents."""
        return fingerprint((self.X, self.y, self.targets, *self.constraints.items()))[0]

    def preprocessed(self, preprocess: str, *, plain: bool = False) -> Self:
        """Return the set as numbers, scaled over all its rows; no label has a say in that."""
        return replace(self, X=fit_encoder(self.X, preprocess, plain=plain)[1])


@dataclass(frozen=True, kw_only=True, eq=False)
class Answer:
    """What a method found for the test rows, the time that it took, and what it chose.

    Attributes:
        figures: Takes the test rows' true classes, and returns more notes.
    """

    found: Any
    seconds: float = math.nan
    notes: Mapping[str, Any] = field(default_factory=dict)
    figures: Callable[[Any], Mapping[str, float]] = lambda truth: {}


@dataclass(frozen=True, kw_only=True, eq=False)
class Cell:
    """What is repeated: a named method on a set, at the point `x` of a study's curve."""

    dataset: Dataset
    name: str
    method: Callable[[Task], Answer]
    split: Split
    scoring: Scoring = ERROR
    study: str = ""
    x: float = 0

    @cached_property
    def hashes(self) -> tuple[str, str]:
        """A hash of all that decides the result, and one of the libraries' versions."""
        return fingerprint((self.dataset.digest, self.split, self.method, self.scoring))

    def run(self, repeat: int) -> Record:
        """Fit and score on one thread, so that neither sums nor times depend on the worker."""
        threadpool_limits(1)  # Never undone here: a worker's other threads may be mid-run.
        data = self.dataset
        task = self.split.task(data.X, data.y, repeat)
        task = replace(task, arguments=data.constraints)
        if self.scoring.ask is misordered:
            task = task.hiding_constraints(self.split.train, 1, task.seed)
        truth = data.y if data.targets is None else data.targets
        if data.targets is not None:
            task = replace(task, targets=np.where(task.y >= 0, truth, np.nan))
        try:
            with parallel_config(backend="sequential"), warnings.catch_warnings():
                # Splits leave tiny classes by design, and the notes say how each solve ended.
                warnings.simplefilter("ignore", DataWarning)
                warnings.simplefilter("ignore", ConvergenceWarning)
                answer = self.method(task)
                notes = json.dumps({**answer.notes, **answer.figures(truth[task.test])})
                error = self.scoring.score(answer.found, task, truth)
        except Exception as failure:  # One method's failure must not cost all the other runs.
            return {"failure": f"{type(failure).__name__}: {failure}", "notes": "{}"}
        return dict(zip(_STORED, (error, answer.seconds, notes, self.hashes[1]), strict=True))


@dataclass(frozen=True, kw_only=True)
class Runner:
    """Makes the runs that a store lacks.

    Attributes:
        store: A folder with a small file for each finished run. Only this process writes there.
        jobs: How many local processes to use, as joblib reads it.
        scheduler: The address of a Dask scheduler, whose workers are used instead.
        minutes: The time after which no more runs are handed out.
        keep_stale: Whether to reuse runs that other versions made.
    """

    store: Path | None = None
    jobs: int | None = 1
    scheduler: str | None = None
    minutes: float = math.inf
    keep_stale: bool = False
    verbose: bool = True

    def __call__(self, cells: Sequence[Cell], repeats: Callable[[Cell], int]) -> pd.DataFrame:
        """Return a row for each finished or failed run.

        Every cell gets its first run before any gets its second, so stopping early costs precision
        and not whole cells.
        """
        plan = [(f"{c.hashes[0]}-{n}", c, n) for c in cells for n in range(repeats(c))]
        plan.sort(key=lambda run: run[2])
        records = self._stored({key: cell for key, cell, _ in plan})
        missing = {key: partial(cell.run, n) for key, cell, n in plan if key not in records}
        wanted = len(records) + len(missing)
        with threadpool_limits(1):
            for key, record in self._made(missing):
                records[key] = record
                if self.store and "failure" not in record:
                    with atomic_write(self.store / f"{key}.json") as stream:
                        stream.write(json.dumps(record).encode())
                if 10 * len(records) % wanted < 10:  # at each tenth
                    self.say(f"{len(records)} of {wanted} runs are done.")
        if left := wanted - len(records):
            self.say(f"Out of time, with {left} runs to go. The same command resumes them.")
        rows = [
            {"study": cell.study, "dataset": cell.dataset.name, "method": cell.name, "x": cell.x}
            | {"repeat": repeat, **records[key]}
            for key, cell, repeat in plan
            if key in records
        ]
        return pd.DataFrame(rows, columns=_COLUMNS).astype({"error": float, "seconds": float})

    def say(self, line: str) -> None:
        """Write a line to standard error."""
        if self.verbose:
            print(line, file=sys.stderr)

    def _stored(self, cells: Mapping[str, Cell]) -> dict[str, Record]:
        if self.store is None:
            return {}
        try:
            self.store.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            cause = f"Cannot make {self.store}: {error.strerror}"
            raise InputError(f"{cause}. Name another folder.") from None
        records = {key: found for key in cells if (found := _read(self.store / f"{key}.json"))}
        fresh = {key: r for key, r in records.items() if r["versions"] == cells[key].hashes[1]}
        self.say(f"{len(records)} of {len(cells)} runs are in {self.store}.")
        if stale := len(records) - len(fresh):
            fate = "used all the same" if self.keep_stale else "not used"
            self.say(f"Other versions made {stale} of them, which are {fate}.")
        return records if self.keep_stale else fresh

    def _made(self, calls: Mapping[str, Callable[[], Record]]) -> Iterable[tuple[str, Record]]:
        """Make runs while time lasts, with a bar if there is a terminal."""
        if not calls or not self.minutes:
            return ()
        deadline = time.monotonic() + 60 * self.minutes
        in_time = takewhile(lambda _: time.monotonic() < deadline, calls.items())
        made = completed(in_time, self.jobs, self.scheduler)
        live = self.verbose and sys.stderr.isatty()
        return track(made, "Runs", len(calls), console=Console(stderr=True)) if live else made


def _read(path: Path) -> Record | None:
    """Return a stored run. A damaged one counts as missing."""
    try:
        record = json.loads(path.read_bytes())
        return {key: record[key] for key in _STORED}
    except (FileNotFoundError, KeyError, TypeError, ValueError):
        return None


def failures(results: pd.DataFrame) -> list[str]:
    """Describe the runs that failed, a line for each method and set."""
    failed = results.dropna(subset="failure").groupby(["dataset", "method"])["failure"]
    return [
        f"{method} failed on {dataset} in {len(why)} runs. {why.iloc[0]}"
        for (dataset, method), why in failed
    ]

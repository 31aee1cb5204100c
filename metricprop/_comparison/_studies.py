"""Studies: methods by sets by repeats, turned into runs and back into a table of results."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import pandas as pd

from metricprop._comparison._runs import Run, Runner
from metricprop._comparison._splits import Split
from metricprop._comparison._trials import Dataset, Method
from metricprop._runtime.checks import choose
from metricprop._runtime.errors import InputError

_COLUMNS = ["study", "dataset", "method", "x", "repeat", "error", "seconds", "notes", "failure"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Cell:
    """What is repeated: a named method on a set, at the point `x` of a study's curve."""

    study: str
    dataset: Dataset
    name: str
    method: Method
    split: Split
    x: float = 0


@dataclass(frozen=True)
class Repeats:
    """How often each cell is run: `most` times, unless a cap whose names all fit says fewer."""

    most: int
    caps: Mapping[frozenset[str], int]

    @classmethod
    def parse(cls, most: int, caps: Iterable[str], known: Iterable[str]) -> Self:
        """Read caps such as `letter=2` or `letter:LMNN=0`, of sets, methods and studies."""
        parsed, names = {}, sorted(set(known))
        for cap in caps:
            left, _, count = cap.rpartition("=")
            if not left or not count.isdecimal():
                raise InputError(f"Cannot read the cap {cap!r}. Write NAME=N or NAME:NAME=N.")
            parsed[frozenset(choose(left.split(":"), names, "set, method or part"))] = int(count)
        return cls(most, parsed)

    def of(self, cell: Cell) -> int:
        """Return a cell's number of runs."""
        own = {cell.study, cell.dataset.name, cell.name}
        return min([self.most, *(count for names, count in self.caps.items() if names <= own)])


def measure(cells: Sequence[Cell], repeats: Repeats, runner: Runner) -> pd.DataFrame:
    """Return a row for each finished or failed run.

    Every cell gets its first run before any gets its second, so stopping early costs precision
    and not whole cells.
    """
    plan = [
        (cell, Run(dataset=cell.dataset, split=cell.split, method=cell.method, repeat=repeat))
        for repeat in range(repeats.most)
        for cell in cells
        if repeat < repeats.of(cell)
    ]
    records = runner([run for _, run in plan])
    rows = [
        {"study": cell.study, "dataset": cell.dataset.name, "method": cell.name, "x": cell.x}
        | record
        | {"repeat": run.repeat, "notes": json.dumps(record.get("notes", {}))}
        for cell, run in plan
        if (record := records.get(run.key))
    ]
    return pd.DataFrame(rows, columns=_COLUMNS).astype({"error": float, "seconds": float})


def failures(results: pd.DataFrame) -> list[str]:
    """Describe the runs that failed, a line for each method and set."""
    failed = results.dropna(subset="failure").groupby(["dataset", "method"])["failure"]
    return [
        f"{method} failed on {dataset} in {len(why)} runs. {why.iloc[0]}"
        for (dataset, method), why in failed
    ]

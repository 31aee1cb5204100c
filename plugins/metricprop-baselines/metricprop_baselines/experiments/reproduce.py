"""A paper's experiments, from a folder of data to a folder of tables and pictures."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

import pandas as pd
from sklearn.decomposition import PCA

import metricprop as mp
from metricprop import InputError
from metricprop.model_selection import Cell, Dataset, Runner
from metricprop_baselines.experiments import datasets, reports
from metricprop_baselines.experiments.methods import Recipe
from metricprop_baselines.experiments.papers import Paper

_QUICK_SETS = 4
_MOON_ROWS, _QUICK_MOON_ROWS = 2000, 400


def reproduce(
    paper: Paper,
    folder: Path,
    output: Path,
    runner: Runner,
    *,
    sets: Sequence[str] = (),
    methods: Sequence[str] = (),
    parts: Sequence[str] = (),
    repeats: int,
    caps: Sequence[str] = (),
    quick: bool = False,
    stand_ins: Path | None = None,
) -> pd.DataFrame:
    """Make the missing runs, write what they show to `output`, and return them."""
    sources = datasets.sources(folder)
    if stand_ins:
        found = {n: s for n, s in datasets.sources(stand_ins).items() if n in paper.stand_ins}
        if not found:
            raise InputError(f"{stand_ins} has no file named {' or '.join(paper.stand_ins)}.")
        sources |= found
    if output.resolve() == folder.resolve():
        raise InputError(f"Results in {output} would be taken for data. Name another --output.")
    parts = choose(parts, paper.parts, "part")
    recipes = _recipes(paper, methods)
    counts = capped(repeats, caps, [*sources, *paper.methods, *recipes, *paper.parts])
    loaded = [sources[name].load() for name in _set_names(paper, list(sources), sets, runner.say)]
    loaded.sort(key=lambda dataset: len(dataset.y))
    loaded = [_prepared(paper, d) for d in loaded[: _QUICK_SETS if quick else None]]

    results = runner(list(_cells(paper, parts, loaded, recipes)), counts)
    curves = _write_tables(paper, results, output)
    # The moons are fitted afresh each time, which a call that only reports must not pay for.
    moons = "moons" in parts and runner.minutes > 0
    if curves or moons:
        _draw(paper, curves, moons * (_QUICK_MOON_ROWS if quick else _MOON_ROWS), output)
    return results


def choose(wanted: Sequence[str], names: Sequence[str], what: str) -> list[str]:
    """Return the wanted names in the order of `names`, or all if none is wanted."""
    for name in (name for name in wanted if name not in names):
        guess = "".join(f"Did you mean {close!r}? " for close in get_close_matches(name, names, 1))
        raise InputError(
            f"There is no {what} {name!r}. {guess}Choose from: {', '.join(sorted(names))}."
        )
    return [name for name in names if name in wanted or not wanted]


def capped(most: int, caps: Iterable[str], known: Iterable[str]) -> Callable[[Cell], int]:
    """Return how often a cell is run, under caps such as `letter=2` or `letter:LMNN=0`."""
    parsed, known = {}, sorted(set(known))
    for cap in caps:
        left, _, count = cap.rpartition("=")
        if not left or not count.isdecimal():
            raise InputError(f"Cannot read the cap {cap!r}. Write NAME=N or NAME:NAME=N.")
        parsed[frozenset(choose(left.split(":"), known, "set, method or part"))] = int(count)

    def repeats(cell: Cell) -> int:
        own = {cell.study, cell.dataset.name, cell.name}
        return min([most, *(count for names, count in parsed.items() if names <= own)])

    return repeats


def _prepared(paper: Paper, dataset: Dataset) -> Dataset:
    scaled = dataset.preprocessed("minmax", plain=True)
    if not paper.reduces or scaled.X.shape[1] <= len(scaled.y):
        return scaled
    return replace(scaled, X=PCA(len(scaled.y), svd_solver="full").fit_transform(scaled.X))


def _set_names(
    paper: Paper, present: Sequence[str], wanted: Sequence[str], say: Callable[[str], None]
) -> list[str]:
    if wanted:
        return choose([] if list(wanted) == ["all"] else wanted, present, "set")
    others = [name for name in present if name not in (*paper.printed().index, *paper.stand_ins)]
    if len(others) in (0, len(present)):
        return list(present)
    say(f"Not in the paper, so left out unless --sets names them: {', '.join(others)}.")
    return [name for name in present if name not in others]


def _recipes(paper: Paper, wanted: Sequence[str]) -> dict[str, Recipe]:
    methods = {**paper.methods}
    methods |= {name: Recipe(name) for name in mp.available("recipe") if name not in methods}
    names = choose(wanted or list(paper.methods), list(methods), "method")
    # The sets are scaled once, over all their rows, as in the papers.
    return {n: methods[n].with_parameters(preprocess=None) for n in names}


def _cells(
    paper: Paper, parts: Sequence[str], sets: Sequence[Dataset], recipes: dict[str, Recipe]
) -> Iterator[Cell]:
    if "table" in parts:
        for dataset in sets:
            for name, recipe in recipes.items():
                yield Cell(
                    study="table", dataset=dataset, name=name, method=recipe, split=paper.split
                )
    for study in filter(paper.curves.__contains__, parts):
        curve = paper.curves[study]
        named = [dataset for dataset in sets if dataset.name in curve.sets]
        for dataset in named or sets[: len(curve.sets) or None]:
            for name in filter(recipes.__contains__, curve.methods):
                for x in curve.points:
                    method, split = curve.vary(recipes[name], paper.split, x)
                    yield Cell(
                        study=study, dataset=dataset, name=name, method=method, split=split, x=x
                    )


def _write_tables(paper: Paper, results: pd.DataFrame, output: Path) -> dict[str, pd.DataFrame]:
    """Write every table, and return those of the curves."""
    studies = dict(list(results.dropna(subset="error").groupby("study")))
    if studies:
        reports.write(output / "runs.csv", results)
    if "table" in studies:
        reports.write(output / "table1.csv", reports.table_one(paper, studies["table"]))
        reports.write(output / "table1.md", reports.table_one_markdown(paper, studies["table"]))
        reports.write(output / "timing.md", reports.timing_markdown(paper, studies["table"]))
    curves = {
        name: reports.summarize(studies[name], "dataset", "method", "x")
        for name in paper.curves
        if name in studies
    }
    for name, curve in curves.items():
        reports.write(output / f"{name}.csv", curve)
    return curves


def _draw(paper: Paper, curves: dict[str, pd.DataFrame], moon_rows: int, output: Path) -> None:
    from metricprop_baselines.experiments import figures

    for name, curve in curves.items():
        figures.save(figures.curves(curve, paper.curves[name]), output / f"{name}.png")
    if moon_rows:
        figures.save(figures.moons(moon_rows), output / "moons.png")

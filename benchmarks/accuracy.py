"""Test error of the default method beside other metric learners.

    python benchmarks/accuracy.py DATA_FOLDER [--parts peers,ours] [--minutes 10]

Every method gets the same stratified splits, with 2/3 and with 1/10 of the rows labelled and the
rest tested. The peers get our scaling by rank, and choose their vote from the labelled
rows. Runs are stored, so the command resumes, and parts can be run at different times. It needs
the plugin metricprop-baselines.
"""

import argparse
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from metricprop_baselines.experiments import datasets, reports
from metricprop_baselines.experiments.methods import Recipe, vote
from metricprop_baselines.experiments.reproduce import capped, choose
from scipy.sparse import csr_array
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.semi_supervised import LabelSpreading

import metricprop as mp
from metricprop._runtime.arrays import Floats, Ints
from metricprop.interfaces import Data, SolveOptions
from metricprop.model_selection import (
    Answer,
    Cell,
    Dataset,
    Runner,
    Split,
    Task,
    failures,
    inner_folds,
)

OURS = {"default": Recipe("default"), "default-inductive": Recipe("default", inductive=True)}
SHARES = {"2/3": 2 / 3, "1/10": 1 / 10}
LARGE = 1000


@dataclass(frozen=True)
class Neighbors:
    """k-NN in a learned metric. NCA fits its map on at most `nca_rows` random labelled rows.

    The vote is the widest whose leave-one-out error is within a standard error of the least. That
    is measured in the Euclidean metric: a learned one has seen the left-out row, and so would pick
    a k that is too small, which costs NCA most.
    """

    metric: str
    ks: tuple[int, ...] = (30, 21, 15, 11, 7, 5, 3, 1)
    nca_rows: int = 3000

    def __call__(self, task: Task) -> Answer:
        X, y = task.X[task.labeled], task.y[task.labeled]
        data = Data(X=task.X, y=task.y, seed=task.seed)

        def predict(search: tuple[Ints, Floats], k: int, weighting: str) -> Ints:
            found, distances = search
            return vote(y[found[:, :k]], self._weights(weighting, distances[:, :k]))

        options = [(k, w) for k in self.ks for w in ("soft", "inverse", "uniform")]
        left_out = data.backend.neighbors(X, max(self.ks))
        errors = np.array([np.sum(predict(left_out, *option) != y) for option in options])
        spread = np.sqrt(max(errors.min(), 1) * (1 - errors.min() / len(y)))
        k, weighting = options[np.argmax(errors <= errors.min() + spread)]
        k = min(k, len(y) - 1)
        classes = predict(self._search(task, data, k), k, weighting)
        return Answer(found=classes, notes={"k": k, "weights": weighting})

    def _search(self, task: Task, data: Data, k: int) -> tuple[Ints, Floats]:
        """Return the test rows' nearest labelled rows, and their squared distances."""
        if self.metric == "scml-local":
            problem = mp.create("loss", self.metric).problem(data, None)
            field = problem.field(mp.create("solver", "descent").solve(problem, SolveOptions()))
            queries = field.take(task.test).as_queries(data.backend)
            return field.take(task.labeled).nearest(queries, k, "query")
        points = task.X
        if self.metric == "nca":
            rows = np.random.default_rng(task.seed).permutation(task.labeled)[: self.nca_rows]
            nca = NeighborhoodComponentsAnalysis(random_state=task.seed)
            points = nca.fit(task.X[rows], task.y[rows]).transform(task.X)
        elif self.metric != "euclidean":
            points = mp.create("basis", self.metric).project(data)(task.X)
        return data.backend.index(points[task.labeled]).nearest(points[task.test], k)

    @staticmethod
    def _weights(weighting: str, distances: Floats) -> Floats | float:
        """Weigh equally, by inverse distance, or softly as the default does."""
        if weighting == "uniform":
            return 1.0
        relative = distances / np.maximum(distances[:, -1:], 1e-300)
        return (relative + 0.1) ** -2.0 if weighting == "soft" else (relative + 1e-12) ** -0.5


@dataclass(frozen=True)
class Spreading:
    """LabelSpreading on a symmetric neighbour graph, tuned by five-fold cross-validation.

    A row that no label reaches takes the class of its nearest labelled row.
    """

    ks: tuple[int, ...] = (3, 7, 15, 30)
    alphas: tuple[float, ...] = (0.2, 0.8)

    def __call__(self, task: Task) -> Answer:
        backend = mp.create("backend", "cpu")
        found, _ = backend.neighbors(task.X, max(self.ks))
        graphs = {k: self._graph(found[:, :k]) for k in self.ks}

        def predict(part: Task, k: int, alpha: float) -> Ints:
            model = LabelSpreading(lambda *_: graphs[k].copy(), alpha=alpha, max_iter=100)
            classes = model.fit(part.X, part.y).transduction_[part.test]
            lost = model.label_distributions_[part.test].sum(axis=1) == 0
            if lost.any():
                nearest, _ = backend.index(part.X[part.labeled]).nearest(part.X[part.test[lost]], 1)
                classes[lost] = part.y[part.labeled][nearest[:, 0]]
            return classes

        def errors(option: tuple[int, float]) -> int:
            return sum(np.sum(predict(f, *option) != task.y[f.test]) for f in inner_folds(task, 5))

        k, alpha = min(((k, alpha) for k in self.ks for alpha in self.alphas), key=errors)
        return Answer(found=predict(task, k, alpha), notes={"k": k, "alpha": alpha})

    @staticmethod
    def _graph(found: Ints) -> csr_array:
        starts = np.arange(0, found.size + 1, found.shape[1])
        directed = csr_array((np.ones(found.size), found.ravel(), starts), (len(found),) * 2)
        return directed + directed.T


@dataclass(frozen=True)
class Forest:
    """scikit-learn's random forest."""

    trees: int = 200

    def __call__(self, task: Task) -> Answer:
        forest = RandomForestClassifier(self.trees, random_state=task.seed)
        forest.fit(task.X[task.labeled], task.y[task.labeled])
        return Answer(found=forest.predict(task.X[task.test]))


PARTS = {
    "ours": dict(OURS),
    "peers": {
        "Euclid": Neighbors("euclidean"),
        "NCA": Neighbors("nca"),
        "LMNN": Neighbors("lmnn"),
        "SCML-Global": Neighbors("scml"),
        "SCML-Local": Neighbors("scml-local"),
        "LabelSpreading": Spreading(),
        "Forest": Forest(),
    },
}
METHODS = {name: method for part in PARTS.values() for name, method in part.items()}


def cells(sets: list[Dataset], parts: list[str], names: list[str]) -> Iterator[Cell]:
    for raw in sorted(sets, key=lambda dataset: len(dataset.y)):
        scaled = raw.preprocessed("rank") if "peers" in parts else raw
        for part in parts:
            for name in filter(names.__contains__, PARTS[part]):
                for share in SHARES.values():
                    yield Cell(
                        study=part,
                        dataset=scaled if part == "peers" else raw,
                        name=name,
                        method=METHODS[name],
                        split=Split(train=share),
                        x=share,
                    )


def table(results: pd.DataFrame, names: list[str]) -> str:
    """Tabulate mean errors over the splits that all the methods have run."""
    errors = results.pivot(index=["dataset", "repeat"], columns="method", values="error")
    names = [name for name in names if name in errors]
    by_set = errors[names].dropna().groupby("dataset")
    means, counts = by_set.mean(), by_set.size()
    rows = [
        [reports.escape(name), str(counts[name])] + [reports.decimals(error) for error in row]
        for name, row in means.iterrows()
    ]
    rows.append([f"**all ({len(means)})**", "", *map(reports.decimals, means.mean())])
    return reports.markdown(["set", "splits", *names], rows)


def report(results: pd.DataFrame) -> str:
    sections = []
    for label, share in SHARES.items():
        runs = results[results["x"] == share].dropna(subset="error")
        if runs["study"].isin(["ours", "peers"]).any():
            names = [*PARTS["ours"], *PARTS["peers"]]
            sections.append(f"## Test error, {label} labelled\n\n{table(runs, names)}")
    anchors = mp.create("basis", "lmnn").max_anchors
    sections.append(
        f"NCA's map is fitted on at most {METHODS['NCA'].nca_rows:,} "
        f"labelled rows. The losses of LMNN and SCML sum over at most {anchors:,}, with "
        "neighbours and impostors from all. Every labelled row votes.\n"
    )
    return "\n".join(sections)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    listed = {"type": lambda text: text.split(","), "action": "extend", "default": []}
    parser.add_argument("folder", type=Path, help="ARFF or CSV files, and optionally index.csv")
    parser.add_argument("--output", type=Path, default=Path("results/accuracy"))
    parser.add_argument("--parts", **listed, help=f"of {', '.join(PARTS)}")
    parser.add_argument("--methods", **listed, help=f"of {', '.join(METHODS)}")
    parser.add_argument("--sets", **listed)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--large-repeats", type=int, default=2, help=f"above {LARGE} rows")
    parser.add_argument("--cap", **listed, help="fewer repeats, as in letter=1 or peers:vote=2")
    parser.add_argument("--minutes", type=float, default=math.inf, help="0 only reports")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--scheduler", help="the address of a Dask scheduler")
    parser.add_argument("--keep-stale", action="store_true", help="reuse other versions' runs")
    options = parser.parse_args()

    sources = datasets.sources(options.folder)
    sets = [sources[name].load() for name in choose(options.sets, list(sources), "set")]
    large = [f"{d.name}={options.large_repeats}" for d in sets if len(d.y) > LARGE]
    repeats = capped(options.repeats, large + options.cap, [*sources, *METHODS, *PARTS])
    parts = choose(options.parts, list(PARTS), "part")
    names = choose(options.methods, list(METHODS), "method")
    runner = Runner(
        store=options.output / "store",
        jobs=options.jobs,
        scheduler=options.scheduler,
        minutes=options.minutes,
        keep_stale=options.keep_stale,
    )
    results = runner(list(cells(sets, parts, names)), repeats)
    text = report(results)
    reports.write(options.output / "runs.csv", results)
    reports.write(options.output / "accuracy.md", text)
    print(text)
    for failure in (failed := failures(results)):
        runner.say(failure)
    return int(bool(failed))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except mp.MetricPropError as error:
        sys.exit(str(error))

"""The default's labels, neighbours, confidence and explanations, beside its peers'.

    python benchmarks/quality DATA_FOLDER [--parts large,noisy] [--methods default,catboost]

The folder holds `uci/`, `everyday/`, `tables/`, `wide/` and `regression/`. Every method gets the
same splits and one thread. Runs are stored, so the command resumes.
The peers need `pip install --group benchmarks`.
"""

import argparse
import json
import sys
import time
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import labelling
import numpy as np
import pandas as pd
import peers
import regression
import retrieval
import searching
import tables
import trust
from measures import figures, region_auc
from metricprop_baselines.experiments import reports
from metricprop_baselines.experiments.reproduce import choose
from scipy.spatial.distance import cdist

import metricprop as mp
from metricprop.model_selection import Answer, Cell, Runner, Split, failures

OURS = {"default": {}}
ABLATION = {
    "one metric": {"shape": "global"},
    "no basis": {"basis": "identity"},
    "with smoothing": {"graph__scheme": "pairwise"},
    "with a margin loss": {"loss": "self-training"},
    "no unlabelled rows": {"inductive": True},
}
"""Changes to the default. They run only if --methods names them, or says `ablation`."""
_VOTE = {"basis": "identity", "graph": "knn", "predictor": "knn"}
SHAPES = {
    f"{loss}, {shape}": {**_VOTE, "loss": loss, "shape": shape}
    for loss in ("pair", "triplet", "softmax")
    for shape in ("global", "diagonal", "anchored", "full")
} | {
    name: {**_VOTE, "loss": "none", "graph": "identity", "graph__prior": 1.0, "basis": basis}
    for name, basis in {"Euclid": "identity", "LMNN": "lmnn"}.items()
}
"""Each loss in each shape, under one vote. LMNN needs the plugin metricprop-baselines."""
SETTINGS = OURS | ABLATION | SHAPES


@dataclass(frozen=True)
class Part:
    """Sets, the labels that they get (a share, or a number for each class), and the peers."""

    load: object
    amounts: dict[str, float]
    peers: tuple[str, ...]
    repeats: int
    neighbours: bool = True
    preprocess: str | None = "minmax"  # for the peers; None gives them the table itself
    ours: tuple[str, ...] = (*OURS, *ABLATION)


SHARES = {"1/10": 1 / 10, "2/3": 2 / 3}
_EVERYDAY = {"1/20": 1 / 20, "1/2": 1 / 2}, ("catboost",), 2, False, None
PARTS = {
    "everyday": Part(partial(tables.everyday, "classes"), *_EVERYDAY),
    "everyday-numbers": Part(partial(tables.everyday, "number"), *_EVERYDAY),
    "text": Part(partial(tables.everyday, "text"), {"3/20": 0.15}, ("tfidf",), 3, False, None),
    "shapes": Part(tables.narrow, {"2/3": 2 / 3}, (), 3, ours=tuple(SHAPES)),
    "large": Part(tables.large, {"1/20": 1 / 20, "2/3": 2 / 3}, ("catboost", "forest"), 2),
    "noisy": Part(tables.noisy, SHARES, ("catboost", "forest"), 3),
    "many": Part(tables.long, {"200": 0.02, "4,000": 0.4, "8,000": 0.8}, (), 1, False),
    "clean": Part(tables.small, {**SHARES, "1/2": 1 / 2}, ("forest",), 3),
    "few": Part(
        tables.signals,
        {"1": 1, "3": 3, "10": 10},
        ("laplace", "poisson"),
        4,
        False,
        "shared",
    ),
    "genes": Part(tables.genes, {**SHARES, "3/10": 0.3}, ("forest", "logistic"), 20, False, "auto"),
    "regression": Part(tables.numeric, SHARES, ("catboost", "forest"), 2, ours=("default",)),
}


def fit(X, y, settings, seed):
    settings = {"unlabeled": -1, "n_jobs": 1, "random_state": seed, **settings}
    settings.pop("labels only", None)
    rows = np.flatnonzero(y >= 0) if settings.pop("inductive", False) else np.arange(len(y))
    return mp.recipe("default", **settings).fit(X.take(rows, axis=0), y[rows])


def ours(X, y, settings, seed):
    model, hidden = fit(X, y, settings, seed), y < 0
    shares = np.zeros((hidden.sum(), y.max() + 1))
    if "inductive" in settings:  # new rows have no distances to one another
        shares[:, model.classes_] = model.predict_proba(X[hidden])
        return {"labels": shares.argmax(axis=1), "shares": shares}
    shares[:, model.classes_] = model.label_distributions_[hidden]

    def transformed():
        points = np.asarray(model.transform(X))[hidden]
        return cdist(points, points)

    answer = {"labels": model.transduction_[hidden], "shares": shares}
    if "labels only" in settings:
        return answer
    answer["distances"] = lambda: model.pairwise_distances()[np.ix_(hidden, hidden)]
    return answer | {"transformed": transformed}


@dataclass(frozen=True)
class Contender:
    """One of the peers, by name, or our own settings."""

    method: str | dict

    def __call__(self, task):
        warnings.simplefilter("ignore")  # the splits leave tiny classes by design
        start, X, y, method = time.process_time(), task.X, task.y, self.method
        if task.targets is not None:
            answer = regression.answer(method, task)
        elif isinstance(method, str):
            answer = getattr(peers, method)(X, y, task.seed)
        else:
            answer = ours(X, y, method, task.seed)
        seconds = time.process_time() - start
        return Answer(found=answer["labels"], seconds=seconds, figures=partial(figures, answer))


def cells(part, methods, options):
    for dataset in part.load(options.folder):
        if not tables.chosen(dataset.name, options.sets):
            continue
        features = (
            dataset.preprocessed(part.preprocess, plain=part.preprocess == "minmax")
            if part.preprocess
            else dataset
        )
        for name in filter(methods.__contains__, (*part.ours, *part.peers)):
            method, shown = (SETTINGS[name], dataset) if name in SETTINGS else (name, features)
            if name in SETTINGS and not part.neighbours:
                method = method | {"labels only": True}
            for label, amount in part.amounts.items():
                split = Split(train=amount, per_class=amount >= 1)
                yield Cell(
                    study=label, dataset=shown, name=name, method=Contender(method), split=split
                )


def race(part, methods, options):
    runner = Runner(store=options.output / "store", jobs=options.jobs)
    runs = runner(list(cells(part, methods, options)), lambda cell: options.repeats or part.repeats)
    if failed := failures(runs):
        sys.exit("\n".join(failed))
    kept = runs[["study", "dataset", "method", "seconds", "error"]]
    notes = pd.DataFrame(map(json.loads, runs["notes"]))
    return kept.rename(columns={"study": "labels", "dataset": "set"}).join(notes)


def regions(methods, options):
    rows = []
    for name in filter(methods.__contains__, OURS | ABLATION):
        for rule in filter(partial(tables.chosen, sets=options.sets), tables.RULES):
            for seed in range(options.repeats or 3):
                X, truth, decides = tables.planted(rule, seed)
                model = fit(X, y := Split(train=1 / 2).task(X, truth, seed).y, SETTINGS[name], seed)
                found = {
                    "error": np.mean((model.predict(X) != truth)[y < 0]),
                    "AUC": region_auc(model.explain(X).to_numpy(), decides),
                }
                rows.append({"labels": "1/2", "set": rule, "method": name, **found})
    return pd.DataFrame(rows)


OTHERS = {  # the parts that race no stored runs, each with its main figure
    "regions": (regions, "AUC"),
    "numeric-regions": (regression.regions, "AUC"),
    "search": (searching.run, "precision"),
    "retrieval": (retrieval.feedback, "precision"),
    **{name: (partial(labelling.run, f), main) for name, (f, main) in labelling.STUDIES.items()},
    **{name: (partial(trust.run, f), main) for name, (f, main) in trust.STUDIES.items()},
}


def table(frame):
    cells = frame.map(lambda value: "" if np.isnan(value) else reports.decimals(value))
    cells = cells.reset_index()
    return reports.markdown(list(map(str, cells.columns)), cells.to_numpy().tolist())


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parts = [*OTHERS, *PARTS]
    methods = [
        *OURS,
        *SHAPES,
        *dict.fromkeys(peer for part in PARTS.values() for peer in part.peers),
    ]
    listed = {"type": lambda text: text.split(","), "action": "extend", "default": []}
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", **listed, help=f"of {', '.join(parts)}")
    parser.add_argument("--methods", **listed, help=f"of {', '.join(methods)}")
    parser.add_argument("--sets", **listed, help="names, or tuning, or held-out")
    parser.add_argument("--repeats", type=int, help="in place of each part's own number")
    parser.add_argument("--jobs", type=int, default=-1, help="processes; times need idle cores")
    parser.add_argument("--output", type=Path, default=Path("results/quality"))
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    named = [m for name in options.methods for m in (ABLATION if name == "ablation" else [name])]
    methods = choose(named or methods, [*methods, *ABLATION], "method")
    for name in choose(options.parts, parts, "part"):
        run, figure = OTHERS.get(name) or (partial(race, PARTS[name]), "error")
        runs = run(methods, options)
        if runs.empty:
            continue
        by_set = runs.groupby(["labels", "set", "method"], sort=False).mean()
        means = (
            by_set.groupby(["labels", "method"], sort=False)
            .mean()
            .sort_index(level=0, sort_remaining=False)
        )
        detail = by_set[figure].unstack(sort=False)
        text = f"## {name}\n\n{table(means)}\n{table(detail.sort_index())}"
        reports.write(options.output / f"{name}.csv", runs)
        reports.write(options.output / f"{name}.md", text)
        print(text, flush=True)


if __name__ == "__main__":
    main()

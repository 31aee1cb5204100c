"""What propagation earns, and what the published methods earn as local ones.

    python benchmarks/propagation.py DATA_FOLDER [--parts controls,published] [--sets held-out]

Each set of classes is cut to 1,500 rows, scaled to [0, 1], and reduced to 50 principal components
if it is wider. Five neighbours vote in every method. It needs the plugin metricprop-baselines.
"""

import argparse
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from quality import tables
from sklearn.decomposition import PCA

import metricprop as mp
from metricprop.model_selection import compare

ROWS, COLUMNS = 1_500, 50


class PairsAlone(mp.interfaces.Loss):
    """`scatter` on 10 random pairs for each labelled row. Only the vote sees the labels."""

    def problem(self, data, coupling):
        pairs = np.column_stack(mp.problems.signed_pairs(data, 5))
        blind = replace(data, y=np.full(len(data.y), -1), pairs=pairs)
        return mp.create("loss", "scatter").problem(blind, coupling)


def prepared(datasets, chosen):
    found = {}
    for dataset in (each for each in datasets if tables.chosen(each.name, chosen)):
        rows = np.random.default_rng(0).permutation(len(dataset.y))[:ROWS]
        X = dataset.preprocessed("minmax", plain=True).X[rows]
        X = PCA(COLUMNS, random_state=0).fit_transform(X) if X.shape[1] > COLUMNS else X
        found[dataset.name] = X, (dataset.y if dataset.targets is None else dataset.targets)[rows]
    return found


def recipe(name, **changes):
    return mp.recipe(name, preprocess=None, **changes)


def report(methods, sets, share, against, options, **arguments):
    found = compare(methods, sets, share, options.repeats, n_jobs=options.jobs, **arguments)
    errors = found.scores.groupby(["dataset", "method"], sort=False)["error"].mean().unstack()
    ratios = errors.div(errors[against], axis=0)
    summary = {
        "mean error": errors.mean(), f"over {against}'s": np.exp(np.log(ratios).mean()),
        "worst": ratios.max(), "sets won": (ratios < 1).sum(), "mean rank": found.ranks,
        "certified": found.scores.groupby("method")["certified"].mean(),
    }  # fmt: skip
    print(f"\n## {share} labelled, {len(sets)} sets\n\n{errors.T.round(3).to_string()}\n")
    print(errors.from_dict(summary).loc[errors.columns].astype(float).round(3).to_string())
    print(*found.failures, sep="\n", flush=True)
    return found


def controls(sets, options):
    propagated = {
        "ISD": recipe("isd-l1"),
        "triplets": recipe("plml", shape="diagonal"),
        "pairs alone": recipe("scatter", loss=PairsAlone(), basis="pca"),
        "scatter": recipe("scatter"),
    }
    peers = {"Euclid": recipe("euclidean"), "LMNN": recipe("lmnn"), "NCA": recipe("nca")}
    for share in (0.1, 0.3):
        found = report(peers | propagated, sets, share, "LMNN", options, controls=[*propagated])
        errors = found.scores.groupby(["method", "dataset"])["error"].mean()
        wins = (errors["scatter"] < errors["scatter, shuffled graph"]).sum()
        print(f"scatter beats its shuffled graph on {wins} sets. Friedman: {found.friedman:.2g}")


def published(sets, options):
    def versions(*names):
        methods = {"Euclid": recipe("euclidean")}
        for name in names:
            ridge = {"graph__ridge": 0.01} if name in ("nca", "mlkr") else {}
            methods |= {
                name: recipe(name),
                f"{name}, local": recipe(name, shape="anchored", **ridge),
            }
        return methods

    report(versions("itml", "mmc", "lsml", "mcml", "ldml", "nca"), sets, 0.3, "Euclid", options)
    plain = recipe("mlkr", n_refinements=0).set_params(loss="none")
    numeric = prepared(tables.numeric(options.folder), options.sets)
    report(versions("mlkr") | {"Euclid": plain}, numeric, 0.3, "Euclid", options)


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    listed = {"type": lambda text: text.split(",")}
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", **listed, default=["controls", "published"])
    parser.add_argument("--sets", **listed, default=["held-out"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=-1, help="processes")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    kinds = tables.small, tables.large, tables.wide, lambda at: tables.everyday("classes", at)
    sets = prepared([dataset for kind in kinds for dataset in kind(options.folder)], options.sets)
    for name in options.parts:
        {"controls": controls, "published": published}[name](sets, options)


if __name__ == "__main__":
    main()

"""Whether confidence and intervals hold in situations that are drawn at random.

    python benchmarks/situations.py --seed 1

Each situation is a generated table, on which a classifier and a regressor are fitted. Settings were
chosen on seed 0, so report from another.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import metricprop as mp

UNLABELLED = 1_500
CHANCES = {
    "imbalance": 0.3, "class weights": 0.2, "groups": 0.2, "text": 0.15, "missing": 0.25,
    "chosen": 0.15,
}  # fmt: skip


def draw(rng):
    """Return a situation. The sizes are even in their logarithms."""
    labels, columns = np.exp(rng.uniform(np.log([30, 5]), np.log([5_000, 800]))).round().astype(int)
    return {
        "labels": labels, "columns": columns, "classes": rng.choice([2, 2, 3, 5]),
        "signal": rng.choice([0, 0.5, 1.5, 4], p=[0.15, 0.25, 0.35, 0.25]),
        **{name: rng.random() < chance for name, chance in CHANCES.items()},
    }  # fmt: skip


def table(rng, s):
    """Return the rows, their classes, their targets and any groups."""
    count, width, k = s["labels"] + UNLABELLED, s["columns"], s["classes"]
    group = np.arange(count) // (4 if s["groups"] else 1)

    def normal(width):
        shared, single = rng.normal(size=(2, count, width))
        return 0.8 * shared[group] + 0.6 * single

    X, useful = normal(width), min(width, rng.choice([3, 5, 20]))
    hidden = X[:, :useful] @ rng.normal(size=(useful, 6)) / np.sqrt(useful)
    effects = np.c_[hidden[:, :3], np.sin(2 * hidden[:, 3:])] @ rng.normal(size=(6, k))
    scores = s["signal"] * effects / effects.std(axis=0) + normal(k)
    handicaps = s["imbalance"] * 1.5 * scores.std() * np.linspace(0, 1, k)
    classes = (scores - handicaps).argmax(axis=1)
    targets = np.exp(scores[:, 0] / scores.std()) if s["imbalance"] else scores[:, 0]
    if s["missing"]:
        X[rng.random(X.shape) < 0.15] = np.nan
    X = pd.DataFrame(X).add_prefix("x")
    if s["text"]:  # common words, a word of the row's group, and at times one of its class
        words = np.array(["".join(rng.choice([*"abcdefghijklmnop"], 6)) for _ in range(3_000)])
        telling = np.where(
            rng.random(count) < s["signal"] / 5, classes, rng.integers(k, size=count)
        )
        chosen = np.c_[
            rng.integers(9, 200, (count, 6)), rng.integers(200, 3_000, count)[group], telling
        ]
        X["note"] = [" ".join(row) for row in words[chosen]]
    return X, classes, targets, group if s["groups"] else None


def measure(seed, number):
    warnings.simplefilter("ignore")  # the draws leave tiny classes by design
    s = draw(rng := np.random.default_rng([seed, number]))
    X, classes, targets, groups = table(rng, s)
    s["chosen"] = s["chosen"] and s["labels"] <= 500 and not s["groups"]
    known = np.arange(len(X)) < s["labels"] // (2 if s["chosen"] else 1)
    known[np.unique(classes, return_index=True)[1]] = True
    model = mp.MetricPropagation(class_weight="balanced" if s["class weights"] else None, n_jobs=1)
    for _ in range(3 * s["chosen"]):
        known[model.fit(X, np.where(known, classes, np.nan)).suggest(s["labels"] // 6)] = True
    review = model.fit(X, np.where(known, classes, np.nan), groups=groups).review()[~known]
    regressor = mp.MetricPropagationRegressor(n_jobs=1)
    low, high = (
        regressor.fit(X, np.where(known, targets, np.nan), groups=groups).predict_interval().T
    )
    accuracy = np.mean(review["label"] == classes[~known])
    return s | {
        "accuracy": accuracy, "too sure by": review["confidence"].mean() - accuracy,
        "coverage": np.mean(((low <= targets) & (targets <= high))[~known]),
    }  # fmt: skip


def report(results):
    off = results["too sure by"].abs()
    print(results[(off > 0.06) | (results["coverage"] < 0.85)].round(3).to_string())
    print(f"Of {len(results)} situations, the confidence is within 0.06 of the accuracy in")
    print(f"{(off <= 0.06).sum()}, and within 0.12 in {(off <= 0.12).sum()}.")
    print(f"The 90% intervals cover at least 0.85 in {(results['coverage'] >= 0.85).sum()}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    tasks = (delayed(measure)(options.seed, number) for number in range(options.count))
    report(pd.DataFrame(Parallel(options.jobs)(tasks)))

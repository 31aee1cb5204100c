"""Whether confidence, intervals, `evaluate`, `explain` and doubt hold on tables that people have.

Each study takes one of the everyday tables and a seed, and yields rows of figures.
"""

import warnings

import numpy as np
import pandas as pd
import tables
from joblib import Parallel, delayed

import metricprop as mp

ROWS, LABELED = 2_000, 0.15
JITTER, BLANKED = 0.05, 0.2  # of a column's deviation, and of the unlabelled rows' cells


def run(study, methods, options):
    sets = [d for task in ("classes", "number") for d in tables.everyday(task, options.folder)]
    chosen = [dataset for dataset in sets if tables.chosen(dataset.name, options.sets)]
    tasks = [(study, dataset, seed) for dataset in chosen for seed in range(options.repeats or 2)]
    found = Parallel(options.jobs)(delayed(_one)(*task) for task in tasks)
    return pd.DataFrame([row for rows in found for row in rows])


def situations(dataset, seed):
    """Yield a name, the rows, the truth, and which rows are labelled."""
    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(dataset.y))[:ROWS]
    X = dataset.X.iloc[rows].reset_index(drop=True)
    truth = (dataset.y if dataset.targets is None else dataset.targets)[rows]
    numbers = X.select_dtypes("number")
    graded = numbers.columns[numbers.nunique() > 10]
    known = rng.random(len(X)) < LABELED
    yield "random", X, truth, known

    for name, times, jitter in (("repeated", 2, 0), ("groups", 4, JITTER)):
        of = np.repeat(np.arange(len(X) // 2), times)
        copies = X.iloc[of].reset_index(drop=True)
        noise = jitter * rng.normal(size=(len(of), len(graded))) * X[graded].std().to_numpy()
        copies[graded] = copies[graded].astype(float) + noise
        yield name, copies, truth[of], known[of]

    yield "blanked", X.mask((rng.random(X.shape) < BLANKED) & ~known[:, None]), truth, known
    column = X[rng.choice(graded)].rank(method="first", pct=True).to_numpy(float)
    end = column <= 1 / 2 if rng.random() < 1 / 2 else column > 1 / 2
    yield "one end", X, truth, end & (rng.random(len(X)) < 2 * LABELED)


def confidence(dataset, seed):
    for name, X, truth, known in situations(dataset, seed):
        model, truth = fit(dataset, X, truth, known), truth[~known]
        if dataset.targets is None:
            right = (model.transduction_[~known] == truth).mean()
            found = {"too sure by": model.label_distributions_[~known].max(axis=1).mean() - right}
        else:
            low, high = model.predict_interval()[~known].T
            found = {"coverage": np.mean((low <= truth) & (truth <= high))}
        yield {"labels": name, **found, "figure": next(iter(found.values()))}


def evaluation(dataset, seed):
    for name, X, truth, known in situations(dataset, seed):
        model = fit(dataset, X, truth, known)
        found = mp.labelling.evaluate(model, X, np.where(known, truth, np.nan), seed=seed)
        misses = (model.transduction_ - truth)[~known]
        error = np.mean(misses != 0) if dataset.targets is None else np.mean(misses**2) ** 0.5
        low, high = found.model["interval"]
        held = low <= error <= (np.inf if high is None else high)
        width = {"width": high - low} if dataset.targets is None else {"unbounded": high is None}
        yield {"labels": name, "held": 1.0 * held, **{key: 1.0 * v for key, v in width.items()}}


def explanations(dataset, seed):
    rng, (_, X, truth, known) = np.random.default_rng(seed), next(situations(dataset, seed))
    shuffled = fit(dataset, X, rng.permutation(truth), known)
    used = (shuffled.columns_["features"] > 0).to_numpy()
    largest = shuffled.explain().mean().max() * used.sum()
    others = ~known & (rng.random(len(X)) < LABELED / (1 - LABELED))
    (first, one), (second, other) = (
        fit(dataset, X, truth, rows).explain(return_std=True) for rows in (known, others)
    )
    agree = (np.abs(first - second) <= 1.645 * np.hypot(one, other)).to_numpy()[:, used].mean()
    yield {"labels": "random", "shuffled, in even shares": largest, "agreement": agree}


def false_doubts(dataset, seed):
    if dataset.targets is None:
        _, X, truth, known = next(situations(dataset, seed))
        marked = fit(dataset, X, truth, known).review()["doubt"][known] > 0.2
        by_class = marked.groupby(truth[known]).mean()
        yield {"labels": "random", "marked": marked.mean(), "of the worst class": by_class.max()}


STUDIES = {
    "situations": (confidence, "figure"),
    "evaluate": (evaluation, "held"),
    "explanations": (explanations, "agreement"),
    "false-doubts": (false_doubts, "of the worst class"),
}
"""Each with its main figure."""


def fit(dataset, X, truth, known):
    kind = mp.MetricPropagation if dataset.targets is None else mp.MetricPropagationRegressor
    return kind(n_jobs=1).fit(X, np.where(known, truth, np.nan))


def _one(study, dataset, seed):
    warnings.simplefilter("ignore")  # the splits leave tiny classes by design
    return [{"set": dataset.name, "method": "default", **row} for row in study(dataset, seed)]

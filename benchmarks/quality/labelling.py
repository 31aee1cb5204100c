"""The labelling job: wrong labels, unseen classes, what to label next, and what to believe.

Each study takes one table and a seed, and yields rows of figures.
"""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import tables
from joblib import Parallel, delayed
from measures import calibration_error
from scipy.spatial.distance import cdist
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import average_precision_score, pairwise_distances_argmin_min, roc_auc_score
from sklearn.model_selection import cross_val_predict

import metricprop as mp
from metricprop.model_selection import Split

LABELED, CHANGED = 0.3, 0.08
ROUNDS, BATCH = 4, 15
FEWEST_HIDDEN = 15  # rows of the class that loses its labels
ROWS_PER_CODE, MOST_CODES = 8, 90


def run(study, methods, options):
    """Run a study on the small and the large tables."""
    sets = tables.small(options.folder) + tables.large(options.folder)
    chosen = [dataset for dataset in sets if tables.chosen(dataset.name, options.sets)]
    tasks = [(study, dataset, seed) for dataset in chosen for seed in range(options.repeats or 3)]
    found = Parallel(options.jobs)(delayed(_one)(*task) for task in tasks)
    return pd.DataFrame([row for rows in found for row in rows])


def doubt(dataset, seed):
    from cleanlab.rank import get_label_quality_scores

    rng, truth = np.random.default_rng(seed), dataset.y
    clean = Split(train=LABELED).task(None, truth, seed).y
    given, hidden, classes = np.flatnonzero(clean >= 0), clean < 0, np.unique(clean[clean >= 0])
    y, changed = clean.copy(), rng.choice(given, round(CHANGED * len(given)), replace=False)
    y[changed] = [rng.choice(classes[classes != label]) for label in y[changed]]
    X, codes = (
        dataset.preprocessed("minmax", plain=True).X,
        np.unique(y[given], return_inverse=True)[1],
    )
    near = np.flatnonzero(hidden)[cdist(X[changed], X[hidden]).argmin(axis=1)]

    def row(method, doubts, answers, clean_answers):
        wrong, unspoiled = answers != truth, clean_answers != truth
        return {
            "labels": "3/10", "method": method,
            "average precision": average_precision_score(np.isin(given, changed), doubts),
            "error": wrong[hidden].mean(), "with no change": unspoiled[hidden].mean(),
            "beside a changed label": wrong[near].mean(), "there before": unspoiled[near].mean(),
        }  # fmt: skip

    model, unchanged = _fit(dataset.X, y, seed), _fit(dataset.X, clean, seed)
    doubts = model.review()["doubt"][given]
    yield row("default", doubts, model.transduction_, unchanged.transduction_)
    forest, order = RandomForestClassifier(random_state=seed), rng.permutation(len(given))
    shares = cross_val_predict(forest, X[given[order]], codes[order], method="predict_proba")
    doubts = -get_label_quality_scores(codes, shares[np.argsort(order)])
    answers = (forest.fit(X[given], labels[given]).predict(X) for labels in (y, clean))
    yield row("cleanlab on a forest", doubts, *answers)


def novelty(dataset, seed):
    rng, truth, X = np.random.default_rng(seed), dataset.y, dataset.X
    if truth.max() < 2:
        return
    unseen = truth == rng.choice(np.flatnonzero(np.bincount(truth) >= FEWEST_HIDDEN))
    y = np.where(unseen, -1, Split(train=LABELED).task(None, truth, seed).y)
    features, new = dataset.preprocessed("auto").X, (y < 0) & (rng.random(len(y)) < 1 / 3)
    distances = pairwise_distances_argmin_min(features, features[y >= 0])[1]
    for name, rows, review in (
        ("in the fit", y < 0, _fit(X, y, seed).review()[y < 0]),
        ("only in new rows", new, _fit(X[~new & ~unseen], y[~new & ~unseen], seed).review(X[new])),
    ):
        for method, scores in {
            "novelty": review["novelty"],
            "low confidence": -review["confidence"],
            "distance to a label": distances[rows],
        }.items():
            yield {"labels": name, "method": method, "AUC": roc_auc_score(unseen[rows], scores)}


def suggestions(dataset, seed):
    """Picks take hard rows out of the unlabelled ones, so a quarter is kept apart as new rows."""
    rng = np.random.default_rng(seed)
    new = Split(train=1 / 4).task(None, dataset.y, seed).y >= 0
    X, truth = dataset.X[~new], dataset.y[~new]
    start = Split(train=2, per_class=True).task(None, truth, seed).y

    def margin(model, y):
        second, first = np.sort(model.label_distributions_, axis=1)[:, -2:].T
        return np.lexsort((rng.random(len(y)), first - second, y >= 0))[:BATCH]

    for method, pick in {
        "suggest": lambda model, y: model.suggest(BATCH),
        "margin": margin,
        "random": lambda model, y: rng.permutation(np.flatnonzero(y < 0))[:BATCH],
    }.items():
        y = start.copy()
        for _ in range(ROUNDS):
            rows = pick(_fit(X, y, seed), y)
            y[rows] = truth[rows]
        model = _fit(X, y, seed)
        yield {
            "labels": "2 and 60", "method": method,
            "error": np.mean((model.transduction_ != truth)[y < 0]),
            "on new rows": 1 - model.score(dataset.X[new], dataset.y[new]),
        }  # fmt: skip


def confidence(dataset, seed):
    truth, rng = dataset.y, np.random.default_rng(seed)
    codes = rng.integers(min(len(truth) // ROWS_PER_CODE, MOST_CODES), size=len(truth))
    coded = dataset.X.assign(batch=pd.Categorical(codes))
    for name, amount in {"2": 2, "5": 5, "1/10": 1 / 10}.items():
        y = Split(train=amount, per_class=amount >= 1).task(None, truth, seed).y
        for method, X in {"default": dataset.X, "with a batch code": coded}.items():
            model, shares = _fit(X, y, seed), np.zeros((len(y), truth.max() + 1))
            shares[:, model.classes_] = model.label_distributions_
            yield {
                "labels": name, "method": method,
                "accuracy": np.mean((model.transduction_ == truth)[y < 0]),
                "confidence": shares[y < 0].max(axis=1).mean(),
                "calibration": calibration_error(shares[y < 0], truth[y < 0]),
            }  # fmt: skip


def rare(dataset, seed):
    """One class is thinned to a tenth of the rows."""
    rng, truth = np.random.default_rng(seed), dataset.y
    if not len(large_enough := np.flatnonzero(np.bincount(truth) >= len(truth) / 10)):
        return
    scarce = truth == rng.choice(large_enough)
    dropped = rng.permutation(np.flatnonzero(scarce))[(~scarce).sum() // 9 :]
    kept = np.setdiff1d(np.arange(len(truth)), dropped)
    X, truth, scarce = dataset.X.iloc[kept], truth[kept], scarce[kept]
    y = Split(train=LABELED).task(None, truth, seed).y
    for method, weight in {"default": None, "balanced": "balanced"}.items():
        right = _fit(X, y, seed, class_weight=weight).transduction_ == truth
        yield {
            "labels": "3/10", "method": method,
            "recall": right[scarce & (y < 0)].mean(), "error": 1 - right[y < 0].mean(),
        }  # fmt: skip


STUDIES = {
    "doubt": (doubt, "average precision"),
    "novelty": (novelty, "AUC"),
    "suggestions": (suggestions, "error"),
    "confidence": (confidence, "calibration"),
    "rare": (rare, "recall"),
}
"""Each with its main figure."""


def _one(study, dataset, seed):
    warnings.simplefilter("ignore")  # the splits leave tiny classes by design
    known = dataset.y >= 0
    dataset = replace(dataset, X=dataset.X[known].reset_index(drop=True), y=dataset.y[known])
    return [{"set": dataset.name, **row} for row in study(dataset, seed)]


def _fit(X, y, seed, **settings):
    return mp.MetricPropagation(unlabeled=-1, n_jobs=1, random_state=seed, **settings).fit(X, y)

"""More like this: the share of a new row's 10 neighbours that are of its class.

Either every second class has no label, or all have. Both ways, a fifth of the rows are the queries.
"""

import warnings

import numpy as np
import pandas as pd
import tables
from joblib import Parallel, delayed
from scipy.spatial.distance import cdist
from sklearn.ensemble import RandomForestClassifier

import metricprop as mp

ROWS, NEIGHBORS = 3_000, 10


def run(methods, options):
    sets = [d for d in tables.wide(options.folder) if tables.chosen(d.name, options.sets)]
    tasks = [(dataset, seed) for dataset in sets for seed in range(options.repeats or 1)]
    found = Parallel(options.jobs)(delayed(_one)(*task) for task in tasks)
    return pd.DataFrame([row for rows in found for row in rows])


def _one(dataset, seed):
    warnings.simplefilter("ignore")  # classes without labels have no path to one
    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(dataset.y))[:ROWS]
    new, kept = np.split(rows, [len(rows) // 5])
    X, truth, found = dataset.X.to_numpy(float), dataset.y, []
    for labels, share, step in (("none", 0.15, 2), ("1/10", 1 / 10, 1), ("2/3", 2 / 3, 1)):
        known = (rng.random(len(kept)) < share) & (truth[kept] % step == 0)
        asked = new[truth[new] % 2 == 1] if step == 2 else new
        model = mp.MetricPropagation(n_jobs=1).fit(X[kept], np.where(known, truth[kept], np.nan))
        nearest = {
            direction: model.kneighbors(X[asked], NEIGHBORS, direction=direction)[1]
            for direction in ("symmetric", "metric")
        }
        search = mp.recipe("search", n_jobs=1).fit(X[kept], np.where(known, truth[kept], np.nan))
        nearest["search"] = search.kneighbors(X[asked], NEIGHBORS)[1]
        distances = {"Euclid": cdist(*(model.features(X[own]) for own in (asked, kept)))}
        if step == 1:
            forest = RandomForestClassifier(random_state=seed).fit(
                X[kept][known], truth[kept][known]
            )
            distances["forest"] = cdist(forest.apply(X[asked]), forest.apply(X[kept]), "hamming")
        nearest |= {name: own.argsort(axis=1)[:, :NEIGHBORS] for name, own in distances.items()}
        for method, own in nearest.items():
            precision = np.mean(truth[kept][own] == truth[asked, None])
            found.append(
                {"labels": labels, "set": dataset.name, "method": method, "precision": precision}
            )
    return found

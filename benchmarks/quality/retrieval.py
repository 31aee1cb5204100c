"""Search by example: precision among unmarked rows, before and after one round of marks.

The collection is fitted without labels. Every method gets the same marks, which are the classes of
the first search's best rows.
"""

import time

import numpy as np
import pandas as pd
import tables

import metricprop as mp

QUERIES, MARKS, SHOWN = 200, 20, 10
ROCCHIO = 1.0, 0.75, -0.15  # the usual weights of the query, the liked and the unliked


def feedback(methods, options):
    rows = []
    for dataset in tables.collections(options.folder):
        X, y = dataset.preprocessed("auto").X, dataset.y
        asked, kept = np.split(np.random.default_rng(0).permutation(len(y)), [QUERIES])
        model = mp.recipe("euclidean", preprocess=None, n_jobs=1).fit(X[kept])
        model.kneighbors(X[:1], direction="query")  # loads the compiled search
        for row in asked:
            found = _one_query(model, X[kept], X[row], y[kept] == y[row])
            rows += [{"labels": "none", "set": dataset.name, **each} for each in found]
    return pd.DataFrame(rows)


def _one_query(model, points, query, relevant):
    start = time.perf_counter()
    first = model.kneighbors(query[None], MARKS + SHOWN, direction="query")[1][0]
    plain, marked = time.perf_counter() - start, first[:MARKS]
    marks = dict(zip(marked.tolist(), relevant[marked].tolist(), strict=True))
    start = time.perf_counter()
    second = model.kneighbors(query[None], SHOWN, feedback=marks)[1][0]
    searches = (time.perf_counter() - start) / plain

    groups = query[None], points[marked[relevant[marked]]], points[marked[~relevant[marked]]]
    used = [(w, group.mean(axis=0)) for w, group in zip(ROCCHIO, groups, strict=True) if len(group)]
    moved = sum(w * mean for w, mean in used) / sum(w for w, _ in used)
    centred, heading = points - points.mean(axis=0), moved - points.mean(axis=0)
    for method, distances in {
        "Rocchio": np.square(points - moved).sum(axis=1),
        "Rocchio by cosine": -centred @ heading / np.linalg.norm(centred, axis=1),
    }.items():
        distances[marked] = np.inf
        yield {"method": method, "precision": relevant[np.argsort(distances)[:SHOWN]].mean()}
    yield {"method": "Euclid, or ours before", "precision": relevant[first[MARKS:]].mean()}
    yield {"method": "ours", "precision": relevant[second].mean(), "in plain searches": searches}

"""What a search service does: one query at a time, added rows, and an approximate index."""

from functools import partial

import numpy as np
from common import hide, timed, warm_up
from large import embeddings, noisy_letter
from sklearn.neighbors import NearestNeighbors

import metricprop as mp

ROWS, NEIGHBORS = 10_000, 10


def one_query(bench):
    yield "10,000 rows of", "call", "ms", "over brute force, or the fit"
    letter, wide = noisy_letter(bench, ROWS + 200, 0.1), embeddings(bench, ROWS + 200, 384)
    for name, (X, _, truth) in {"letter": letter, "384 columns": wide}.items():
        model, new = warm_up(mp.MetricPropagation()), X[ROWS:, None]
        fit, _ = timed(partial(model.fit, X[:ROWS], hide(truth[:ROWS], 0.9)))
        brute = NearestNeighbors(n_neighbors=NEIGHBORS, algorithm="brute").fit(X[:ROWS])
        calls = {
            "scikit-learn": brute.kneighbors,
            "kneighbors": partial(model.kneighbors, n_neighbors=NEIGHBORS),
            "kneighbors, metric": partial(
                model.kneighbors, n_neighbors=NEIGHBORS, direction="metric"
            ),
            **{method: getattr(model, method) for method in ("embed", "explain", "predict")},
        }
        times = {
            n: np.median([timed(partial(call, row))[0] for row in new]) for n, call in calls.items()
        }
        for call, seconds in times.items():
            yield name, call, f"{1e3 * seconds:.2f}", f"{seconds / times['scikit-learn']:.1f}"
        seconds, _ = timed(partial(model.add, new[:10, 0]), 9)
        yield name, "add 10 rows", f"{1e3 * seconds:.1f}", f"{seconds / fit:.4f}"


def approximate_index(bench):
    import faiss

    yield "1,000,000 rows, one query at a time", "ms", "times as fast as exact", "recall"
    X, y, _ = noisy_letter(bench, 1_000_200, 0.02)
    model, new = mp.MetricPropagation().fit(X[:-200], y[:-200]), X[-200:, None]
    points = model.embed().astype(np.float32)
    index = faiss.index_factory(points.shape[1], "IVF2048,Flat")
    index.train(points[:100_000])
    index.add(points)
    exact = partial(
        model.kneighbors, n_neighbors=NEIGHBORS, direction="metric", return_distance=False
    )
    slow, truth = zip(*(timed(partial(exact, row)) for row in new), strict=True)
    yield "kneighbors", f"{1e3 * np.median(slow):.1f}", 1, 1
    for index.nprobe in (4, 8):
        for name, rows, prepare in (
            ("the index alone", [model.embed(row) for row in new], np.asarray),
            ("embed and the index", new, model.embed),
        ):
            runs = [timed(lambda r=r, p=prepare: index.search(p(r), NEIGHBORS)[1]) for r in rows]
            fast = np.median([seconds for seconds, _ in runs])
            recall = np.mean(
                [np.isin(own, found) for own, (_, found) in zip(truth, runs, strict=True)]
            )
            figures = f"{1e3 * fast:.2f}", f"{np.median(slow) / fast:.0f}", f"{recall:.3f}"
            yield f"{name}, {index.nprobe} lists", *figures

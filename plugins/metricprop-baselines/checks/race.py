"""Race the recipes against metric-learn and scikit-learn, on the same coordinates and pairs.

    python checks/race.py /path/to/other/bin/python ROWS TABLE.parquet... [--only NAME...]

The other Python is that of `against_metric_learn.py`. Each table has numbers and a column `target`;
a numeric one is for MLKR alone. Each published objective is computed here from each side's matrix,
over all pairs for LMNN, NCA and MLKR. NCA's is one over the expected accuracy, so that lower is
better in all. The race fails if one of ours is over 1% higher. Their LMNN is stopped after 30
times our time.
"""

import argparse
import pickle
import subprocess
import sys
import time
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
from against_metric_learn import lmnn_objective
from scipy.spatial.distance import cdist
from scipy.special import softmax

STRENGTH = 0.01  # of the penalty `logdet`


def theirs():
    """Runs in the other environment: read a case, and write the matrix and the seconds."""
    from metric_learn import ITML, LMNN, LSML, MLKR, MMC

    name, X, y, pairs, bounds, patience = pickle.load(sys.stdin.buffer)
    X, y, pairs = map(np.array, (X, y, pairs))
    ends, signs, start = X[pairs[:, :2]], pairs[:, 2], time.perf_counter()

    class Stopped(LMNN):
        """Gives the best map that it has met once its time is up."""

        best = np.inf, None

        def _loss_grad(self, X, L, *rest):
            if time.perf_counter() > start + patience:
                raise TimeoutError
            found = super()._loss_grad(X, L, *rest)
            self.best = min(self.best, (found[1], L), key=lambda pair: pair[0])
            return found

        def fit(self, X, y):
            with suppress(TimeoutError):
                return super().fit(X, y)
            self.components_ = self.best[1]
            return self

    fit = {
        "itml": lambda: ITML().fit(ends, signs, bounds=np.array(bounds)),
        "lmnn": lambda: Stopped(n_neighbors=3, init="identity").fit(X, y),
        "lsml": lambda: LSML().fit(np.hstack([ends[signs > 0], ends[signs < 0]])),
        "mlkr": lambda: MLKR(init="identity").fit(X, y),
        "mmc": lambda: MMC().fit(ends, signs),
    }
    matrix = fit[name]().get_mahalanobis_matrix()
    pickle.dump((matrix.tolist(), time.perf_counter() - start), sys.stdout.buffer)


def objective(name, X, y, pairs, bounds, M):
    values, vectors = np.linalg.eigh(M)
    linear = vectors * np.sqrt(values.clip(0))
    if name == "lmnn":
        return lmnn_objective(X, y, linear)
    if name in ("nca", "mlkr"):
        D = cdist(X @ linear, X @ linear, "sqeuclidean") + np.diag(np.full(len(X), np.inf))
        P = softmax(-D, axis=1)
        return len(y) / P[y[:, None] == y].sum() if name == "nca" else np.square(P @ y - y).sum()
    D = np.square((X[pairs[:, 0]] - X[pairs[:, 1]]) @ linear).sum(axis=1)
    near, far = D[pairs[:, 2] > 0], D[pairs[:, 2] < 0]
    if name == "mmc":  # its constraint only fixes the scale
        return near.mean() / np.sqrt(far).mean() ** 2
    divergence = np.sum(values - np.log(values) - 1)
    if name == "lsml":
        return divergence + np.mean(np.maximum(np.sqrt(near) - np.sqrt(far), 0) ** 2)
    ratios = np.r_[np.maximum(near / bounds[0], 1), np.minimum(far / bounds[1], 1)]
    return divergence + np.sum(ratios - np.log(ratios) - 1)


def draw_pairs(X, y):
    """Draw 20 c^2 of each sign for c classes, as metric-learn's supervised learners do."""
    ends, count = np.random.default_rng(0).integers(len(y), size=(10**6, 2)), 20 * len(set(y)) ** 2
    ends = ends[(X[ends[:, 0]] != X[ends[:, 1]]).any(axis=1)]
    pairs = np.c_[ends, np.where(np.equal(*y[ends.T]), 1, -1)]
    alike = pairs[pairs[:, 2] > 0][: min(count, 20_000)]
    return np.vstack([alike, pairs[pairs[:, 2] < 0][: len(alike)]])


def race(python, name, X, y, pairs):
    """Return our objective over theirs, and their seconds over ours."""
    from sklearn.neighbors import NeighborhoodComponentsAnalysis

    import metricprop as mp

    bounds = np.percentile(np.square(X[pairs[:, 0]] - X[pairs[:, 1]]).sum(axis=1), [5, 95])
    # Theirs have the slack's weight gamma = 1, and the mean violation's weight 1.
    lam = {"itml": STRENGTH * len(pairs), "lsml": STRENGTH}
    model = mp.recipe(name, preprocess=None, n_jobs=1)
    if name == "lmnn":
        model.set_params(basis__max_anchors=len(X))
    else:
        model.set_params(basis="identity", **{"loss__lam": lam[name]} if name in lam else {})
    given = {"pairs": pairs} if name in ("itml", "lsml", "mmc") else {"y": y}
    model.fit(X, **given)  # so that nothing is left to load
    start = time.perf_counter()
    model.fit(X, **given)
    seconds = time.perf_counter() - start
    linear = np.linalg.lstsq(X - X.mean(axis=0), model.embed(X) - model.embed(X).mean(axis=0))[0]
    if name == "nca":
        start = time.perf_counter()
        found = NeighborhoodComponentsAnalysis(init="identity").fit(X, y).components_
        matrix, other = found.T @ found, time.perf_counter() - start
    else:
        case = pickle.dumps(
            (name, *(each.tolist() for each in (X, y, pairs, bounds)), 30 * seconds)
        )
        answer = subprocess.check_output([python, __file__, "--theirs"], input=case)
        matrix, other = pickle.loads(answer)
    ours, peer = (objective(name, X, y, pairs, bounds, M) for M in (linear @ linear.T, matrix))
    return ours / peer, other / seconds, model.certificate_.ok


def main():
    import pandas as pd

    import metricprop as mp

    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("python")
    parser.add_argument("rows", type=int)
    parser.add_argument("tables", type=Path, nargs="+")
    parser.add_argument("--only", nargs="+", default=["itml", "lsml", "mmc", "nca", "mlkr"])
    options, worst = parser.parse_args(), 0.0
    print("table        method  objective, ours/theirs  time, theirs/ours  certified")
    for path in options.tables:
        table = pd.read_parquet(path).sample(frac=1, random_state=0)[: options.rows]
        numeric = (target := table.pop("target")).dtype.kind == "f"
        y = target.to_numpy() if numeric else pd.factorize(target)[0]
        X = mp.recipe("euclidean", basis="pca").fit(table).field_.points
        pairs = draw_pairs(X, y > np.median(y) if numeric else y)
        for name in options.only:
            if (name == "mlkr") == numeric:
                ratio, speed, certified = race(options.python, name, X, y, pairs)
                print(f"{path.stem:12} {name:6} {ratio:14.3f} {speed:21.1f} {certified!s:>14}")
                worst = max(worst, ratio)
    return int(worst > 1.01)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sys.exit(theirs() if sys.argv[1:] == ["--theirs"] else main())

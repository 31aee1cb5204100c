"""A seeded search for false certificates, on small problems that are made to be hard.

    python benchmarks/certificates.py [--problems 5000] [--first 0]

Each problem is solved in full and also stopped early. Clarabel solves it twice, as given and
rescaled, from a formulation that shares no code with the library. All points are then priced in
extended precision. A certificate is false if its gap is less than the distance to a cheaper point.
"""

import argparse
import sys
import warnings
from contextlib import suppress

import cvxpy as cp
import joblib
import numpy as np
import pandas as pd
from scipy import sparse

import metricprop as mp
from metricprop.interfaces import SolveOptions

KINDS = "plain", "outliers", "tight clusters", "scales", "equal rows", "components"
PENALTIES = {  # each as NumPy and as cvxpy states it
    "hinge": (lambda z: np.maximum(z, 0), cp.pos),
    "squared-hinge": (lambda z: np.maximum(z, 0) ** 2, lambda z: cp.square(cp.pos(z))),
}
ERROR = "(an error)"
ROUNDING = 1e-9  # of the objective


def table(kind, rng):
    count, width = rng.integers(12, 41), rng.integers(1, 4)
    X, some = rng.normal(size=(count, width)), slice(rng.integers(4, count // 2))
    y = np.digitize(X[:, 0] + rng.choice([0, 0.5]) * rng.normal(size=count), [0, 1.2])
    y[rng.random(count) < rng.choice([0, 0.3, 0.7])] = -1
    y[:4] = 0, 1, 0, 1
    if kind == "outliers":
        X[rng.integers(count, size=2), rng.integers(width)] = 10 ** rng.uniform(2, 6, 2)
    elif kind == "tight clusters":
        X[some] = 8 + 10 ** rng.uniform(-5, -1) * X[some]
    elif kind == "scales":
        X *= 10 ** rng.uniform(-6, 6, rng.choice([1, width]))
    elif kind == "equal rows":
        X = X[rng.integers(count // 3, size=count)]
    elif kind == "components":
        X += 100 * rng.integers(3, size=(count, 1))
    return X, y


def settings(kind, rng):
    chosen = {
        "preprocess": None if kind == "scales" or rng.random() < 0.3 else "minmax",
        "graph__n_neighbors": int(rng.choice([3, 10])),
        "graph__bandwidth": str(rng.choice(["mean", "local"])),
        "graph__scheme": str(rng.choice(["pairwise", "normalized", "iterated"], p=[0.6, 0.2, 0.2])),
        "graph__ridge": rng.choice([0, 0.02], p=[0.85, 0.15]),
        "loss__penalty": str(rng.choice(list(PENALTIES))),
        "loss__lam": 10 ** rng.uniform(0, 4),
    }
    if rng.random() < 0.15:
        return chosen | {"loss": mp.create("loss", "triplet", selection="nearest", n_neighbors=2)}
    return chosen | {"loss__free_margin": bool(rng.random() < 0.4)}


class Judge:
    """The problem, written out again from its points, labels, edges and listed constraints."""

    def __init__(self, problem, scheme, penalty):
        X, y, rows = problem.data.X, problem.data.y, problem.rows
        near, far, offset = rows.near, rows.far, rows.offset
        if problem.separation is not None:
            unlike = np.argwhere((y[:, None] != y) & (y[:, None] >= 0) & (y >= 0))
            near, far = np.r_[near, unlike[:, [0, 0]]], np.r_[far, unlike]
            offset = np.r_[offset, np.full(len(unlike), problem.separation)]
        self.problem, self.penalty = problem, PENALTIES[penalty]
        self.owners, self.offset = near[:, 0], offset
        self.slopes = (X[self.owners] - X[near[:, 1]]) ** 2 - (X[self.owners] - X[far[:, 1]]) ** 2
        self.free = np.zeros(len(X)) if problem.free is None else problem.free * 1.0
        self.root = root_of(problem.coupling.affinity.toarray().astype(np.longdouble), scheme)

    def price(self, weights, margins):
        weights, cost = weights.astype(np.longdouble), self.problem.coupling.regularizer
        z = (self.slopes * weights[self.owners]).sum(axis=1) + margins[self.owners] + self.offset
        smoothness = np.square(self.root @ weights).sum()
        smoothness += cost.ridge * np.square(weights - cost.prior).sum()
        return float(self.problem.lam * self.penalty[0](z).sum() + smoothness - margins.sum())

    def best(self):
        """Return the least price of Clarabel's points, which the optimum cannot exceed."""
        typical = np.abs(self.slopes).mean(axis=0) + 1e-12
        return min(self._solve(units) for units in (np.ones(len(typical)), 1 / typical))

    def _solve(self, units):
        shape, cost = self.problem.data.X.shape, self.problem.coupling.regularizer
        scaled, free = cp.Variable(shape, nonneg=True), cp.Variable(shape[0])
        weights, margins = scaled @ np.diag(units), cp.multiply(self.free, free)
        z = cp.sum(cp.multiply(self.slopes, weights[self.owners]), axis=1) + margins[self.owners]
        total = self.problem.lam * cp.sum(self.penalty[1](z + self.offset)) - cp.sum(margins)
        total += cp.sum_squares(sparse.csr_array(self.root.astype(float)) @ weights)
        if cost.ridge:
            total += cost.ridge * cp.sum_squares(weights - cost.prior)
        tight = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-11)
        with suppress(cp.SolverError):
            cp.Problem(cp.Minimize(total)).solve("CLARABEL", max_step_fraction=0.9, **tight)
        if scaled.value is None:
            return np.inf
        return self.price(np.maximum(weights.value, 0), margins.value)


def root_of(G, scheme):
    """Return the R for which the scheme costs `|R W|^2`."""
    degrees, (i, j) = G.sum(axis=1), np.nonzero(np.triu(G))
    ends = np.eye(len(G), dtype=G.dtype)
    if scheme == "normalized":
        ends /= np.sqrt(np.where(degrees > 0, degrees, 1))
        return np.sqrt(G[i, j])[:, None] * (ends[i] - ends[j])
    R = np.sqrt(G[i, j] / np.sqrt(degrees[i] * degrees[j]))[:, None] * (ends[i] - ends[j])
    return R.T @ R if scheme == "iterated" else R


def fit(seed, max_iter=None):
    warnings.simplefilter("ignore")  # of fits that stop early, and rows cut off
    rng, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    (X, y), chosen = table(kind, rng), settings(kind, rng)
    plain = {"basis": "identity", "graph": "knn", "loss": "pair", "predictor": "knn"}
    model = mp.MetricPropagation(unlabeled=-1, n_jobs=1)
    return model.set_params(solver__max_iter=max_iter, **plain | chosen).fit(X, y), chosen


def trial(seed, max_iter=None):
    found = {"seed": seed, "kind": KINDS[seed % len(KINDS)]}
    try:
        return found | judged(*fit(seed, max_iter))
    except mp.SolverError:
        return found | {"scheme": ERROR, "certified": False, "optimal": False, "false": False}


def judged(model, chosen):
    problem, scheme = model.problem_, chosen["graph__scheme"]
    judge = Judge(problem, scheme, chosen["loss__penalty"])
    stopped = [mp.create("solver", "native", max_iter=limit) for limit in (3, 30, 300)]
    answers = [model.solution_, *(solver.solve(problem, SolveOptions()) for solver in stopped)]
    prices = np.array([judge.price(answer.weights, answer.margins) for answer in answers])
    best = min(judge.best(), *prices)
    excess = (prices - best) / np.maximum(1, np.abs(prices))
    gaps = np.array([problem.certify(answer).residuals["gap"] for answer in answers])
    return {
        "scheme": scheme,
        "certified": model.certificate_.ok,
        "optimal": excess[0] <= model.certificate_.tol,
        "false": bool((excess > gaps + ROUNDING).any()),
    }


def search(seeds, n_jobs):
    return pd.DataFrame(joblib.Parallel(n_jobs)(map(joblib.delayed(trial), seeds)))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--problems", type=int, default=5_000)
    parser.add_argument("--first", type=int, default=0, help="seed")
    parser.add_argument("--jobs", type=int, default=-1, help="processes")
    options = parser.parse_args()
    found = search(range(options.first, options.first + options.problems), options.jobs)
    print(f"Ended in a SolverError: {(found.scheme == ERROR).sum()}.\n")
    for by in ("kind", "scheme"):
        print(found.groupby(by)[["certified", "optimal"]].mean().round(3), end="\n\n")
    print(f"Certified: {found.certified.sum()} of {len(found)}.")
    print("Not certified, first seeds:", *found.seed[~found.certified][:20])
    print("False certificates:", *found.seed[found.false].tolist() or ["none"])
    return int(found.false.any())


if __name__ == "__main__":
    sys.exit(main())

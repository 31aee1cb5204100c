"""The search of `certificates.py`, for convex losses and penalties in every shape.

    python benchmarks/convex_certificates.py [--problems 2000] [--first 0]

Each problem is solved by `auto` and by `cvxpy`, and also stopped early. Clarabel solves it from a
formulation in the rows' matrices that shares no code with the library. A certificate is false if
its gap is less than the distance to a cheaper point.
"""

import argparse
import sys
import warnings
from contextlib import suppress
from dataclasses import replace

import cvxpy as cp
import joblib
import numpy as np
import pandas as pd
from certificates import KINDS, root_of, table
from scipy.special import logsumexp

import metricprop as mp
from metricprop.interfaces import SolveOptions

SHAPES = "diagonal", "full", "anchored", "global", "global-full"
PENALTIES = "none", "logdet", "trace", "group-lasso"
LOSSES = "softmax", "hinge", "squared-hinge", "threshold"
SCHEMES = "pairwise", "normalized", "iterated", "network-lasso"
ROUNDING = 1e-7  # of the objective: Clarabel's points are made feasible in double precision
K = 4


class Judge:
    """The problem, written out again from its points, labels, edges and shares."""

    def __init__(self, data, coupling, loss, scheme, shape, lam, triplets, penalty, strength):
        self.penalty, self.strength = penalty, strength
        self.X, self.cost, self.loss, self.lam = data.X, coupling.regularizer, loss, lam
        (count, self.width), G = data.X.shape, coupling.affinity.toarray()
        mixing, self.whole = shape.mixing(data, coupling), shape.operator(2).shape[0] == 4
        self.Z = np.eye(count) if mixing is None else mixing.toarray()
        self.lasso, self.triplets = scheme == "network-lasso", triplets
        # For the lasso each edge's row is its price times the difference.
        R = root_of(G, "pairwise" if self.lasso else scheme)
        self.R = R * np.abs(R).max(axis=1, initial=0)[:, None] if self.lasso else R
        self.y = data.y

    def total(self, flat, xp):
        """Return the objective of the bases' flattened matrices, in NumPy or in cvxpy."""
        rows, (i, j, k) = self.Z @ flat, self.triplets.T
        times = cp.multiply if xp is cp else np.multiply

        def distances(j):
            gaps = self.X[i] - self.X[j]
            outer = np.einsum("pf,pg->pfg", gaps, gaps).reshape(len(i), -1)
            return xp.sum(times(rows[i], outer), axis=1)

        if self.loss == "threshold":
            D, signs = distances(j), np.where(self.y[i] == self.y[j], 1.0, -1.0)
            if xp is cp:
                loss = cp.sum(cp.pos(1 + cp.multiply(signs, D - cp.Variable())))
            else:  # the best threshold is at one of the kinks
                loss = np.maximum(1 + signs * (D - (D + signs)[:, None]), 0).sum(axis=1).min()
        elif self.loss == "softmax":
            D, alike = distances(j), (self.y[i] == self.y[j]).reshape(-1, K)
            D = D.reshape(alike.shape, order="C")
            if xp is np:  # the loss ignores a row's shift, and an outlier's would cost digits
                D = D - D.min(axis=1, keepdims=True)
            sums = cp.log_sum_exp(-D, axis=1) if xp is cp else logsumexp(-D, axis=1)
            loss = xp.sum(times(alike / alike.sum(axis=1)[:, None], D)) + xp.sum(sums)
        else:
            violations = xp.maximum(1 + distances(j) - distances(k), 0)
            loss = xp.sum(violations if self.loss == "hinge" else xp.square(violations))
        offsets = rows - np.tile(self.cost.prior * np.eye(self.width).ravel(), (len(self.Z), 1))
        total = self.lam * loss + self.cost.ridge * xp.sum(xp.square(offsets))
        total += self.strength * self.penalty_of(rows, xp)
        if not len(self.R):
            return total
        norm = cp.norm if xp is cp else np.linalg.norm
        gaps = self.R @ rows
        return total + xp.sum(norm(gaps, 2, axis=1) if self.lasso else xp.square(gaps))

    def penalty_of(self, rows, xp):
        diagonals = rows[:, :: self.width + 1]
        if self.penalty == "group-lasso":
            return xp.sum((cp.norm if xp is cp else np.linalg.norm)(diagonals, 2, axis=0))
        if self.penalty != "logdet":
            return xp.sum(diagonals) * (self.penalty == "trace")
        matrices = [
            rows[i].reshape((self.width, self.width), order="C") for i in range(len(self.Z))
        ]
        logs = map(cp.log_det if xp is cp else lambda M: np.linalg.slogdet(M)[1], matrices)
        return xp.sum(diagonals - 1) - sum(logs)

    def price(self, weights):
        spread = np.eye(self.width**2)[:: 1 if self.whole else self.width + 1]
        return float(self.total(weights @ spread, np))

    def best(self):
        """Return the price of Clarabel's point, which the optimum cannot exceed."""
        size, count = (self.width, self.width), self.Z.shape[1]
        if self.whole:
            bases = [cp.Variable(size, PSD=True) for _ in range(count)]
        else:
            bases = [cp.diag(cp.Variable(self.width, nonneg=True)) for _ in range(count)]
        flat = cp.vstack([cp.vec(basis, order="C") for basis in bases])
        tight = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-10)
        with suppress(cp.SolverError):
            cp.Problem(cp.Minimize(self.total(flat, cp))).solve("CLARABEL", **tight)
        if flat.value is None:
            return np.inf
        values, vectors = np.linalg.eigh(flat.value.reshape(count, *size))
        feasible = vectors * np.maximum(values, 0)[:, None] @ vectors.transpose(0, 2, 1)
        return float(self.total(feasible.reshape(count, -1), np))


def posed(seed):
    rng, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    (X, y), shape = table(kind, rng), mp.create("shape", str(rng.choice(SHAPES)))
    if kind != "scales" and rng.random() < 0.7:
        X = 4 * (X - X.min(axis=0)) / (np.ptp(X, axis=0) + 1e-300)
    shape.set_params(**dict.fromkeys(shape.get_params().keys() & {"n_anchors"}, 4))
    y[:6] = 0, 1, 0, 1, 0, 1
    data, lam = mp.interfaces.Data(X=X - X.mean(axis=0), y=y), 10 ** rng.uniform(-1, 3)
    loss, scheme = str(rng.choice(LOSSES)), str(rng.choice(SCHEMES))
    graph = mp.create("graph", "knn", n_neighbors=3, scheme=scheme, ridge=10 ** rng.uniform(-4, 0))
    coupling = graph.build(data)
    if loss in ("softmax", "threshold"):
        problem = mp.create("loss", "softmax", n_neighbors=K, lam=lam).problem(data, coupling)
        triplets, signs = problem.pairs[:, [0, 1, 1]], 2.0 * np.equal(*y[problem.pairs.T]) - 1

        def threshold(D):
            return lam * cp.sum(cp.pos(1 + cp.multiply(signs, D - cp.Variable())))

        if loss == "threshold":
            problem = replace(problem, expression=threshold)
        if loss == "threshold" or rng.random() < 0.5:
            problem = replace(problem, value_and_gradient=None)
    else:
        own = mp.create(
            "loss", "triplet", selection="nearest", n_neighbors=2, penalty=loss, lam=lam
        )
        problem = own.problem(data, coupling)
        triplets = np.column_stack([problem.rows.near, problem.rows.far[:, 1]])
        # In the default shape, a margin problem has its own certificate and search.
        shape = mp.create("shape", "full") if shape.plain else shape
    names = {"kind": kind, "loss": loss, "scheme": scheme, "shape": type(shape).__name__.lower()}
    penalty, strength = str(rng.choice(PENALTIES)), 10 ** rng.uniform(-2, 1)
    judge = Judge(data, coupling, loss, scheme, shape, lam, triplets, penalty, strength)
    problem = problem.in_shape(shape)
    if penalty != "none":
        problem = problem.penalized(mp.create("metric_penalty", penalty, strength=strength))
    return problem, judge, names | {"penalty": penalty}


def trial(seed):
    warnings.simplefilter("ignore")
    (problem, judge, names), answers = posed(seed), {}
    solvers = {"auto": ("auto", 1_000), "cvxpy": ("cvxpy", 200)}
    solvers |= {most: ("primal-dual", most) for most in (3, 30)}
    for key, (name, most) in solvers.items():
        with suppress(mp.SolverError):
            answers[key] = mp.create("solver", name, max_iter=most).solve(problem, SolveOptions())
    prices = {key: judge.price(answer.weights) for key, answer in answers.items()}
    best, false, proved = min([judge.best(), *prices.values()]), False, set()
    for key, answer in answers.items():
        with suppress(mp.SolverError):
            certificate, scale = problem.certify(answer), max(1, abs(prices[key]))
            false |= (prices[key] - best) / scale > certificate.residuals.get(
                "gap", np.inf
            ) + ROUNDING
            # An answer's own threshold need only be as good as its gap says.
            slack = 1e-6 + (names["loss"] == "threshold") * certificate.residuals.get("gap", 0)
            false |= abs(answer.objective - prices[key]) > slack * scale and certificate.ok
            proved |= {key} if certificate.is_proof else set()
    return names | {
        "seed": seed,
        "false": bool(false),
        "auto": "auto" in proved,
        "any": bool(proved),
    }


def search(seeds, n_jobs):
    return pd.DataFrame(joblib.Parallel(n_jobs)(map(joblib.delayed(trial), seeds)))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--problems", type=int, default=2_000)
    parser.add_argument("--first", type=int, default=0, help="seed")
    parser.add_argument("--jobs", type=int, default=-1, help="processes")
    options = parser.parse_args()
    found = search(range(options.first, options.first + options.problems), options.jobs)
    print("The share that is proved by auto within 1,000 steps, and by any solver:\n")
    for by in ("kind", "shape", "loss", "scheme", "penalty"):
        print(found.groupby(by)[["auto", "any"]].mean().round(3), end="\n\n")
    print(f"Proved: {found['any'].sum()} of {len(found)}.")
    print("False certificates:", *found.seed[found.false].tolist() or ["none"])
    return int(found.false.any())


if __name__ == "__main__":
    sys.exit(main())

"""Convex losses: their forms, their solvers and their shapes."""

from dataclasses import replace
from functools import partial
from itertools import product

import cvxpy as cp
import numpy as np
from common import fit_alone, hide, timed, warm_up
from sklearn.datasets import make_classification

import metricprop as mp


def against_cvxpy(bench):
    yield "neighbours", "gradient, s", "cvxpy, s", "ratio", "steps", "both proved"
    X, y = make_classification(500, 15, n_informative=8, n_classes=3, random_state=0)
    plain = {"loss": "softmax", "basis": "identity", "graph": "knn", "predictor": "knn"}
    for name in ("gradient", "cvxpy"):
        mp.MetricPropagation(solver=name, **plain).fit(X[:40], y[:40])
    for k in (6, 30):
        (fast, ours), (slow, theirs) = (
            timed(partial(model.set_params(loss__n_neighbors=k).fit, X, y), repeats)
            for model, repeats in (
                (mp.MetricPropagation(solver="gradient", **plain), 5),
                (mp.MetricPropagation(solver="cvxpy", **plain), 1),
            )
        )
        proved = ours.certificate_.is_proof and theirs.certificate_.is_proof
        yield k, f"{fast:.3f}", f"{slow:.1f}", f"{slow / fast:.0f}", ours.solution_.n_iter, proved


def on_letter(bench):
    yield "shape", "fit, s", "against the default", "peak MB", "error", "certified"
    X, _, truth = bench.load("letter")
    y = hide(truth, 0.01)  # so that nearly all rows have their 30 neighbours
    default = fit_alone(X, y, truth)[0]
    for shape in ("diagonal", "anchored"):
        seconds, peak, mistakes, ok = fit_alone(X, y, truth, loss="softmax", shape=shape)
        figures = f"{seconds:.1f}", f"{seconds / default:.1f}", f"{peak:.0f}", f"{mistakes:.3f}"
        yield shape, *figures, ok


class Contrast(mp.interfaces.Loss):
    """A contrastive loss, with its gradient by hand or without."""

    by_hand: bool = False

    def problem(self, data, coupling):
        pairs = mp.problems.nearest_pairs(data, 30).reshape(-1, 2)
        same = np.equal(*data.y[pairs.T]) * 1.0

        def function(D):
            shortfall = (1 - same) * np.maximum(4 - D, 0)
            return same @ D + shortfall @ shortfall, same - 2 * shortfall

        def expression(D):
            return same @ D + (1 - same) @ cp.square(cp.pos(4 - D))

        form = {"value_and_gradient": function} if self.by_hand else {"expression": expression}
        return mp.problems.ConvexProblem(data=data, coupling=coupling, pairs=pairs, **form)


class WrittenSoftmax(mp.interfaces.Loss):
    def problem(self, data, coupling):
        problem = mp.create("loss", "softmax").problem(data, coupling)
        return replace(problem, value_and_gradient=None)


def expressions(bench):
    yield "loss", "rows", "by hand, s", "expression, s", "ratio", "both proved"
    X, _, truth = bench.load("pendigits")
    forms = {
        "contrast": (Contrast(by_hand=True), Contrast()),
        "softmax": ("softmax", WrittenSoftmax()),
    }
    for (name, losses), rows in product(forms.items(), (100, 2_000)):
        models = [warm_up(mp.MetricPropagation(loss=loss, n_jobs=1)) for loss in losses]
        fast, slow = (timed(partial(model.fit, X[:rows], truth[:rows]), 3)[0] for model in models)
        proved = all(model.certificate_.is_proof for model in models)
        yield name, rows, f"{fast:.3f}", f"{slow:.3f}", f"{slow / fast:.1f}", proved


def whole_matrices(bench):
    yield "loss", "diagonal, s", "full, s", "ratio", "two threads, s", "gain", "all proved"
    X, _, truth = bench.load("pendigits")
    X, y = X[:2_000], hide(truth[:2_000], 0.7)
    for loss in ("softmax", "triplet"):
        models = [
            warm_up(mp.MetricPropagation(loss=loss, shape=shape, n_jobs=n_jobs))
            for shape, n_jobs in (("diagonal", 1), ("full", 1), ("full", 2))
        ]
        plain, one, two = (timed(partial(model.fit, X, y), 3)[0] for model in models)
        figures = plain, one, one / plain, two, one / two
        yield loss, *(f"{n:.2f}" for n in figures), all(m.certificate_.is_proof for m in models)


def scatter_on_letter(bench):
    yield "labelled", "scatter, s", "peak MB", "over LMNN", "over a tenth of the rows", "errors"
    X, _, truth = bench.load("letter")
    for share in (2 / 3, 0.3, 0.1):
        y = hide(truth, 1 - share)
        ours, lmnn = (fit_alone(X, y, truth, name, 3, n_jobs=1) for name in ("scatter", "lmnn"))
        tenth = fit_alone(X[:2_000], y[:2_000], truth[:2_000], "scatter", 3, n_jobs=1)
        figures = share, ours[0], ours[1], ours[0] / lmnn[0], ours[0] / tenth[0]
        yield *(f"{n:.2f}" for n in figures), f"{ours[2]:.3f} against {lmnn[2]:.3f}"

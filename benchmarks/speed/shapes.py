"""The loss `softmax`: the gradient solver beside cvxpy, and on a long table beside the default."""

from functools import partial

from common import fit_alone, hide, timed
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

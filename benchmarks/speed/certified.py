"""The problems that are hardest to certify, and the heaviest of the other methods."""

from functools import partial
from itertools import product

import numpy as np
from common import error, fit_alone, timed, warm_up

import metricprop as mp
from metricprop.model_selection import Split

RECIPES, LAMS = ("isd-l1", "isd-l2"), (10, 100, 1000, 10000)


def verdict(model, X, y):
    seconds, _ = timed(partial(model.fit, X, y))
    return f"{seconds:.2f}" + ("" if model.certificate_.ok else " NOT CERTIFIED")


def hard_cases(bench):
    yield "seconds", "default", *(f"{r} {lam}" for r in RECIPES for lam in LAMS)
    warm_up(mp.MetricPropagation())
    for name, X, y, _ in bench.sets():
        models = [mp.recipe(r, loss__lam=lam) for r in RECIPES for lam in LAMS]
        cells = (verdict(model, X, y) if len(y) <= 1000 else "" for model in models)
        yield name, verdict(mp.MetricPropagation(), X, y), *cells


def large_sets_without_a_ridge(bench):
    """Two thirds of each class keep their labels, in three draws."""
    yield "set", "recipe", "draw", "with a ridge, s", "without, s", "ratio", "both proved"
    warm_up(mp.recipe("isd-l2", solver__tol=1e-14, solver__max_iter=1_000))  # as far as Newton
    for (name, X, _, truth), recipe, draw in product(bench.sets(1001), RECIPES, range(3)):
        y = Split(train=2 / 3).task(X, truth, draw).y
        models = [mp.recipe(recipe, unlabeled=-1, graph__ridge=ridge) for ridge in (0.02, 0.0)]
        ridged, plain = (timed(partial(model.fit, X, y))[0] for model in models)
        proved = all(model.certificate_.is_proof for model in models)
        yield name, recipe, draw, f"{ridged:.2f}", f"{plain:.1f}", f"{plain / ridged:.1f}", proved


def other_methods(bench):
    yield "set", "recipe", "fit, s", "peak MB", "error", "Euclid's", "certified"
    cases = [(name, r) for name in ("balance-scale", "breast-w", "clean1") for r in ("fsm", "fssm")]
    for name, recipe in [*cases, ("letter", "ismets")]:
        X, y, truth = bench.load(name)
        seconds, peak, mistakes, ok = fit_alone(X, y, truth, recipe)
        euclid = error(mp.recipe("euclidean").fit(X, y).transduction_, y, truth)
        yield name, recipe, f"{seconds:.1f}", f"{peak:.0f}", f"{mistakes:.3f}", f"{euclid:.3f}", ok
    for name in ("letter", "pendigits"):
        # The ISMETS paper's protocol: 2,000 rows to fit, 600 of them labelled, and 1,000 new.
        X, _, truth = bench.load(name)
        X, errors = np.asarray(X, float), []
        for seed in range(3):
            fitted, new = np.split(np.random.default_rng(seed).permutation(len(X))[:3000], [2000])
            y = np.where(np.arange(2000) < 600, truth[fitted], np.nan)
            models = (mp.recipe(recipe).fit(X[fitted], y) for recipe in ("ismets", "euclidean"))
            errors.append([1 - model.score(X[new], truth[new]) for model in models])
        means = (f"{mean:.3f}" for mean in np.mean(errors, axis=0))
        yield f"{name}, 3,000 rows", "ismets, inductive", "", "", *means, ""

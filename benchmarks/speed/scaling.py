"""The default fit on tables of several shapes."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from common import error, fit_alone, hide, timed, warm_up
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier, NeighborhoodComponentsAnalysis

import metricprop as mp
from metricprop._encode import fit_encoder


def against_nca(bench):
    yield "letter", "fit, s", "peak MB", "error", "certified"
    X, y, truth = bench.load("letter")
    ours, peak, mistakes, ok = fit_alone(X, y, truth, repeats=3)
    yield "default", f"{ours:.2f}", f"{peak:.0f}", f"{mistakes:.4f}", ok
    euclid = mp.recipe("euclidean").fit(X, y).transduction_
    yield "Euclidean 5-NN", "", "", f"{error(euclid, y, truth):.4f}", ""
    features, known = fit_encoder(X, "auto")[1], ~np.isnan(y)
    nca = NeighborhoodComponentsAnalysis(random_state=0)
    theirs, _ = timed(lambda: nca.fit(features[known], truth[known]))
    points = nca.transform(features)
    labels = KNeighborsClassifier(5).fit(points[known], truth[known]).predict(points)
    yield "NCA, then 5-NN", f"{theirs:.1f}", "", f"{error(labels, y, truth):.4f}", ""
    yield "ratio", f"{theirs / ours:.0f}", "", "", ""


def regression(bench):
    yield (
        "100,000 rows, labelled",
        "classifier, s",
        "peak MB",
        "regressor, s",
        "peak MB",
        "certified",
    )
    X, targets = make_friedman1(100_000, 16, noise=1, random_state=0)
    classes = np.digitize(targets, np.quantile(targets, [0.25, 0.5, 0.75]))
    for share in (0.02, 2 / 3):
        seconds, peak, _, ok = fit_alone(X, hide(classes, 1 - share), classes)
        own, own_peak, _, own_ok = fit_alone(X, hide(targets, 1 - share), targets, "regressor")
        figures = f"{seconds:.1f}", f"{peak:.0f}", f"{own:.1f}", f"{own_peak:.0f}"
        yield f"{share:.0%}", *figures, ok and own_ok


def against_a_forest(bench):
    yield "table", "default, s", "peak MB", "certified", "forest, s", "ratio"
    wide, truth = make_classification(2000, 1000, n_informative=200, n_classes=5, random_state=0)
    sets = {name: bench.load(name) for name in ("diabetes", "pendigits", "letter")}
    for name, (X, y, labels) in (sets | {"2,000 by 1,000": (wide, hide(truth), truth)}).items():
        ours, peak, _, ok = fit_alone(X, y, labels, repeats=3)
        forest, known = RandomForestClassifier(n_jobs=-1, random_state=0), ~np.isnan(y)
        theirs, _ = timed(partial(forest.fit, X[known], labels[known]), 3)
        theirs += timed(partial(forest.predict, X[~known]))[0]
        yield name, f"{ours:.2f}", f"{peak:.0f}", ok, f"{theirs:.2f}", f"{ours / theirs:.1f}"


def against_catboost(bench):
    from catboost import CatBoostClassifier

    yield "up to 5,000 rows of", "default, s", "CatBoost, s", "ratio"
    ratios, model = [], warm_up(mp.MetricPropagation())
    for name in ("page-blocks", "pendigits", "letter", "telescope", "card-default"):
        if name in bench.sources:
            X, _, truth = bench.load(name)
        else:
            X = pd.read_parquet(bench.wide.parent / "everyday" / f"{name}.parquet")
            truth = pd.factorize(X.pop("target"))[0]
        rows = np.random.default_rng(0).permutation(len(truth))[:5_000]
        X, truth = np.asarray(X, float)[rows], truth[rows]
        peer, known = (
            CatBoostClassifier(verbose=False, allow_writing_files=False),
            ~np.isnan(y := hide(truth)),
        )
        ours, _ = timed(partial(model.fit, X, y), 3)
        theirs = (
            timed(partial(peer.fit, X[known], truth[known]))[0]
            + timed(partial(peer.predict, X[~known]))[0]
        )
        ratios.append(ours / theirs)
        yield name, f"{ours:.2f}", f"{theirs:.2f}", f"{ratios[-1]:.2f}"
    yield "geometric mean", "", "", f"{np.exp(np.log(ratios).mean()):.2f}"


def columns(bench):
    yield "2,000 rows by", "fit, s", "against 100", "peak MB", "certified"
    times = {}
    for width in (100, 1000):
        X, truth = make_classification(
            2000, width, n_informative=width // 5, n_classes=5, random_state=0
        )
        times[width], peak, _, ok = fit_alone(X, hide(truth), truth, repeats=3)
        yield width, f"{times[width]:.2f}", f"{times[width] / times[100]:.1f}", f"{peak:.0f}", ok


def equal_rows(bench):
    yield "distinct rows", "recipe", "2,000 rows, s", "20,000, s", "ratio", "peak MB", "certified"
    for width, recipe in product((1, 3, 5), ("default", "isd-l1")):
        fits = []
        for count in (2_000, 20_000):
            rng = np.random.default_rng(0)
            X = rng.integers(4, size=(count, width)).astype(float)
            truth = X.sum(axis=1) + rng.normal(size=count) > 1.5 * width
            fits.append(fit_alone(X, hide(truth), truth, recipe, repeats=3))
        (few, *_), (many, peak, _, ok) = fits
        yield 4**width, recipe, f"{few:.2f}", f"{many:.2f}", f"{many / few:.1f}", f"{peak:.0f}", ok


def categories(bench):
    yield "5,000 rows of 30 columns", "fit, s", "peak MB", "time over numbers", "memory"
    codes = np.random.default_rng(0).integers(500, size=(5_000, 30))
    y, truth, fits = hide(codes[:, 0] // 167), codes[:, 0] // 167, {}
    for name, X in {
        "numbers": 1.0 * codes,
        "500 categories": pd.DataFrame(codes).astype("category"),
    }.items():
        seconds, peak = fits[name] = fit_alone(X, y, truth)[:2]
        yield (
            name,
            f"{seconds:.1f}",
            f"{peak:.0f}",
            *np.divide(fits[name], fits["numbers"]).round(2),
        )

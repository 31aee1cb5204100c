"""The default fit on long, wide and sparse tables."""

from functools import partial

import numpy as np
from common import error, fit_alone, hide, timed, warm_up
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

import metricprop as mp
from metricprop._methods.geometry.walks import plain_steps

COUNTS = 2_000, 10_000, 20_000, 100_000, 200_000, 1_000_000


def noisy_letter(bench, count, share):
    """Return rows of letter, drawn again and blurred, with labels for a share of them."""
    X, _, truth = bench.load("letter")
    X, rng = np.asarray(X, float), np.random.default_rng(1)
    drawn = rng.integers(len(X), size=count)
    noise = rng.normal(scale=0.5, size=(count, X.shape[1]))  # letter counts in ones
    return X[drawn] + noise, hide(truth[drawn], 1 - share), truth[drawn]


def embeddings(bench, count=20_000, width=768):
    """Return rows of banking77, drawn again, turned into more columns and blurred."""
    (X, truth), rng = bench.load_wide("banking77"), np.random.default_rng(1)
    drawn = rng.integers(len(X), size=count)
    X = X[drawn] @ np.linalg.qr(rng.normal(size=(width, X.shape[1])))[0].T
    X += rng.normal(scale=0.7 * X.std(), size=X.shape)  # a third of the variance
    return X, hide(truth[drawn], 0.95), truth[drawn]


def against_a_forest(bench):
    yield "1,000,000 rows, 2% labelled", "s", "peak MB", "error", "certified"
    X, y, truth = noisy_letter(bench, 1_000_000, 0.02)
    ours, peak, mistakes, ok = fit_alone(X, y, truth)
    yield "default", f"{ours:.1f}", f"{peak:.0f}", f"{mistakes:.4f}", ok
    forest, known = RandomForestClassifier(n_jobs=-1, random_state=0), ~np.isnan(y)
    theirs, labels = timed(lambda: forest.fit(X[known], truth[known]).predict(X[~known]), 3)
    wrong = np.mean(labels != truth[~known])
    yield "random forest", f"{theirs:.1f}", "", f"{wrong:.4f}", ""
    yield "ratio", f"{ours / theirs:.1f}", "", f"{mistakes / wrong:.2f}", ""


def against_a_search(bench):
    yield "20,000 by 768, 5% labelled", "s", "peak MB", "error", "certified"
    X, y, truth = embeddings(bench)
    ours, peak, mistakes, ok = fit_alone(X, y, truth)
    yield "default", f"{ours:.1f}", f"{peak:.0f}", f"{mistakes:.4f}", ok
    search = NearestNeighbors(n_neighbors=11, algorithm="brute")
    theirs, exact = timed(lambda: search.fit(X).kneighbors(X, return_distance=False), 3)
    yield "brute-force search", f"{theirs:.1f}", "", "", ""
    yield "ratio", f"{ours / theirs:.1f}", "", "", ""
    found = plain_steps(X - X.mean(axis=0), 11, None, mp.create("backend", "cpu")).indices
    recall = (found.reshape(-1, 11, 1) == exact[:, None, 1:]).any(axis=1).mean()
    yield "recall of the guess's neighbours", f"{recall:.2f}", "", "", ""


def anchored(bench):
    yield "200,000 rows of 16, 2% labelled", "s", "peak MB", "error", "certified"
    table = noisy_letter(bench, 200_000, 0.02)
    seconds, peak, mistakes, ok = fit_alone(*table, loss="softmax", shape="anchored")
    yield "softmax, anchored", f"{seconds:.1f}", f"{peak:.0f}", f"{mistakes:.4f}", ok


def word_counts(bench):
    yield "news, 1/10 labelled", "fit, s", "peak MB", "error", "certified"
    X, truth = bench.load_wide("news")
    for name, table in (("sparse", sparse.csr_array(X)), ("dense", X)):
        draws = [np.random.default_rng(seed).random(len(truth)) < 0.1 for seed in range(5)]
        fits = [fit_alone(table, np.where(known, truth, np.nan), truth) for known in draws]
        seconds, peak, mistakes, ok = np.mean(fits, axis=0)
        yield name, f"{seconds:.1f}", f"{peak:.0f}", f"{mistakes:.3f}", ok == 1


def against_the_whole(bench):
    yield "table", "subsample", "fit, s", "error", "neighbours of the same class"
    X, truth = bench.load_wide("mnist")
    tables = {
        "letter, 100,000 rows, 2%": noisy_letter(bench, 100_000, 0.02),
        "letter, 100,000 rows, 2/3": noisy_letter(bench, 100_000, 2 / 3),
        "mnist, 5,000 rows, 1/10": (X, hide(truth, 0.9), truth),
    }
    for name, (X, y, truth) in tables.items():
        for size in ("auto", None):
            model = warm_up(mp.MetricPropagation(subsample=size))
            seconds, _ = timed(partial(model.fit, X, y))
            alike = truth[model.kneighbors(None, 10, return_distance=False)] == truth[:, None]
            mistakes = error(model.transduction_, y, truth)
            yield name, size, f"{seconds:.1f}", f"{mistakes:.4f}", f"{alike.mean():.3f}"


def threads(bench):
    yield "work", "one thread, s", "two, s", "ratio", "same bits"
    points = np.random.default_rng(0).random((20_000, 32))
    long = noisy_letter(bench, 300_000, 0.02)[:2]

    def fit(X, y, jobs):
        return mp.MetricPropagation(n_jobs=jobs).fit(X, y).label_distributions_

    def search(jobs):
        return mp.create("backend", "cpu", n_jobs=jobs).neighbors(points, 5)[1]

    warm_up(mp.MetricPropagation())
    for name, work, repeats in (
        ("a search alone, which shows what the machine allows", search, 5),
        ("letter", partial(fit, *bench.load("letter")[:2]), 5),
        ("300,000 rows, 2% labelled", partial(fit, *long), 3),
    ):
        with threadpool_limits(1):
            runs = [[timed(partial(work, jobs)) for jobs in (1, 2)] for _ in range(repeats)]
        one, two = np.median([[seconds for seconds, _ in run] for run in runs], axis=0)
        same = np.array_equal(*(result for _, result in runs[0]))
        yield name, f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}", same


def rows(bench):
    from matplotlib.figure import Figure

    yield "labelled", "rows", "fit, s", "against a tenth of the rows", "peak MB", "certified"
    figure = Figure(figsize=(5, 3.2), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "rows", "ylabel": "seconds"})
    for name, share, counts in (("2/3", 2 / 3, COUNTS), ("0.1%", 0.001, COUNTS[1:])):
        times = {}
        for count in counts:
            repeats = 3 if count <= 100_000 else 1
            times[count], peak, _, ok = fit_alone(
                *noisy_letter(bench, count, share), repeats=repeats
            )
            ratio = f"{times[count] / times[count // 10]:.1f}" if count // 10 in times else ""
            yield name, f"{count:,}", f"{times[count]:.2f}", ratio, f"{peak:.0f}", ok
        axes.loglog(counts, list(times.values()), "o-", label=f"{name} labelled")
    axes.legend(frameon=False)
    figure.savefig(bench.output / "rows.png", dpi=130)

"""A warm refit after a few more labels, against a cold fit on the same labels."""

from functools import partial

import numpy as np
from common import error, timed, warm_up

import metricprop as mp

SHARES = {"1/20": 1 / 20, "2/3": 2 / 3}
ADDED, REPEATS = 20, 3


def warm_start(bench):
    yield "pendigits, labelled", "cold, s", "warm, s", "ratio", "cold error", "warm", "certified"
    X, _, truth = bench.load("pendigits")
    warm_up(mp.MetricPropagation())
    for label, share in SHARES.items():
        figures = []
        for seed in range(REPEATS):
            rank = np.random.default_rng(seed).permutation(len(X))
            before, y = (np.where(rank < share * len(X) + n, truth, np.nan) for n in (0, ADDED))
            first = mp.MetricPropagation(warm_start=True).fit(X, before)
            fits = [timed(partial(model.fit, X, y)) for model in (mp.MetricPropagation(), first)]
            seconds, models = zip(*fits, strict=True)
            errors = [error(model.transduction_, y, truth) for model in models]
            figures.append([*seconds, *errors, all(model.certificate_.ok for model in models)])
        (cold, warm), means = np.median(figures, axis=0)[:2], np.mean(figures, axis=0)
        times = f"{cold:.2f}", f"{warm:.2f}", f"{cold / warm:.1f}"
        yield label, *times, f"{means[2]:.4f}", f"{means[3]:.4f}", means[4] == 1

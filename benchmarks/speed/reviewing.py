"""`review` and `suggest`, against the fit that they read."""

from functools import partial

from common import hide, timed, warm_up

import metricprop as mp

SHARES = {"1/50": 1 / 50, "3/10": 3 / 10, "2/3": 2 / 3}
REPEATS = 3


def against_a_fit(bench):
    yield "letter, labelled", "fit, s", "review(), in fits", "suggest(100), in fits"
    X, _, truth = bench.load("letter")
    warm_up(mp.MetricPropagation()).review()
    for label, share in SHARES.items():
        fit, model = timed(partial(mp.MetricPropagation().fit, X, hide(truth, 1 - share)), REPEATS)
        seconds = (timed(call, REPEATS)[0] for call in (model.review, partial(model.suggest, 100)))
        yield label, f"{fit:.2f}", *(f"{each / fit:.2f}" for each in seconds)

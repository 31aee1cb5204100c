"""Variants that the solver `primal-dual` takes, beside the same fit with quadratic parts."""

from common import MARGINS, fit_alone, hide

import metricprop as mp

TRIPLETS = {"loss": "triplet", "loss__selection": "nearest"}
VARIANTS = {  # each with the settings of the fit that it is set against
    "total variation": ({"graph__scheme": "tv"}, {}),
    "network lasso": ({"graph__scheme": "network-lasso"}, {}),
    "logistic": ({"loss__penalty": "logistic"}, {}),
    "two owners": (TRIPLETS | {"loss__consistent": True}, TRIPLETS),
}


def at_2500_rows(bench):
    yield from _measure(bench, ["pendigits", "letter", "page-blocks"], 2_500)


def at_20000_rows(bench):
    yield from _measure(bench, ["letter"], 20_000)


def _measure(bench, sets, count):
    yield "set", "variant", "s", "times the quadratic fit", "peak MB", "certified"
    for name in bench.chosen or sets:
        X, _, truth = bench.load(name)
        step = max(1, len(truth) // count)
        X, truth = X[::step][:count], truth[::step][:count]
        for variant, (own, plain) in VARIANTS.items():
            if own.get("graph__scheme", "pairwise") not in mp.available("scheme"):
                continue  # a plugin that is not installed
            quadratic, *_ = fit_alone(X, hide(truth), truth, **MARGINS | plain)
            seconds, peak, _, ok = fit_alone(X, hide(truth), truth, **MARGINS | own)
            yield name, variant, f"{seconds:.1f}", f"{seconds / quadratic:.1f}", f"{peak:.0f}", ok

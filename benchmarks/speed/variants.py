"""Variants that the solver `primal-dual` takes, beside the same fit with quadratic parts."""

from common import fit_alone, hide

import metricprop as mp

BASES = {
    "default": {},
    "0.1's parts": {"basis": "discriminant", "graph": "knn", "loss": "pair", "predictor": "kernel"},
}
TRIPLETS = {"loss": "triplet", "loss__selection": "nearest"}
VARIANTS = {  # each with the settings of the fit that it is set against
    "total variation": ({"graph__scheme": "tv"}, {}),
    "network lasso": ({"graph__scheme": "network-lasso"}, {}),
    "logistic": ({"loss__penalty": "logistic"}, {}),
    "two owners": (TRIPLETS | {"loss__consistent": True}, TRIPLETS),
}


def at_2500_rows(bench):
    yield from _measure(bench, ["pendigits", "letter", "page-blocks"], 2_500, BASES)


def at_20000_rows(bench):
    yield from _measure(bench, ["letter"], 20_000, {"default": {}})


def _measure(bench, sets, count, bases):
    yield "set", "parts", "variant", "s", "times the quadratic fit", "peak MB", "certified"
    for name in bench.chosen or sets:
        X, _, truth = bench.load(name)
        step = max(1, len(truth) // count)
        X, truth = X[::step][:count], truth[::step][:count]
        for parts, base in bases.items():
            for variant, (own, plain) in VARIANTS.items():
                if own.get("graph__scheme", "pairwise") not in mp.available("scheme"):
                    continue  # a plugin that is not installed
                quadratic, *_ = fit_alone(X, hide(truth), truth, **base | plain)
                seconds, peak, _, ok = fit_alone(X, hide(truth), truth, **base | own)
                ratio = f"{seconds / quadratic:.1f}"
                yield name, parts, variant, f"{seconds:.1f}", ratio, f"{peak:.0f}", ok

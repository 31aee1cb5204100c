"""Every pair of registered parts either fits and predicts, or is refused before solving."""

from itertools import combinations, product

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from tables import blobs

import metricprop as mp

KINDS = ("loss", "penalty", "graph", "scheme", "solver", "predictor", "basis", "shape", "pilot")
X, Y, TRUTH = blobs(24, spread=0.4)
AFFINITY = np.exp(-10 * cdist(X, X, "sqeuclidean"))


def cover():
    """Return assemblies in which every two parts of different kinds meet."""
    names = {kind: mp.available(kind) for kind in KINDS}
    missing = {
        frozenset([(a, first), (b, second)])
        for a, b in combinations(KINDS, 2)
        for first, second in product(names[a], names[b])
    }
    chosen = []
    while missing:
        assembly = dict(sorted(min(missing, key=sorted)))
        for kind in (kind for kind in KINDS if kind not in assembly):
            turn = len(chosen) % len(names[kind])
            assembly[kind] = max(
                names[kind][turn:] + names[kind][:turn],
                key=lambda name: sum({(kind, name), held} in missing for held in assembly.items()),
            )
        missing -= set(map(frozenset, combinations(assembly.items(), 2)))
        chosen.append(assembly)
    return chosen


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("names", cover(), ids=lambda names: " ".join(map(names.get, KINDS)))
def test_fits_or_is_refused_with_the_reason(names, monkeypatch):
    parts = {kind: mp.create(kind, name) for kind, name in names.items()}
    for outer, inner in (("loss", "penalty"), ("graph", "scheme")):
        part = parts.pop(inner)
        if inner in parts[outer].get_params():
            parts[outer].set_params(**{inner: part})
    edges = {"affinity": AFFINITY} if "affinity" in parts["graph"].capabilities.uses else {}
    solved, solve = [], parts["solver"].solve
    monkeypatch.setattr(parts["solver"], "solve", lambda *given: solved.append(1) or solve(*given))
    regression = any("targets" in part.capabilities.needs for part in parts.values())
    task = mp.MetricPropagationRegressor if regression else mp.MetricPropagation
    model, refusal = task(**parts, unlabeled=-1), None
    try:
        model.fit(X, Y, **edges)
    except mp.IncompatibleError as error:
        refusal = str(error)
    if refusal:
        assert not solved
        blamed = ["predictor"] if "only classes" in refusal else ["loss", "graph"]
        named = all(f"{names[kind]!r}" in refusal for kind in blamed)
        assert named or (
            names["loss"] in ("ismets", "scatter") and "Use shape='diagonal'" in refusal
        )
    else:
        assert model.certificate_.ok or model.solution_.status == "fixed_sweeps"
        assert (model.transduction_.round() == TRUTH).mean() > 0.8
        assert (model.predict(X + 0.01, **edges).round() == TRUTH).mean() > 0.6


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"loss": "ismets", "solver": "native"}, "'native'.*'ismets'.*solver='variational'"),
        ({"loss": "pair", "solver": "variational"}, "'variational'.*'pair'.*solver='native'"),
        ({"loss__penalty": "logistic", "solver": "osqp"}, "'osqp'.*'logistic'.*='primal-dual'"),
        ({"graph__scheme": "network-lasso", "solver": "native"}, "'network-lasso'.*'primal-dual'"),
        ({"loss": "ismets", "graph": "identity"}, "'ismets'.*'identity'.*'knn'"),
        (
            {"loss": "triplet", "loss__consistent": True, "solver": "native"},
            "two owners.*solver='primal-dual'",
        ),
        ({"loss": "pair", "loss__free_margin": True, "loss__lam": 0.01}, "unbounded.*Raise lam"),
    ],
)
def test_a_refusal_names_both_parts_and_one_that_would_do(settings, words):
    with pytest.raises(mp.IncompatibleError, match=words):
        mp.MetricPropagation().set_params(**settings).fit(X, Y)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"solver": "osqp"}, "past its limit.*solver='native'"),
        ({"solver": "cvxpy"}, "past its limit.*solver='native'"),
        ({"loss__penalty": "squared"}, "no solver takes it.*'hinge'"),
    ],
)
def test_a_problem_too_large_to_write_out_is_refused(settings, words):
    X, y, _ = blobs(4500)
    with pytest.raises(mp.IncompatibleError, match=words):
        mp.recipe("default", loss="self-training", **settings).fit(X, y)
